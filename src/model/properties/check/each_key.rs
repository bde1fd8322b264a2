//! Judges every path of every read alone.
//!
//! Reads are taken in order of invocation. Each key has a floor: the newest write known to have taken
//! effect by then. What a read shows, absence included, needs a source that is no older.

use super::index::{Index, LeafId};
use super::keys::KeyId;
use super::sightings::{ABSENCE, Sighting, Sightings};
use super::writers::{Newest, Ranked};
use super::{Due, Link, Violation, refill};
use crate::check::AnomalyKind;
use crate::check::doc::{Doc, OpId};
use crate::history::Fact;

#[derive(Clone, Copy, Default)]
struct Floor {
    write: Ranked,
    seen_by: Option<OpId>,
    /// The write deletes the key, or leaves nothing inside a key around it.
    removes: bool,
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

    fn due(self) -> Option<Due> {
        (self.write.rank > 0).then_some(Due {
            write: self.write.write,
            seen_by: self.seen_by,
            link: Link::Direct,
        })
    }
}

#[derive(Clone, Default)]
struct KeyState {
    floor: Floor,
    /// The floor that it sets for the keys inside it.
    inner_floor: Floor,
    /// Whether it is in `EachKey::expected`.
    expected: bool,
    last_shown_by: Option<OpId>,
}

#[derive(Default)]
pub struct EachKey {
    keys: Vec<KeyState>,
    /// The keys whose absence needs a reason. Keeping this list spares each read a visit to every key.
    expected: Vec<KeyId>,
    /// By operation: whether an `info` write has been seen.
    landed: Vec<bool>,
    seen: Sightings,
    /// By operation: whether a read shows more than the floors, so that its completion can raise them.
    has_news: Vec<bool>,
    violations: Vec<Violation>,
}

impl EachKey {
    /// Fills in `seen`, where it leaves to be judged only the reads in which every key is fine alone.
    pub fn check(
        &mut self,
        doc: &Doc,
        index: &Index,
        seen: &mut Sightings,
        report: &mut impl FnMut(Violation),
    ) {
        self.seen = std::mem::take(seen);
        self.seen.clear(doc);
        refill(&mut self.keys, index.keys.all.len(), KeyState::default());
        refill(&mut self.landed, doc.ops.len(), false);
        refill(&mut self.has_news, doc.ops.len(), false);
        self.expected.clear();
        let mut clock = doc.clock();
        for (id, read) in doc.reads() {
            while let Some(done) = clock.next_before(read.invoked) {
                if self.has_news[done as usize] {
                    self.learn_from_read(done, doc, index);
                } else if !doc.op(done).is_read() {
                    self.apply_write(done, None, index);
                }
            }
            self.judge(id, doc, index);
            // The end state must hold the whole of each `info` write that it shows a part of.
            while doc.final_read == Some(id) && self.land_unknown_writes(id, doc, index) {
                self.seen.all.truncate(self.seen.ranges[id as usize].start as usize);
                self.judge(id, doc, index);
            }
            if self.violations.is_empty() {
                self.seen.leave_to_judge(id, &index.keys);
            }
            self.violations.drain(..).for_each(&mut *report);
        }
        *seen = std::mem::take(&mut self.seen);
    }

    fn apply_write(&mut self, write: OpId, seen_by: Option<OpId>, index: &Index) {
        let floor = Floor { write: index.ranked(write), seen_by, removes: false };
        for leaf in index.leaves(write) {
            self.raise(
                leaf.key,
                Floor { removes: leaf.digest == Fact::NULL, ..floor },
                leaf.digest > Fact::EMPTY,
            );
            if index.keys[leaf.key].has_keys_inside && leaf.digest != Fact::EMPTY {
                self.keys[leaf.key as usize].inner_floor.raise(Floor { removes: true, ..floor });
            }
            for outer in index.keys.around(leaf.key) {
                self.raise(outer, floor, false);
            }
        }
    }

    fn raise(&mut self, key: KeyId, floor: Floor, is_value: bool) {
        let state = &mut self.keys[key as usize];
        if state.floor.raise(floor) && is_value && !state.expected {
            state.expected = true;
            self.expected.push(key);
        }
    }

    /// A key never goes back behind what a finished read showed there.
    fn learn_from_read(&mut self, read: OpId, doc: &Doc, index: &Index) {
        for at in self.seen.ranges[read as usize].clone() {
            let Sighting { key, source, leaf, .. } = self.seen.all[at as usize];
            let is_value = leaf != ABSENCE;
            self.raise(key, Floor { write: source, seen_by: Some(read), removes: !is_value }, is_value);
        }
        self.land_unknown_writes(read, doc, index);
    }

