//! Who wrote what in one document, ready for the question: which writes can have supplied this?

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::refill;
use crate::check::doc::{Doc, OpId};
use crate::check::tally::{Inexact, Tally};
use crate::history::Fact;

/// A key's place in `Index::keys`.
pub type KeyId = u32;

/// A path at which some write has a leaf.
pub struct Key {
    pub path: u32,
    /// The nearest key that this one is inside.
    above: Option<KeyId>,
    pub has_keys_inside: bool,
    has_values: bool,
    /// Its values are unique, its timestamps distinct, and nothing removes it.
    pub plain: bool,
    /// Writes that delete it, or put an object here.
    clearers: Writers,
    /// Writes that leave nothing inside it.
    replacers: Writers,
}

#[derive(Clone, Copy)]
pub struct Leaf {
    pub key: KeyId,
    pub digest: u64,
    write: OpId,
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
#[derive(Default)]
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
    /// For each value at each path: the first of `leaves` that has it.
    by_value: HashTable<u32>,
    /// By that first leaf: every write of a value that has more than one.
    repeated: FxHashMap<u32, Writers>,
    /// The first failed write of each value.
    failed: FxHashMap<(u32, u64), OpId>,
    leaves: Vec<Leaf>,
    /// By operation: its rank, and its part of `leaves`.
    writes: Vec<(u32, Range<u32>)>,
    by_ts: Vec<(Option<i64>, OpId)>,
}

impl Index {
    pub fn build(&mut self, doc: &Doc, tally: &mut Tally) {
        let leaves = doc.writes().map(|(_, write)| doc.history.facts(write).len()).sum();
        self.keys.clear();
        self.leaves.clear();
        reset(&mut self.by_path, leaves);
        reset(&mut self.repeated, leaves);
        self.leaves.reserve(leaves);
        if (leaves..=room(leaves)).contains(&self.by_value.capacity()) {
            self.by_value.clear();
        } else {
            self.by_value = HashTable::with_capacity(leaves);
        }
        reset(&mut self.failed, leaves);
        self.rank_writes(doc);
        self.list_leaves(doc, tally);
        self.link_keys(doc);
        self.list_removals(doc, tally);
        self.find_ties(tally);
    }

    fn rank_writes(&mut self, doc: &Doc) {
        self.by_ts.clear();
        self.by_ts
            .extend(doc.writes().filter(|(_, write)| !write.failed()).map(|(id, write)| (write.ts(), id)));
        self.by_ts.sort_unstable();
        refill(&mut self.writes, doc.ops.len(), (0, 0..0));
        for (tied, rank) in self.by_ts.chunk_by(|a, b| a.0 == b.0).zip(1..) {
            for &(_, id) in tied {
                self.writes[id as usize].0 = rank;
            }
        }
    }

    fn list_leaves(&mut self, doc: &Doc, tally: &mut Tally) {
        for (id, write) in doc.writes() {
            let start = self.leaves.len() as u32;
            for fact in doc.history.facts(write) {
                if write.failed() {
                    self.failed.entry((fact.path, fact.digest)).or_insert(id);
                    continue;
                }
                let key = self.key_or_new(fact.path);
                self.leaves.push(Leaf { key, digest: fact.digest, write: id });
                if fact.is_absence() {
                    continue;
                }
                self.keys[key as usize].has_values = true;
                if let Some(first) = self.earlier_leaf(fact) {
                    let (original, repeat) =
                        (self.ranked(self.leaves[first as usize].write), self.ranked(id));
                    self.repeated
                        .entry(first)
                        .or_insert_with(|| Writers(vec![(original.write, Newest::only(original))]))
                        .push(repeat);
                    self.keys[key as usize].plain = false;
                    tally.inexact(Inexact::Repeats);
                }
            }
            self.writes[id as usize].1 = start..self.leaves.len() as u32;
        }
    }

