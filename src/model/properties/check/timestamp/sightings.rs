//! Which writes each read shows.
//!
//! If only A ever writes `x = 1`, a read of `{"x": 1}` is a **sighting** of A at `x`. If two writes could have
//! supplied the value, it is a sighting of neither.

use std::ops::Range;

use super::super::index::{Index, Leaf, LeafId};
use super::super::keys::{KeyId, Keys};
use super::super::writers::Ranked;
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

/// The totals of one read's sightings, which are all that `whole_doc` needs to place it.
#[derive(Clone, Copy)]
pub struct View {
    pub read: OpId,
    /// The last to be sent, of the read and the writes that it shows.
    pub last_sent: OpId,
    /// How many plain keys it shows, and the sum of their ranks.
    pub keys: u32,
    pub newness: u64,
}

impl View {
    fn empty(read: OpId) -> Self {
        Self { read, last_sent: read, keys: 0, newness: 0 }
    }

    fn add(&mut self, source: Ranked, plain: bool) {
        self.last_sent = self.last_sent.max(source.write);
        self.keys += u32::from(plain);
        self.newness += u64::from(u32::from(plain) * source.rank);
    }
}

#[derive(Default)]
pub struct Sightings {
    /// The reads that `whole_doc` is to judge, in order of invocation.
    pub views: Vec<View>,
    /// What every read shows, in the same order.
    pub all: Vec<Sighting>,
    /// By operation: a read's part of `all`.
    pub ranges: Vec<Range<u32>>,
}

impl Sightings {
    pub fn clear(&mut self, doc: &Doc) {
        self.views.clear();
        self.all.clear();
        self.all.reserve(doc.leaves_read);
        self.ranges.resize(doc.ops.len(), 0..0);
    }

    /// The quick way, for a document whose keys are all plain, so that each value has one source. False if a read
    /// shows a value that has none, or whose source was sent after the read ended.
    pub fn look_up(&mut self, doc: &Doc, index: &Index) -> bool {
        self.clear(doc);
        for (read, op) in doc.reads() {
            let (start, mut view) = (self.all.len() as u32, View::empty(read));
            for fact in doc.history.facts(op) {
                match index.find(fact) {
                    Some((leaf, &Leaf { key, source, .. })) => {
                        view.add(source, true);
                        self.all.push(Sighting { read, key, source, leaf });
                    }
                    None if fact.is_absence() => {}
                    None => return false,
                }
            }
            if doc.op(view.last_sent).invoked > op.completed {
                return false;
            }
            self.views.push(view);
            self.ranges[read as usize] = start..self.all.len() as u32;
        }
        true
    }

    pub fn add_view(&mut self, read: OpId, keys: &Keys) {
        let mut view = View::empty(read);
        self.of(read).iter().for_each(|sighting| view.add(sighting.source, keys[sighting.key].plain));
        self.views.push(view);
    }

    pub fn of(&self, read: OpId) -> &[Sighting] {
        let range = &self.ranges[read as usize];
        &self.all[range.start as usize..range.end as usize]
    }
}
