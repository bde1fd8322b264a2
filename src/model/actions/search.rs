//! Races case after case, and gathers what fails by its cause.

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;

use super::cases::cases;
use super::check::{Plan, Verdict};
use super::finding::Finding;
use super::played;
use super::rules::ActionRules;
use super::states::{Finder, States};
use crate::check::{AnomalyKind, Evidence};
use crate::client::StepKind;
use crate::explore::{
    Case, Explorer, Interleavings, MOST_WRITES, SmallestFailure, StatementCoverage, Trial, TrialStep, bursts,
};

/// For a race that could not be judged, as when a read timed out.
pub(super) const TRIES: usize = 3;

/// About how many orders of a service's statements a deep search gives a case.
const SCHEDULES: usize = 150;

/// Where one race's history has more bytes, serial runs are made again when they are needed, and not all kept.
const LARGE_HISTORY: usize = 50_000;

/// How far to search one case.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// One request is held at each of its statements in turn, which finds most races.
    OneHold,
    Deep,
    BurstsOnly,
}

/// How far to go.
#[derive(Clone, Copy)]
pub enum Bound<'a> {
    /// All pairs. Then triples and more bursts, until this time if there is one.
    Pairs(Option<Instant>),
    /// All cases of up to so many racers.
    Racers(usize),
    /// A saved case as it is so many times, and then under other schedules.
    Replay(&'a Case, usize),
}

/// One case, and how it went.
#[derive(Default)]
pub(super) struct Raced {
    pub plan: Plan,
    /// A pass needs it.
    pub is_required: bool,
    pub is_done: bool,
    /// Its statements were ordered.
    pub is_ordered: bool,
    /// Some racer sends several requests or statements of its own.
    pub has_calls: bool,
    pub schedules: u32,
    pub bursts: u32,
    pub unforced: usize,
    /// Some race of it had a known outcome.
    pub was_answered: bool,
    pub doubt: Option<String>,
    /// The keys of its findings.
    pub causes: Vec<String>,
}

pub(super) struct Found {
    pub finding: Finding,
    /// An allowed anomaly has none.
    pub smallest: Option<SmallestFailure>,
}

/// It can be dropped at any point, and still says what it has found.
pub struct Search<'a> {
    pub explorer: Explorer<'a>,
    pub(super) rules: &'a ActionRules,
    pub(super) history: &'a mut (dyn Write + Send),
    /// Absent until they are all found.
    pub(super) states: Option<States>,
    pub(super) raced: Vec<Raced>,
    pub(super) found: IndexMap<String, Found>,
    pub(super) evidence: Evidence,
    pub(super) statements: StatementCoverage,
    has_large_reads: bool,
    /// What a replay last sent.
    pub steps: Vec<TrialStep>,
}

impl<'a> Search<'a> {
    /// The explorer has these rules.
    pub fn new(explorer: Explorer<'a>, rules: &'a ActionRules, history: &'a mut (dyn Write + Send)) -> Self {
        let (states, raced, found, evidence, statements, has_large_reads, steps) = Default::default();
        Self { explorer, rules, history, states, raced, found, evidence, statements, has_large_reads, steps }
    }

    pub async fn run(&mut self, bound: Bound<'_>) -> Result<()> {
        let states = {
            let runner = &mut self.rules.0.lock().await.runner;
            Finder { runner, scheduler: &mut self.explorer.scheduler }.states().await?
        };
        if self.explorer.is_out_of_time() {
            return Ok(());
        }
        self.states = Some(states.clone());
        match bound {
            Bound::Replay(case, tries) => {
                self.replay(case, tries).await?;
                return self.break_invariants_in_turn().await;
            }
            Bound::Racers(most) => {
                (2..=most.max(2)).for_each(|racers| self.add(cases(&states, racers), true))
            }
            Bound::Pairs(_) => self.add(cases(&states, 2), true),
        }
        self.break_invariants_in_turn().await?;
        let required = self.raced.len();
        for index in 0..required {
            self.race(index, if matches!(bound, Bound::Racers(_)) { Depth::Deep } else { Depth::OneHold })
                .await?;
        }
        if let Bound::Pairs(Some(until)) = bound {
            self.add(cases(&states, 3), false);
            self.go_on(required, until).await?;
        }
        self.judge_again().await?;
        self.break_invariants_in_turn().await
    }

