//! Pairs each process's lines into operations, chunk by chunk in file order.

use std::num::NonZeroU32;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::chunk::{Chunk, Event, FaultLine};
use super::names::ROOT;
use super::{FaultSpan, Function, History, Op, Outcome};

/// The document of operations that name none, as those on a single register do.
const ONLY_DOC: &str = "register";

#[derive(Default)]
pub struct Assembler {
    history: History,
    /// How many lines the earlier chunks had.
    lines: u64,
    /// By process: its open operation, and that operation's line.
    open: Vec<Option<(usize, u64)>>,
    /// The first operation's line, which settles whether all of them have `time`.
    first_line: Option<u64>,
    faults: Vec<(i64, FaultLine)>,
    /// An unfinished line, which is forgiven only if nothing follows it.
    cut_off: Option<(u64, anyhow::Error)>,
}

impl Assembler {
    pub fn new(name: &str, expected_ops: usize) -> Self {
        let mut history = History { name: name.to_owned(), blank: true, ..History::default() };
        // Only a hint: without the room, the list grows as it goes.
        history.ops.try_reserve(expected_ops).ok();
        Self { history, ..Self::default() }
    }

    pub fn add(&mut self, mut chunk: Chunk) -> Result<()> {
        if let Some((line, cause)) = self.cut_off.take_if(|_| chunk.has_entries || chunk.bad_line.is_some()) {
            return Err(self.error_at(line, &cause));
        }
        let history = &mut self.history;
        history.blank &= !chunk.has_entries;
        let docs = history.docs.adopt(&chunk.docs);
        let processes = history.processes.adopt(&chunk.processes);
        let errors = history.errors.adopt(&chunk.errors);
        let paths = history.paths.adopt(&chunk.flattener.paths);
        let number = history.values.len() as u32;
        chunk.flattener.values.renumber(&paths);
        history.values.push(chunk.flattener.values);
        self.open.resize(history.processes.len(), None);
        if history.header.is_null() {
            history.header = chunk.header.unwrap_or_default();
        }
        for mut event in chunk.events {
            event.process = processes[event.process as usize];
            event.doc = event.doc.map(|doc| docs[doc as usize]);
            event.error = event.error.map(|error| errors[error as usize]);
            if let Some(payload) = &mut event.payload {
                payload.chunk = number;
            }
            let line = self.lines + u64::from(event.line);
            self.pair(&event, line).map_err(|cause| self.error_at(line, &cause))?;
        }
        for (line, fault) in chunk.faults {
            self.faults.push((fault.time.unwrap_or(self.lines as i64 + i64::from(line)), fault));
        }
        if let Some(bad) = chunk.bad_line {
            let line = self.lines + u64::from(bad.line);
            if !bad.cut_off {
                return Err(self.error_at(line, &bad.cause));
            }
            self.cut_off = Some((line, bad.cause));
        }
        self.lines += u64::from(chunk.lines);
        Ok(())
    }

    fn error_at(&self, line: u64, cause: &anyhow::Error) -> anyhow::Error {
        anyhow!("{}, line {line}: {cause:#}", self.history.name)
    }

    fn pair(&mut self, event: &Event, line: u64) -> Result<()> {
        let first_line = *self.first_line.get_or_insert_with(|| {
            self.history.timed = event.time.is_some();
            line
        });
        if event.time.is_some() != self.history.timed {
            let (here, there) = if self.history.timed { ("no", "one") } else { ("a", "none") };
            bail!(
                "this line has {here} `time`, but line {first_line} has {there}; give it on every line or on none"
            );
        }
        let time = event.time.unwrap_or(line as i64);
        let process = || self.history.processes.name(event.process).escape_debug();
        match (event.outcome, self.open[event.process as usize].take()) {
            (None, None) => self.invoke(event, time, line),
            (Some(outcome), Some(invoke)) => self.complete(event, outcome, time, invoke),
            (None, Some((_, earlier))) => bail!(
                "process {} invokes an operation while the one on line {earlier} is still open; \
                 each client needs a `process` of its own",
                process()
            ),
            (Some(_), None) => bail!("process {} completes an operation that it has not invoked", process()),
        }
    }

