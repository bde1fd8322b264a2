//! Judges each key of each read alone, in one pass over the reads in order of invocation.
//!
//! A write has **landed** at a key once it is acknowledged, or a read that shows it there has ended. What a
//! read shows is out of date if every write that can have supplied it had landed before
//!
//! 1. another write was sent, which landed before this read began; or
//! 2. another read began, which shows something else that landed before this read began.
//!
//! For example, `x = 1` and `x = 2` overlap, and both are acknowledged. A read then shows 2. By rule 2, no
//! later read may show 1.
//!
//! Where a key's values are unique, nothing else can be wrong with it. Each write and the reads that show it
//! must stand together in the order, so an order exists unless two such groups must each precede the other.
//! The two rules find every such pair, at the last read of the two groups to begin.

use std::ops::Range;

use super::super::floors::{Floor, Floors};
use super::super::index::{ABSENCE, Index, LeafId};
use super::super::keys::KeyId;
use super::super::writers::Ranked;
use super::super::{Due, Link, note, refill};
use super::{Cause, Violation};
use crate::check::AnomalyKind;
use crate::check::doc::{Doc, OpId};
use crate::history::Fact;

/// A read, and what it shows at one key: the first leaf with that value, or `ABSENCE`.
#[derive(Clone, Copy)]
struct Shown {
    read: OpId,
    value: LeafId,
}

/// What is known of a value that only one write supplies.
#[derive(Clone, Copy, Default)]
struct Unique {
    /// The first operation whose completion proves that it landed.
    landed_by: Option<OpId>,
    /// The last read to begin that shows it, until it has landed.
    last_read: Option<OpId>,
}

#[derive(Default)]
pub struct EachKey {
    /// Here a write's rank is its place in order of invocation.
    floors: Floors,
    /// By key: the last two reads to begin that show different things which have landed.
    latest: Vec<[Option<Shown>; 2]>,
    /// By leaf.
    unique: Vec<Unique>,
    /// What reads show that had not landed when they began.
    early: Vec<(KeyId, LeafId)>,
    /// By operation: a read's part of `early`.
    ranges: Vec<Range<u32>>,
    /// Those of the read being judged.
    violations: Vec<Violation>,
}

fn by_invocation(write: OpId) -> Ranked {
    Ranked { rank: write + 1, write }
}

impl EachKey {
    pub fn check(&mut self, doc: &Doc, index: &Index) -> Vec<Violation> {
        self.floors.clear(index);
        refill(&mut self.latest, index.keys.all.len(), [None; 2]);
        refill(&mut self.unique, index.leaves_newest_first().len(), Unique::default());
        refill(&mut self.ranges, doc.ops.len(), 0..0);
        self.early.clear();
        let (mut clock, mut all) = (doc.clock(), Vec::new());
        for (read, op) in doc.reads() {
            while let Some(done) = clock.next_before(op.invoked) {
                self.complete(done, doc, index);
            }
            let start = self.early.len() as u32;
            for fact in doc.history.facts(op).filter(|fact| !fact.is_absence()) {
                self.judge_value(read, fact, doc, index);
            }
            self.judge_absences(read, doc, index);
            self.ranges[read as usize] = start..self.early.len() as u32;
            all.append(&mut self.violations);
        }
        all
    }

    fn complete(&mut self, done: OpId, doc: &Doc, index: &Index) {
        if !doc.op(done).is_read() {
            self.floors.apply(by_invocation(done), None, index);
            return index.leaf_ids(done).for_each(|leaf| self.land(leaf, done, index));
        }
        for at in self.ranges[done as usize].clone() {
            let (key, value) = self.early[at as usize];
            if index.is_unique(value) {
                let write = by_invocation(index.leaf(value).source.write);
                self.floors.raise(key, Floor { write, seen_by: Some(done), removes: false }, true);
                self.land(value, done, index);
            }
            self.remember(key, Shown { read: done, value });
        }
    }

    fn land(&mut self, value: LeafId, evidence: OpId, index: &Index) {
        let unique = &mut self.unique[value as usize];
        unique.landed_by.get_or_insert(evidence);
        if let Some(read) = unique.last_read.take() {
            self.remember(index.leaf(value).key, Shown { read, value });
        }
    }

