//! Searches for an order of a few operations that agrees with real time and explains the reads.
//!
//! The order is built from its end. Once a read is placed, each key is **open** until a write to it is placed:
//! that write is what the read shows there, so it must agree with the read, and so must any read between
//! them. If the last read is `{"x": 2, "y": 1}`, the write before it may be `{"x": 2}`. That closes `x`, so
//! `{"x": 1, "y": 1}` may come before that.
//!
//! What is open follows from the read that was placed last and the writes placed since. So n operations have
//! fewer than n·3^n states, however many keys there are. A set of operations is a bit for each.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::super::index::Index;
use super::super::keys::KeyId;
use super::super::{Due, Link, refill};
use super::{Cause, Violation};
use crate::check::AnomalyKind;
use crate::check::doc::{Doc, OpId};
use crate::history::Fact;

type Set = u64;

pub const MOST_OPS: usize = 63;

/// The empty document before the first operation. It counts as a read that shows nothing.
const START: Set = 1 << MOST_OPS;

/// A search of up to this many operations always runs to its end. A longer one gives up after `MOST_DEAD_ENDS`.
const ALWAYS_DECIDED: usize = 12;
const MOST_DEAD_ENDS: usize = 2000;

/// Highest first.
fn members(set: Set) -> impl Iterator<Item = usize> {
    let highest = |set: Set| set.checked_ilog2().map(|bit| bit as usize);
    std::iter::successors(highest(set), move |&bit| highest(set & ((1 << bit) - 1)))
}

#[derive(Clone, Copy, Default)]
struct Column {
    /// The writes that change the key.
    writers: Set,
    /// Those that leave nothing inside it.
    replacers: Set,
    /// The operations that write or show a value there.
    with_value: Set,
}

#[derive(Clone, Copy, Default)]
struct Member {
    id: OpId,
    /// The operations that were sent after it was acknowledged.
    sent_later: Set,
    /// In one search: those, and the reads that only it can explain.
    later: Set,
    /// For a read: where its part of `Search::differing` starts.
    row: usize,
    /// For a read, in one search: the writes that agree with it at some key.
    suppliers: Set,
}

#[derive(Default)]
pub struct Search {
    /// In order of invocation.
    ops: Vec<Member>,
    all_keys: Vec<KeyId>,
    reads: Set,
    acknowledged_writes: Set,
    /// Reads that show a value which no write has.
    impossible: Set,
    /// By key.
    columns: Vec<Column>,
    /// By the first leaf with a value: the operations that write or show it.
    by_value: Vec<Set>,
    /// The place in `differing`, the key and the first leaf of each value that a read shows.
    shown: Vec<(usize, usize, usize)>,
    /// By read and key: the operations that leave or show something else there.
    differing: Vec<Set>,
    /// In one search: what must be placed, which leaves out most writes of unknown outcome.
    required: Set,
    /// What is left to place, the read placed last, and the writes placed since.
    dead_ends: FxHashSet<(Set, usize, Set)>,
    /// The order that was found, from its first operation.
    order: Vec<usize>,
}

impl Search {
    /// `ops` are in order of invocation, and none of them failed. Only `keys` are judged.
    pub fn load(
        &mut self,
        doc: &Doc,
        index: &Index,
        ops: impl Iterator<Item = OpId>,
        keys: impl Iterator<Item = KeyId>,
    ) {
        self.ops.clear();
        self.ops.extend(ops.map(|id| Member { id, ..Member::default() }));
        self.all_keys.clear();
        self.all_keys.extend(keys);
        refill(&mut self.columns, index.keys.all.len(), Column::default());
        refill(&mut self.by_value, index.leaves_newest_first().len(), 0);
        self.shown.clear();
        (self.reads, self.acknowledged_writes, self.impossible) = (0, 0, 0);
        for at in 0..self.ops.len() {
            let op = doc.op(self.ops[at].id);
            let not_later =
                self.ops.partition_point(|other| !op.acknowledged_before(doc.op(other.id).invoked));
            self.ops[at].sent_later = Set::MAX << not_later;
            self.ops[at].row = self.reads.count_ones() as usize * self.columns.len();
            if op.is_read() {
                self.add_read(at, doc, index);
            } else {
                self.acknowledged_writes |= Set::from(op.is_ok()) << at;
                self.add_write(at, index);
            }
        }
        for key in 0..self.columns.len() {
            for outer in index.keys.around(key as KeyId) {
                self.columns[key].writers |= self.columns[outer as usize].replacers;
            }
        }
        self.differing.clear();
        for _ in members(self.reads) {
            self.differing.extend(self.columns.iter().map(|column| column.with_value));
        }
        for &(place, key, value) in &self.shown {
            self.differing[place] = (self.columns[key].writers | self.reads | START) & !self.by_value[value];
        }
    }