    fn invoke(&mut self, event: &Event, time: i64, line: u64) -> Result<()> {
        let History { ops, first_lines, docs, .. } = &mut self.history;
        ensure!(ops.len() < u32::MAX as usize, "a history may have at most {} operations", u32::MAX);
        let f = event.f.unwrap_or(Function::Read);
        let first = match f {
            Function::Read => &mut None,
            Function::Write if event.stamp.is_some() => &mut first_lines.stamped_write,
            Function::Write => &mut first_lines.unstamped_write,
            Function::Add => &mut first_lines.add,
            Function::Cas => &mut first_lines.cas,
        };
        first.get_or_insert(line);
        let doc = event.doc.unwrap_or_else(|| {
            first_lines.without_doc.get_or_insert(line);
            docs.number(ROOT, ONLY_DOC)
        });
        self.open[event.process as usize] = Some((ops.len(), line));
        ops.push(Op {
            f,
            outcome: Outcome::Info,
            invoked: time,
            completed: time,
            open: true,
            applied: None,
            attempts: None,
            stamp: event.stamp.unwrap_or_default(),
            stamped: f == Function::Write && event.stamp.is_some(),
            doc,
            process: event.process,
            error: None,
            payload: event.payload.unwrap_or_default(),
        });
        Ok(())
    }

    fn complete(
        &mut self,
        event: &Event,
        outcome: Outcome,
        time: i64,
        (index, line): (usize, u64),
    ) -> Result<()> {
        let op = &mut self.history.ops[index];
        ensure!(time >= op.invoked, "its `time` is earlier than that of its invoke on line {line}");
        ensure!(event.f.is_none_or(|f| f == op.f), "its `f` differs from that of its invoke on line {line}");
        ensure!(
            event.doc.is_none_or(|doc| doc == op.doc),
            "its `doc` differs from that of its invoke on line {line}"
        );
        if op.is_read() && outcome == Outcome::Ok {
            op.payload = event.payload.context("a read's `ok` needs a `value`; null means no document")?;
        }
        if let (Function::Add, Some(saw)) = (op.f, event.stamp) {
            (op.stamp, op.stamped) = (saw, true);
        }
        op.outcome = outcome;
        op.completed = time;
        op.open = false;
        op.applied = event.applied;
        op.attempts = event.attempts;
        op.error = event.error.and_then(|error| NonZeroU32::new(error + 1));
        Ok(())
    }

    pub fn finish(self) -> History {
        let mut history = self.history;
        if let Some((line, _)) = self.cut_off {
            let name = &history.name;
            history.warnings.push(format!("{name}, line {line}: the last line is cut off, and was left out"));
        }
        history.faults = spans(self.faults, &history.ops);
        group_by_doc(&mut history);
        history
    }
}

/// A fault that was never lifted lasts to the end.
fn spans(mut lines: Vec<(i64, FaultLine)>, ops: &[Op]) -> Vec<FaultSpan> {
    lines.sort_by_key(|(time, _)| *time);
    let Some(&(last_line, _)) = lines.last() else { return Vec::new() };
    let end = ops.iter().map(|op| op.completed).fold(last_line, i64::max);
    let mut spans: Vec<FaultSpan> = Vec::new();
    let mut in_force = rustc_hash::FxHashMap::default();
    for (time, FaultLine { kind, active, .. }) in lines {
        if active {
            in_force.entry(kind.clone()).or_insert_with(|| {
                spans.push(FaultSpan { kind, start: time, end });
                spans.len() - 1
            });
        } else if let Some(index) = in_force.remove(&kind) {
            spans[index].end = time;
        }
    }
    spans
}

/// A counting sort, which keeps each document's operations in file order.
fn group_by_doc(history: &mut History) {
    let mut starts = vec![0; history.docs.len() + 1];
    for op in &history.ops {
        starts[op.doc as usize] += 1;
    }
    for doc in 1..starts.len() {
        starts[doc] += starts[doc - 1];
    }
    history.by_doc = vec![0; history.ops.len()];
    for (index, op) in history.ops.iter().enumerate().rev() {
        starts[op.doc as usize] -= 1;
        history.by_doc[starts[op.doc as usize] as usize] = index as u32;
    }
    history.doc_starts = starts;
}
