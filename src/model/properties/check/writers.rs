//! Sets of writes, kept so that the newest of those sent by some time is found at once.

use crate::check::doc::{Doc, OpId};

/// A write with its rank, which counts from 1. By timestamp, the rank is its place in that order, and ties share one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranked {
    pub rank: u32,
    pub write: OpId,
}

/// The newest of a set of writes, and the rank of the next. These tell whether none, one or several reach a given rank.
#[derive(Clone, Copy, Default)]
pub struct Newest {
    /// Has rank 0 if the set is empty.
    pub first: Ranked,
    pub second_rank: u32,
}

impl Newest {
    pub fn only(write: Ranked) -> Self {
        Self { first: write, second_rank: 0 }
    }

    pub fn join(self, other: Self) -> Self {
        let (newer, older) = if self.first > other.first { (self, other) } else { (other, self) };
        Self { first: newer.first, second_rank: newer.second_rank.max(older.first.rank) }
    }
}

/// Writes in order of invocation. Each is stored with the newest among it and those before it.
#[derive(Clone, Default)]
pub struct Writers(Vec<(OpId, Newest)>);

impl Writers {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, write: Ranked) {
        let (last, newest) = self.0.last().copied().unzip();
        if last != Some(write.write) {
            self.0.push((write.write, newest.unwrap_or_default().join(Newest::only(write))));
        }
    }

    pub fn invoked_by(&self, time: i64, doc: &Doc) -> Newest {
        let count = self.0.partition_point(|&(write, _)| doc.op(write).invoked <= time);
        self.0[..count].last().map_or_else(Newest::default, |&(_, newest)| newest)
    }
}