    /// Spends the time that is left on triples, then on more orders of the pairs, and then on bursts.
    async fn go_on(&mut self, pairs: usize, until: Instant) -> Result<()> {
        let (all, steps) = (self.raced.len(), self.explorer.scheduler.steps);
        let triples = (pairs..all).map(|index| (index, Depth::OneHold));
        let deeper = (0..all).map(|index| (index, Depth::Deep)).filter(|_| steps.has_proxy);
        let bursts =
            (0..all).map(|index| (index, Depth::BurstsOnly)).filter(|_| !steps.decide_outcome).cycle();
        let is_open = |raced: &Raced| raced.causes.is_empty() && raced.doubt.is_none();
        for (index, depth) in triples.chain(deeper).chain(bursts) {
            if Instant::now() > until || self.explorer.is_out_of_time() || !self.raced.iter().any(is_open) {
                break;
            } else if is_open(&self.raced[index]) {
                self.race(index, depth).await?;
            }
        }
        Ok(())
    }

    fn add(&mut self, plans: Vec<Plan>, is_required: bool) {
        self.raced.extend(plans.into_iter().map(|plan| Raced { plan, is_required, ..Raced::default() }));
    }

    /// For one case. A few are needed even where statements are ordered, for races in a service's memory.
    fn burst_count(&self, is_ordered: bool) -> usize {
        let (in_all, fewest, most) = match (self.explorer.scheduler.steps.decide_outcome, is_ordered) {
            (true, _) => (20, 2, 5),
            (false, true) => (40, 2, 8),
            (false, false) => (300, 15, 30),
        };
        (in_all / self.raced.iter().filter(|raced| raced.is_required).count().max(1)).clamp(fewest, most)
    }

    /// Runs a case's schedules and then its bursts, up to the first failure that says enough.
    async fn race(&mut self, index: usize, depth: Depth) -> Result<()> {
        let mut plan = self.raced[index].plan.clone();
        // A read before the race would fill a cache before the racing read can.
        plan.reads_before = self.rules.0.lock().await.runner.serial.masks.want_a_read_before()
            && !plan.calls.iter().any(|call| call.is_read());
        let (case, steps) =
            (Case { holds_commit: true, ..played::case(&plan) }, self.explorer.scheduler.steps);
        let mut has_failed = false;
        if steps.can_interleave() && depth != Depth::BurstsOnly {
            let interleavings = Interleavings::of(&case, false);
            // A guard's own steps are few. A service's statements may be dozens.
            let mut interleavings = match depth == Depth::OneHold && steps.has_proxy {
                true => interleavings.bounded(Some(1)),
                false => interleavings.bounded((case.racers() > 2).then_some(2)).within(SCHEDULES),
            };
            while !has_failed
                && !self.explorer.is_out_of_time()
                && let Some(trial) = interleavings.next(&mut self.explorer).await?
            {
                self.statements.add_trial(&trial);
                has_failed = self.take(index, trial).await?;
            }
            self.statements.add_search(
                &interleavings,
                !has_failed && !self.explorer.is_out_of_time(),
                &self.explorer.scheduler,
            );
            self.raced[index].unforced +=
                if interleavings.reach.is_none() { interleavings.unreachable } else { 0 };
        }
        let Raced { is_ordered, has_calls, .. } = self.raced[index];
        let kind = if has_calls { steps.kind } else { StepKind::WholeRequest };
        for burst in bursts(&case, kind).into_iter().cycle().take(self.burst_count(is_ordered)) {
            if has_failed || self.explorer.is_out_of_time() {
                break;
            }
            let trial = self.explorer.run(&burst).await?;
            has_failed = self.take(index, trial).await?;
        }
        self.raced[index].is_done |= has_failed || !self.explorer.is_out_of_time();
        if self.has_large_reads {
            self.rules.0.lock().await.runner.serial.forget_orders();
        }
        Ok(())
    }

