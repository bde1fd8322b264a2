//! Histories: their events, and reading and writing them.
//!
//! A file is cut into chunks of whole lines (`read`), which are parsed in parallel (`chunk`, `values`)
//! and then paired into operations in file order (`assemble`).

mod assemble;
mod canonical;
mod chunk;
mod edn;
mod edn_value;
mod errors;
mod event;
mod flatten;
mod line;
mod names;
mod op;
mod read;
mod recorder;
mod values;

use serde_json::Value;

pub use edn_value::parse_value;
pub use event::{Change, Completion, FaultSpan, Order, Outcome};
use names::Names;
pub use names::ROOT;
pub use op::{Function, Op};
pub use read::Layout;
pub use recorder::{Recorder, invoke_line};
use values::Values;
pub use values::{Fact, digest_of_json};

use crate::support::patch;

/// The newest format that this release reads, and the one that it writes.
pub const FORMAT: u64 = 1;

/// The leaves of more would not stay in a core's cache.
const MOST_CHUNKS_FETCHED: usize = 16;

/// Every operation of a history, with names and values reduced to numbers.
#[derive(Debug, Default)]
pub struct History {
    /// The file's name, for messages.
    pub name: String,
    /// The first header line, or `null`.
    pub header: Value,
    pub warnings: Vec<String>,
    pub faults: Vec<FaultSpan>,
    /// False if operations are ordered by their lines. Their times are then line numbers.
    pub timed: bool,
    /// True if the file has no entry of any sort.
    pub blank: bool,
    pub first_lines: FirstLines,
    /// What a register holds at first.
    pub initial: Value,
    ops: Vec<Op>,
    /// Indexes into `ops`, one document after another.
    by_doc: Vec<u32>,
    /// Where each document starts in `by_doc`, and where the last one ends.
    doc_starts: Vec<u32>,
    docs: Names,
    processes: Names,
    errors: Names,
    paths: Names,
    values: Vec<Values>,
}

/// The first line of each sort that only some models accept.
#[derive(Clone, Copy, Debug, Default)]
pub struct FirstLines {
    pub stamped_write: Option<u64>,
    pub unstamped_write: Option<u64>,
    pub add: Option<u64>,
    pub cas: Option<u64>,
    pub without_doc: Option<u64>,
}

impl FirstLines {
    pub fn write(self) -> Option<u64> {
        self.stamped_write.or(self.unstamped_write)
    }
}

impl History {
    /// Arrival, if there are writes and none has a timestamp.
    pub fn order(&self) -> Order {
        match self.first_lines {
            FirstLines { stamped_write: None, unstamped_write: Some(_), .. } => Order::Arrival,
            _ => Order::Timestamp,
        }
    }

    /// In the order of their invoke lines.
    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    pub fn doc_count(&self) -> usize {
        self.docs.len()
    }

    pub fn doc_name(&self, doc: usize) -> &str {
        self.docs.name(doc as u32)
    }

    /// In the order of their invoke lines.
    pub fn ops_of(&self, doc: usize) -> impl ExactSizeIterator<Item = &Op> {
        let range = self.doc_starts[doc] as usize..self.doc_starts[doc + 1] as usize;
        self.by_doc[range].iter().map(|&index| &self.ops[index as usize])
    }

    /// Brings into the cache the stretch of the history where a document begins, and with it those that follow.
    /// Memory is several times as quick to read in order as by document.
    pub fn fetch(&self, doc: usize, ops: usize) {
        let Some(&first) = self.by_doc.get(self.doc_starts[doc] as usize) else { return };
        let stretch = self.ops[first as usize..].iter().take(ops);
        let last_chunk = stretch.clone().map(|op| op.payload.chunk as usize).max().unwrap_or_default();
        let first_chunk =
            stretch.clone().find(|op| !op.is_read()).map_or(last_chunk, |op| op.payload.chunk as usize);
        let chunks = self.values.iter().take(last_chunk + 1).skip(first_chunk);
        chunks.take(MOST_CHUNKS_FETCHED).for_each(Values::fetch);
    }

    pub fn process_count(&self) -> usize {
        self.processes.len()
    }

    pub fn process(&self, op: &Op) -> &str {
        self.processes.name(op.process)
    }

    pub fn error(&self, op: &Op) -> Option<&str> {
        op.error.map(|error| self.errors.name(error.get() - 1))
    }

    /// The leaves of what an operation wrote or read. A `cas` has two: the expected value, and the new one.
    pub fn facts(&self, op: &Op) -> impl ExactSizeIterator<Item = &Fact> {
        self.values[op.payload.chunk as usize].facts(op.payload)
    }

    /// The operation's value, if it is a whole number.
    pub fn integer(&self, op: &Op) -> Option<i128> {
        let (fact, text) = self.values[op.payload.chunk as usize].texts(op.payload).next()?;
        text.parse().ok().filter(|_| fact.path == ROOT)
    }

    /// Equal for equal values, as a `Fact`'s digest is.
    pub fn digest(&self, op: &Op) -> u64 {
        match self.facts(op).next() {
            Some(fact) if fact.path == ROOT => fact.digest,
            _ => values::digest_of_json(&self.value(op).to_string()),
        }
    }

    /// Builds the operation's value again. This is for explanations: it is too slow for checking.
    pub fn value(&self, op: &Op) -> Value {
        let leaves = self.values[op.payload.chunk as usize].texts(op.payload);
        // Valid JSON that no `Value` can hold, such as 1e999, is shown as text.
        let parse = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        if op.f == Function::Cas {
            return leaves.map(|(_, text)| parse(text)).collect();
        }
        let mut value = Value::Null;
        for (fact, text) in leaves {
            *patch::place(&mut value, &self.path(fact.path)) = parse(text);
        }
        value
    }

    pub fn path_count(&self) -> usize {
        self.paths.len()
    }

    pub fn path(&self, path: u32) -> Vec<&str> {
        let steps = std::iter::once(path).chain(self.ancestors(path)).filter(|&step| step != ROOT);
        let mut parts: Vec<_> = steps.map(|step| self.paths.name(step)).collect();
        parts.reverse();
        parts
    }

    /// From the path's parent up to `ROOT`.
    pub fn ancestors(&self, path: u32) -> impl Iterator<Item = u32> {
        let parent = |&path: &u32| (path != ROOT).then(|| self.paths.parent(path));
        std::iter::successors(parent(&path), parent)
    }
}
