//! Finds the sources of what a read shows: the writes that set that value at that key, or that remove the key.
//!
//! With the writes A `{"t": {"x": 1}}` and B `{"t": null}`, the source of `t.x = 1` is A, and the source of an
//! absent `t.x` is B. Each write has a **rank**, which the rule chooses, and "newer" means a higher rank.

use std::ops::Range;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::keys::{KeyId, Keys};
use super::refill;
use super::writers::{Newest, Ranked, Writers};
use crate::check::doc::{Doc, OpId};
use crate::history::Fact;

/// A leaf's place in `Index::leaves_newest_first`.
pub type LeafId = u32;

/// Stands where a leaf would, for a key that holds no value.
pub const ABSENCE: LeafId = LeafId::MAX;

#[derive(Clone, Default)]
struct Removals {
    /// Writes that leave no value at the key, because they delete it or put an object there.
    clearers: Writers,
    /// Writes that leave nothing inside the key, because they delete it or put a value there.
    replacers: Writers,
}

impl Removals {
    fn clear(&mut self) {
        self.clearers.clear();
        self.replacers.clear();
    }
}

#[derive(Clone, Copy)]
pub struct Leaf {
    pub key: KeyId,
    path: u32,
    pub digest: u64,
    pub source: Ranked,
}

impl Leaf {
    fn value(&self) -> (u32, u64) {
        (self.path, self.digest)
    }
}

/// The ways in which some key is not plain.
#[derive(Default)]
struct Irregular {
    ties: bool,
    repeats: bool,
    deletes: bool,
    reshapes: bool,
}

/// Failed writes are left out of everything but `failed`.
#[derive(Default)]
pub struct Index {
    pub keys: Keys,
    /// By key. Only the first `removed_keys` hold anything; the rest keep their room for later documents.
    removals: Vec<Removals>,
    removed_keys: usize,
    /// For each value at each path: the first of `leaves` that has it.
    by_value: HashTable<LeafId>,
    /// The other writes of such a value.
    repeats: Vec<(LeafId, OpId)>,
    /// By that first leaf: every write of a value that has more than one.
    repeated: FxHashMap<LeafId, Writers>,
    /// The first failed write of each value.
    failed: FxHashMap<(u32, u64), OpId>,
    leaves: Vec<Leaf>,
    /// By operation: its rank, and its part of `leaves`.
    writes: Vec<(u32, Range<u32>)>,
    irregular: Irregular,
}

impl Index {
    /// `newest_first` ranks the writes that did not fail. Those that follow equal numbers have equal ranks.
    pub fn build(&mut self, doc: &Doc, newest_first: &[(i64, OpId)]) {
        self.irregular = Irregular::default();
        let has_absences = self.list_leaves(doc, newest_first);
        self.file_values();
        self.list_repeats();
        self.failed = FxHashMap::default();
        if newest_first.len() < doc.writes().len() {
            self.list_failures(doc);
        }
        self.removals.iter_mut().take(self.removed_keys).for_each(Removals::clear);
        self.removed_keys = 0;
        if self.keys.link(doc.history) || has_absences {
            self.list_removals(doc);
        }
    }

    /// Tells whether any is `null` or `{}`.
    fn list_leaves(&mut self, doc: &Doc, newest_first: &[(i64, OpId)]) -> bool {
        let Self { keys, leaves, writes, irregular, .. } = self;
        keys.clear(doc.history);
        leaves.clear();
        leaves.reserve(doc.leaves_written);
        refill(writes, doc.ops.len(), (0, 0..0));
        let (mut rank, mut has_absences) = (newest_first.len() as u32, false);
        for tied in newest_first.chunk_by(|a, b| a.0 == b.0) {
            let first = leaves.len();
            for &(_, write) in tied {
                let start = leaves.len() as u32;
                leaves.extend(doc.history.facts(doc.op(write)).map(|fact| {
                    let key = keys.find_or_add(fact.path);
                    keys[key].has_values |= !fact.is_absence();
                    has_absences |= fact.is_absence();
                    Leaf { key, path: fact.path, digest: fact.digest, source: Ranked { rank, write } }
                }));
                writes[write as usize] = (rank, start..leaves.len() as u32);
            }
            if tied.len() > 1 {
                for key in leaves[first..].iter().map(|leaf| leaf.key).duplicates() {
                    keys[key].plain = false;
                    irregular.ties = true;
                }
            }
            rank -= 1;
        }
        has_absences
    }

    fn file_values(&mut self) {
        let Self { by_value, leaves, repeats, .. } = self;
        let leaves = leaves.as_slice();
        // Clearing takes time by capacity, so a large document must not leave its table to small ones.
        if (leaves.len()..=leaves.len().max(64) * 8).contains(&by_value.capacity()) {
            by_value.clear();
        } else {
            *by_value = HashTable::with_capacity(leaves.len().max(100));
        }
        repeats.clear();
        for (leaf, number) in leaves.iter().zip(0..).filter(|(leaf, _)| leaf.digest > Fact::EMPTY) {
            let same = |&other: &LeafId| leaves[other as usize].value() == leaf.value();
            match by_value.entry(hash(leaf.value()), same, |&other| hash(leaves[other as usize].value())) {
                Entry::Occupied(first) => repeats.push((*first.get(), leaf.source.write)),
                Entry::Vacant(place) => drop(place.insert(number)),
            }
        }
    }

