//! Sets of writes, kept so that the newest of those sent by some time is found at once.

use crate::check::doc::{Doc, OpId};

/// A write with its place in timestamp order. Equal timestamps have equal ranks, from 1.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranked {
    pub rank: u32,
    pub write: OpId,
}

/// Enough about a set of writes to tell whether none, one or several of them are new enough.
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

/// Writes in order of invocation, each with the newest up to it.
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
