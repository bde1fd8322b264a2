//! Parses a run of whole lines, knowing nothing of the lines before them.

use std::num::NonZeroU32;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::flatten::{BAD_CAS, Flattener, Text, split_pair};
use super::line::{Argument, Line, LineType, Name, unquoted, wrong_field};
use super::names::{Names, ROOT};
use super::values::Payload;
use super::{FORMAT, Function, Layout, Outcome};

pub const MAX_LINE_BYTES: usize = 32 << 20;

/// One line of an operation. Its names have the chunk's own numbers.
pub struct Event {
    /// Counts from 1 in the chunk.
    pub line: u32,
    /// Absent on an invoke.
    pub outcome: Option<Outcome>,
    pub process: u32,
    pub f: Option<Function>,
    pub doc: Option<u32>,
    pub time: Option<i64>,
    /// `ts` on an invoke, `saw` on a completion.
    pub stamp: Option<i64>,
    pub payload: Option<Payload>,
    pub applied: Option<bool>,
    pub attempts: Option<NonZeroU32>,
    pub error: Option<u32>,
}

#[derive(Deserialize)]
pub struct FaultLine {
    pub kind: String,
    pub active: bool,
    pub time: Option<i64>,
}

pub struct BadLine {
    pub line: u32,
    pub cause: anyhow::Error,
    /// It is the start of a JSON object, and nothing follows it in the chunk.
    pub cut_off: bool,
}

#[derive(Default)]
pub struct Chunk {
    pub events: Vec<Event>,
    pub header: Option<Value>,
    pub faults: Vec<(u32, FaultLine)>,
    pub flattener: Flattener,
    pub docs: Names,
    pub processes: Names,
    pub errors: Names,
    pub lines: u32,
    pub has_entries: bool,
    /// Parsing stopped here.
    pub bad_line: Option<BadLine>,
}

impl Chunk {
    pub fn parse(bytes: &[u8], layout: Layout) -> Self {
        let mut chunk = Self {
            events: Vec::with_capacity(bytes.len() / 64),
            flattener: Flattener::with_capacity(bytes.len() / 64),
            ..Self::default()
        };
        let (text, invalid) = match str::from_utf8(bytes) {
            Ok(text) => (text, &[][..]),
            Err(error) => {
                let whole_lines =
                    memchr::memrchr(b'\n', &bytes[..error.valid_up_to()]).map_or(0, |end| end + 1);
                let (valid, invalid) = bytes.split_at(whole_lines);
                (str::from_utf8(valid).unwrap_or_default(), invalid)
            }
        };
        let mut start = 0;
        while start < text.len() {
            let end = memchr::memchr(b'\n', &bytes[start..]).map_or(text.len(), |length| start + length);
            chunk.lines += 1;
            if let Err(cause) = chunk.push(&text[start..end], layout) {
                return chunk.stop(cause, &bytes[start..]);
            }
            start = end + 1;
        }
        if invalid.is_empty() {
            return chunk;
        }
        chunk.lines += 1;
        chunk.stop(anyhow!("this is not UTF-8 text"), invalid)
    }

    fn stop(mut self, cause: anyhow::Error, rest: &[u8]) -> Self {
        self.bad_line = Some(BadLine { line: self.lines, cause, cut_off: is_cut_off(rest) });
        self
    }