    /// The first leaf with this value. If that is the one just listed, it is filed as such.
    fn earlier_leaf(&mut self, fact: &Fact) -> Option<u32> {
        let Self { by_value, leaves, keys, .. } = self;
        let identity =
            |&leaf: &u32| (keys[leaves[leaf as usize].key as usize].path, leaves[leaf as usize].digest);
        let wanted = (fact.path, fact.digest);
        match by_value.entry(
            FxBuildHasher.hash_one(wanted),
            |leaf| identity(leaf) == wanted,
            |leaf| FxBuildHasher.hash_one(identity(leaf)),
        ) {
            Entry::Occupied(first) => Some(*first.get()),
            Entry::Vacant(place) => {
                place.insert(leaves.len() as u32 - 1);
                None
            }
        }
    }

    fn key_or_new(&mut self, path: u32) -> KeyId {
        *self.by_path.entry(path).or_insert_with(|| {
            let (clearers, replacers) = Default::default();
            self.keys.push(Key {
                path,
                above: None,
                has_keys_inside: false,
                has_values: false,
                plain: true,
                clearers,
                replacers,
            });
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
        if self.leaves.iter().all(|leaf| leaf.digest > Fact::EMPTY)
            && self.keys.iter().all(|key| key.above.is_none())
        {
            return;
        }
        for (id, _) in doc.writes() {
            let ranked = self.ranked(id);
            for leaf in self.writes[id as usize].1.clone() {
                let Leaf { key, digest, .. } = self.leaves[leaf as usize];
                let key = &mut self.keys[key as usize];
                if digest <= Fact::EMPTY {
                    key.clearers.push(ranked);
                }
                if digest != Fact::EMPTY && key.has_keys_inside {
                    key.replacers.push(ranked);
                }
                if digest == Fact::NULL && (key.has_values || key.has_keys_inside) {
                    tally.inexact(Inexact::Deletes);
                } else if key.has_values && (digest == Fact::EMPTY || key.has_keys_inside) {
                    tally.inexact(Inexact::Reshapes);
                }
                let mut above = key.above;
                while let Some(outer) = above {
                    self.keys[outer as usize].clearers.push(ranked);
                    above = self.keys[outer as usize].above;
                }
            }
        }
        for key in 0..self.keys.len() {
            let replaced = self.outer_keys(key as KeyId).any(|outer| !self.key(outer).replacers.0.is_empty());
            let key = &mut self.keys[key];
            key.plain &= !replaced && key.clearers.0.is_empty();
        }
    }

    fn find_ties(&mut self, tally: &mut Tally) {
        for tied in self.by_ts.chunk_by(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            let mut keys: Vec<_> =
                tied.iter().flat_map(|&(_, write)| self.leaves(write)).map(|leaf| leaf.key).collect();
            keys.sort_unstable();
            for pair in keys.windows(2).filter(|pair| pair[0] == pair[1]) {
                self.keys[pair[0] as usize].plain = false;
                tally.inexact(Inexact::Ties);
            }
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

    /// The value's key, and the writes of it that had been invoked by `time`, if there are any.
    #[inline]
    pub fn sources_of_value(&self, fact: &Fact, time: i64, doc: &Doc) -> Option<(KeyId, Newest)> {
        let matches = |leaf: Leaf| leaf.digest == fact.digest && self.key(leaf.key).path == fact.path;
        let hash = FxBuildHasher.hash_one((fact.path, fact.digest));
        let first = self.by_value.find(hash, |&leaf| matches(self.leaves[leaf as usize]))?;
        let Leaf { key, write, .. } = self.leaves[*first as usize];
        let newest = match self.repeated.get(first) {
            Some(writers) => writers.invoked_by(time, doc),
            None => Newest::only(self.ranked(write)),
        };
        (doc.op(write).invoked <= time).then_some((key, newest))
    }

    /// The writes that leave no value at a key, and had been invoked by `time`.
    pub fn sources_of_absence(&self, key: KeyId, time: i64, doc: &Doc) -> Newest {
        let outer = self.outer_keys(key).map(|outer| self.key(outer).replacers.invoked_by(time, doc));
        outer.fold(self.key(key).clearers.invoked_by(time, doc), Newest::join)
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
