//! A step with its values bound, ready to send, and how to show it to people.

use std::fmt::Write as _;
use std::ops::Range;

use serde_json::{Value, json};

use super::{Dialect, Effects, size};
use crate::client::Sent;

#[derive(Clone, Debug, PartialEq)]
pub enum Param {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    /// An array or an object.
    Json(Value),
    Time(jiff::Timestamp),
    Uuid(uuid::Uuid),
}

/// UTC with a fixed number of digits, so that text order is time order.
pub fn iso(time: jiff::Timestamp, digits: usize) -> String {
    format!("{time:.digits$}")
}

impl Param {
    pub fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => json!(value),
            Self::Int(value) => json!(value),
            Self::Float(value) => json!(value),
            Self::Text(value) => json!(value),
            Self::Json(value) => value.clone(),
            Self::Time(time) => json!(iso(*time, 6)),
            Self::Uuid(id) => json!(id.to_string()),
        }
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Json(value) => size(value),
            _ => 0,
        }
    }

    /// As plain text: a string has no quotes.
    pub fn to_text(&self) -> String {
        match self {
            Self::Text(text) | Self::Json(Value::String(text)) => text.clone(),
            Self::Json(value) => value.to_string(),
            _ => Self::Json(self.to_json()).to_text(),
        }
    }

    /// As a literal of standard SQL.
    pub(super) fn literal(&self) -> String {
        match self {
            Self::Null => "NULL".to_owned(),
            Self::Bool(value) => value.to_string().to_uppercase(),
            // After a minus sign, a negative number would start a comment.
            Self::Int(_) | Self::Float(_) if self.to_text().starts_with('-') => {
                format!("({})", self.to_text())
            }
            Self::Int(_) | Self::Float(_) => self.to_text(),
            _ => format!("'{}'", self.to_text().replace('\'', "''")),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SqlStatement {
    pub text: String,
    pub params: Vec<Param>,
    /// Where each parameter's placeholder stands in the text.
    places: Vec<Range<usize>>,
}

impl SqlStatement {
    pub fn plain(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    /// Puts a placeholder between each two pieces.
    pub fn bind<'a>(
        dialect: Dialect,
        pieces: impl Iterator<Item = &'a str>,
        params: Vec<Param>,
        length: usize,
    ) -> Self {
        let mut text = String::with_capacity(length + 4 * params.len() + 8);
        let is_numbered = dialect.sql().is_some_and(|syntax| syntax.numbers_placeholders);
        let mut places = Vec::with_capacity(params.len());
        for piece in pieces {
            text.push_str(piece);
            if places.len() < params.len() {
                let start = text.len();
                match is_numbered {
                    true => write!(text, "${}", places.len() + 1).unwrap_or_default(),
                    false => text.push('?'),
                }
                places.push(start..text.len());
            }
        }
        Self { text, params, places }
    }

    fn with_literals(&self, dialect: Dialect) -> String {
        let literal = dialect.sql().map_or(Param::literal as _, |syntax| syntax.literal);
        let mut text = self.text.clone();
        for (place, param) in self.places.iter().zip(&self.params).rev() {
            text.replace_range(place.clone(), &literal(param));
        }
        let text = text.trim().trim_end_matches(';');
        let may_end_in_comment =
            text.lines().last().is_some_and(|line| line.contains("--") || line.contains('#'));
        format!("{text}{};", if may_end_in_comment { "\n" } else { "" })
    }
}

#[derive(Clone, Debug, Default)]
pub struct HttpRequest {
    pub method: reqwest::Method,
    /// A path below the base URL, or a whole URL.
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    /// False where the guard says itself what a 429 means.
    pub resends_after_429: bool,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Sql(SqlStatement),
    /// A MongoDB command in Extended JSON.
    Command(Value),
    Http(HttpRequest),
}

impl Statement {
    pub fn effects(&self, dialect: Dialect) -> Effects {
        match self {
            Self::Sql(sql) => dialect.sql_effects(&sql.text),
            Self::Command(command) => super::mongodb::effects(command),
            Self::Http(request) => {
                let only_reads = request.method.is_safe();
                Effects { only_reads, is_plain_read: only_reads, ..Effects::default() }
            }
        }
    }

    pub fn show(&self, dialect: Dialect) -> Sent {
        let is_plain_read = self.effects(dialect).is_plain_read;
        match self {
            Self::Sql(sql) => Sent {
                statement: without_blank_lines(&sql.text),
                params: sql.params.iter().map(Param::to_json).collect(),
                script: Some(sql.with_literals(dialect)),
                is_plain_read,
                ..Sent::default()
            },
            Self::Command(command) => Sent {
                statement: command.to_string(),
                params: Vec::new(),
                script: Some(format!("printjson(db.runCommand(EJSON.deserialize({command})));")),
                is_plain_read,
                ..Sent::default()
            },
            Self::Http(HttpRequest { method, url, headers, body, .. }) => {
                let headers =
                    headers.iter().map(|(name, value)| format!("\n{name}: {value}")).collect::<String>();
                let body = body.as_ref().map(|body| format!("\n{}", body.trim())).unwrap_or_default();
                Sent { statement: format!("{method} {url}{headers}{body}"), is_plain_read, ..Sent::default() }
            }
        }
    }
}

fn without_blank_lines(text: &str) -> String {
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_quote_text_for_each_database() {
        let script = |dialect| {
            let params = vec![Param::Text(r"it's a\b ?$1".to_owned()), Param::Int(-4)];
            SqlStatement::bind(dialect, ["SELECT ", ", 1-", ""].into_iter(), params, 0).with_literals(dialect)
        };
        assert_eq!(script(Dialect::Sqlite), r"SELECT 'it''s a\b ?$1', 1-(-4);");
        assert_eq!(script(Dialect::Mysql), r"SELECT 'it''s a\\b ?$1', 1-(-4);");
        assert_eq!(script(Dialect::Postgres), r"SELECT 'it''s a\b ?$1'::text, 1-(-4)::int8;");
    }
}
