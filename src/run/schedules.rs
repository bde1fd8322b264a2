//! The work of a cell that searches small schedules: shrinking and exploring.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::cell::CellRun;
use super::side_by_side::Helpers;
use crate::check::Anomaly;
use crate::client::Target;
use crate::explore::{self, Explorer, FailedTrial, Scheduler, Scripted, SmallestFailure, reproduce, script};
use crate::results::counterexample::Counterexample;
use crate::results::store::write_file;
use crate::results::summary::{Cell, CounterexampleEntry};

const SHRINKING_TIME: Duration = Duration::from_secs(20);
/// Without `--duration`.
pub const EXPLORING_TIME: Duration = Duration::from_secs(600);
pub const HISTORY: &str = "history.jsonl";

pub fn explorer<'a>(
    running: &'a CellRun<'_>,
    target: Arc<dyn Target>,
    time: Option<Duration>,
) -> Explorer<'a> {
    let scheduler =
        Scheduler::new(target, &running.subject.settings, running.ids.clone(), running.limits.stop.clone());
    let mut explorer = Explorer::new(scheduler, &*running.rules, &running.spec.allow, time);
    let invariants = &*running.invariants;
    if !invariants.is_empty() {
        explorer.further_check =
            Some(Box::new(|history, allow, findings| invariants.check(history, allow, findings)));
    }
    explorer
}

/// Adds to a failing cell's counterexamples. Whatever happens here, the violation stands.
pub async fn shrink(
    running: &CellRun<'_>,
    target: &Arc<dyn Target>,
    anomalies: &[Anomaly],
    began: i64,
    failures: &mut Vec<SmallestFailure>,
    cell: &mut Cell,
) -> Result<()> {
    let mut explorer = explorer(running, target.clone(), Some(SHRINKING_TIME));
    let shrinking = Box::pin(reproduce(&mut explorer, anomalies, began, failures));
    if let Some(Err(error)) = running.limits.abandon.run_until_cancelled(shrinking).await {
        running.run.note(format!("shrinking ended early in cell {}: {error:#}", cell.number));
    } else if failures.is_empty() {
        running.run.note(format!(
            "cell {} has no counterexample: shrinking gave up{} after {} tries that did not fail; the violation stands",
            cell.number,
            if explorer.is_out_of_time() { " for lack of time" } else { "" },
            explorer.trials
        ));
    }
    save(running, &explorer, failures, cell)
}

pub async fn explore(running: &CellRun<'_>, writes: usize, cell: &mut Cell) -> Result<()> {
    on_probed_target(running, cell, async |target, cell, history| {
        let (copies, shares) = match Helpers::of(running.subject, running.destination, target.steps(), writes)
        {
            Helpers::OnCopies(count) => (running.open_copies(count).await, Vec::new()),
            Helpers::OnTheSameTarget(count) => (Vec::new(), vec![target.clone(); count]),
            Helpers::None => Default::default(),
        };
        let on = |target| explorer(running, target, running.limits.share.is_none().then_some(EXPLORING_TIME));
        let (mut explorer, helpers) =
            (on(target), copies.iter().cloned().chain(shares).map(on).collect::<Vec<_>>());
        let done = explore::explore(&mut explorer, helpers, writes, history, &running.limits.abandon).await;
        for copy in &copies {
            running.close(copy).await;
        }
        let done = done?;
        (cell.findings, cell.coverage) = (done.findings, done.coverage);
        save(running, &explorer, &done.failures, cell)
    })
    .await
}

/// Sets the subject up, probes it, and hands it to `work` with a file for the history.
pub async fn on_probed_target(
    running: &CellRun<'_>,
    cell: &mut Cell,
    work: impl AsyncFnOnce(Arc<dyn Target>, &mut Cell, &mut BufWriter<File>) -> Result<()>,
) -> Result<()> {
    on_target(running, cell, async |target, cell| {
        if running.probe(&target, cell).await? {
            let mut history = history_file(running, HISTORY, cell)?;
            work(target, cell, &mut history).await?;
            history.flush().with_context(|| format!("cannot write {}", running.relative(HISTORY)))?;
        }
        Ok(())
    })
    .await
}

/// Sets the subject up for `work`, and removes it afterwards.
pub async fn on_target(
    running: &CellRun<'_>,
    cell: &mut Cell,
    work: impl AsyncFnOnce(Arc<dyn Target>, &mut Cell) -> Result<()>,
) -> Result<()> {
    // It stands unless the work gets far enough to replace it.
    cell.findings.inconclusive.push(running.run.why_cut_short().to_owned());
    let Some(target) = running.open(cell).await? else { return Ok(()) };
    let result = Box::pin(work(target.clone(), cell)).await;
    running.close(&target).await;
    result
}

/// Begins a history of schedules, which becomes the cell's.
pub fn history_file(running: &CellRun<'_>, name: &str, cell: &mut Cell) -> Result<BufWriter<File>> {
    let path = running.folder.join(name);
    let mut file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let header = serde_json::json!({"type": "header", "format": 1, "model": cell.model, "guard": cell.guard});
    writeln!(file, "{header}")?;
    cell.history = Some(running.relative(name));
    Ok(BufWriter::new(file))
}

pub fn save(
    running: &CellRun<'_>,
    explorer: &Explorer<'_>,
    failures: &[SmallestFailure],
    cell: &mut Cell,
) -> Result<()> {
    let setup: Vec<_> = running.setup.take().into_iter().map(|(sent, _)| sent).collect();
    let scripted = running.subject.program().map(|guard| Scripted {
        guard: &running.subject.name,
        dialect: guard.dialect,
        uses_existing_tables: guard.works_in_existing_tables(),
        setup: &setup,
    });
    let entries = failures.iter().zip(1..).map(|(failure, number)| {
        let script =
            scripted.as_ref().and_then(|scripted| script(explorer, scripted, failure.scripted.as_ref()?));
        entry(running, number, &Counterexample::of(failure, running.spec), failure.account.clone(), script)
    });
    cell.counterexamples = entries.collect::<Result<_>>()?;
    Ok(())
}

pub fn entry(
    running: &CellRun<'_>,
    number: usize,
    counterexample: &Counterexample,
    story: FailedTrial,
    script: Option<(&str, String)>,
) -> Result<CounterexampleEntry> {
    let write = |extension: &str, text: &str| {
        let name = format!("counterexample-{number}.{extension}");
        write_file(&running.folder.join(&name), text).map(|()| running.relative(&name))
    };
    Ok(CounterexampleEntry {
        file: write("json", &(serde_json::to_string_pretty(counterexample)? + "\n"))?,
        kind: story.anomaly.kind,
        writes: counterexample.case.writes.len(),
        script: script.map(|(extension, text)| write(extension, &text)).transpose()?,
        story: Some(story),
    })
}
