//! Judges every key of every read alone.
//!
//! Reads are taken in order of invocation. A key's floor is then the newest write known to have taken effect there,
//! because it was acknowledged, or shown by a read that has ended. What a read shows, absence included, needs a
//! source that is no older than the floor and was sent before the read ended.
//!
//! For example, once `x = 2` stamped 20 is acknowledged, a later read may show it or a write stamped 30, but not one
//! stamped 10. It may lack `x` only if a delete stamped 20 or later was sent.

use super::super::floors::{Floor, Floors};
use super::super::index::{ABSENCE, Index, LeafId};
use super::super::keys::KeyId;
use super::super::writers::Newest;
use super::super::{Violation, note, refill};
use super::sightings::{Sighting, Sightings};
use crate::check::AnomalyKind;
use crate::check::doc::{Doc, OpId};
use crate::history::Fact;

#[derive(Default)]
pub struct EachKey {
    floors: Floors,
    /// By operation: whether an `info` write has been seen.
    landed: Vec<bool>,
    seen: Sightings,
    /// By operation: whether a read shows more than the floors, so that its completion can raise them.
    raises_floors: Vec<bool>,
    violations: Vec<Violation>,
}

impl EachKey {
    /// Fills in `seen`. Only the reads in which every key is right alone get a view there, for `whole_doc` to judge.
    pub fn check(
        &mut self,
        doc: &Doc,
        index: &Index,
        seen: &mut Sightings,
        report: &mut impl FnMut(Violation),
    ) {
        self.seen = std::mem::take(seen);
        self.seen.clear(doc);
        self.floors.clear(index);
        refill(&mut self.landed, doc.ops.len(), false);
        refill(&mut self.raises_floors, doc.ops.len(), false);
        let mut clock = doc.clock();
        for (id, read) in doc.reads() {
            while let Some(done) = clock.next_before(read.invoked) {
                if self.raises_floors[done as usize] {
                    self.learn_from_read(done, doc, index);
                } else if !doc.op(done).is_read() {
                    self.floors.apply(index.ranked(done), None, index);
                }
            }
            self.judge(id, doc, index);
            // The end state must hold the whole of each `info` write that it shows a part of.
            while doc.final_read == Some(id) && self.land_unknown_writes(id, doc, index) {
                self.seen.all.truncate(self.seen.ranges[id as usize].start as usize);
                self.judge(id, doc, index);
            }
            if self.violations.is_empty() {
                self.seen.add_view(id, &index.keys);
            }
            self.violations.drain(..).for_each(&mut *report);
        }
        *seen = std::mem::take(&mut self.seen);
    }

    /// Once a read has ended, no later read may show anything older than it did.
    fn learn_from_read(&mut self, read: OpId, doc: &Doc, index: &Index) {
        for at in self.seen.ranges[read as usize].clone() {
            let Sighting { key, source, leaf, .. } = self.seen.all[at as usize];
            let is_value = leaf != ABSENCE;
            self.floors.raise(
                key,
                Floor { write: source, seen_by: Some(read), removes: !is_value },
                is_value,
            );
        }
        self.land_unknown_writes(read, doc, index);
    }

    /// An `info` write counts as acknowledged once a read shows it. Tells whether any was new.
    fn land_unknown_writes(&mut self, read: OpId, doc: &Doc, index: &Index) -> bool {
        let mut any = false;
        for at in self.seen.ranges[read as usize].clone() {
            let write = self.seen.all[at as usize].source.write;
            if !doc.op(write).is_ok() && !std::mem::replace(&mut self.landed[write as usize], true) {
                self.floors.apply(index.ranked(write), Some(read), index);
                any = true;
            }
        }
        any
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
            let violation = self.floors.unwritten(read, fact, doc, index);
            return self.note(violation, doc);
        };
        let key = index.leaf(leaf).key;
        self.floors.mark_shown(key, read);
        let floor = self.floors.of(key, index);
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
        while let Some(key) = self.floors.next_missing(&mut at, read) {
            let floor = self.floors.of(key, index);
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
                // The same delete explains this absence to every later read, until a newer value takes effect.
                self.floors.excuse(&mut at);
            }
        }
    }

    /// Tells whether any source is new enough. If just one is, the read has seen that write.
    fn accept(&mut self, read: OpId, key: KeyId, sources: Newest, floor: Floor, leaf: LeafId) -> bool {
        let least = floor.write.rank.max(1);
        let accepted = sources.first.rank >= least;
        if accepted && sources.second_rank < least {
            self.seen.all.push(Sighting { read, key, source: sources.first, leaf });
            self.raises_floors[read as usize] |= sources.first != floor.write;
        }
        accepted
    }

    fn note(&mut self, violation: Violation, doc: &Doc) {
        note(&mut self.violations, violation, |noted| *noted, doc);
    }
}
