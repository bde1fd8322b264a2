//! Values for a request, written out as template text. Whatever comes from a user's file stays text.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const ESCAPED_IN_FORMS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    /// Not an object or a list.
    Plain(Value),
    /// Jinja code, without its `{{ }}`.
    Code(String),
    List(Vec<Piece>),
    Object(Vec<(Piece, Piece)>),
}

impl From<&Value> for Piece {
    fn from(value: &Value) -> Self {
        match value {
            Value::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Value::Object(members) => {
                Self::object(members.iter().map(|(name, member)| (name.as_str(), member.into())))
            }
            plain => Self::Plain(plain.clone()),
        }
    }
}

impl Piece {
    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(members.into_iter().map(|(name, member)| (Self::Plain(name.into()), member)).collect())
    }

    pub fn json(&self) -> String {
        match self {
            Self::Plain(Value::String(text)) => quoted(text),
            Self::Plain(value) => value.to_string(),
            Self::Code(code) => format!("{{{{ {code} }}}}"),
            Self::List(items) => format!("[{}]", items.iter().map(Self::json).join(", ")),
            Self::Object(members) => {
                let member = |(name, value): &(Self, Self)| format!("{}: {}", name.json(), value.json());
                let inside = members.iter().map(member).join(", ");
                // Three braces in a row would open a template's value too early.
                format!("{{{}{inside}}}", if inside.starts_with('{') { " " } else { "" })
            }
        }
    }

    /// As it stands in a form or a query.
    pub fn form(&self) -> String {
        match self {
            Self::Plain(Value::String(text)) => utf8_percent_encode(text, ESCAPED_IN_FORMS).to_string(),
            Self::Plain(_) | Self::Code(_) => self.json(),
            Self::List(items) => items.iter().map(Self::form).join(","),
            Self::Object(members) => {
                members.iter().map(|(name, member)| format!("{}={}", name.form(), member.form())).join("&")
            }
        }
    }

    pub fn header(&self) -> String {
        match self {
            Self::Plain(Value::String(text)) => plain_header(text),
            other => other.form(),
        }
    }
}

/// A string for JSON and for Jinja alike, with no brace that a template would act on.
pub fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('{', r"\u007b").replace('}', r"\u007d")
}

pub fn plain_header(text: &str) -> String {
    if text.contains('{') { Piece::Code(quoted(text)).json() } else { text.to_owned() }
}

/// The value of a header that logs in with the code for a user and for a password.
pub fn basic_login(user: &str, password: &str) -> String {
    format!(r#"Basic {{{{ ({user} ~ ":" ~ {password}) | base64 }}}}"#)
}

pub fn plain_url(text: &str) -> String {
    text.replace('{', "%7B").replace('}', "%7D")
}

/// The lower-case words of `addStock`, `add-stock` or `add_stock`.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in std::iter::once(' ').chain(name.chars()).tuple_windows() {
        spaced.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.push(letter.to_ascii_lowercase());
    }
    let words = spaced.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// Code that takes a member of `object`.
pub fn member(object: &str, name: &str) -> String {
    let is_word = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word { format!("{object}.{name}") } else { format!("{object}[{}]", quoted(name)) }
}