    /// Takes in the line numbered `self.lines`.
    pub fn push(&mut self, text: &str, layout: Layout) -> Result<()> {
        ensure!(text.len() <= MAX_LINE_BYTES, "the line is longer than {} MiB", MAX_LINE_BYTES >> 20);
        let text = trim(text);
        if text.is_empty() {
            return Ok(());
        }

        ensure!(text.starts_with('{'), "expected a JSON object, one to a line");
        let mut line = Line::default();
        if let Err(error) = line.fill(text, &mut self.flattener) {
            return self.push_other(text, Some(error));
        }
        self.has_entries = true;
        let outcome = match line.r#type {
            Some(LineType::Invoke) => None,
            Some(LineType::Ok) => Some(Outcome::Ok),
            Some(LineType::Fail) => Some(Outcome::Fail),
            Some(LineType::Info) => Some(Outcome::Info),
            Some(LineType::Header | LineType::Fault) | None => return self.push_other(text, None),
        };
        self.push_event(&mut line, outcome, layout)
    }

    fn push_event(&mut self, line: &mut Line, outcome: Option<Outcome>, layout: Layout) -> Result<()> {
        let process = line.process.as_ref().context("`process` is missing")?;
        let f = match line.f.as_ref().map(|Text(name)| (Function::named(name), name)) {
            Some((Some(f), _)) => Some(f),
            // Jepsen logs its faults as operations.
            _ if *process == Name::Text("nemesis".into()) => return Ok(()),
            Some((None, name)) => bail!("`f` is {name:?}, but must be write, read, add or cas"),
            None if outcome.is_none() => bail!("an invoke needs `f`: write, read, add or cas"),
            None => None,
        };
        let has_payload = match outcome {
            None => f != Some(Function::Read),
            Some(outcome) => outcome == Outcome::Ok && f.is_none_or(|f| f == Function::Read),
        };
        let mut doc = line.doc.take();
        let mut value = line.value.take();
        let pair = || match value {
            Some(Argument::Raw(json)) => split_pair(json),
            _ => None,
        };
        if layout.independent && (outcome.is_none() || has_payload && value.is_some()) {
            let [key, inner] =
                pair().context("with independent keys, `value` must be a pair [key, value]")?;
            (doc, value) = (Some(Name::Text(unquoted(key))), Some(Argument::Raw(inner)));
        } else if outcome.is_none() && !has_payload && pair().is_some_and(|[_, inner]| inner == "null") {
            // Judged as one register, independent keys would raise a false alarm.
            bail!("a read is invoked with a pair [key, null]; pass --independent to judge each key alone");
        }
        let payload = match (value.filter(|_| has_payload), f == Some(Function::Cas)) {
            (Some(Argument::Object(payload)), false) => Some(payload?),
            (Some(Argument::Object(_)), true) => bail!(BAD_CAS),
            (Some(Argument::Raw(json)), false) => Some(self.flattener.flatten(json)?),
            (Some(Argument::Raw(json)), true) => Some(self.flattener.pair(json)?),
            (None, _) if has_payload && outcome.is_none() => bail!("the invoke needs a `value`"),
            (None, _) => None,
        };
        self.events.push(Event {
            line: self.lines,
            outcome,
            process: process.number_in(&mut self.processes),
            f,
            doc: doc.map(|doc| doc.number_in(&mut self.docs)),
            time: line.time,
            stamp: if outcome.is_none() { line.ts } else { line.saw },
            payload,
            applied: line.applied,
            attempts: line.attempts.and_then(NonZeroU32::new),
            error: line.error.map(|error| self.errors.number(ROOT, &unquoted(error.get()))),
        });
        Ok(())
    }

    /// A header, a fault, or a line that could not be read as an operation.
    fn push_other(&mut self, text: &str, error: Option<serde_json::Error>) -> Result<()> {
        let line: Value =
            serde_json::from_str(text).map_err(|error| anyhow!("bad JSON: {}", in_line(&error)))?;
        self.has_entries = true;
        match line["type"].as_str() {
            Some("header") => {
                let format = line.get("format").map_or(Some(FORMAT), Value::as_u64);
                let format = format.context("`format` must be a whole number")?;
                ensure!(
                    format <= FORMAT,
                    "format {format} is newer than this lostwrite reads ({FORMAT}); upgrade lostwrite"
                );
                self.header.get_or_insert(line);
            }
            Some("fault") => self.faults.push((self.lines, FaultLine::deserialize(line)?)),
            _ => bail!(wrong_field(&line).or(error.as_ref().map(in_line)).unwrap_or_default()),
        }
        Ok(())
    }
}

/// Joined logs may each start with a byte-order mark.
fn trim(line: &str) -> &str {
    line.strip_prefix('\u{feff}').unwrap_or(line).trim_ascii()
}

fn is_cut_off(rest: &[u8]) -> bool {
    let rest = String::from_utf8_lossy(rest);
    let line = trim(&rest);
    let ends_early = |json: &str| serde_json::from_str::<IgnoredAny>(json).is_err_and(|error| error.is_eof());
    // A number that stops at its sign or its point is reported as bad, not as unfinished.
    let unfinished = || ends_early(line) || ends_early(&format!("{line}0"));
    rest.len() <= MAX_LINE_BYTES && line.starts_with('{') && !line.contains('\n') && unfinished()
}

/// Serde counts lines within the one line that it was given.
fn in_line(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}
