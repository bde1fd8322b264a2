//! Jepsen's EDN histories. Each entry is rewritten as a line of JSON, and read like any other.

use std::fmt::Write;

use anyhow::{Result, anyhow, bail};
use clojure_reader::edn::{self, Edn};
use clojure_reader::error::Code;
use serde_json::{Value, json};

use super::assemble::Assembler;
use super::canonical::check_nesting;
use super::chunk::{BadLine, Chunk};
use super::{Function, History, Layout};

/// The file is held whole. No search could finish a longer history anyway.
pub const MAX_BYTES: usize = 1 << 30;

/// The parser takes quadratic time on an entry that is nested as deep as it is long.
const MAX_ENTRY_BYTES: usize = 256 << 10;

/// After its opening brackets, JSON has a quoted key where EDN has a keyword, a comment or a tag.
pub fn is_edn(start: &[u8]) -> bool {
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let inside = start.iter().position(|byte| !b"[{ \t\r\n".contains(byte));
    match &start[inside.unwrap_or_default()..] {
        [b':' | b';' | b'(' | b']', ..] => true,
        [b'#', next, ..] => next.is_ascii_alphabetic() || *next == b'_',
        _ => false,
    }
}

/// Takes a vector of maps, a list of maps, or maps one after another. As in Jepsen, their order is
/// the order of events, and `:time` plays no part.
pub fn read(name: &str, bytes: &[u8], layout: Layout) -> Result<History> {
    if bytes.len() > MAX_BYTES {
        bail!("{name}: an EDN history may be at most {} MiB long", MAX_BYTES >> 20);
    }
    let mut chunk = Chunk { lines: 1, ..Chunk::default() };
    let text = String::from_utf8_lossy(bytes);
    let mut entries = Entries { rest: text.trim_start_matches('\u{feff}'), line: 1, closer: None, count: 0 };
    chunk.bad_line = entries.push_all(&mut chunk, layout).err();
    let mut assembler = Assembler::new(name, chunk.events.len() / 2);
    assembler.add(chunk)?;
    let mut history = assembler.finish();
    history.timed = false;
    history.first_lines.without_doc = None;
    if history.first_lines.add.is_none() {
        history.header = json!({"model": "cas-register"});
    }
    Ok(history)
}

struct Entries<'a> {
    rest: &'a str,
    line: u32,
    /// The bracket that will end the collection that the entries are in.
    closer: Option<char>,
    count: u64,
}

impl<'a> Entries<'a> {
    fn push_all(&mut self, chunk: &mut Chunk, layout: Layout) -> Result<(), BadLine> {
        while let Some(next) = self.rest.chars().next() {
            match next {
                ';' => self.skip(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len())),
                '[' | '(' if self.closer.is_none() => {
                    self.closer = Some(if next == '[' { ']' } else { ')' });
                    self.skip(1);
                }
                _ if self.closer.take_if(|closer| *closer == next).is_some() => self.skip(1),
                _ if next == ',' || next.is_whitespace() => self.skip(next.len_utf8()),
                _ => {
                    chunk.lines = self.line;
                    let entry = self.entry()?;
                    self.count += 1;
                    chunk.has_entries = true;
                    let pushed = json_line(&entry, self.count).and_then(|line| chunk.push(&line, layout));
                    pushed.map_err(|cause| BadLine { line: chunk.lines, cause, cut_off: false })?;
                }
            }
        }
        match self.closer {
            Some(closer) => {
                Err(BadLine { line: self.line, cause: anyhow!("`{closer}` is missing"), cut_off: true })
            }
            None => Ok(()),
        }
    }

    fn skip(&mut self, bytes: usize) {
        let (skipped, rest) = self.rest.split_at(bytes);
        self.line += skipped.bytes().filter(|&byte| byte == b'\n').count() as u32;
        self.rest = rest;
    }

    fn entry(&mut self) -> Result<Edn<'a>, BadLine> {
        let bad = |cause, cut_off| BadLine { line: self.line, cause, cut_off };
        let discarded = self.rest.strip_prefix("#_");
        let text = discarded.unwrap_or(self.rest);
        let window = &text[..text.floor_char_boundary(MAX_ENTRY_BYTES)];
        match edn::read(window) {
            Ok((entry, rest)) => {
                self.skip(self.rest.len() - text.len() + window.len() - rest.len());
                Ok(if discarded.is_some() { Edn::Nil } else { entry })
            }
            Err(error) if error.ptr < Some(window.len()) => {
                Err(bad(anyhow!("bad EDN: {}", describe(&error.code)), false))
            }
            Err(_) if window.len() < text.len() => Err(bad(
                anyhow!("the entry is unclosed, or longer than {} KiB", MAX_ENTRY_BYTES >> 10),
                false,
            )),
            // An entry that lacks its brace swallows those after it, and must not pass for the last one.
            Err(error) => Err(bad(
                anyhow!("bad EDN: {}", describe(&error.code)),
                window.matches(":process").count() <= 1,
            )),
        }
    }
}

