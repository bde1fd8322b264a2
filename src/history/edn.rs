//! Jepsen's EDN histories. Each entry is rewritten as a line of JSON, and read like any other.

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::assemble::Assembler;
use super::chunk::{BadLine, Chunk};
use super::edn_value::Reader;
use super::{Function, History, Layout};

/// The file is held whole. No search could finish a longer history anyway.
pub const MAX_BYTES: usize = 1 << 30;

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

impl Entries<'_> {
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

    fn entry(&mut self) -> Result<Value, BadLine> {
        let discarded = self.rest.strip_prefix("#_");
        let mut reader = Reader { rest: discarded.unwrap_or(self.rest) };
        let entry = reader.value(0).map_err(|cause| {
            // An entry that lacks its brace swallows those after it, and must not pass for the last one.
            let cut_off = reader.rest.is_empty() && self.rest.matches(":process").count() <= 1;
            BadLine { line: self.line, cause: anyhow!("bad EDN: {cause}"), cut_off }
        })?;
        self.skip(self.rest.len() - reader.rest.len());
        Ok(if discarded.is_some() { Value::Null } else { entry })
    }
}

/// Blank for an entry that is no client's operation.
fn json_line(entry: &Value, position: u64) -> Result<String> {
    let fields = match entry {
        Value::Null => return Ok(String::new()),
        Value::Object(fields) => fields,
        _ => bail!("expected a map such as {{:type :invoke, :f :read, :process 0}}"),
    };
    // A record is printed as a map with a tag.
    if let Some((_, record)) = fields.iter().next().filter(|(tag, _)| tag.starts_with('#')) {
        return json_line(record, position);
    }
    let keyword = |name: &str| entry[name].as_str().and_then(|word| word.strip_prefix(':'));
    if keyword(":process").is_some() && keyword(":f").and_then(Function::named).is_none() {
        return Ok(String::new());
    }
    let mut line = json!({"time": position, "value": entry[":value"]});
    for name in [":type", ":process", ":f", ":error"] {
        line[&name[1..]] = keyword(name).map_or_else(|| entry[name].clone(), Value::from);
    }
    Ok(line.to_string())
}
