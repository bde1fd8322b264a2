//! Reads one value as Clojure prints it, which is more than EDN allows, and gives it as JSON.
//!
//! An atom that JSON has no form for becomes its text: `:ok` is `":ok"`, and `3/4` is `"3/4"`. A tagged
//! value or a set becomes an object with one key, such as `{"#inst": "2020-01-02"}` or `{"#set": [1, 2]}`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Number, Value, json};

/// A stack trace in an error may be deeper than a register's value may.
const MAX_NESTING: usize = 250;

const UNCLOSED: &str = "the entry is unclosed";

/// A value on the command line, in JSON or EDN.
pub fn parse_value(text: &str) -> Result<Value> {
    serde_json::from_str(text).or_else(|_| {
        let mut reader = Reader { rest: text };
        let value = reader.value(0)?;
        ensure!(reader.rest.trim().is_empty(), "expected one value");
        Ok(value)
    })
}

/// After an error, `rest` is empty if the text ended too soon.
pub struct Reader<'a> {
    pub rest: &'a str,
}

impl<'a> Reader<'a> {
    pub fn value(&mut self, depth: usize) -> Result<Value> {
        ensure!(depth < MAX_NESTING, "the entry is nested more than {MAX_NESTING} levels deep");
        self.skip_blanks(depth)?;
        let start = self.rest;
        Ok(match self.next()? {
            '[' => self.items(']', depth)?.into(),
            '(' => self.items(')', depth)?.into(),
            '{' => map(self.items('}', depth)?)?,
            bracket @ (']' | ')' | '}') => bail!("`{bracket}` matches nothing"),
            '"' => unescape(self.quoted()?)?.into(),
            '^' => {
                self.value(depth + 1)?;
                self.value(depth + 1)?
            }
            '\\' => {
                self.next()?;
                self.word(start).into()
            }
            '#' => match self.next()? {
                '{' => {
                    let mut items = self.items('}', depth)?;
                    items.sort_by_cached_key(Value::to_string);
                    json!({"#set": items})
                }
                '"' => json!({"#regex": self.quoted()?}),
                '#' | '\'' => self.word(start).into(),
                // An object, as Clojure printed it before 1.7.
                '<' => self.take(self.rest.find('>').unwrap_or(self.rest.len())).into(),
                _ => json!({self.word(start): self.value(depth + 1)?}),
            },
            _ => atom(self.word(start))?,
        })
    }

    fn next(&mut self) -> Result<char> {
        let next = self.rest.chars().next().context(UNCLOSED)?;
        self.take(next.len_utf8());
        Ok(next)
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    /// The word that began at `start`.
    fn word(&mut self, start: &'a str) -> &'a str {
        let ends = |c: char| c.is_whitespace() || ",;\"()[]{}".contains(c);
        self.take(self.rest.find(ends).unwrap_or(self.rest.len()));
        &start[..start.len() - self.rest.len()]
    }

    /// Up to the closing quote, with its escapes as they are.
    fn quoted(&mut self) -> Result<&'a str> {
        let start = self.rest;
        loop {
            match self.next()? {
                '"' => return Ok(&start[..start.len() - self.rest.len() - 1]),
                '\\' => drop(self.next()?),
                _ => {}
            }
        }
    }

    fn skip_blanks(&mut self, depth: usize) -> Result<()> {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',');
            if self.rest.starts_with(';') {
                self.take(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()));
            } else if self.rest.starts_with("#_") {
                self.take(2);
                self.value(depth + 1)?;
            } else {
                return Ok(());
            }
        }
    }

    fn items(&mut self, closer: char, depth: usize) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        loop {
            self.skip_blanks(depth)?;
            if self.rest.starts_with(closer) {
                self.take(1);
                return Ok(items);
            }
            items.push(self.value(depth + 1)?);
        }
    }
}

fn map(items: Vec<Value>) -> Result<Value> {
    let (mut members, mut items) = (Map::new(), items.into_iter());
    while let Some(key) = items.next() {
        let key = match key {
            Value::String(keyword) if keyword.starts_with(':') => keyword,
            other => other.to_string(),
        };
        let value = items.next().with_context(|| format!("the key {key} has no value"))?;
        ensure!(members.insert(key, value).is_none(), "a key appears twice");
    }
    Ok(members.into())
}

fn atom(word: &str) -> Result<Value> {
    if !word.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit()) {
        return Ok(if word == "nil" {
            Value::Null
        } else {
            word.parse::<bool>().map_or(word.into(), Value::Bool)
        });
    }
    let digits = word.trim_start_matches('+').trim_end_matches(['N', 'M']);
    ensure!(digits.chars().all(|c| c.is_ascii_hexdigit() || ".+-/x".contains(c)), "{word} is no number");
    // A whole number of more than 64 bits keeps its digits as text.
    let is_exact = |number: &Number| !number.is_f64() || digits.contains(['.', 'e', 'E']);
    Ok(digits.parse().ok().filter(is_exact).map_or(digits.into(), Value::Number))
}

/// Clojure's escapes are JSON's, but a string may hold any character as it is.
fn unescape(quoted: &str) -> Result<String> {
    let spell = |c: char| if c < ' ' { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    let json = format!("\"{}\"", quoted.chars().map(spell).collect::<String>());
    serde_json::from_str(&json).ok().context("a string has an escape that Clojure does not print")
}
