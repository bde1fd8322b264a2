//! Which writes each read shows.

use std::ops::Range;

use super::index::{Index, Leaf, LeafId};
use super::keys::KeyId;
use super::refill;
use super::writers::Ranked;
use crate::check::doc::{Doc, OpId};

/// A read shows this write at this key: no other can have supplied what is there.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub read: OpId,
    pub key: KeyId,
    pub source: Ranked,
    /// A leaf with the value that is shown, or `ABSENCE`.
    pub leaf: LeafId,
}

pub const ABSENCE: LeafId = LeafId::MAX;

#[derive(Default)]
pub struct Sightings {
    /// The reads that are left to judge, in order of invocation.
    pub reads: Vec<OpId>,
    /// What every read shows, in the same order.
    pub all: Vec<Sighting>,
    /// By operation: a read's part of `all`.
    pub ranges: Vec<Range<u32>>,
}

impl Sightings {
    pub fn clear(&mut self, doc: &Doc) {
        self.reads.clear();
        self.all.clear();
        self.all.reserve(doc.leaves_read);
        refill(&mut self.ranges, doc.ops.len(), 0..0);
    }

    /// Where every key is plain, a value names its write. Tells whether every value has one that was sent in time.
    pub fn look_up(&mut self, doc: &Doc, index: &Index) -> bool {
        self.clear(doc);
        for (read, op) in doc.reads() {
            let (start, mut last_sent) = (self.all.len() as u32, read);
            for fact in doc.history.facts(op).filter(|fact| !fact.is_absence()) {
                let Some((leaf, &Leaf { key, source, .. })) = index.find(fact) else { return false };
                last_sent = last_sent.max(source.write);
                self.all.push(Sighting { read, key, source, leaf });
            }
            if doc.op(last_sent).invoked > op.completed {
                return false;
            }
            self.reads.push(read);
            self.ranges[read as usize] = start..self.all.len() as u32;
        }
        true
    }

    pub fn of(&self, read: OpId) -> &[Sighting] {
        let range = &self.ranges[read as usize];
        &self.all[range.start as usize..range.end as usize]
    }
}
