//! Which writes each read shows.

use super::index::{Index, KeyId, LeafId, Ranked};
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
}

impl Sightings {
    pub fn clear(&mut self, doc: &Doc) {
        self.reads.clear();
        self.all.clear();
        self.all.reserve(doc.reads().map(|(_, read)| read.leaf_count()).sum());
    }

    /// Where every key is plain, a value names its write. Tells whether every value has one.
    pub fn look_up(&mut self, doc: &Doc, index: &Index) -> bool {
        self.clear(doc);
        for (read, op) in doc.reads() {
            self.reads.push(read);
            for fact in doc.history.facts(op).filter(|fact| !fact.is_absence()) {
                let Some((leaf, sources)) = index.sources_of_value(fact, op.completed, doc) else {
                    return false;
                };
                self.all.push(Sighting { read, key: index.leaf(leaf).key, source: sources.first, leaf });
            }
        }
        true
    }

    pub fn of(&self, read: OpId) -> &[Sighting] {
        let rest = &self.all[self.all.partition_point(|sighting| sighting.read < read)..];
        &rest[..rest.partition_point(|sighting| sighting.read == read)]
    }
}
