//! One document's operations, in the orders that every model needs.

use super::Evidence;
use crate::history::{History, Op};

/// An operation's place in `Doc::ops`.
pub type OpId = u32;

/// Loaded with one document after another, so that its lists are allocated once.
pub struct Doc<'a> {
    pub history: &'a History,
    pub number: usize,
    /// In order of invocation. Reads that returned nothing are left out.
    pub ops: Vec<&'a Op>,
    reads: Vec<OpId>,
    writes: Vec<OpId>,
    /// The `ok` operations, in order of completion.
    pub completions: Vec<(i64, OpId)>,
    /// The last read, if it was invoked after every write had ended.
    pub final_read: Option<OpId>,
}

impl<'a> Doc<'a> {
    pub fn new(history: &'a History) -> Self {
        Self {
            history,
            number: 0,
            ops: Vec::new(),
            reads: Vec::new(),
            writes: Vec::new(),
            completions: Vec::new(),
            final_read: None,
        }
    }

    pub fn load(&mut self, number: usize) {
        self.number = number;
        self.ops.clear();
        self.ops.extend(self.history.ops_of(number).filter(|op| op.is_ok() || !op.is_read()));
        self.ops.sort_by_key(|op| op.invoked);
        self.reads.clear();
        self.writes.clear();
        self.completions.clear();
        for (op, id) in self.ops.iter().zip(0..) {
            [&mut self.writes, &mut self.reads][usize::from(op.is_read())].push(id);
            if op.is_ok() {
                self.completions.push((op.completed, id));
            }
        }
        self.completions.sort_unstable();
        let last_read = self.reads().next_back();
        let is_final = |read: &Op| self.writes().all(|(_, write)| write.completed < read.invoked);
        self.final_read = last_read.filter(|(_, read)| is_final(read)).map(|(id, _)| id);
    }

    pub fn name(&self) -> &'a str {
        self.history.doc_name(self.number)
    }

    pub fn op(&self, id: OpId) -> &'a Op {
        self.ops[id as usize]
    }

    pub fn numbered(&self) -> impl DoubleEndedIterator<Item = (OpId, &'a Op)> + Clone {
        self.ops.iter().enumerate().map(|(id, &op)| (id as OpId, op))
    }

    pub fn reads(&self) -> impl DoubleEndedIterator<Item = (OpId, &'a Op)> + Clone {
        self.reads.iter().map(|&id| (id, self.op(id)))
    }

    /// Every operation that is not a read, failed ones too.
    pub fn writes(&self) -> impl DoubleEndedIterator<Item = (OpId, &'a Op)> + Clone {
        self.writes.iter().map(|&id| (id, self.op(id)))
    }

    pub fn clock(&self) -> Clock<'_> {
        Clock { ahead: &self.completions }
    }

    pub fn add_evidence(&self, evidence: &mut Evidence) {
        let last_read = self.reads().next_back().map_or(i64::MIN, |(_, read)| read.invoked);
        let acknowledged_before = evidence.acknowledged_writes;

        let mut clock = self.clock();
        let mut newest = None;
        let mut busy_until = None;
        let mut writes = self.writes().map(|(_, write)| write).peekable();
        while let Some(write) = writes.next() {
            while let Some(done) = clock.next_before(write.invoked) {
                newest = newest.max(self.op(done).ts());
            }
            let overlaps_next = writes.peek().is_some_and(|next| next.invoked <= write.completed);
            evidence.overlaps += u64::from(overlaps_next || Some(write.invoked) <= busy_until);
            busy_until = busy_until.max(Some(write.completed));
            evidence.acknowledged_writes += u64::from(write.is_ok());
            evidence.failed_writes += u64::from(write.failed());
            evidence.unknown_writes += u64::from(!write.is_ok() && !write.failed());
            evidence.writes_read_afterwards += u64::from(write.acknowledged_before(last_read));
            evidence.late_arrivals += u64::from(write.is_ok() && write.ts() < newest);
        }
        evidence.docs += 1;
        evidence.docs_without_acknowledged_write +=
            u64::from(evidence.acknowledged_writes == acknowledged_before);
        evidence.docs_without_final_read += u64::from(self.final_read.is_none());
        evidence.reads += self.reads.len() as u64;
    }
}

/// Hands out each `ok` operation once, as time passes its completion.
pub struct Clock<'a> {
    ahead: &'a [(i64, OpId)],
}

impl Clock<'_> {
    pub fn rest(self) -> impl Iterator<Item = OpId> {
        self.ahead.iter().map(|&(_, id)| id)
    }

    pub fn next_before(&mut self, time: i64) -> Option<OpId> {
        let (&(completed, id), rest) = self.ahead.split_first()?;
        (completed < time).then(|| {
            self.ahead = rest;
            id
        })
    }
}
