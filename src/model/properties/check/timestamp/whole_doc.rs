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

use std::hint::select_unpredictable;

use super::super::index::Index;
use super::super::refill;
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
    /// By operation: the latest that it can have taken place, and in the end the earliest for a read.
    moments: Vec<Moment>,
    /// By leaf: when the first newer write to its key is due.
    outdated: Vec<Moment>,
    /// By a number of keys: when one more is due.
    outgrown: Vec<Moment>,
}

impl WholeDoc {
    /// The least new of the reads that lack a write which they cannot come before.
    pub fn first_misfit(&mut self, doc: &Doc, index: &Index, seen: &Sightings) -> Option<OpId> {
        self.place_operations(doc, seen);
        self.find_deadlines(index);
        let (moments, outdated, outgrown) = (&mut self.moments[..], &self.outdated[..], &self.outgrown[..]);
        let mut first = None;
        let mut require = |read: OpId, moment: Moment, deadline: Moment| {
            if !moment.may_precede(deadline) && moment.newness < Moment::NEVER.newness {
                first = first.into_iter().chain([(moment.newness, read)]).min();
            }
        };
        for view in &seen.views {
            let earliest = Moment { time: doc.op(view.last_sent).invoked, newness: view.newness };
            moments[view.read as usize] = earliest;
            require(view.read, earliest, outgrown[view.keys as usize]);
        }
        for sighting in &seen.all {
            if let Some(&deadline) = outdated.get(sighting.leaf as usize) {
                require(sighting.read, moments[sighting.read as usize], deadline);
            }
        }
        first.map(|(_, read)| read)
    }

    /// A read that is not being judged has no place in the order, and counts as newest.
    pub fn newness(&self, read: OpId) -> u64 {
        self.moments[read as usize].newness
    }

    fn place_operations(&mut self, doc: &Doc, seen: &Sightings) {
        self.moments.clear();
        self.moments.extend(doc.ops.iter().map(|op| Moment { time: op.acknowledged_by(), ..Moment::NEVER }));
        let moments = &mut self.moments[..];
        for view in &seen.views {
            moments[view.read as usize].newness = view.newness;
        }
        for sighting in &seen.all {
            let read = moments[sighting.read as usize];
            let write = &mut moments[sighting.source.write as usize];
            *write = write.earlier(read);
        }
    }

    fn find_deadlines(&mut self, index: &Index) {
        // At first this is by key: when its first value is due.
        refill(&mut self.outgrown, index.keys.all.len() + 1, Moment::NEVER);
        let (moments, outgrown, keys) = (&self.moments[..], &mut self.outgrown[..], &index.keys.all[..]);
        self.outdated.clear();
        self.outdated.extend(index.leaves_newest_first().iter().map(|leaf| {
            let newer = outgrown[leaf.key as usize];
            let due = newer.earlier(moments[leaf.source.write as usize]);
            outgrown[leaf.key as usize] = select_unpredictable(keys[leaf.key as usize].plain, due, newer);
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
