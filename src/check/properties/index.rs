//! Who wrote what in one document, ready for the question: which writes can have supplied this?

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::refill;
use crate::check::doc::{Doc, OpId};
use crate::check::tally::{Inexact, Tally};
use crate::history::Fact;

/// A key's place in `Index::keys`.
pub type KeyId = u32;

/// A leaf's place in `Index::leaves_newest_first`.
pub type LeafId = u32;

/// A path at which some write has a leaf.
pub struct Key {
    pub path: u32,
    /// The nearest key that this one is inside.
    above: Option<KeyId>,
    pub has_keys_inside: bool,
    has_values: bool,
    /// Its values are unique, its timestamps distinct, and nothing removes it.
    pub plain: bool,
}

#[derive(Clone, Default)]
struct Removals {
    /// Writes that delete the key, or put an object there.
    clearers: Writers,
    /// Writes that leave nothing inside it.
    replacers: Writers,
}

#[derive(Clone, Copy)]
pub struct Leaf {
    pub key: KeyId,
    path: u32,
    pub digest: u64,
    pub write: OpId,
}

impl Leaf {
    fn value(&self) -> (u32, u64) {
        (self.path, self.digest)
    }
}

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
    fn only(write: Ranked) -> Self {
        Self { first: write, second_rank: 0 }
    }

    fn join(self, other: Self) -> Self {
        let (newer, older) = if self.first > other.first { (self, other) } else { (other, self) };
        Self { first: newer.first, second_rank: newer.second_rank.max(older.first.rank) }
    }
}

/// Writes in order of invocation, each with the newest up to it.
#[derive(Clone, Default)]
struct Writers(Vec<(OpId, Newest)>);

impl Writers {
    fn push(&mut self, write: Ranked) {
        let (last, newest) = self.0.last().copied().unzip();
        if last != Some(write.write) {
            self.0.push((write.write, newest.unwrap_or_default().join(Newest::only(write))));
        }
    }

    fn invoked_by(&self, time: i64, doc: &Doc) -> Newest {
        let count = self.0.partition_point(|&(write, _)| doc.op(write).invoked <= time);
        self.0[..count].last().map_or_else(Newest::default, |&(_, newest)| newest)
    }
}

/// Failed writes are left out of everything but `failed`.
#[derive(Default)]
pub struct Index {
    pub keys: Vec<Key>,
    by_path: FxHashMap<u32, KeyId>,
    /// By key. It is empty if nothing is ever removed.
    removals: Vec<Removals>,
    /// For each value at each path: the first of `leaves` that has it.
    by_value: HashTable<LeafId>,
    /// The other writes of such a value.
    repeats: Vec<(LeafId, OpId)>,
    /// By that first leaf: every write of a value that has more than one.
    repeated: FxHashMap<LeafId, Writers>,
    /// The first failed write of each value.
    failed: FxHashMap<(u32, u64), OpId>,
    leaves: Vec<Leaf>,
    has_absences: bool,
    /// By operation: its rank, and its part of `leaves`.
    writes: Vec<(u32, Range<u32>)>,
}

impl Index {
    pub fn build(&mut self, doc: &Doc, tally: &mut Tally) {
        let leaves = doc.writes().map(|(_, write)| write.leaf_count()).sum();
        self.keys.clear();
        self.leaves.clear();
        self.leaves.reserve(leaves);
        self.has_absences = false;
        self.repeats.clear();
        reset(&mut self.by_path, leaves);
        if (leaves..=room(leaves)).contains(&self.by_value.capacity()) {
            self.by_value.clear();
        } else {
            self.by_value = HashTable::with_capacity(leaves);
        }
        reset(&mut self.repeated, leaves);
        reset(&mut self.failed, leaves);
        refill(&mut self.writes, doc.ops.len(), (0, 0..0));
        self.list_leaves(doc, tally);
        self.list_repeats(tally);
        self.list_failures(doc);
        self.link_keys(doc);
        self.list_removals(doc, tally);
    }

