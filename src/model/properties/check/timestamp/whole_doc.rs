//! Asks whether one order of the writes explains all of a document's reads, without searching for it.
//!
//! A plain key only moves to newer writes. So a read's **newness**, the sum of the ranks that it shows at plain
//! keys, never falls as time passes, and it gives the only order that the reads can have. A read **lacks** a write
//! if, at some key of that write, it shows an older one or none. The read must then come before the write, so:
//!
//! 1. it must be less new than every read that shows the write;
//! 2. the write must not have been acknowledged, or shown by a read that had ended, before the read began or
//!    before a write that the read shows was sent.
//!
//! For example, A sets `x` and `y`, and a read shows A's `x` and no `y`. It both shows and lacks A, so by rule 1
//! it would have to be less new than itself.
//!
//! The two rules are enough. Real time orders the writes as intervals on a line do, and so do the reads that show
//! and lack them. Two such orders can be combined unless they disagree about some pair, and rule 2 covers every
//! pair. Keys that are not plain are left out, which can hide a violation but cannot make one.

use std::hint::select_unpredictable;

use super::super::index::Index;
use super::super::refill;
use super::sightings::Sightings;
use crate::check::doc::{Doc, OpId};

/// When something happened: by the clock, and by the newness of the document at that time.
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
    /// By operation. For a write, the latest that it can have taken effect. For a read, the earliest, once it is judged.
    moments: Vec<Moment>,
    /// By leaf: the latest that a read can show it, since a newer write to its key has then taken effect.
    value_deadlines: Vec<Moment>,
    /// By a number of keys: the latest that a read can show just so many, since one more has then been written.
    size_deadlines: Vec<Moment>,
}

impl WholeDoc {
    /// The least new of the reads that lack a write which they cannot come before.
    pub fn first_unexplained(&mut self, doc: &Doc, index: &Index, seen: &Sightings) -> Option<OpId> {
        self.place_operations(doc, seen);
        self.find_deadlines(index);
        let (moments, value_deadlines, size_deadlines) =
            (&mut self.moments[..], &self.value_deadlines[..], &self.size_deadlines[..]);
        let mut first = None;
        let mut require = |read: OpId, moment: Moment, deadline: Moment| {
            if !moment.may_precede(deadline) && moment.newness < Moment::NEVER.newness {
                first = first.into_iter().chain([(moment.newness, read)]).min();
            }
        };
        for view in &seen.views {
            let earliest = Moment { time: doc.op(view.last_sent).invoked, newness: view.newness };
            moments[view.read as usize] = earliest;
            require(view.read, earliest, size_deadlines[view.keys as usize]);
        }
        for sighting in &seen.all {
            if let Some(&deadline) = value_deadlines.get(sighting.leaf as usize) {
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
        // Until it is sorted, this is by key: the latest that the key can have got its first value.
        refill(&mut self.size_deadlines, index.keys.all.len() + 1, Moment::NEVER);
        let (moments, size_deadlines, keys) =
            (&self.moments[..], &mut self.size_deadlines[..], &index.keys.all[..]);
        self.value_deadlines.clear();
        self.value_deadlines.extend(index.leaves_newest_first().iter().map(|leaf| {
            let newer = size_deadlines[leaf.key as usize];
            let due = newer.earlier(moments[leaf.source.write as usize]);
            size_deadlines[leaf.key as usize] =
                select_unpredictable(keys[leaf.key as usize].plain, due, newer);
            newer
        }));
        // A plain key is never removed. So a read that shows n keys must show the n that appear first, and lack the
        // others. If it shows any other n, it breaks rule 1 at one of them.
        size_deadlines.sort_unstable_by_key(|due| due.newness);
        let mut soonest = Moment::NEVER;
        for due in size_deadlines.iter_mut().rev() {
            soonest = soonest.earlier(*due);
            *due = soonest;
        }
    }
}
