//! One document's operations, in the orders that every model needs.

use std::cell::OnceCell;

use rayon::slice::ParallelSliceMut;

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
    pub leaves_read: usize,
    pub leaves_written: usize,
    newest_first: OnceCell<Vec<(i64, OpId)>>,
    completions: OnceCell<Vec<(i64, OpId)>>,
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
            newest_first: OnceCell::new(),
            leaves_read: 0,
            leaves_written: 0,
            completions: OnceCell::new(),
            final_read: None,
        }
    }

    pub fn load(&mut self, number: usize) {
        self.number = number;
        self.ops.clear();
        self.ops.extend(self.history.ops_of(number).filter(|op| op.is_ok() || !op.is_read()));
        self.ops.sort_by_key(|op| op.invoked);
        self.list_by_kind();
        self.newest_first.take();
        self.completions.take();
        let last_read = self.reads().next_back();
        let is_final = |read: &Op| self.writes().all(|(_, write)| write.completed < read.invoked);
        self.final_read = last_read.filter(|(_, read)| is_final(read)).map(|(id, _)| id);
    }

    /// Each operation goes in both lists and counts in one, since a branch would be mispredicted half the time.
    fn list_by_kind(&mut self) {
        self.reads.resize(self.ops.len(), 0);
        self.writes.resize(self.ops.len(), 0);
        let (mut reads, mut leaves, mut leaves_read) = (0, 0, 0);
        for (id, op) in self.ops.iter().enumerate() {
            (self.reads[reads], self.writes[id - reads]) = (id as OpId, id as OpId);
            reads += usize::from(op.is_read());
            leaves += op.leaf_count();
            leaves_read += op.leaf_count() * usize::from(op.is_read());
        }
        (self.leaves_read, self.leaves_written) = (leaves_read, leaves - leaves_read);
        self.reads.truncate(reads);
        self.writes.truncate(self.ops.len() - reads);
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

    pub fn reads(&self) -> impl DoubleEndedIterator<Item = (OpId, &'a Op)> + ExactSizeIterator + Clone {
        self.reads.iter().map(|&id| (id, self.op(id)))
    }

    /// Every operation that is not a read, failed ones too.
    pub fn writes(&self) -> impl DoubleEndedIterator<Item = (OpId, &'a Op)> + ExactSizeIterator + Clone {
        self.writes.iter().map(|&id| (id, self.op(id)))
    }

    /// The writes that did not fail, each after its timestamp.
    pub fn newest_first(&self) -> &[(i64, OpId)] {
        self.newest_first.get_or_init(|| {
            let stamp = |op: &Op| (!op.failed()).then(|| op.ts().unwrap_or_default());
            let mut writes = sorted(self.writes().filter_map(|(id, op)| Some((stamp(op)?, id))));
            writes.reverse();
            writes
        })
    }

    /// The `ok` operations, in order of completion.
    pub fn completions(&self) -> &[(i64, OpId)] {
        self.completions.get_or_init(|| {
            sorted(self.numbered().filter(|(_, op)| op.is_ok()).map(|(id, op)| (op.completed, id)))
        })
    }

    pub fn clock(&self) -> Clock<'_> {
        Clock { ahead: self.completions() }
    }

    pub fn evidence(&self) -> Evidence {
        let last_read = self.reads().next_back().map_or(i64::MIN, |(_, read)| read.invoked);
        let mut evidence = Evidence { docs: 1, reads: self.reads.len() as u64, ..Evidence::default() };

        // Sums of plain comparisons, because branches on them would be mispredicted half the time.
        let mut busy_until = None;
        let mut writes = self.writes().map(|(_, write)| write).peekable();
        while let Some(write) = writes.next() {
            let overlaps_next = writes.peek().is_some_and(|next| next.invoked <= write.completed);
            evidence.overlaps += u64::from(overlaps_next | (Some(write.invoked) <= busy_until));
            busy_until = busy_until.max(Some(write.completed));
            evidence.acknowledged_writes += u64::from(write.is_ok());
            evidence.failed_writes += u64::from(write.failed());
            evidence.writes_read_afterwards += u64::from(write.acknowledged_before(last_read));
        }
        let mut first_acknowledged = i64::MAX;
        for tied in self.newest_first().chunk_by(|a, b| a.0 == b.0) {
            let newer_acknowledged = first_acknowledged;
            for write in tied.iter().map(|&(_, id)| self.op(id)) {
                evidence.late_arrivals += u64::from(write.is_ok() & (newer_acknowledged < write.invoked));
                first_acknowledged = first_acknowledged.min(write.acknowledged_by());
            }
        }
        evidence.unknown_writes =
            self.writes.len() as u64 - evidence.acknowledged_writes - evidence.failed_writes;
        evidence.docs_without_acknowledged_write = u64::from(evidence.acknowledged_writes == 0);
        evidence.docs_without_final_read = u64::from(self.final_read.is_none());
        evidence
    }
}

fn sorted(keyed: impl Iterator<Item = (i64, OpId)>) -> Vec<(i64, OpId)> {
    let mut list = Vec::with_capacity(keyed.size_hint().1.unwrap_or_default());
    list.extend(keyed);
    list.par_sort_by_key(|&(key, _)| key);
    list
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
