//! The work of a cell of the actions model.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::cell::CellRun;
use super::replay::{NEEDS_PROXY, tries_for};
use super::schedules::{EXPLORING_TIME, HISTORY, history_file, on_target, save};
use crate::check::Model;
use crate::client::{Action, Caller, Failure, Target, Transcript};
use crate::explore::{Explorer, Scheduler};
use crate::model::actions::{ActionRules, Bound, Search, is_load};
use crate::results::spec::CellSpec;
use crate::results::summary::Cell;
use crate::suite::plan::Work;
use crate::support::exit::Unreachable;

/// Whether a cell is judged by serial runs. Actions under load run as any other workload does.
pub fn is_raced(spec: &CellSpec, work: &Work) -> bool {
    let workload = if let Work::Replay(saved) = work { &saved.spec.workload } else { &spec.workload };
    spec.model == Model::Actions && !is_load(workload)
}

pub async fn run(running: &CellRun<'_>, work: &Work, cell: &mut Cell) -> Result<()> {
    on_target(running, cell, async |target, cell| {
        let Some(actions) =
            running.limits.stop.run_until_cancelled(declared(running, &target)).await.transpose()?
        else {
            return Ok(());
        };
        let rules = ActionRules::new(actions, running.invariants.clone());
        let mut history = history_file(running, HISTORY, cell)?;
        search(running, &rules, target, work, &mut history, cell).await?;
        history.flush().with_context(|| format!("cannot write {}", running.relative(HISTORY)))
    })
    .await
}

async fn declared(running: &CellRun<'_>, target: &Arc<dyn Target>) -> Result<Vec<Action>> {
    let (gate, settings) = (Arc::new(Transcript::default()), running.subject.settings.clone());
    let mut caller = Caller::new(target.clone(), gate, settings, running.limits.stop.clone(), 0);
    let actions = caller.actions().await.map_err(Failure::into_error)?;
    let problem = actions.iter().find_map(|action| action.problem_among(&actions));
    match problem.or_else(|| actions.is_empty().then(|| "it names no actions".to_owned())) {
        Some(problem) => bail!(Unreachable(format!("{} cannot be raced: {problem}", running.subject.name))),
        None => Ok(actions),
    }
}

async fn search(
    running: &CellRun<'_>,
    rules: &ActionRules,
    target: Arc<dyn Target>,
    work: &Work,
    history: &mut (dyn Write + Send),
    cell: &mut Cell,
) -> Result<()> {
    let CellRun { subject, limits, ids, spec, run, .. } = running;
    let scheduler = Scheduler::new(target, &subject.settings, ids.clone(), limits.stop.clone());
    let tries = if let Work::Replay(saved) = work { Some(tries_for(saved, scheduler.steps)) } else { None };
    let bound = match work {
        Work::Load => Bound::Pairs(limits.share.map(|share| share.until.into_std())),
        Work::Explore(racers) => Bound::Racers(*racers),
        Work::Replay(saved) => Bound::Replay(&saved.case, tries.map_or(0, |tries| tries.count)),
    };
    let explorer =
        Explorer::new(scheduler, rules, &spec.allow, limits.share.is_none().then_some(EXPLORING_TIME));
    let mut search = Search::new(explorer, rules, history);
    let ended = limits.abandon.run_until_cancelled(Box::pin(search.run(bound))).await.transpose();
    let why_cut_short = match (&ended, limits.share) {
        (Err(_), _) => "the search ended in an error",
        (Ok(_), None) if !run.interrupt.is_cancelled() => {
            "ten minutes were not enough, so give a `--duration`"
        }
        (Ok(_), _) => run.why_cut_short(),
    };
    let searched = search.finish(why_cut_short).await;
    for warning in &searched.account.warnings {
        run.note(format!("{}: {warning}", subject.name));
    }
    (cell.findings, cell.coverage, cell.actions) =
        (searched.findings, searched.coverage, Some(searched.account));
    cell.steps = searched
        .failures
        .first()
        .filter(|_| tries.is_some())
        .map_or(search.steps, |failure| failure.account.steps.clone());
    if let (Work::Replay(saved), []) = (work, &searched.failures[..]) {
        let is_ordered = cell.actions.iter().flat_map(|account| &account.pairs).all(|pair| pair.ordered);
        let doubt = (saved.case.by_statement && !is_ordered)
            .then_some(NEEDS_PROXY)
            .or(tries.and_then(|tries| tries.doubt));
        cell.findings.inconclusive.extend(doubt.map(str::to_owned));
    }
    save(running, &search.explorer, &searched.failures, cell)?;
    ended.map(drop)
}
