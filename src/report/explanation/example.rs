//! The failures that a cell can show, and which of them comes first.

use itertools::Itertools;

use crate::check::{Anomaly, AnomalyKind, Operation};
use crate::database::Database;
use crate::explore::FailedTrial;
use crate::model::actions::account::Cause;
use crate::report::words;
use crate::results::summary::{Cell, CounterexampleEntry};
use crate::support::patch;

/// A history keeps three. Races of actions keep one for each cause.
const MOST_OF_A_KIND: usize = 50;

/// One counterexample, or one anomaly from the history.
#[derive(Clone, Copy)]
pub struct Example<'a> {
    pub cell: &'a Cell,
    pub anomaly: &'a Anomaly,
    /// What happened when the counterexample ran.
    pub trial: Option<&'a FailedTrial>,
    pub saved: Option<&'a CounterexampleEntry>,
    /// Its place among the cell's examples of its kind, from 1.
    pub nth: usize,
}

impl<'a> Example<'a> {
    /// The kinds that count against the cell come first. Among them counterexamples lead, the worst kind first.
    pub fn all(cell: &'a Cell) -> Vec<Self> {
        let of_kind = |kind| {
            let saved = cell.counterexamples.iter().filter(move |saved| saved.kind == kind);
            let without_trial = saved.clone().find(|saved| saved.story.is_none());
            let counterexamples = saved.sorted_by_key(|saved| saved.writes).filter_map(|saved| {
                saved.story.as_ref().map(|trial| (&trial.anomaly, Some(trial), Some(saved)))
            });
            let told = counterexamples.clone().map(|(anomaly, ..)| &anomaly.doc).collect_vec();
            let recorded = cell.findings.examples.iter().filter(move |anomaly| anomaly.kind == kind);
            let untold = recorded.filter(move |anomaly| !told.contains(&&anomaly.doc)).take(MOST_OF_A_KIND);
            let untold = untold.map(move |anomaly| (anomaly, None, without_trial));
            let numbered = counterexamples.chain(untold).zip(1..);
            numbered.map(|((anomaly, trial, saved), nth)| Self { cell, anomaly, trial, saved, nth })
        };
        let rank = |example: &Self| {
            (!example.leads(), words::excuses(cell, example.kind()), example.trial.is_none(), example.nth)
        };
        words::kinds(cell).into_iter().flat_map(of_kind).sorted_by_key(rank).collect()
    }

    /// The best example of one kind.
    pub fn of(cell: &'a Cell, kind: AnomalyKind) -> Option<Self> {
        Self::all(cell).into_iter().find(|example| example.kind() == kind)
    }

    pub fn kind(&self) -> AnomalyKind {
        self.saved.map_or(self.anomaly.kind, |saved| saved.kind)
    }

    /// For a race of actions: its cause, after that cause's index.
    pub fn cause(&self) -> Option<(usize, &'a Cause)> {
        let mut causes = self.cell.actions.iter().flat_map(|account| &account.causes).enumerate();
        causes.find(|(_, cause)| cause.doc == self.anomaly.doc && cause.kind == self.anomaly.kind)
    }

    /// Whether it is a counterexample or a cause, or else the first of its kind.
    pub fn leads(&self) -> bool {
        self.nth == 1 || self.trial.is_some() || self.cause().is_some()
    }

    /// Lower is easier to follow: a counterexample, then whichever has the least to read.
    pub fn difficulty(&self) -> (bool, usize) {
        let length = |operation: &Operation| 40 + patch::leaves(&operation.value).len() * 10;
        (self.trial.is_none(), self.anomaly.operations.iter().map(length).sum())
    }

    pub fn operation(&self, label: &str) -> Option<&'a Operation> {
        self.anomaly.operations.iter().find(|operation| operation.label == label)
    }

    pub fn writes(&self) -> impl Iterator<Item = &'a Operation> + Clone + use<'a> {
        self.anomaly.operations.iter().filter(|operation| !operation.is_read())
    }

    /// The labels of the writes that can have undone the lost one.
    pub fn suspects(&self) -> &'a [String] {
        self.anomaly.loss.as_ref().map_or(&[], |loss| &loss.suspects)
    }

    pub fn database(&self) -> Option<Database> {
        Database::ALL.iter().copied().find(|database| database.to_string() == self.cell.database)
    }

    /// Whether the writes carry timestamps, and were judged by them.
    pub fn has_timestamps(&self) -> bool {
        self.writes().any(|write| write.ts.is_some())
    }

    /// Whether one request's steps ran between another's.
    pub fn interleaves(&self) -> bool {
        self.trial.is_some_and(|trial| !trial.steps.iter().map(|step| &step.request).dedup().all_unique())
    }

    /// The index of the first step that was sent in a burst, if the counterexample has one.
    pub fn burst(&self) -> Option<usize> {
        let trial = self.trial?;
        let overlap = self.writes().array_combinations().any(|[a, b]| a.overlaps(b));
        // Format 1 does not mark a burst, but only in one do requests overlap while their steps do not.
        let unmarked = trial.reproduced.is_some() && !self.interleaves();
        trial.burst.or((overlap && unmarked).then_some(0))
    }
}
