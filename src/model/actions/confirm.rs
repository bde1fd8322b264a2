//! Makes sure that a race which fits no order did not merely meet a clock or a random pick.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;

use super::check::{Fault, NotRun, Path, Plan, Race, Run, Verdict, names, without_id};
use super::played;
use super::runner::SerialRunner;
use crate::explore::{Case, Scheduler};
use crate::support::patch::{at, dotted};

/// How many more times each order runs before a race is held against it.
const FRESH_RUNS: usize = 3;

/// Each round has one run of each order, and races.
const MOST_ROUNDS: usize = 30;
const BURSTS_A_ROUND: usize = 3;

/// The chance that luck alone kept a value out of all serial runs: small enough to stop, and to report.
const CERTAIN: f64 = 0.001;
const LIKELY: f64 = 0.02;

pub struct Confirmer<'a> {
    pub runner: &'a mut SerialRunner,
    pub scheduler: &'a mut Scheduler,
    /// The paths whose values are known to depend on a race.
    pub proven: &'a mut HashSet<Path>,
}

/// A plain value that no serial run has left, and which may yet be a rare pick.
struct Suspect {
    path: Path,
    /// Nothing else about the race points to a fault.
    is_all: bool,
}

impl Confirmer<'_> {
    pub async fn verdict(&mut self, run: &Run, case: &Case) -> Result<Verdict> {
        let verdict = self.judge(run).await?;
        if verdict != Verdict::FitsNoOrder {
            return Ok(verdict);
        }
        // A clock that has ticked now differs between the runs before and after the race, whatever its resolution.
        let plans = |race: Race<'_>| Ok(race.orders()?.iter().map(|order| race.plan(order)).collect_vec());
        let plans = self.runner.ask(self.scheduler, run, plans).await?;
        for round in 0..FRESH_RUNS {
            self.run_each(&plans, |count| round == 0 || count <= FRESH_RUNS).await?;
            let verdict = self.judge(run).await?;
            if verdict != Verdict::FitsNoOrder {
                return Ok(verdict);
            }
        }
        if self.fits_when_read_later(run).await? {
            return Ok(Verdict::Fits);
        }
        match self.runner.ask(self.scheduler, run, suspect).await? {
            Some(suspect) if !self.proven.contains(&suspect.path) => {
                self.rule_out_luck(run, case, &plans, suspect).await
            }
            _ => Ok(Verdict::FitsNoOrder),
        }
    }

    async fn judge(&mut self, run: &Run) -> Result<Verdict> {
        self.runner.ask(self.scheduler, run, |race| race.verdict()).await
    }

    /// `is_due` hears how many runs a plan has had.
    async fn run_each(&mut self, plans: &[Plan], is_due: impl Fn(usize) -> bool + Send) -> Result<()> {
        for plan in plans {
            if is_due(self.runner.serial.count(plan)) {
                self.runner.run(self.scheduler, plan).await?;
            }
        }
        Ok(())
    }

    /// A service that stores late has lost nothing, but cannot be judged by reads that come too early.
    async fn fits_when_read_later(&mut self, run: &Run) -> Result<bool> {
        let Some(later) = self.scheduler.read_again(&run.doc).await? else { return Ok(false) };
        let later = Run { read: Ok(without_id(&later, &run.doc)), ..run.clone() };
        let fits = self.judge(&later).await? == Verdict::Fits;
        if fits {
            let doubt = "after a race, the read was wrong at first and right later; if the service stores or shows a \
                         write after it answers, give it time with `--param settle=200ms`";
            self.runner.doubts.insert(doubt.to_owned());
        }
        Ok(fits)
    }

    /// Races and runs in turn until the value has come back in races too often to be a pick that any run may make.
    async fn rule_out_luck(
        &mut self,
        run: &Run,
        case: &Case,
        plans: &[Plan],
        suspect: Suspect,
    ) -> Result<Verdict> {
        let (mut failures, mut races, mut luck) = (0, 0, 1.0);
        for _ in 0..MOST_ROUNDS {
            if luck < CERTAIN || self.scheduler.stop.is_cancelled() {
                break;
            }
            for _ in 0..if case.has_burst() { BURSTS_A_ROUND } else { 1 } {
                let played = self.scheduler.play(case).await?;
                races += 1;
                failures += usize::from(self.judge(&played::race(&played)).await? == Verdict::FitsNoOrder);
            }
            self.run_each(plans, |_| true).await?;
            let verdict = self.judge(run).await?;
            if verdict != Verdict::FitsNoOrder {
                return Ok(verdict);
            }
            luck =
                all_in_races(failures, races, plans.iter().map(|plan| self.runner.serial.count(plan)).sum());
        }
        if luck >= LIKELY && suspect.is_all {
            let value = run.read.as_ref().map(|read| at(read, &suspect.path).to_string()).unwrap_or_default();
            let (key, racers) = (dotted(&suspect.path), names(run.plan.racers()));
            self.runner.doubts.insert(format!(
                "a race of {racers} left {key} as {value}, which no order gave; that came back in only {failures} of \
                 {races} races, so it may vary by itself: if it does, `ignore` it in the read"
            ));
            return Ok(Verdict::Fits);
        }
        self.proven.insert(suspect.path);
        Ok(Verdict::FitsNoOrder)
    }
}

fn suspect(race: Race<'_>) -> Result<Option<Suspect>, NotRun> {
    let Some(blame) = race.blame(&race.run.plan.racers().cloned().collect_vec())? else { return Ok(None) };
    let (found, expected) = (race.read(), &blame.nearest.read);
    let length = |read| at(read, &blame.path).as_array().map(Vec::len);
    let is_plain = !found.is_null() && !expected.is_null() && length(&found) == length(expected);
    let is_all = is_plain && matches!(blame.fault, Fault::NoOrder | Fault::Mixed);
    Ok((blame.fault != Fault::BothWon).then_some(Suspect { path: blame.path, is_all }))
}

/// If each run were as likely as any other to show a value, the chance that all which do are races.
fn all_in_races(failures: usize, races: usize, serial_runs: usize) -> f64 {
    (0..failures).map(|taken| (races - taken) as f64 / (races + serial_runs - taken) as f64).product()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn luck_is_ruled_out_by_failures_that_come_back() {
        assert_eq!(all_in_races(0, 90, 60), 1.0);
        assert!((all_in_races(2, 2, 2) - 1.0 / 6.0).abs() < 1e-12);
        assert!(all_in_races(1, 90, 68) > LIKELY);
        assert!(all_in_races(4, 4, 16) < CERTAIN);
    }
}