    fn list_leaves(&mut self, doc: &Doc, tally: &mut Tally) {
        let mut rank = doc.newest_first.len() as u32;
        for tied in doc.newest_first.chunk_by(|a, b| a.0 == b.0) {
            let first = self.leaves.len();
            for &(_, write) in tied {
                let start = self.leaves.len() as u32;
                doc.history.facts(doc.op(write)).for_each(|fact| self.add_leaf(write, fact));
                self.writes[write as usize] = (rank, start..self.leaves.len() as u32);
            }
            if tied.len() > 1 {
                for key in self.leaves[first..].iter().map(|leaf| leaf.key).duplicates() {
                    self.keys[key as usize].plain = false;
                    tally.inexact(Inexact::Ties);
                }
            }
            rank -= 1;
        }
    }

    #[inline]
    fn add_leaf(&mut self, write: OpId, fact: &Fact) {
        let key = self.key_or_new(fact.path);
        let Self { by_value, leaves, keys, repeats, .. } = self;
        let (leaf, added) =
            (Leaf { key, path: fact.path, digest: fact.digest, write }, leaves.len() as LeafId);
        leaves.push(leaf);
        if fact.is_absence() {
            self.has_absences = true;
            return;
        }
        keys[key as usize].has_values = true;
        let value_of = |&leaf: &LeafId| leaves[leaf as usize].value();
        let hash_of = |leaf: &LeafId| FxBuildHasher.hash_one(value_of(leaf));
        match by_value.entry(
            FxBuildHasher.hash_one(leaf.value()),
            |other| value_of(other) == leaf.value(),
            hash_of,
        ) {
            Entry::Occupied(first) => repeats.push((*first.get(), write)),
            Entry::Vacant(place) => drop(place.insert(added)),
        }
    }

    fn list_repeats(&mut self, tally: &mut Tally) {
        self.repeats.sort_unstable();
        for copies in self.repeats.chunk_by(|a, b| a.0 == b.0) {
            let first = copies[0].0;
            let Leaf { key, write, .. } = self.leaves[first as usize];
            let mut writers = Writers::default();
            let writes = copies.iter().map(|&(_, copy)| copy).merge([write]);
            writes.for_each(|write| writers.push(self.ranked(write)));
            self.repeated.insert(first, writers);
            self.keys[key as usize].plain = false;
            tally.inexact(Inexact::Repeats);
        }
    }

    fn list_failures(&mut self, doc: &Doc) {
        if doc.newest_first.len() == doc.writes().len() {
            return;
        }
        for (id, write) in doc.writes().filter(|(_, write)| write.failed()) {
            for fact in doc.history.facts(write) {
                self.failed.entry((fact.path, fact.digest)).or_insert(id);
            }
        }
    }

    #[inline]
    fn key_or_new(&mut self, path: u32) -> KeyId {
        *self.by_path.entry(path).or_insert_with(|| {
            self.keys.push(Key { path, above: None, has_keys_inside: false, has_values: false, plain: true });
            self.keys.len() as KeyId - 1
        })
    }

    fn link_keys(&mut self, doc: &Doc) {
        for key in 0..self.keys.len() {
            let above = doc.history.ancestors(self.keys[key].path).find_map(|path| self.key_at(path));
            self.keys[key].above = above;
            if let Some(above) = above {
                self.keys[above as usize].has_keys_inside = true;
            }
        }
    }

