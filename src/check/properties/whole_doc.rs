//! Asks whether one order of the writes explains a document's reads, without searching for it.
//!
//! On plain keys a document only moves forward, so the sum of the ranks that a read shows, its newness,
//! gives the only order that the reads can have. A read **lacks** each write that is newer, at some key,
//! than what it shows there. It must come before every such write, in two ways:
//!
//! 1. it is less new than every read that shows the write, which rules out showing a part of it;
//! 2. the write was neither acknowledged nor seen before the read began, or before a write that it shows was sent.
//!
//! That is enough. Real time is an interval order, and so is the order that the reads force on the
//! writes, and two interval orders have a cycle together only if they disagree about one pair. Rule 2
//! covers every such pair. Leaving out the other keys cannot make a valid history invalid.

use super::index::Index;
use super::refill;
use super::sightings::Sightings;
use crate::check::doc::{Doc, OpId};

/// A point in a document's life, by both measures.
#[derive(Clone, Copy)]
struct Moment {
    time: i64,
    newness: u64,
}

impl Moment {
    const NEVER: Self = Self { time: i64::MAX, newness: u64::MAX };

    fn earlier(self, other: Self) -> Self {
        Self { time: self.time.min(other.time), newness: self.newness.min(other.newness) }
    }

    /// Equal times overlap.
    fn may_precede(self, other: Self) -> bool {
        self.time <= other.time && self.newness < other.newness
    }
}

#[derive(Default)]
pub struct WholeDoc {
    /// By operation: the earliest that a read can have taken place, and the latest for a write.
    moments: Vec<Moment>,
    /// By operation: how many plain keys a read shows.
    key_counts: Vec<u32>,
    /// By leaf: when the first newer write to its key is due.
    outdated: Vec<Moment>,
    /// By a number of keys: when one more is due.
    outgrown: Vec<Moment>,
}

impl WholeDoc {
    /// The least new of the reads that lack a write which they cannot come before.
    pub fn first_misfit(&mut self, doc: &Doc, index: &Index, seen: &Sightings) -> Option<OpId> {
        self.place_operations(doc, index, seen);
        self.find_deadlines(index);
        let by_value = seen.all.iter().filter_map(|sighting| {
            let deadline = *self.outdated.get(sighting.leaf as usize)?;
            (!self.moments[sighting.read as usize].may_precede(deadline)).then_some(sighting.read)
        });
        let by_absence = seen.reads.iter().copied().filter(|&read| {
            let deadline = self.outgrown[self.key_counts[read as usize] as usize];
            !self.moments[read as usize].may_precede(deadline)
        });
        let misfits = by_value.chain(by_absence).filter(|&read| self.newness(read) < Moment::NEVER.newness);
        misfits.min_by_key(|&read| (self.newness(read), read))
    }

    /// A read that is not being judged has no place in the order, and counts as newest.
    pub fn newness(&self, read: OpId) -> u64 {
        self.moments[read as usize].newness
    }

    fn place_operations(&mut self, doc: &Doc, index: &Index, seen: &Sightings) {
        let Self { moments, key_counts, .. } = self;
        moments.clear();
        moments.extend(doc.ops.iter().map(|op| Moment { time: op.acknowledged_by(), ..Moment::NEVER }));
        for &read in &seen.reads {
            moments[read as usize] = Moment { time: doc.op(read).invoked, newness: 0 };
        }
        refill(key_counts, doc.ops.len(), 0);
        for sighting in &seen.all {
            let read = &mut moments[sighting.read as usize];
            read.time = read.time.max(doc.op(sighting.source.write).invoked);
            if index.key(sighting.key).plain {
                read.newness = read.newness.saturating_add(sighting.source.rank.into());
                key_counts[sighting.read as usize] += 1;
            }
        }
        for sighting in &seen.all {
            let shown = Moment { time: doc.op(sighting.read).completed, ..moments[sighting.read as usize] };
            let write = &mut moments[sighting.source.write as usize];
            *write = write.earlier(shown);
        }
    }

    fn find_deadlines(&mut self, index: &Index) {
        let Self { moments, outdated, outgrown, .. } = self;
        // At first this is by key: when its first value is due.
        refill(outgrown, index.keys.len() + 1, Moment::NEVER);
        outdated.clear();
        outdated.extend(index.leaves_newest_first().iter().map(|leaf| {
            let newer = outgrown[leaf.key as usize];
            if index.key(leaf.key).plain {
                outgrown[leaf.key as usize] = newer.earlier(moments[leaf.write as usize]);
            }
            newer
        }));
        // Keys only come, so a read of n keys lacks all but the n that are shown first, or else breaks rule 1.
        outgrown.sort_unstable_by_key(|due| due.newness);
        let mut soonest = Moment::NEVER;
        for due in outgrown.iter_mut().rev() {
            soonest = soonest.earlier(*due);
            *due = soonest;
        }
    }
}
