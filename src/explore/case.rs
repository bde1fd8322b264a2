//! A few writes to one document, and an order for their steps.

use serde::{Deserialize, Serialize};

use crate::history::Change;

/// Up to so many writes, a case is searched most closely. Larger ones are many, and most faults need only two.
pub const FEW_WRITES: usize = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// These run in turn before the race begins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub given: Vec<Change>,
    /// A patch's `ts` counts from a whole second shortly after the document's creation.
    pub writes: Vec<Change>,
    /// One read races too, step by step. Moves number it after the writes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub racing_read: bool,
    /// Whatever is unfinished after these moves runs to its end, one write at a time.
    pub schedule: Vec<Move>,
    /// A write of one statement runs in a transaction, and its COMMIT is a step of its own.
    /// That holds open the moment between a statement's read and its end.
    #[serde(default)]
    pub holds_commit: bool,
    /// The steps are the statements that a service sends to its database, and not the calls that are made to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_statement: bool,
}

/// Writes go by their place in the list, from 0. A move that a write cannot make is skipped, so a
/// schedule also fits a guard with other steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Move {
    /// The write takes its next step.
    Step(usize),
    /// The write takes all the steps that it has left.
    Finish(usize),
    /// Another client reads the document.
    Read,
    /// All unfinished writes run at once, in no chosen order.
    Burst,
}

impl Move {
    pub fn write(self) -> Option<usize> {
        match self {
            Self::Step(write) | Self::Finish(write) => Some(write),
            Self::Read | Self::Burst => None,
        }
    }
}

impl Case {
    pub fn of(writes: Vec<Change>) -> Self {
        Self { writes, ..Self::default() }
    }

    /// How many requests race.
    pub fn racers(&self) -> usize {
        self.writes.len() + usize::from(self.racing_read)
    }

    pub fn with_schedule(&self, schedule: impl IntoIterator<Item = Move>) -> Self {
        Self { schedule: schedule.into_iter().collect(), ..self.clone() }
    }

    pub fn has_burst(&self) -> bool {
        self.schedule.contains(&Move::Burst)
    }

    /// Whether one write starts before another has ended.
    pub fn is_interleaved(&self) -> bool {
        self.schedule.iter().any(|step| matches!(step, Move::Step(_) | Move::Burst))
    }

    /// The writes in the order that they first move.
    pub fn arrivals(&self) -> Vec<usize> {
        itertools::Itertools::unique(
            self.schedule.iter().filter_map(|step| step.write()).chain(0..self.writes.len()),
        )
        .collect()
    }

    pub fn without_racer(&self, gone: usize) -> Self {
        let renumber = |write: usize| (write != gone).then(|| write - usize::from(write > gone));
        let mut smaller = self.with_schedule(self.schedule.iter().filter_map(|step| match *step {
            Move::Step(write) => renumber(write).map(Move::Step),
            Move::Finish(write) => renumber(write).map(Move::Finish),
            other => Some(other),
        }));
        if gone < self.writes.len() {
            smaller.writes.remove(gone);
        } else {
            smaller.racing_read = false;
        }
        smaller
    }
}

/// A change's timestamp, if it has one.
pub fn stamp(change: &Change) -> Option<i64> {
    if let Change::Patch { ts, .. } = change { Some(*ts) } else { None }
}