    fn add_read(&mut self, at: usize, doc: &Doc, index: &Index) {
        self.reads |= 1 << at;
        for fact in doc.history.facts(doc.op(self.ops[at].id)).filter(|fact| !fact.is_absence()) {
            let Some((value, leaf)) = index.find(fact) else {
                self.impossible |= 1 << at;
                continue;
            };
            self.by_value[value as usize] |= 1 << at;
            self.columns[leaf.key as usize].with_value |= 1 << at;
            self.shown.push((self.ops[at].row + leaf.key as usize, leaf.key as usize, value as usize));
        }
    }

    fn add_write(&mut self, at: usize, index: &Index) {
        for id in index.leaf_ids(self.ops[at].id) {
            let leaf = index.leaf(id);
            let column = &mut self.columns[leaf.key as usize];
            column.writers |= 1 << at;
            column.replacers |= Set::from(leaf.digest != Fact::EMPTY) << at;
            if leaf.digest > Fact::EMPTY {
                column.with_value |= 1 << at;
                self.by_value[index.first_with_value_of(id) as usize] |= 1 << at;
            }
            for outer in index.keys.around(leaf.key) {
                self.columns[outer as usize].writers |= 1 << at;
            }
        }
    }

    /// Nothing, if the search gave up.
    pub fn explains_all(&mut self) -> Option<bool> {
        let keys = std::mem::take(&mut self.all_keys);
        let fits = self.explains(self.reads, &keys);
        self.all_keys = keys;
        fits
    }

    /// Whether some order explains these reads at these keys.
    fn explains(&mut self, reads: Set, keys: &[KeyId]) -> Option<bool> {
        if reads & self.impossible != 0 {
            return Some(false);
        }
        self.required = reads | self.acknowledged_writes;
        self.ops.iter_mut().for_each(|op| (op.later, op.suppliers) = (op.sent_later, 0));
        for read in members(reads) {
            for &key in keys {
                let differing = self.differing[self.ops[read].row + key as usize];
                let suppliers = self.columns[key as usize].writers & !differing;
                self.ops[read].suppliers |= suppliers;
                if differing & START != 0 && suppliers.is_power_of_two() {
                    self.required |= suppliers;
                    self.ops[suppliers.ilog2() as usize].later |= 1 << read;
                }
            }
        }
        self.dead_ends = FxHashSet::default();
        self.order.clear();
        self.place(((1 << self.ops.len()) - 1) & (reads | !self.reads), None, 0, keys)
    }

    /// Places the operations that are `left`, before `read` and the writes that have been placed `since`.
    fn place(&mut self, left: Set, read: Option<usize>, since: Set, keys: &[KeyId]) -> Option<bool> {
        let (mut barred, mut closing) = (0, 0);
        if let Some(read) = read {
            let differing = &self.differing[self.ops[read].row..];
            for &key in keys {
                let writers = self.columns[key as usize].writers;
                let open = Set::from(writers & since == 0).wrapping_neg();
                barred |= differing[key as usize] & open;
                closing |= writers & open;
            }
        }
        let required = left & self.required;
        if required == 0 && barred & START == 0 {
            return Some(true);
        }
        let state = (left, read.unwrap_or(MOST_OPS), since);
        if self.dead_ends.contains(&state) {
            return Some(false);
        }
        // A write of unknown outcome is worth placing only where it closes a key.
        for next in members(required & !barred).chain(members(left & !required & closing & !barred)) {
            let later = self.ops[next].later & left;
            if later & required != 0 {
                continue;
            }
            let (left, is_read) = (left & !later & !(1 << next), self.reads >> next & 1 == 1);
            let (read, since) = if is_read { (Some(next), 0) } else { (read, since | 1 << next) };
            if self.place(left, read, since, keys)? {
                self.order.push(next);
                return Some(true);
            }
            // If no earlier read can show this write, no other place for it is any better.
            let is_wanted =
                || members(left & self.reads).any(|read| self.ops[read].suppliers >> next & 1 == 1);
            if !is_read && later == 0 && required >> next & 1 == 1 && !is_wanted() {
                break;
            }
        }
        self.dead_ends.insert(state);
        (self.ops.len() <= ALWAYS_DECIDED || self.dead_ends.len() < MOST_DEAD_ENDS).then_some(false)
    }