    async fn replay(&mut self, case: &Case, tries: usize) -> Result<()> {
        let numbers = played::racers(case).iter().map(|call| call.racer as usize).collect_vec();
        let are_in_range = numbers.iter().all(|number| (1..=MOST_WRITES + 1).contains(number));
        ensure!(
            are_in_range && numbers.iter().all_unique(),
            "a counterexample's racers need different numbers, from 1 to {MOST_WRITES}"
        );
        let prior = case.given.iter().filter_map(played::call).filter(|call| !call.is_read()).collect();
        self.add(vec![Plan { prior, reads_before: false, calls: played::racers(case) }], true);
        for _ in 0..tries {
            if self.explorer.is_out_of_time() || !self.found.values().all(|found| found.smallest.is_none()) {
                break;
            }
            let trial = self.explorer.run(case).await?;
            self.steps = TrialStep::of(&trial);
            self.statements.add_trial(&trial);
            self.take(0, trial).await?;
        }
        // A fix that changes the steps may leave the race under another schedule.
        if self.found.values().all(|found| found.smallest.is_none()) {
            self.race(0, Depth::Deep).await?;
        } else {
            self.raced[0].is_done = true;
        }
        Ok(())
    }

    /// Counts a trial towards its case, and says whether there is no point in going on with that.
    async fn take(&mut self, index: usize, mut trial: Trial) -> Result<bool> {
        for _ in 1..TRIES {
            if trial.findings.inconclusive.is_empty() || trial.fails() || self.explorer.is_out_of_time() {
                break;
            }
            trial = self.explorer.run(&trial.played.case.clone()).await?;
        }
        let (raced, evidence) = (&mut self.raced[index], &trial.findings.evidence);
        // Later passes could fill the disk.
        if !raced.is_done || trial.fails() {
            self.history.write_all(&trial.played.history)?;
        }
        self.evidence.add(evidence);
        self.has_large_reads |= trial.played.history.len() > LARGE_HISTORY;
        raced.is_ordered |=
            trial.played.case.by_statement || self.explorer.scheduler.steps.kind == StepKind::Statement;
        let calls = trial.played.exchanges.iter().filter(|step| step.place > 0 && !step.sent.by_service);
        raced.has_calls |= !calls.map(|step| step.place).all_unique();
        *(if trial.played.case.has_burst() { &mut raced.bursts } else { &mut raced.schedules }) += 1;
        raced.was_answered |=
            trial.played.case.is_interleaved() && evidence.acknowledged_writes + evidence.failed_writes > 0;
        raced.doubt = raced.doubt.take().or(trial.findings.inconclusive.first().cloned());
        let is_over = raced.doubt.is_some();
        let (keys, is_grave) = self.gather(trial).await?;
        self.raced[index].causes.extend(keys);
        Ok(is_over || is_grave)
    }

    /// Masks that were learnt later may clear an earlier finding. Its cases are then raced anew.
    async fn judge_again(&mut self) -> Result<()> {
        let races =
            self.found.iter().filter(|(_, found)| found.finding.anomaly.kind != AnomalyKind::BrokenInvariant);
        for (key, run) in races.map(|(key, found)| (key.clone(), found.finding.run.clone())).collect_vec() {
            let verdict = self
                .rules
                .0
                .lock()
                .await
                .runner
                .ask(&mut self.explorer.scheduler, &run, |race| race.verdict())
                .await?;
            if verdict == Verdict::Fits {
                self.found.shift_remove(&key);
                for index in self.raced.iter().positions(|raced| raced.causes.contains(&key)).collect_vec() {
                    self.raced[index].causes.retain(|other| *other != key);
                    self.raced[index].is_done = false;
                    self.race(index, Depth::OneHold).await?;
                }
            }
        }
        Ok(())
    }
}
