//! A smallest failure, and how reliably it comes back.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::case::{Case, stamp};
use super::explorer::{Explorer, Trial};
use super::failed_trial::FailedTrial;
use super::shrink::shrink;

pub const YEAR: i64 = 365 * 86_400 * 1_000_000;
/// A failure is run again at least so often, and then until it has come back `RECOUNT_FAILURES` times.
const FEWEST_RECOUNTS: u32 = 10;
const RECOUNT_FAILURES: u32 = 5;
const RECOUNT_TIME: Duration = Duration::from_secs(8);

pub struct SmallestFailure {
    shape: String,
    pub case: Case,
    pub account: FailedTrial,
    /// The run that a script is made from, where there can be one.
    pub scripted: Option<Trial>,
}

impl SmallestFailure {
    /// Shrinks a failure and adds it to the others, unless one of its shape is among them.
    pub async fn collect(explorer: &mut Explorer<'_>, failing: Trial, found: &mut Vec<Self>) -> Result<()> {
        let trial = shrink(explorer, failing).await?;
        let Some(mut account) = FailedTrial::of(&trial, &explorer.allow) else { return Ok(()) };
        let case = trial.played.case.clone();
        let own = explorer.rules.shape(&case, &account.anomaly);
        let shape = format!("{:?}", (account.anomaly.kind, case.writes.len(), case.is_interleaved(), own));
        if found.iter().any(|known| known.shape == shape) {
            return Ok(());
        }
        let is_decided = explorer.scheduler.steps.decide_outcome;
        if !is_decided || case.has_burst() || !explorer.run(&case).await?.fails() {
            account.reproduced = Some(recount(explorer, &case).await?);
        }
        let scripted = if is_decided { Some(with_distant_stamps(explorer, trial).await?) } else { None };
        found.push(Self { shape, case, account, scripted });
        found.sort_by_key(Self::writes);
        Ok(())
    }

    pub fn writes(&self) -> usize {
        self.case.writes.len()
    }
}

/// Failures, and tries. The run that found the failure is not among them, since it was picked for failing.
async fn recount(explorer: &mut Explorer<'_>, case: &Case) -> Result<(u32, u32)> {
    let (started, mut failures, mut tries) = (Instant::now(), 0, 0);
    while (tries < FEWEST_RECOUNTS || failures < RECOUNT_FAILURES && started.elapsed() < RECOUNT_TIME)
        && !explorer.scheduler.stop.is_cancelled()
    {
        failures += u32::from(explorer.run(case).await?.fails());
        tries += 1;
    }
    Ok((failures, tries))
}

/// How many tries in a row must pass before the chance that a live bug got through them all is under
/// 1 in 1,000. The bug's true rate is not known, so this averages over every rate that the count allows.
pub fn tries_to_clear((failures, tries): (u32, u32), most: usize) -> Option<usize> {
    let mut all_pass = 1.0;
    (1..=most).find(|&next| {
        all_pass *= (f64::from(tries.saturating_sub(failures)) + next as f64)
            / (f64::from(tries) + 1.0 + next as f64);
        all_pass < 0.001
    })
}

/// A script's stamps cannot move with the clock. Set years ahead, they stay later than the row's creation.
async fn with_distant_stamps(explorer: &mut Explorer<'_>, trial: Trial) -> Result<Trial> {
    let case = &trial.played.case;
    if case.has_burst() || case.writes.iter().any(|write| stamp(write).is_none_or(|ts| ts < 0)) {
        return Ok(trial);
    }
    explorer.scheduler.shift = 8 * YEAR;
    let ahead = explorer.run(case).await;
    explorer.scheduler.shift = 0;
    Ok(Some(ahead?).filter(|ahead| ahead.findings.anomalies == trial.findings.anomalies).unwrap_or(trial))
}