fn describe(code: &Code) -> String {
    match code {
        Code::UnexpectedEOF => "the entry is unclosed, or has a key without a value".to_owned(),
        Code::UnmatchedDelimiter(bracket) => format!("`{bracket}` matches nothing"),
        Code::InvalidNumber => "a number is malformed, or needs more than 64 bits".to_owned(),
        Code::InvalidEscape => r#"a string has an escape other than \t, \r, \n, \\ and \""#.to_owned(),
        Code::HashMapDuplicateKey | Code::SetDuplicateKey => "a key appears twice".to_owned(),
        other => format!("{other:?}"),
    }
}

/// Blank for an entry that is no client's operation.
fn json_line(entry: &Edn, position: u64) -> Result<String> {
    let fields = match entry {
        Edn::Nil => return Ok(String::new()),
        Edn::Map(fields) => fields,
        Edn::Tagged(_, inner) if matches!(**inner, Edn::Map(_)) => return json_line(inner, position),
        _ => bail!("expected a map such as {{:type :invoke, :f :read, :process 0}}"),
    };
    let nil = Edn::Nil;
    let field = |name: &'static str| fields.get(&Edn::Key(name.into())).unwrap_or(&nil);
    let is_operation = matches!(field("f"), Edn::Key(f) if Function::named(f).is_some());
    if matches!(field("process"), Edn::Key(_)) && !is_operation {
        return Ok(String::new());
    }
    let mut line = format!(r#"{{"time":{position},"value":{}"#, to_json(field("value"), 0)?);
    for name in ["type", "process", "f", "error"] {
        let value = match field(name) {
            Edn::Key(word) => Value::from(&**word),
            other => to_json(other, 0)?,
        };
        write!(line, r#","{name}":{value}"#)?;
    }
    Ok(line + "}")
}

/// An atom that JSON has no form for becomes its EDN text.
fn to_json(value: &Edn, depth: usize) -> Result<Value> {
    check_nesting(depth)?;
    let inner = |item| to_json(item, depth + 1);
    Ok(match value {
        Edn::Nil => Value::Null,
        Edn::Bool(flag) => (*flag).into(),
        Edn::Int(number) => (*number).into(),
        Edn::Double(number) if number.is_finite() => number.0.into(),
        Edn::Str(text) => (**text).into(),
        Edn::Vector(items) | Edn::List(items) => items.iter().map(inner).collect::<Result<_>>()?,
        Edn::Map(members) => {
            // A key is converted only to have its nesting checked.
            let members = members
                .iter()
                .map(|(key, item)| inner(key).and_then(|_| Ok((key.to_string(), inner(item)?))));
            Value::Object(members.collect::<Result<_>>()?)
        }
        Edn::Set(items) => json!({"#set": items.iter().map(inner).collect::<Result<Value>>()?}),
        Edn::Tagged(tag, item) => json!({format!("#{tag}"): inner(item)?}),
        other => other.to_string().into(),
    })
}