    fn list_repeats(&mut self) {
        self.repeated = FxHashMap::default();
        self.repeats.sort_unstable();
        for copies in self.repeats.chunk_by(|a, b| a.0 == b.0) {
            let first = copies[0].0;
            let Leaf { key, source, .. } = self.leaves[first as usize];
            let mut writers = Writers::default();
            let writes = copies.iter().map(|&(_, copy)| copy).merge([source.write]);
            writes.for_each(|write| writers.push(self.ranked(write)));
            self.repeated.insert(first, writers);
            self.keys[key].plain = false;
            self.irregular.repeats = true;
        }
    }

    fn list_failures(&mut self, doc: &Doc) {
        for (id, write) in doc.writes().filter(|(_, write)| write.failed()) {
            for fact in doc.history.facts(write) {
                self.failed.entry((fact.path, fact.digest)).or_insert(id);
            }
        }
    }

    fn list_removals(&mut self, doc: &Doc) {
        self.removed_keys = self.keys.all.len();
        self.removals.resize(self.removed_keys.max(self.removals.len()), Removals::default());
        for (id, _) in doc.writes() {
            let ranked = self.ranked(id);
            for leaf in self.leaf_ids(id) {
                let Leaf { key, digest, .. } = self.leaves[leaf as usize];
                let (removals, key) = (&mut self.removals[key as usize], &self.keys[key]);
                if digest <= Fact::EMPTY {
                    removals.clearers.push(ranked);
                }
                if digest != Fact::EMPTY && key.has_keys_inside {
                    removals.replacers.push(ranked);
                }
                if digest == Fact::NULL && (key.has_values || key.has_keys_inside) {
                    self.irregular.deletes = true;
                } else if key.has_values && (digest == Fact::EMPTY || key.has_keys_inside) {
                    self.irregular.reshapes = true;
                }
                let mut above = key.above;
                while let Some(outer) = above {
                    self.removals[outer as usize].clearers.push(ranked);
                    above = self.keys[outer].above;
                }
            }
        }
        for key in 0..self.removed_keys {
            let replaced = self
                .keys
                .around(key as KeyId)
                .any(|outer| !self.removals[outer as usize].replacers.is_empty());
            self.keys.all[key].plain &= !replaced && self.removals[key].clearers.is_empty();
        }
    }

    /// Why some keys are not plain.
    pub fn irregularities(&self) -> impl Iterator<Item = &'static str> {
        let Irregular { ties, repeats, deletes, reshapes } = self.irregular;
        [
            ties.then_some("some writes to one key have equal timestamps"),
            repeats.then_some("some keys are written twice with the same value"),
            deletes.then_some("some keys are deleted"),
            reshapes.then_some("some keys change between a value and an object"),
        ]
        .into_iter()
        .flatten()
    }

    /// Whether just one write has the value of this leaf, which must be the first that has it.
    pub fn is_unique(&self, first: LeafId) -> bool {
        first != ABSENCE && !self.repeated.contains_key(&first)
    }

    pub fn first_with_value_of(&self, leaf: LeafId) -> LeafId {
        if self.repeated.is_empty() { leaf } else { self.first_with(self.leaf(leaf).value()).unwrap_or(leaf) }
    }

    pub fn leaf_ids(&self, write: OpId) -> Range<LeafId> {
        self.writes[write as usize].1.clone()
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

    /// The first leaf with this value.
    #[inline(always)]
    pub fn find(&self, fact: &Fact) -> Option<(LeafId, &Leaf)> {
        let first = self.first_with((fact.path, fact.digest))?;
        Some((first, &self.leaves[first as usize]))
    }

    #[inline(always)]
    fn first_with(&self, value: (u32, u64)) -> Option<LeafId> {
        self.by_value.find(hash(value), |&leaf| self.leaves[leaf as usize].value() == value).copied()
    }

    /// That leaf, and the writes of its value that had been invoked by `time`, if there are any.
    #[inline(always)]
    pub fn sources_of_value(&self, fact: &Fact, time: i64, doc: &Doc) -> Option<(LeafId, Newest)> {
        let (first, leaf) = self.find(fact)?;
        if let Some(writers) = self.repeated.get(&first) {
            let newest = writers.invoked_by(time, doc);
            return (newest.first.rank > 0).then_some((first, newest));
        }
        (doc.op(leaf.source.write).invoked <= time).then_some((first, Newest::only(leaf.source)))
    }

    /// The writes that leave no value at a key, and had been invoked by `time`.
    pub fn sources_of_absence(&self, key: KeyId, time: i64, doc: &Doc) -> Newest {
        let Some(own) = self.removals.get(key as usize) else { return Newest::default() };
        let outer =
            self.keys.around(key).map(|outer| self.removals[outer as usize].replacers.invoked_by(time, doc));
        outer.fold(own.clearers.invoked_by(time, doc), Newest::join)
    }

    pub fn failed_source(&self, fact: &Fact, time: i64, doc: &Doc) -> Option<OpId> {
        self.failed.get(&(fact.path, fact.digest)).copied().filter(|&write| doc.op(write).invoked <= time)
    }
}

/// A digest is a hash already, so it needs only the path mixed in.
fn hash((path, digest): (u32, u64)) -> u64 {
    digest.rotate_right(2) ^ u64::from(path).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
