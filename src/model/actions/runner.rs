//! Runs plans one request at a time, and keeps the runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::check::{NotRun, Plan, Race, Run, SerialRuns};
use super::played;
use crate::client::{Action, Call};
use crate::explore::{Case, Scheduler};
use crate::guard::Invariants;
use crate::history::Outcome;

/// For a run in which some outcome is unknown. If it stays so, that is how the service answers.
const TRIES: usize = 3;

pub struct SerialRunner {
    pub serial: SerialRuns,
    invariants: Arc<Invariants>,
    /// By invariant: a case that breaks it with no race.
    pub broken_in_turn: BTreeMap<String, Case>,
    /// Why the cell can be no pass.
    pub doubts: BTreeSet<String>,
}

impl SerialRunner {
    pub fn new(actions: Vec<Action>, invariants: Arc<Invariants>) -> Self {
        let (broken_in_turn, doubts) = Default::default();
        Self { serial: SerialRuns::new(actions), invariants, broken_in_turn, doubts }
    }

    /// Runs a plan once more. Each call comes from the client that sends it in a race.
    pub async fn run(&mut self, scheduler: &mut Scheduler, plan: &Plan) -> Result<()> {
        let place = |call: &Call| call.racer as usize;
        let requests = plan.calls.iter().enumerate().map(|(index, call)| {
            let part = plan.calls[..index].iter().filter(|earlier| *earlier == call).count();
            (place(call), played::change(call, Some(part)))
        });
        let requests = requests.collect_vec();
        for tries in 1..=TRIES {
            let played = scheduler.play_in_turn(played::given(plan), &requests).await?;
            let run =
                played::run(&played, |wanted| plan.calls.iter().find(|call| place(call) == wanted).cloned());
            let is_slow = run.prior_answers.iter().chain(&run.answers).any(|answer| answer.timed_out);
            if run.is_clear() || is_slow || tries == TRIES {
                self.keep(run);
                break;
            }
        }
        Ok(())
    }

    pub fn keep(&mut self, run: Run) {
        for (invariant, _) in self.broken_by(&run) {
            self.broken_in_turn.entry(invariant).or_insert_with(|| in_turn(&run.plan));
        }
        self.serial.add(run);
    }

    /// Each invariant that a run's reads break, with the first read that does.
    pub fn broken_by<'a>(&self, run: &'a Run) -> Vec<(String, &'a Value)> {
        let broken = run.reads().flat_map(|(read, is_final)| {
            self.invariants.broken_by(read, is_final).into_iter().map(move |invariant| (invariant, read))
        });
        broken.unique_by(|(invariant, _)| invariant.clone()).collect()
    }

    /// Runs a plan until there are so many runs of it.
    pub async fn ensure(&mut self, scheduler: &mut Scheduler, plan: &Plan, runs: usize) -> Result<&[Run]> {
        for _ in self.serial.count(plan)..runs {
            self.run(scheduler, plan).await?;
        }
        Ok(self.serial.of(plan).unwrap_or_default())
    }

    /// Answers a question about a race, after running whatever plans it takes.
    pub async fn ask<T>(
        &mut self,
        scheduler: &mut Scheduler,
        run: &Run,
        question: impl Fn(Race<'_>) -> Result<T, NotRun> + Send,
    ) -> Result<T> {
        loop {
            let plan = match question(Race { run, serial: &self.serial }) {
                Ok(answer) => return Ok(answer),
                Err(NotRun(plan)) => plan,
            };
            let known = self.serial.count(&plan);
            self.run(scheduler, &plan).await?;
            anyhow::ensure!(self.serial.count(&plan) > known, "a run of {plan:?} sent other requests");
        }
    }
}

impl Run {
    /// Whether every outcome is known, and the last read too.
    pub fn is_clear(&self) -> bool {
        self.read.is_ok() && !self.outcomes().contains(&Outcome::Info)
    }
}

/// A plan as a case that has no race.
fn in_turn(plan: &Plan) -> Case {
    let mut given = played::given(plan);
    given.extend(plan.racers().map(|call| played::change(call, None)));
    let is_action = |change: &_| played::call(change).is_some_and(|call| !call.is_read());
    let last = given.iter().rposition(is_action).map(|index| given.drain(index..).take(1).collect_vec());
    Case { given, ..Case::of(last.unwrap_or_else(|| vec![played::change(&Call::read(1), None)])) }
}
