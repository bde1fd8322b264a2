//! The rule of arrival: a read equals the merge of the writes, in some order that agrees with real time.
//!
//! If `{"x": 1}` is acknowledged and then `{"x": 2}` is sent and acknowledged, a later read must show 2. If
//! the two overlap, either may win, but every read must agree on which.
//!
//! `search` decides a short document exactly, by trying orders. `each_key` judges each key alone, in a
//! document of any length, and gives the shorter proofs. `words` puts what they find into sentences.

mod each_key;
mod search;
mod words;

use itertools::Itertools;

use super::index::Index;
use super::keys::KeyId;
use crate::check::doc::{Doc, OpId};
use crate::check::tally::{self, Tally};
use crate::check::{Anomaly, AnomalyKind};
use search::{MOST_OPS, Search};

#[derive(Clone, Debug)]
pub struct Violation {
    /// Its `due` names the operation whose value the read should have shown.
    at: super::Violation,
    cause: Cause,
}

#[derive(Clone, Debug)]
enum Cause {
    /// No write that may have taken effect supplies the value.
    Unwritten,
    /// The write that is shown had taken effect, as `found_by` proves, before the due write was sent.
    Replaced { found_by: Option<OpId> },
    /// The write that is shown had taken effect, as `found_by` proves, before the read `other` began, which
    /// shows something else. That had taken effect before this read, as `other_by` proves.
    Returned { found_by: Option<OpId>, other: OpId, other_by: OpId },
    /// No order explains these reads at these paths, though one does if any of either is left out.
    NoOrder { reads: Vec<OpId>, paths: Vec<u32>, writes: Vec<OpId> },
}

impl tally::Violation for Violation {
    fn kind(&self) -> AnomalyKind {
        self.at.kind
    }

    fn path(&self) -> u32 {
        self.at.path
    }

    fn explain(&self, doc: &Doc, all: &[Self]) -> Anomaly {
        words::explain(doc, self, self.at.explain(doc, &all.iter().map(|other| other.at).collect_vec()))
    }
}

#[derive(Default)]
pub struct Checker {
    last_acknowledged_first: Vec<(i64, OpId)>,
    each_key: each_key::EachKey,
    search: Search,
}

impl Checker {
    pub fn check(&mut self, doc: &Doc, index: &mut Index, tally: &mut Tally) {
        self.rank_writes(doc);
        index.build(doc, &self.last_acknowledged_first);
        let is_short = doc.reads().len() + self.last_acknowledged_first.len() <= MOST_OPS;
        let mut fits = None;
        if is_short {
            let ops = doc.numbered().filter(|(_, op)| !op.failed()).map(|(id, _)| id);
            self.search.load(doc, index, ops, 0..index.keys.all.len() as KeyId);
            fits = self.search.explains_all();
        }
        match fits {
            Some(true) => return,
            Some(false) => {}
            None if index.keys.all.len() > 1 || index.irregularities().next().is_some() => {
                tally.inexact("some documents are too long for a full search, so each key was judged alone");
                index.irregularities().for_each(|reason| tally.inexact(reason));
            }
            None => {}
        }
        let mut violations = self.each_key.check(doc, index);
        // The end state is judged without the other reads, so that allowing stale or torn reads cannot hide it.
        let is_wrong_end = |violation: &Violation| {
            Some(violation.at.read) == doc.final_read && violation.at.kind != AnomalyKind::StaleRead
        };
        if let Some(last) = doc.final_read.filter(|_| !violations.iter().any(is_wrong_end)) {
            if !is_short {
                self.load_end_state(doc, index, last);
            }
            violations.extend(self.search.violation(doc, index, |read| read == last));
        }
        if fits == Some(false) {
            let is_unblamed = |read| violations.iter().all(|violation| violation.at.read != read);
            let torn = self.search.violation(doc, index, is_unblamed);
            violations.extend(torn);
        }
        tally.report(doc, violations);
    }

    /// Here the index ranks writes by when they were acknowledged. Those that never were rank highest.
    fn rank_writes(&mut self, doc: &Doc) {
        let unknown = doc.writes().filter(|(_, op)| !op.is_ok() && !op.failed()).map(|(id, _)| id);
        let acknowledged = doc.completions().iter().rev().map(|&(_, id)| id);
        let writes = unknown.chain(acknowledged.filter(|&id| !doc.op(id).is_read()));
        self.last_acknowledged_first.clear();
        self.last_acknowledged_first.extend((0..).zip(writes));
    }

    /// Of a long document, searches only the last read and the writes that it shows at plain keys.
    /// Leaving out a write that a read does not show cannot make a right read wrong.
    fn load_end_state(&mut self, doc: &Doc, index: &Index, last: OpId) {
        let leaves = doc.history.facts(doc.op(last)).filter_map(|fact| Some(index.find(fact)?.1));
        let leaves = leaves.filter(|leaf| index.keys[leaf.key].plain).collect_vec();
        let writes =
            leaves.iter().map(|leaf| leaf.source.write).sorted().dedup().tail(MOST_OPS - 1).collect_vec();
        let mut is_judged = index.keys.all.iter().map(|key| key.plain).collect_vec();
        for leaf in leaves.iter().filter(|leaf| leaf.source.write < writes[0]) {
            is_judged[leaf.key as usize] = false;
        }
        let keys = is_judged.into_iter().positions(|is| is).map(|key| key as KeyId);
        self.search.load(doc, index, writes.into_iter().chain([last]), keys);
    }
}
