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
use crate::check::{AnomalyKind, Evidence, Findings};
use crate::client::StepKind;
use crate::explore::{
    Case, Explorer, Interleavings, MOST_WRITES, SmallestFailure, StatementCoverage, Trial, TrialStep, bursts,
};

/// For a race that could not be judged, as when a read timed out.
const TRIES: usize = 3;

/// About how many orders of a service's statements a case gets. One hold at each statement finds most races.
const SCHEDULES: usize = 40;
const SCHEDULES_TO_EXPLORE: usize = 150;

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
    history: &'a mut (dyn Write + Send),
    /// Absent until they are all found.
    pub(super) states: Option<States>,
    pub(super) raced: Vec<Raced>,
    pub(super) found: IndexMap<String, Found>,
    pub(super) evidence: Evidence,
    pub(super) statements: StatementCoverage,
    /// What a replay last sent.
    pub steps: Vec<TrialStep>,
}

impl<'a> Search<'a> {
    /// The explorer has these rules.
    pub fn new(explorer: Explorer<'a>, rules: &'a ActionRules, history: &'a mut (dyn Write + Send)) -> Self {
        let (states, raced, found, evidence, statements, steps) = Default::default();
        Self { explorer, rules, history, states, raced, found, evidence, statements, steps }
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
            Bound::Replay(case, tries) => return self.replay(case, tries).await,
            Bound::Racers(most) => {
                (2..=most.max(2)).for_each(|racers| self.add(cases(&states, racers), true))
            }
            Bound::Pairs(_) => self.add(cases(&states, 2), true),
        }
        let required = self.raced.len();
        let schedules = if matches!(bound, Bound::Racers(_)) { SCHEDULES_TO_EXPLORE } else { SCHEDULES };
        for index in 0..required {
            self.race(index, schedules).await?;
        }
        if let Bound::Pairs(Some(until)) = bound {
            self.add(cases(&states, 3), false);
            let is_sampled = !self.explorer.scheduler.steps.decide_outcome;
            let again = (0..self.raced.len()).cycle().take(if is_sampled { usize::MAX } else { 0 });
            for index in (required..self.raced.len()).chain(again) {
                let is_open = |raced: &Raced| raced.causes.is_empty() && raced.doubt.is_none();
                if Instant::now() > until || self.explorer.is_out_of_time() || !self.raced.iter().any(is_open)
                {
                    break;
                } else if is_open(&self.raced[index]) {
                    self.race(index, schedules).await?;
                }
            }
        }
        self.judge_again().await?;
        self.break_invariants_in_turn().await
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

    /// Runs a case's schedules and then its bursts, up to the first failure that is not a mild one.
    /// A case that has been through this gets only more bursts.
    async fn race(&mut self, index: usize, schedules: usize) -> Result<()> {
        let mut plan = self.raced[index].plan.clone();
        // A read before the race would fill a cache before the racing read can.
        plan.reads_before = self.rules.0.lock().await.runner.serial.masks.want_a_read_before()
            && !plan.calls.iter().any(|call| call.is_read());
        let (case, steps) =
            (Case { holds_commit: true, ..played::case(&plan) }, self.explorer.scheduler.steps);
        let mut has_failed = false;
        if steps.can_interleave() && !self.raced[index].is_done {
            let most_preemptions = (case.racers() > 2).then_some(2);
            let mut interleavings =
                Interleavings::of(&case, false).bounded(most_preemptions).within(schedules);
            while !has_failed
                && !self.explorer.is_out_of_time()
                && let Some(trial) = interleavings.next(&mut self.explorer).await?
            {
                self.statements.add_trial(&trial);
                has_failed = self.take(index, trial).await?;
            }
            self.statements.add_search(
                &interleavings,
                self.explorer.is_out_of_time(),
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
            self.race(0, SCHEDULES).await?;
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

    /// Keeps a trial's findings, where they tell their cause better than any before. Returns their keys,
    /// and whether one is a violation that is not mild.
    async fn gather(&mut self, trial: Trial) -> Result<(Vec<String>, bool)> {
        let findings = self.rules.0.lock().await.findings.remove(&*trial.played.doc).unwrap_or_default();
        let (mut keys, mut is_grave) = (Vec::new(), false);
        for finding in findings {
            let kind = finding.anomaly.kind;
            let is_allowed = self.explorer.allow.contains(&kind);
            let key = if is_allowed { format!("{kind} {}", finding.key) } else { finding.key.clone() };
            is_grave |= !is_allowed && kind != AnomalyKind::MixedOrders;
            if self.found.get(&key).is_none_or(|known| finding.rank < known.finding.rank) {
                // It stands, even if the time runs out while it is shrunk.
                self.found.insert(key.clone(), Found { finding: finding.clone(), smallest: None });
                if !is_allowed {
                    let mut alone = Trial { played: trial.played.clone(), findings: Findings::default() };
                    finding.count_in(&mut alone.findings, &[]);
                    let shrunk = self.shrink(finding, alone).await?;
                    self.found.insert(key.clone(), shrunk);
                }
            }
            keys.push(key);
        }
        Ok((keys, is_grave))
    }

    /// Only a smaller case with the same kind of anomaly will do.
    async fn shrink(&mut self, finding: Finding, trial: Trial) -> Result<Found> {
        let others = <AnomalyKind as clap::ValueEnum>::value_variants()
            .iter()
            .filter(|kind| **kind != finding.anomaly.kind);
        let allow = std::mem::replace(&mut self.explorer.allow, others.copied().collect());
        let mut smallest = Vec::new();
        let collected = SmallestFailure::collect(&mut self.explorer, trial, &mut smallest).await;
        self.explorer.allow = allow;
        collected?;
        let mut tried = std::mem::take(&mut self.rules.0.lock().await.findings);
        let smallest = smallest.pop();
        let anomaly = smallest.as_ref().map(|smallest| &smallest.account.anomaly);
        let own = anomaly.and_then(|anomaly| {
            tried.remove(&anomaly.doc)?.into_iter().find(|other| other.anomaly == *anomaly)
        });
        Ok(Found {
            finding: own.map_or(finding.clone(), |own| Finding { rank: finding.rank, ..own }),
            smallest,
        })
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
                    self.race(index, SCHEDULES).await?;
                }
            }
        }
        Ok(())
    }

    /// Makes a finding of each invariant that a serial run has broken.
    async fn break_invariants_in_turn(&mut self) -> Result<()> {
        let broken = std::mem::take(&mut self.rules.0.lock().await.runner.broken_in_turn);
        for (invariant, case) in broken {
            let trial = self.explorer.run_until_failure(&case, TRIES).await?;
            self.history.write_all(&trial.played.history)?;
            self.gather(trial).await?;
            if !self.found.values().any(|found| found.finding.key == invariant) {
                let doubt =
                    format!("a serial run broke the invariant `{invariant}`, but not when it was run again");
                self.rules.0.lock().await.runner.doubts.insert(doubt);
            }
        }
        Ok(())
    }
}