    /// Judges the chosen reads, each of which must be right at every key alone as far as `each_key` can tell.
    pub fn violation(
        &mut self,
        doc: &Doc,
        index: &Index,
        chosen: impl Fn(OpId) -> bool,
    ) -> Option<Violation> {
        let reads =
            members(self.reads).filter(|&at| chosen(self.ops[at].id)).fold(0, |set, at| set | 1 << at);
        let keys = self.all_keys.clone();
        if self.explains(reads, &keys)? {
            return None;
        }
        let (reads, keys) = self.fewest(reads, keys);
        // An order that explains the other keys says what the last key would hold.
        let (&key, others) = keys.split_last()?;
        self.explains(reads, others);
        let writers = self.columns[key as usize].writers;
        let (mut written, mut wrong) = (None, None);
        for &at in &self.order {
            if writers >> at & 1 == 1 {
                written = Some(at);
            } else if reads >> at & 1 == 1
                && self.differing[self.ops[at].row + key as usize] & written.map_or(START, |at| 1 << at) != 0
            {
                wrong = Some((at, written));
            }
        }
        let (read, written) = wrong.unwrap_or((members(reads).next()?, None));
        let differing = self.differing[self.ops[read].row + key as usize];
        let has_value = |at: usize| self.columns[key as usize].with_value >> at & 1 == 1;
        let kind = match reads.is_power_of_two() && doc.final_read == Some(self.ops[read].id) {
            false if others.is_empty() => AnomalyKind::StaleRead,
            false => AnomalyKind::TornRead,
            true if !has_value(read) => AnomalyKind::LostKey,
            true if written.is_some_and(|write| !has_value(write)) => AnomalyKind::ResurrectedKey,
            true => AnomalyKind::StaleValue,
        };
        let id = |at: usize| self.ops[at].id;
        let ids = |set: Set| members(set).map(id).sorted().collect();
        let at = super::super::Violation {
            kind,
            read: id(read),
            path: index.keys[key].path,
            due: written.map(|write| Due { write: id(write), seen_by: None, link: Link::Direct }),
            found: members(writers & !differing).exactly_one().ok().map(id),
        };
        let writes = ids(keys.iter().fold(0, |set, &key| set | self.columns[key as usize].writers));
        let paths = keys.iter().map(|&key| index.keys[key].path).collect();
        Some(Violation { at, cause: Cause::NoOrder { reads: ids(reads), paths, writes } })
    }

    /// Leaves out every read and key without which there is still no order.
    fn fewest(&mut self, mut reads: Set, mut keys: Vec<KeyId>) -> (Set, Vec<KeyId>) {
        for read in members(reads) {
            if self.explains(reads & !(1 << read), &keys) == Some(false) {
                reads &= !(1 << read);
            }
        }
        // Many at a time at first, since a document may have thousands.
        let mut width = keys.len();
        while width > 1 {
            width = width.div_ceil(2);
            let mut start = 0;
            while start < keys.len() {
                let rest = [&keys[..start], &keys[keys.len().min(start + width)..]].concat();
                match self.explains(reads, &rest) {
                    Some(false) => keys = rest,
                    _ => start += width,
                }
            }
        }
        (reads, keys)
    }
}