    fn remember(&mut self, key: KeyId, shown: Shown) {
        let [last, other] = &mut self.latest[key as usize];
        let is_later = |than: &Option<Shown>| than.is_none_or(|than| than.read < shown.read);
        let is_same = last.is_some_and(|last| last.value == shown.value);
        if is_later(last) {
            let displaced = last.replace(shown);
            *other = if is_same { *other } else { displaced };
        } else if !is_same && is_later(other) {
            *other = Some(shown);
        }
        if shown.value != ABSENCE {
            self.floors.expect(key);
        }
    }

    fn judge_value(&mut self, read: OpId, fact: &Fact, doc: &Doc, index: &Index) {
        let Some((value, sources)) = index.sources_of_value(fact, doc.op(read).completed, doc) else {
            let at = self.floors.unwritten(read, fact, doc, index);
            return note(
                &mut self.violations,
                Violation { at, cause: Cause::Unwritten },
                |noted| noted.at,
                doc,
            );
        };
        let key = index.leaf(value).key;
        self.floors.mark_shown(key, read);
        self.judge(key, Shown { read, value }, Some(sources.first.write), doc, index);
    }

    fn judge_absences(&mut self, read: OpId, doc: &Doc, index: &Index) {
        let (op, mut at) = (doc.op(read), 0);
        while let Some(key) = self.floors.next_missing(&mut at, read) {
            let sources = index.sources_of_absence(key, op.completed, doc).first;
            let source = (sources.rank > 0).then_some(sources.write);
            if !self.judge(key, Shown { read, value: ABSENCE }, source, doc, index) {
                if doc.final_read != Some(read) {
                    return;
                }
            } else if source.is_some_and(|write| doc.op(write).invoked <= op.invoked) {
                // The same write explains this absence to every later read, until another value lands.
                self.floors.excuse(&mut at);
            }
        }
    }

    /// `found` is the last to be acknowledged of the writes that can have supplied what is shown. If there is
    /// none, the key is absent as it was at first. Tells whether that is right.
    fn judge(&mut self, key: KeyId, shown: Shown, found: Option<OpId>, doc: &Doc, index: &Index) -> bool {
        let Shown { read, value } = shown;
        let unique = index.is_unique(value).then(|| self.unique[value as usize]);
        let found_by = unique.map_or(found, |unique| unique.landed_by.or(found));
        let landed = found_by.map_or(i64::MIN, |evidence| doc.op(evidence).acknowledged_by());
        let is_after_landing = |op: OpId| found.is_none() || landed < doc.op(op).invoked;
        let floor = self.floors.of(key, index);
        let other = self.latest[key as usize].into_iter().flatten().find(|other| other.value != value);
        let (due, cause) = if let Some(due) = floor.due().filter(|due| is_after_landing(due.write)) {
            (due, Cause::Replaced { found_by })
        } else if let Some(Shown { read: other, value }) = other.filter(|other| is_after_landing(other.read))
        {
            let has_ended = doc.op(other).completed < doc.op(read).invoked;
            let landed_by = self.unique.get(value as usize).and_then(|unique| unique.landed_by);
            let other_by = landed_by.filter(|_| !has_ended).unwrap_or(other);
            (
                Due { write: other, seen_by: None, link: Link::Direct },
                Cause::Returned { found_by, other, other_by },
            )
        } else {
            match unique {
                Some(Unique { landed_by: Some(_), .. }) => self.remember(key, shown),
                Some(_) => {
                    self.unique[value as usize].last_read = Some(read);
                    self.early.push((key, value));
                }
                None => self.early.push((key, value)),
            }
            return true;
        };
        // Where two reads disagree, the other one may be at fault, so the end state is not shown to be wrong.
        let may_be_other = found.is_some() && matches!(cause, Cause::Returned { .. });
        let kind = match doc.final_read == Some(read) && !may_be_other {
            false => AnomalyKind::StaleRead,
            true if value == ABSENCE => AnomalyKind::LostKey,
            true if floor.removes => AnomalyKind::ResurrectedKey,
            true => AnomalyKind::StaleValue,
        };
        let at = super::super::Violation { kind, read, path: index.keys[key].path, due: Some(due), found };
        note(&mut self.violations, Violation { at, cause }, |noted| noted.at, doc);
        false
    }
}
