//! The counter model: a read equals the sum of the adds that took effect before it.

mod bounds;
mod digits;
mod proof;

use anyhow::{Result, bail};

use crate::check::doc::{Doc, OpId};
use crate::check::explain::quote;
use crate::check::tally::{self, Tally};
use crate::check::{Anomaly, AnomalyKind, Checks, Refusal, document_refusals};
use crate::history::{Fact, FirstLines, Op};

#[derive(Clone, Copy, Debug)]
pub struct Violation {
    pub kind: AnomalyKind,
    /// The read at fault, or the second of two adds in conflict.
    witness: OpId,
    cause: Cause,
}

#[derive(Clone, Copy, Debug)]
enum Cause {
    /// The read returned something that no mix of the amounts adds up to.
    NoSum,
    /// This add saw the same value as the witness.
    SameState(OpId),
    /// The read lacks `add`, which `evidence` (its own acknowledgement, or a read) puts first.
    /// With `later`, it does so by way of that add, which the read holds.
    Lacks {
        add: OpId,
        evidence: OpId,
        later: Option<OpId>,
        expected: i128,
    },
    /// The read holds `add` more often than it may.
    Holds {
        add: OpId,
        copies: u8,
        expected: i128,
    },
    Outside {
        least: i128,
        most: i128,
    },
    /// The counter moves only one way, and this earlier read was further on.
    Behind(OpId),
}

/// A document with its numbers. If every amount is negative, all are negated, so that counters only grow.
struct Counter<'a> {
    doc: &'a Doc<'a>,
    /// By operation: an add's amount, or what a read returned, if that is a whole number.
    numbers: Vec<Option<i128>>,
    sign: i128,
    only_grows: bool,
}

impl Counter<'_> {
    fn amount(&self, add: OpId) -> i128 {
        self.numbers[add as usize].unwrap_or_default()
    }

    /// A missing add is lost if it is missing at the end.
    fn missing(&self, read: OpId) -> AnomalyKind {
        if self.doc.final_read == Some(read) { AnomalyKind::LostUpdate } else { AnomalyKind::StaleRead }
    }
}

impl tally::Violation for Violation {
    fn kind(&self) -> AnomalyKind {
        self.kind
    }

    fn explain(&self, doc: &Doc, _: &[Self]) -> Anomaly {
        proof::explain(doc, self)
    }
}

pub struct Checker;

impl Checks for Checker {
    fn refusals(&self, first: FirstLines) -> Vec<Refusal> {
        let write = first.write().filter(|_| first.add.is_none());
        [&[(write, "a write needs --model properties")], &document_refusals(first)[..]].concat()
    }

    fn check(&mut self, doc: &Doc, tally: &mut Tally) -> Result<()> {
        let mut numbers: Vec<_> = doc.ops.iter().map(|op| number(doc, op)).collect();
        let (mut all_positive, mut all_negative) = (true, true);
        for (id, add) in doc.writes() {
            let Some(amount) = numbers[id as usize].filter(|&amount| i64::try_from(amount).is_ok()) else {
                let (file, name, amount) = (&doc.history.name, doc.name(), quote(&doc.history.value(add)));
                bail!(
                    "{file}: an add to {name:?} has the amount {amount}, which is not an integer of 64 bits"
                );
            };
            all_positive &= amount > 0;
            all_negative &= amount < 0;
        }
        let sign = if all_positive || !all_negative { 1 } else { -1 };
        numbers.iter_mut().flatten().for_each(|number| *number = number.saturating_mul(sign));
        let counter = Counter { doc, numbers, sign, only_grows: all_positive || all_negative };

        let mut violations = Vec::new();
        let mut report = |kind, witness, cause| violations.push(Violation { kind, witness, cause });
        if let Some(adds) = digits::Adds::of(&counter) {
            adds.check(&counter, &mut report);
        } else {
            tally.inexact(
                "some counters were judged by bounds, because their amounts are not distinct powers of 4",
            );
            bounds::check(&counter, &mut report);
        }
        if counter.only_grows {
            find_missed_conflicts(doc, &mut report);
        }
        tally.report(doc, violations);
        Ok(())
    }
}

/// A counter that does not exist yet is at 0.
fn number(doc: &Doc, op: &Op) -> Option<i128> {
    let absent = || op.is_read() && doc.history.facts(op).all(Fact::is_absence);
    doc.history.integer(op).or_else(|| absent().then_some(0))
}

fn find_missed_conflicts(doc: &Doc, report: &mut impl FnMut(AnomalyKind, OpId, Cause)) {
    let mut states: Vec<_> =
        doc.writes().filter(|(_, add)| add.is_ok()).filter_map(|(id, add)| Some((add.saw()?, id))).collect();
    states.sort_unstable();
    for pair in states.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        report(AnomalyKind::MissedConflict, pair[1].1, Cause::SameState(pair[0].1));
    }
}
