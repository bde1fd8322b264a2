//! Orders the statements of a few pairs of a workload's writes, since its traffic may never hit a narrow race.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;

use super::cell::CellRun;
use super::schedules::{explorer, history_file, save};
use crate::check::Findings;
use crate::client::Target;
use crate::explore::{Case, Exploration, SmallestFailure};
use crate::results::summary::Cell;
use crate::workload::{DocPlan, Lane, PlannedOp};

const PAIRS: usize = 3;
const SCHEDULES_A_PAIR: usize = 40;
const TIME: Duration = Duration::from_secs(20);
const HISTORY: &str = "history-pairs.jsonl";

/// Two writes that the workload itself lets race, so that nothing is asked of the service that it does not promise.
fn pair(doc: &DocPlan) -> Option<Case> {
    let first_write = |lane: &Lane| {
        lane.iter()
            .find_map(|op| if let PlannedOp::Write { change, .. } = op { Some(change.clone()) } else { None })
    };
    let mut pairs = doc.phases.iter().map(|phase| phase.iter().filter_map(first_write).take(2).collect_vec());
    pairs.find(|writes| writes.len() == 2).map(Case::of)
}

/// Gives the findings if some order fails.
pub async fn order_pairs(
    running: &CellRun<'_>,
    target: &Arc<dyn Target>,
    failures: &mut Vec<SmallestFailure>,
    cell: &mut Cell,
) -> Result<Option<Findings>> {
    let plan = running.rules.plan(&running.spec.workload, running.run.seed, 0, cell.clients);
    let pairs =
        plan.docs.iter().filter_map(pair).unique_by(|case| format!("{case:?}")).take(PAIRS).collect_vec();
    let (mut explorer, mut done) =
        (explorer(running, target.clone(), Some(TIME)), Exploration::within(SCHEDULES_A_PAIR));
    let mut found = None;
    let searching = async {
        for case in &pairs {
            if let Some(trial) = done.try_case(&mut explorer, case, 0, &mut std::io::sink()).await? {
                found = Some((trial.findings.clone(), trial.played.history.clone()));
                return SmallestFailure::collect(&mut explorer, trial, failures).await;
            }
        }
        Ok(())
    };
    if let Some(Err(error)) = running.limits.abandon.run_until_cancelled(Box::pin(searching)).await {
        running.run.note(format!("ordering statements ended early in cell {}: {error:#}", cell.number));
    }
    let Some((findings, history)) = found else {
        cell.coverage.extend(done.statements.sentences());
        return Ok(None);
    };
    std::io::Write::write_all(history_file(running, HISTORY, cell)?.get_mut(), &history)?;
    cell.histories.push(running.relative(HISTORY));
    save(running, &explorer, failures, cell)?;
    Ok(Some(findings))
}
