//! Shows a service's statements without its secrets, which travel as values: session keys, hashes, tokens.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::database::wire::{Label, Part};
use crate::support::secret::{MASK, scrub};

const LONGEST_STATEMENT: usize = 8000;

/// The words that lostwrite has sent. Text that is made of others is masked.
#[derive(Default)]
pub struct SentWords(HashSet<String>);

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

impl SentWords {
    /// The text must have had its own secrets masked.
    pub fn add(&mut self, text: &str) {
        self.0.extend(words(&percent_decode_str(text).decode_utf8_lossy()).map(str::to_owned));
    }

    /// With its values written out, as SQL or as JSON.
    pub fn show(&self, label: &Label, is_sql: bool) -> String {
        let literal = |value: Value| match value {
            Value::Null if is_sql => "NULL".to_owned(),
            Value::String(text) if is_sql => format!("'{}'", text.replace('\'', "''")),
            Value::Array(_) if is_sql => format!("ARRAY{value}").replace('"', "'"),
            other => other.to_string(),
        };
        let shown = label.parts.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Key(key) => literal(self.key(key).into()),
            Part::Value(value) => literal(self.value(value)),
            Part::Bytes(_) => literal(MASK.into()),
        });
        let text = scrub(&shown.collect::<String>());
        match text.floor_char_boundary(LONGEST_STATEMENT) {
            end if end < text.len() => format!("{}…", &text[..end]),
            _ => text,
        }
    }

    fn was_sent(&self, text: &str) -> bool {
        let is_only_signs = words(text).next().is_none() && text.len() > 2;
        !is_only_signs && words(text).all(|word| self.0.contains(word))
    }

    /// A field's name is shown if it looks like one. Maps are also keyed by tokens and addresses.
    fn key<'a>(&self, key: &'a str) -> &'a str {
        let count = |is: fn(&u8) -> bool| key.bytes().filter(is).count();
        let is_name = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_$.".contains(&byte))
            && words(key).all(|word| word.len() <= 15)
            && count(u8::is_ascii_digit) <= 2
            && count(u8::is_ascii_uppercase) <= 3;
        if is_name || self.was_sent(key) { key } else { MASK }
    }

    fn value(&self, value: &Value) -> Value {
        match value {
            Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(members) => {
                members.iter().map(|(key, member)| (self.key(key), self.value(member))).collect()
            }
            Value::String(text) if self.was_sent(text) => value.clone(),
            Value::String(text) => match serde_json::from_str(text) {
                Ok(inner @ (Value::Array(_) | Value::Object(_))) => self.value(&inner).to_string().into(),
                _ => MASK.into(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_numbers_null_and_what_was_sent_are_shown() {
        let mut sent = SentWords::default();
        sent.add("PATCH /orders/doc-7?tag=it%27s%20new\n{\"note\": \"n1\"}");
        let show = |part| sent.show(&Label { parts: vec![part], ..Label::default() }, true);
        for (value, shown) in [
            (json!("doc-7"), "'doc-7'"),
            (json!("it's new"), "'it''s new'"),
            (json!(-4.5), "-4.5"),
            (json!(null), "NULL"),
            (json!(""), "''"),
            (json!("doc-7:9f8e7d"), "'***'"),
            (json!("491823"), "'***'"),
            (json!("!@#$%"), "'***'"),
            (json!(["n1", "hunter2"]), "ARRAY['n1','***']"),
            (
                json!(r#"{"note": "n1", "token": "abc", "sk_4f9a81c7": 1, "ann@example.com": 2}"#),
                r#"'{"note":"n1","token":"***","***":2}'"#,
            ),
        ] {
            assert_eq!(show(Part::Value(value)), shown);
        }
        assert_eq!(show(Part::Bytes(b"n1".to_vec())), "'***'");
    }
}