    fn list_removals(&mut self, doc: &Doc, tally: &mut Tally) {
        self.removals.clear();
        if !self.has_absences && self.keys.iter().all(|key| key.above.is_none()) {
            return;
        }
        self.removals.resize(self.keys.len(), Removals::default());
        for (id, _) in doc.writes() {
            let ranked = self.ranked(id);
            for leaf in self.writes[id as usize].1.clone() {
                let Leaf { key, digest, .. } = self.leaves[leaf as usize];
                let (removals, key) = (&mut self.removals[key as usize], &self.keys[key as usize]);
                if digest <= Fact::EMPTY {
                    removals.clearers.push(ranked);
                }
                if digest != Fact::EMPTY && key.has_keys_inside {
                    removals.replacers.push(ranked);
                }
                if digest == Fact::NULL && (key.has_values || key.has_keys_inside) {
                    tally.inexact(Inexact::Deletes);
                } else if key.has_values && (digest == Fact::EMPTY || key.has_keys_inside) {
                    tally.inexact(Inexact::Reshapes);
                }
                let mut above = key.above;
                while let Some(outer) = above {
                    self.removals[outer as usize].clearers.push(ranked);
                    above = self.keys[outer as usize].above;
                }
            }
        }
        for key in 0..self.keys.len() {
            let replaced = self
                .outer_keys(key as KeyId)
                .any(|outer| !self.removals[outer as usize].replacers.0.is_empty());
            self.keys[key].plain &= !replaced && self.removals[key].clearers.0.is_empty();
        }
    }

    pub fn key(&self, key: KeyId) -> &Key {
        &self.keys[key as usize]
    }

    pub fn key_at(&self, path: u32) -> Option<KeyId> {
        self.by_path.get(&path).copied()
    }

    /// The keys that this one is inside. Nearly always there are none.
    pub fn outer_keys(&self, key: KeyId) -> impl Iterator<Item = KeyId> {
        std::iter::successors(self.key(key).above, |&outer| self.key(outer).above)
    }

    pub fn ranked(&self, write: OpId) -> Ranked {
        Ranked { rank: self.writes[write as usize].0, write }
    }

    pub fn leaves(&self, write: OpId) -> &[Leaf] {
        let range = &self.writes[write as usize].1;
        &self.leaves[range.start as usize..range.end as usize]
    }

    pub fn leaf(&self, leaf: LeafId) -> &Leaf {
        &self.leaves[leaf as usize]
    }

    pub fn leaves_newest_first(&self) -> &[Leaf] {
        &self.leaves
    }

    /// A leaf with this value, and the writes of it that had been invoked by `time`, if there are any.
    #[inline(always)]
    pub fn sources_of_value(&self, fact: &Fact, time: i64, doc: &Doc) -> Option<(LeafId, Newest)> {
        let value = (fact.path, fact.digest);
        let &first =
            self.by_value.find(FxBuildHasher.hash_one(value), |&leaf| self.leaf(leaf).value() == value)?;
        if let Some(writers) = self.repeated.get(&first) {
            let newest = writers.invoked_by(time, doc);
            return (newest.first.rank > 0).then_some((first, newest));
        }
        let write = self.leaf(first).write;
        (doc.op(write).invoked <= time).then_some((first, Newest::only(self.ranked(write))))
    }

    /// The writes that leave no value at a key, and had been invoked by `time`.
    pub fn sources_of_absence(&self, key: KeyId, time: i64, doc: &Doc) -> Newest {
        let Some(own) = self.removals.get(key as usize) else { return Newest::default() };
        let outer =
            self.outer_keys(key).map(|outer| self.removals[outer as usize].replacers.invoked_by(time, doc));
        outer.fold(own.clearers.invoked_by(time, doc), Newest::join)
    }

    pub fn failed_source(&self, fact: &Fact, time: i64, doc: &Doc) -> Option<OpId> {
        self.failed.get(&(fact.path, fact.digest)).copied().filter(|&write| doc.op(write).invoked <= time)
    }
}

/// Clearing takes time by capacity, so a large document must not leave its tables to small ones.
fn reset<K: std::hash::Hash + Eq, V>(table: &mut FxHashMap<K, V>, most_entries: usize) {
    table.clear();
    table.shrink_to(room(most_entries));
}

fn room(entries: usize) -> usize {
    entries.max(64) * 4
}
