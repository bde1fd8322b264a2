//! The floor of each key: the highest-ranking write known to have taken effect there.
//!
//! Both rules take the reads in order of invocation, and raise the floors as operations complete. If
//! `{"t": null}` is acknowledged, it becomes the floor of `t` and of every key inside `t`.

use super::index::Index;
use super::keys::KeyId;
use super::writers::Ranked;
use super::{Due, Link, Violation, refill};
use crate::check::AnomalyKind;
use crate::check::doc::{Doc, OpId};
use crate::history::Fact;

#[derive(Clone, Copy, Default)]
pub struct Floor {
    /// Has rank 0 until a write takes effect.
    pub write: Ranked,
    /// The read that shows the write. Without one, the write was acknowledged.
    pub seen_by: Option<OpId>,
    /// The write deletes the key, or leaves nothing inside a key around it.
    pub removes: bool,
}

impl Floor {
    /// Tells whether it rose. An acknowledgement also replaces a sighting of its write, for a shorter proof.
    fn raise(&mut self, to: Self) -> bool {
        let rises = to.write.rank > self.write.rank;
        if rises || to.write == self.write && to.seen_by.is_none() {
            *self = to;
        }
        rises
    }

    pub fn due(self) -> Option<Due> {
        let due = Due { write: self.write.write, seen_by: self.seen_by, link: Link::Direct };
        (self.write.rank > 0).then_some(due)
    }
}

#[derive(Clone, Default)]
struct KeyState {
    floor: Floor,
    /// The floor that it sets for the keys inside it.
    inner_floor: Floor,
    /// Whether it is in `Floors::expected`.
    expected: bool,
    last_shown_by: Option<OpId>,
}

#[derive(Default)]
pub struct Floors {
    keys: Vec<KeyState>,
    /// The keys whose absence needs a reason. Keeping this list spares each read a visit to every key.
    expected: Vec<KeyId>,
}

impl Floors {
    pub fn clear(&mut self, index: &Index) {
        refill(&mut self.keys, index.keys.all.len(), KeyState::default());
        self.expected.clear();
    }

    pub fn of(&self, key: KeyId, index: &Index) -> Floor {
        let mut floor = self.keys[key as usize].floor;
        for outer in index.keys.around(key) {
            floor.raise(self.keys[outer as usize].inner_floor);
        }
        floor
    }

    /// Raises the floor of every key that the write changes.
    pub fn apply(&mut self, write: Ranked, seen_by: Option<OpId>, index: &Index) {
        let floor = Floor { write, seen_by, removes: false };
        for leaf in index.leaves(write.write) {
            let removes = leaf.digest == Fact::NULL;
            self.raise(leaf.key, Floor { removes, ..floor }, leaf.digest > Fact::EMPTY);
            if index.keys[leaf.key].has_keys_inside && leaf.digest != Fact::EMPTY {
                self.keys[leaf.key as usize].inner_floor.raise(Floor { removes: true, ..floor });
            }
            for outer in index.keys.around(leaf.key) {
                self.raise(outer, floor, false);
            }
        }
    }

    pub fn raise(&mut self, key: KeyId, floor: Floor, is_value: bool) {
        if self.keys[key as usize].floor.raise(floor) && is_value {
            self.expect(key);
        }
    }

    pub fn expect(&mut self, key: KeyId) {
        if !std::mem::replace(&mut self.keys[key as usize].expected, true) {
            self.expected.push(key);
        }
    }

    pub fn mark_shown(&mut self, key: KeyId, read: OpId) {
        self.keys[key as usize].last_shown_by = Some(read);
    }

    /// The violation of a read that shows a value with no source.
    pub fn unwritten(&mut self, read: OpId, fact: &Fact, doc: &Doc, index: &Index) -> Violation {
        let key = index.keys.at(fact.path).inspect(|&key| self.mark_shown(key, read));
        let found = index.failed_source(fact, doc.op(read).completed, doc);
        let kind = if found.is_some() { AnomalyKind::FailedWriteVisible } else { AnomalyKind::PhantomValue };
        Violation { kind, read, path: fact.path, due: key.and_then(|key| self.of(key, index).due()), found }
    }

    /// The next expected key that the read does not show. `at` starts at 0.
    pub fn next_missing(&self, at: &mut usize, read: OpId) -> Option<KeyId> {
        loop {
            let key = *self.expected.get(*at)?;
            *at += 1;
            if self.keys[key as usize].last_shown_by != Some(read) {
                return Some(key);
            }
        }
    }

    /// Stops expecting the key that `next_missing` has just given.
    pub fn excuse(&mut self, at: &mut usize) {
        *at -= 1;
        self.keys[self.expected.swap_remove(*at) as usize].expected = false;
    }
}
