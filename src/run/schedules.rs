//! The work of a cell that plays small schedules: shrinking, exploring and replaying.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::cell::CellRun;
use crate::check::Anomaly;
use crate::client::Target;
use crate::explore::{
    Counterexample, FailedTrial, Scheduler, SmallestFailure, TrialStep, shrink_anomalies, survey,
};
use crate::results::store::write_file;
use crate::results::summary::{Cell, CounterexampleEntry};
use crate::workload::Workload;

const SHRINKING_TIME: Duration = Duration::from_secs(20);

/// Without `--duration`.
const EXPLORING_TIME: Duration = Duration::from_secs(600);

const HISTORY: &str = "history.jsonl";

/// Adds to a failing cell's counterexamples. Whatever happens here, the violation stands.
pub async fn shrink(
    session: &CellRun<'_>,
    target: &Arc<dyn Target>,
    anomalies: &[Anomaly],
    began: i64,
    failures_found: &mut Vec<SmallestFailure>,
    cell: &mut Cell,
) -> Result<()> {
    let (stop, _timer) = stop_after(session, SHRINKING_TIME);
    let mut scheduler =
        Scheduler::new(session.subject, target.clone(), session.ids.clone(), &cell.allowed, stop);
    let shrinking = Box::pin(shrink_anomalies(&mut scheduler, anomalies, began, failures_found));
    if let Some(Err(error)) = session.limits.abandon.run_until_cancelled(shrinking).await {
        session.run.note(format!("shrinking ended early in cell {}: {error:#}", cell.number));
    }
    save(session, &scheduler, failures_found, cell)
}

pub async fn explore(session: &CellRun<'_>, writes: usize, cell: &mut Cell) -> Result<()> {
    on_probed_target(session, cell, async |target, cell, history| {
        let (stop, _timer) =
            stop_after(session, if session.limits.share.is_some() { Duration::MAX } else { EXPLORING_TIME });
        let mut scheduler = Scheduler::new(session.subject, target, session.ids.clone(), &cell.allowed, stop);
        let survey = survey(&mut scheduler, writes, history, &session.limits.abandon).await?;
        (cell.findings, cell.coverage) = (survey.findings, survey.coverage);
        save(session, &scheduler, &survey.failures_found, cell)
    })
    .await
}

pub async fn replay(session: &CellRun<'_>, counterexample: &Counterexample, cell: &mut Cell) -> Result<()> {
    on_probed_target(session, cell, async |target, cell, history| {
        let mut scheduler = Scheduler::new(
            session.subject,
            target,
            session.ids.clone(),
            &cell.allowed,
            session.limits.stop.clone(),
        );
        let Some(trial) = session
            .limits
            .abandon
            .run_until_cancelled(counterexample.replay(&mut scheduler))
            .await
            .transpose()?
        else {
            return Ok(());
        };
        history.write_all(&trial.history)?;
        cell.steps = TrialStep::of(&trial);
        if let Some(story) = FailedTrial::of(&trial, &cell.allowed) {
            cell.steps.clone_from(&story.steps);
            cell.counterexamples.push(entry(session, 1, counterexample, story, None)?);
        }
        let doubt = match () {
            () if session.limits.stop.is_cancelled() => Some(session.run.why_cut_short()),
            () if !trial.fails() && !counterexample.is_cleared_by(&trial, &mut scheduler).await? => Some(
                "too few writes were acknowledged, or the outcome of a write or of the final read is unknown",
            ),
            () => None,
        };
        cell.findings = trial.findings;
        cell.findings.inconclusive = doubt.map(str::to_owned).into_iter().collect();
        Ok(())
    })
    .await
}

/// Sets the subject up, probes it, and hands it to `work` with a file for the history.
async fn on_probed_target(
    session: &CellRun<'_>,
    cell: &mut Cell,
    work: impl AsyncFnOnce(Arc<dyn Target>, &mut Cell, &mut BufWriter<File>) -> Result<()>,
) -> Result<()> {
    // It stands unless the work gets far enough to replace it.
    cell.findings.inconclusive.push(session.run.why_cut_short().to_owned());
    let Some(target) = session.open(cell).await? else { return Ok(()) };
    let result = async {
        let mut plain = Workload::default();
        plain.model = cell.model;
        let plain = plain.fit(&session.subject.abilities).map_err(anyhow::Error::msg)?;
        if session.probe(&target, &plain.plainest_change()).await? {
            let path = session.folder.join(HISTORY);
            let unwritable = || format!("cannot write {}", path.display());
            let mut history = BufWriter::new(File::create(&path).with_context(unwritable)?);
            writeln!(
                history,
                "{}",
                serde_json::json!({"type": "header", "format": 1, "model": cell.model, "guard": cell.guard})
            )?;
            cell.history = Some(session.relative(HISTORY));
            work(target.clone(), cell, &mut history).await?;
            history.flush().with_context(unwritable)?;
        }
        Ok(())
    };
    let result = Box::pin(result).await;
    session.close(&target).await;
    result
}

fn stop_after(session: &CellRun<'_>, time: Duration) -> (CancellationToken, AbortOnDropHandle<()>) {
    let stop = session.limits.stop.child_token();
    let timer = tokio::spawn({
        let stop = stop.clone();
        async move {
            tokio::time::sleep(time).await;
            stop.cancel();
        }
    });
    (stop, AbortOnDropHandle::new(timer))
}

fn save(
    session: &CellRun<'_>,
    scheduler: &Scheduler<'_>,
    failures_found: &[SmallestFailure],
    cell: &mut Cell,
) -> Result<()> {
    let setup: Vec<_> = session.setup.take().into_iter().map(|(sent, _)| sent).collect();
    let db = session.destination.name.split('#').next().unwrap_or_default();
    let entries = failures_found.iter().zip(1..).map(|(smallest, number)| {
        let counterexample = smallest.counterexample(session.subject, db.to_owned(), &cell.allowed);
        entry(session, number, &counterexample, smallest.story.clone(), smallest.script(scheduler, &setup))
    });
    cell.counterexamples = entries.collect::<Result<_>>()?;
    Ok(())
}

fn entry(
    session: &CellRun<'_>,
    number: usize,
    counterexample: &Counterexample,
    story: FailedTrial,
    script: Option<(&str, String)>,
) -> Result<CounterexampleEntry> {
    let write = |extension: &str, text: &str| {
        let name = format!("counterexample-{number}.{extension}");
        write_file(&session.folder.join(&name), text).map(|()| session.relative(&name))
    };
    Ok(CounterexampleEntry {
        file: write("json", &(serde_json::to_string_pretty(counterexample)? + "\n"))?,
        kind: story.anomaly.kind,
        writes: counterexample.writes(),
        script: script.map(|(extension, text)| write(extension, &text)).transpose()?,
        story: Some(story),
    })
}
