//! Jepsen's compare-and-set register. Values repeat here, so this one model needs a search.
//!
//! `schedule` turns a document into events, `search` walks them, and `moves` says what it may try.

mod moves;
mod proof;
mod schedule;
mod search;
mod sets;

use std::time::{Duration, Instant};

use anyhow::Result;
use schedule::Schedule;
use search::{Progress, Search};

use crate::check::doc::{Doc, OpId};
use crate::check::tally::{self, Tally};
use crate::check::{Anomaly, AnomalyKind, Checks, Evidence, Refusal, mostly_unread};
use crate::history::{FirstLines, Function, History};

/// What the searches of one history may spend together.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub time: Duration,
    pub memory_bytes: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { time: Duration::from_secs(60), memory_bytes: 1 << 30 }
    }
}

/// The furthest that any order got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Violation {
    /// The operation whose completion no order survives.
    witness: OpId,
    /// The last operation that changed the register in one of the longest orders.
    last_change: Option<OpId>,
}

/// How many 64-bit words the set of operations in flight may take.
const MOST_WORDS: usize = 16;

/// The search pauses to look at the budget and to try a short cut, each time after twice as many steps.
const FIRST_TURN_STEPS: u64 = 2;
const LONGEST_TURN_STEPS: u64 = 1 << 16;

const EASY_STEPS_PER_EVENT: u64 = 16;

impl tally::Violation for Violation {
    fn kind(&self) -> AnomalyKind {
        AnomalyKind::NotLinearizable
    }

    fn explain(&self, doc: &Doc, _: &[Self]) -> Anomaly {
        proof::explain(doc, self)
    }
}

pub struct Checker {
    pub budget: Budget,
    pub started: Instant,
}

impl Checks for Checker {
    fn refusals(&self, first: FirstLines) -> Vec<Refusal> {
        vec![(first.add, "an add needs --model counter")]
    }

    fn check(&mut self, doc: &Doc, tally: &mut Tally) -> Result<()> {
        let schedule = Schedule::of(doc);
        let verdict = match schedule.slots.div_ceil(64) {
            0 | 1 => decide::<1>(&schedule, self.budget, self.started),
            2..=MOST_WORDS => decide::<MOST_WORDS>(&schedule, self.budget, self.started),
            _ => Err("too many operations were in flight at once"),
        };
        match verdict {
            Ok(violation) => tally.report(doc, Vec::from_iter(violation)),
            Err(reason) => tally.undecided(doc, reason),
        }
        Ok(())
    }

    fn too_little(&self, history: &History, _: &Evidence, _: &[AnomalyKind]) -> Option<String> {
        if history.blank {
            return Some("the history is empty".to_owned());
        }
        // A cas that succeeds has read the register, and so has been put to the test itself.
        let (mut read, mut acknowledged) = (0, 0);
        for doc in 0..history.doc_count() {
            let ops = || history.ops_of(doc).filter(|op| op.is_ok());
            let last_look = ops().filter(|op| op.f != Function::Write).map(|op| op.completed).max();
            for change in ops().filter(|op| !op.is_read()) {
                acknowledged += 1;
                read += u64::from(Some(change.invoked) <= last_look);
            }
        }
        mostly_unread(read, acknowledged)
    }
}

/// To refute a long history, the whole search must exhaust every order of all that came before the
/// fault. So when it stalls, it takes turns with searches of just the events before the obstacle,
/// from any state at all. If one of those fails, so must the whole.
fn decide<const WORDS: usize>(
    schedule: &Schedule,
    budget: Budget,
    started: Instant,
) -> Result<Option<Violation>, &'static str> {
    let mut whole = Search::<WORDS>::from_start(schedule);
    let mut window: Option<(usize, Search<WORDS>)> = None;
    let mut steps = FIRST_TURN_STEPS;
    loop {
        let obstacle = whole.furthest;
        match whole.run(steps) {
            Progress::Passed => return Ok(None),
            Progress::Exhausted => return Ok(Some(whole.violation)),
            Progress::Paused if whole.furthest > obstacle => window = None,
            Progress::Paused => {
                let (width, search) =
                    window.get_or_insert_with(|| (1, Search::of_window(schedule, obstacle, 1)));
                let mut left = steps;
                while *width < obstacle && left > 0 {
                    let before = search.steps;
                    match search.run(left) {
                        Progress::Exhausted => return Ok(Some(whole.violation)),
                        Progress::Paused => break,
                        Progress::Passed => left = left.saturating_sub(search.steps - before),
                    }
                    *width *= 2;
                    *search = Search::of_window(schedule, obstacle, *width);
                }
            }
        }
        steps = LONGEST_TURN_STEPS.min(steps * 2);
        // One hard register must not leave the easy ones after it without a verdict.
        if whole.steps > EASY_STEPS_PER_EVENT * schedule.events.len() as u64
            && started.elapsed() > budget.time
        {
            return Err("the search ran out of time");
        }
        if whole.bytes() + window.as_ref().map_or(0, |(_, search)| search.bytes()) > budget.memory_bytes {
            return Err("the search ran out of memory");
        }
    }
}
