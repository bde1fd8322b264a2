//! What each write leaves at a key, for the questions that only a proof asks. They are too slow for checking.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::doc::{Doc, OpId};
use crate::history::{Fact, Op};

/// The digest of the value at a key, or nothing if there is none.
pub type Held = Option<u64>;

/// Follows some keys through one document's writes.
pub struct Effects<'a> {
    doc: &'a Doc<'a>,
    keys: FxHashSet<u32>,
    /// By path: those of the keys that lie inside it.
    inside: FxHashMap<u32, Vec<u32>>,
}

impl<'a> Effects<'a> {
    pub fn on(doc: &'a Doc<'a>, keys: impl IntoIterator<Item = u32>) -> Self {
        let keys: FxHashSet<u32> = keys.into_iter().collect();
        let mut inside = FxHashMap::<u32, Vec<u32>>::default();
        for &key in &keys {
            doc.history.ancestors(key).for_each(|outer| inside.entry(outer).or_default().push(key));
        }
        Self { doc, keys, inside }
    }

    /// Each of the keys that a write touches, with what it leaves there. A leaf also removes the values at the
    /// keys around it and, unless it is `{}`, at those inside it.
    pub fn of(&self, write: OpId) -> impl Iterator<Item = (u32, Held)> {
        let history = self.doc.history;
        history.facts(self.doc.op(write)).flat_map(move |fact| {
            let inner = self.inside.get(&fact.path).filter(|_| fact.digest != Fact::EMPTY);
            let removed = history.ancestors(fact.path).chain(inner.into_iter().flatten().copied());
            let own = (fact.path, (!fact.is_absence()).then_some(fact.digest));
            removed.map(|key| (key, None)).chain([own]).filter(|(key, _)| self.keys.contains(key))
        })
    }
}

/// The values that an operation wrote or read, each after its path.
pub fn values<'a>(doc: &Doc<'a>, id: OpId) -> impl Iterator<Item = (u32, u64)> + use<'a> {
    doc.history.facts(doc.op(id)).filter(|fact| !fact.is_absence()).map(|fact| (fact.path, fact.digest))
}

pub fn held_at(doc: &Doc, id: OpId, key: u32) -> Held {
    values(doc, id).find(|&(path, _)| path == key).map(|(_, digest)| digest)
}

/// Each key at which a read is out of date, with the newest write that is known to have taken effect there.
/// `due` holds the writes that the checker has already proved to have taken effect.
pub fn outdated_keys(doc: &Doc, read: OpId, due: &[OpId]) -> Vec<(u32, OpId)> {
    let known = known_writes(doc, read, due);
    let written = known.iter().flat_map(|&write| values(doc, write)).map(|(key, _)| (key, None));
    let mut undecided: FxHashMap<u32, Held> = written.collect();
    undecided.extend(values(doc, read).map(|(key, digest)| (key, Some(digest))));
    let effects = Effects::on(doc, undecided.keys().copied());
    let mut outdated = Vec::new();
    // Newest first, a key is right if a write explains it, and wrong if a known write comes before any does.
    let in_time = writes_in_time(doc, read).map(|(id, write)| (write.ts().unwrap_or_default(), id));
    for tied in in_time.sorted_unstable().rev().collect_vec().chunk_by(|a, b| a.0 == b.0) {
        let writes = tied.iter().map(|&(_, write)| write);
        let touches =
            writes.flat_map(|write| effects.of(write).map(move |effect| (write, effect))).collect_vec();
        for (_, (key, left)) in &touches {
            if undecided.get(key) == Some(left) {
                undecided.remove(key);
            }
        }
        for (write, (key, _)) in touches {
            if known.contains(&write) && undecided.remove(&key).is_some() {
                outdated.push((key, write));
            }
        }
        if undecided.is_empty() {
            break;
        }
    }
    outdated
}

/// The writes that a read can show: those that were sent before it ended, and did not fail.
fn writes_in_time<'a>(doc: &Doc<'a>, read: OpId) -> impl Iterator<Item = (OpId, &'a Op)> {
    let end = doc.op(read).completed;
    doc.writes().take_while(move |(_, write)| write.invoked <= end).filter(|(_, write)| !write.failed())
}

/// The writes that took effect before a read: those that it shows, and those that were acknowledged or shown
/// before it began, or before one of those was sent.
fn known_writes(doc: &Doc, read: OpId, due: &[OpId]) -> FxHashSet<OpId> {
    let began = due.iter().map(|&write| doc.op(write).invoked).fold(doc.op(read).invoked, i64::max);
    let landed = || writes_in_time(doc, read);
    // For each value of a write that was still in doubt: that write, unless another has the same value.
    let in_doubt = landed().filter(|(_, write)| !write.acknowledged_before(began));
    let mut sources: FxHashMap<(u32, u64), OpId> =
        in_doubt.flat_map(|(id, _)| values(doc, id).map(move |value| (value, id))).collect();
    for (id, _) in landed() {
        for value in values(doc, id) {
            if sources.get(&value).is_some_and(|&source| source != id) {
                sources.remove(&value);
            }
        }
    }
    let shown_by = |read: OpId| values(doc, read).filter_map(|value| sources.get(&value).copied());
    let after = shown_by(read).map(|write| doc.op(write).invoked).fold(began, i64::max);
    let earlier_reads = doc.reads().filter(|(_, other)| other.completed < after).map(|(id, _)| id);
    let acknowledged = landed().filter(|(_, write)| write.acknowledged_before(after)).map(|(id, _)| id);
    acknowledged.chain(earlier_reads.chain([read]).flat_map(shown_by)).chain(due.iter().copied()).collect()
}
