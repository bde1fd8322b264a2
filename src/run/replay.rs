//! Runs a saved counterexample until it fails, or until passing means that the failure is gone.

use std::io::Write;

use anyhow::Result;

use super::cell::CellRun;
use super::schedules::{entry, explorer, on_probed_target};
use crate::client::Steps;
use crate::explore::{Case, Explorer, FailedTrial, Trial, TrialStep, stamp, tries_to_clear};
use crate::results::counterexample::Counterexample;
use crate::results::summary::Cell;

/// For a schedule that decides the outcome. A guard that reads the server's clock can still pass by luck.
const DECIDED_TRIES: usize = 10;
/// For a race whose rate was not recorded.
const UNMEASURED_TRIES: usize = 200;
const MOST_TRIES: usize = 5000;

pub const NEEDS_PROXY: &str =
    "it needs an order of the service's statements, and no proxy saw the service write";

/// How often a counterexample must pass.
#[derive(Clone, Copy)]
pub struct Tries {
    pub count: usize,
    /// Why even that many would not show that the failure is gone.
    pub doubt: Option<&'static str>,
}

pub fn tries_for(counterexample: &Counterexample, steps: Steps) -> Tries {
    let enough = match counterexample.reproduced {
        Some(count) => tries_to_clear(count, MOST_TRIES),
        None if counterexample.case.has_burst() || !steps.decide_outcome => Some(UNMEASURED_TRIES),
        None => Some(DECIDED_TRIES),
    };
    let doubt = "the failure came back too seldom when it was found for these passes to show that it is gone";
    Tries { count: enough.unwrap_or(MOST_TRIES), doubt: enough.is_none().then_some(doubt) }
}

pub async fn replay(running: &CellRun<'_>, counterexample: &Counterexample, cell: &mut Cell) -> Result<()> {
    on_probed_target(running, cell, async |target, cell, history| {
        let (case, mut explorer) = (&counterexample.case, explorer(running, target, None));
        let tries = tries_for(counterexample, explorer.scheduler.steps);
        let trying = explorer.run_until_failure(case, tries.count);
        let Some(trial) = running.limits.abandon.run_until_cancelled(trying).await.transpose()? else {
            return Ok(());
        };
        history.write_all(&trial.played.history)?;
        cell.steps = TrialStep::of(&trial);
        if let Some(account) = FailedTrial::of(&trial, &cell.allowed) {
            cell.steps.clone_from(&account.steps);
            cell.counterexamples.push(entry(running, 1, counterexample, account, None)?);
        } else {
            cell.coverage.push(format!("It passed {} times in a row.", explorer.trials));
        }
        let reason = match () {
            () if trial.fails() => None,
            () if running.limits.stop.is_cancelled() => Some(running.run.why_cut_short()),
            () if case.by_statement && !trial.played.case.by_statement => Some(NEEDS_PROXY),
            () if tries.doubt.is_some() => tries.doubt,
            () if !is_enough(&trial, &mut explorer).await? => Some(
                "too few writes were acknowledged, or the outcome of a write or of the final read is unknown",
            ),
            () => None,
        };
        cell.findings = trial.findings;
        cell.findings.inconclusive = reason.map(str::to_owned).into_iter().collect();
        Ok(())
    })
    .await
}

/// Whether a replay without a violation tested anything. A guard may rightly refuse one of two writes
/// that race, but one that also refuses them in turn has shown nothing.
async fn is_enough(trial: &Trial, explorer: &mut Explorer<'_>) -> Result<bool> {
    let case = &trial.played.case;
    let acknowledges =
        |trial: &Trial| trial.findings.evidence.acknowledged_writes >= case.writes.len().min(2) as u64;
    if !trial.is_conclusive() || acknowledges(trial) {
        return Ok(trial.is_conclusive());
    }
    let mut in_turn = Case { holds_commit: false, ..case.with_schedule([]) };
    in_turn.writes.sort_by_key(stamp);
    Ok(acknowledges(&explorer.run(&in_turn).await?))
}