    /// An `info` write counts as acknowledged once a read shows it. Tells whether any was new.
    fn land_unknown_writes(&mut self, read: OpId, doc: &Doc, index: &Index) -> bool {
        let mut any = false;
        for at in self.seen.ranges[read as usize].clone() {
            let write = self.seen.all[at as usize].source.write;
            if !doc.op(write).is_ok() && !std::mem::replace(&mut self.landed[write as usize], true) {
                self.apply_write(write, Some(read), index);
                any = true;
            }
        }
        any
    }

    fn floor(&self, key: KeyId, index: &Index) -> Floor {
        let mut floor = self.keys[key as usize].floor;
        for outer in index.keys.around(key) {
            floor.raise(self.keys[outer as usize].inner_floor);
        }
        floor
    }

    fn judge(&mut self, read: OpId, doc: &Doc, index: &Index) {
        self.violations.clear();
        let start = self.seen.all.len() as u32;
        for fact in doc.history.facts(doc.op(read)).filter(|fact| !fact.is_absence()) {
            self.judge_value(read, fact, doc, index);
        }
        self.judge_absences(read, doc, index);
        self.seen.ranges[read as usize] = start..self.seen.all.len() as u32;
    }

    fn judge_value(&mut self, read: OpId, fact: &Fact, doc: &Doc, index: &Index) {
        let end = doc.op(read).completed;
        let Some((leaf, sources)) = index.sources_of_value(fact, end, doc) else {
            let key = index.keys.at(fact.path);
            if let Some(key) = key {
                self.keys[key as usize].last_shown_by = Some(read);
            }
            let found = index.failed_source(fact, end, doc);
            let kind =
                if found.is_some() { AnomalyKind::FailedWriteVisible } else { AnomalyKind::PhantomValue };
            let due = key.and_then(|key| self.floor(key, index).due());
            return self.note(Violation { kind, read, path: fact.path, due, found }, doc);
        };
        let key = index.leaf(leaf).key;
        self.keys[key as usize].last_shown_by = Some(read);
        let floor = self.floor(key, index);
        if !self.accept(read, key, sources, floor, leaf) {
            let kind = match doc.final_read == Some(read) {
                false => AnomalyKind::StaleRead,
                true if floor.removes => AnomalyKind::ResurrectedKey,
                true => AnomalyKind::StaleValue,
            };
            let found = Some(sources.first.write);
            self.note(Violation { kind, read, path: fact.path, due: floor.due(), found }, doc);
        }
    }

    fn judge_absences(&mut self, read: OpId, doc: &Doc, index: &Index) {
        let op = doc.op(read);
        let mut at = 0;
        while let Some(&key) = self.expected.get(at) {
            at += 1;
            if self.keys[key as usize].last_shown_by == Some(read) {
                continue;
            }
            let floor = self.floor(key, index);
            let sources = index.sources_of_absence(key, op.completed, doc);
            if !self.accept(read, key, sources, floor, ABSENCE) {
                let is_final = doc.final_read == Some(read);
                let kind = if is_final { AnomalyKind::LostKey } else { AnomalyKind::StaleRead };
                self.note(
                    Violation { kind, read, path: index.keys[key].path, due: floor.due(), found: None },
                    doc,
                );
                if !is_final {
                    return;
                }
            } else if doc.op(sources.first.write).invoked <= op.invoked
                && (sources.first.rank == floor.write.rank || sources.second_rank >= floor.write.rank)
            {
                // Every later read has the same excuse, and teaches nothing, until a newer value lands.
                at -= 1;
                self.expected.swap_remove(at);
                self.keys[key as usize].expected = false;
            }
        }
    }

    /// Tells whether any source is new enough. If just one is, the read has seen that write.
    fn accept(&mut self, read: OpId, key: KeyId, sources: Newest, floor: Floor, leaf: LeafId) -> bool {
        let least = floor.write.rank.max(1);
        let accepted = sources.first.rank >= least;
        if accepted && sources.second_rank < least {
            self.seen.all.push(Sighting { read, key, source: sources.first, leaf });
            self.has_news[read as usize] |= sources.first != floor.write;
        }
        accepted
    }

    /// A final read counts once for each wrong key, any other once for each kind.
    fn note(&mut self, violation: Violation, doc: &Doc) {
        if doc.final_read == Some(violation.read)
            || self.violations.iter().all(|noted| noted.kind != violation.kind)
        {
            self.violations.push(violation);
        }
    }
}
