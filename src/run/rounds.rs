//! Runs one cell's workload in rounds: drive, record, check, shrink.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use super::cell::CellRun;
use super::inconclusive::InconclusiveReasons;
use super::pairs::order_pairs;
use super::schedules;
use crate::client::Target;
use crate::driver::{Driver, Round, Tally};
use crate::explore::SmallestFailure;
use crate::fault::Traffic;
use crate::history::{History, Recorder};
use crate::model;
use crate::results::cost::{CostMeter, Timeline};
use crate::results::summary::Cell;

/// Histories of failing rounds to keep, besides the last round's.
const FAILING_ROUNDS_KEPT: usize = 3;

pub async fn run(running: &CellRun<'_>, cell: &mut Cell) -> Result<()> {
    let mut rounds = Rounds {
        running,
        failures: Vec::new(),
        meter: CostMeter::default(),
        inconclusive: InconclusiveReasons::default(),
        last_took: Duration::ZERO,
        spare: None,
    };
    loop {
        let started = Instant::now();
        // Each round has a fresh schema, so that a long run does not fill the server's disk.
        let Some(target) = running.open(cell).await? else { break };
        let result = rounds.round(&target, cell).await;
        running.close(&target).await;
        if !result?.is_some_and(|shrinking| running.limits.has_time_for(started.elapsed() - shrinking)) {
            break;
        }
    }
    if cell.rounds == 0 {
        cell.findings.inconclusive.push(running.run.why_cut_short().to_owned());
    }
    if let [only] = cell.histories.as_slice() {
        cell.history = Some(only.clone());
        cell.histories.clear();
    }
    Ok(())
}

struct Rounds<'a> {
    running: &'a CellRun<'a>,
    failures: Vec<SmallestFailure>,
    meter: CostMeter,
    inconclusive: InconclusiveReasons,
    last_took: Duration,
    /// The last round's history, if it is kept only for being the last.
    spare: Option<PathBuf>,
}

impl Rounds<'_> {
    /// Returns the time that went into shrinking, or nothing if no further round should follow.
    async fn round(&mut self, target: &Arc<dyn Target>, cell: &mut Cell) -> Result<Option<Duration>> {
        let running = self.running;
        if cell.rounds == 0 && !running.probe(target, cell).await? {
            return Ok(None);
        }
        let began = jiff::Timestamp::now().as_microsecond();
        let name = if cell.rounds == 0 {
            "history.jsonl".to_owned()
        } else {
            format!("history-{}.jsonl", cell.rounds + 1)
        };
        let path = running.folder.join(&name);
        let header = json!({
            "model": cell.model, "target": cell.target, "guard": cell.guard, "workload": cell.workload,
            "seed": running.run.seed.to_string(), "round": cell.rounds + 1,
        });
        let recorder = Arc::new(
            Recorder::to_file(&path, header)
                .with_context(|| format!("cannot write {}", path.display()))?
                .judged_by(running.spec.order),
        );
        let driving = Instant::now();
        let driven = self.drive(target, &recorder, cell).await;
        recorder.finish()?;
        let mut tally = driven?;
        let usual = std::mem::replace(&mut self.last_took, driving.elapsed());
        let is_whole =
            tally.finished + tally.not_created == tally.planned && !running.limits.abandon.is_cancelled();

        let history = History::read(&path)?;
        let mut findings = model::check(
            &history,
            &model::Options { model: cell.model, allow: cell.allowed.clone(), ..Default::default() },
        )?;
        running.invariants.check(&history, &cell.allowed, &mut findings);
        let is_failing = !findings.violating_docs.is_empty();
        if cell.rounds > 0 && !is_failing && !is_whole && running.limits.stop.is_cancelled() {
            // The time budget may cut a later round short, and the whole rounds before it then stand.
            // One that had ample time, and still did not end, met a target that hangs.
            tally.stalled |= self.last_took > 3 * usual + Duration::from_secs(1);
            if !tally.stalled {
                remove(&path)?;
                return Ok(None);
            }
        }
        self.inconclusive.add_round(running, target, &history, &findings.evidence, &tally).await?;
        self.meter.add(&history);
        cell.cost = Some(self.meter.cost());
        if cell.findings.violating_docs.is_empty() {
            cell.history = Some(running.relative(&name));
            cell.timeline = Some(Timeline::of(&history));
        }
        self.keep(path, &name, is_failing, cell)?;
        cell.rounds += 1;
        let shrinking = Instant::now();
        // A later round is worth shrinking only for a kind of anomaly that is new.
        let is_new = findings.anomalies.keys().any(|kind| !cell.findings.anomalies.contains_key(kind));
        if is_failing && is_new && running.destination.conditions.can_be_replayed() {
            schedules::shrink(running, target, &findings.examples, began, &mut self.failures, cell).await?;
        }
        cell.findings.absorb(findings);
        let wants_pairs = cell.rounds == 1 && !is_failing && running.destination.conditions.can_be_replayed();
        if wants_pairs
            && target.steps().has_proxy
            && let Some(findings) = order_pairs(running, target, &mut self.failures, cell).await?
        {
            // The list of histories now ends with the pair's, which is kept.
            self.spare = None;
            cell.findings.absorb(findings);
        }
        cell.findings.inconclusive = self.inconclusive.reasons();
        Ok((is_whole && !self.inconclusive.are_final()).then(|| shrinking.elapsed()))
    }

    async fn drive(
        &self,
        target: &Arc<dyn Target>,
        recorder: &Arc<Recorder>,
        cell: &mut Cell,
    ) -> Result<Tally> {
        let CellRun { subject, limits, destination, rules, spec, .. } = self.running;
        let seed = &self.running.run.seed;
        let (faults, tools) = (&destination.conditions.faults, self.running.outage_tools());
        let traffic =
            (!faults.is_empty()).then(|| Traffic::new(faults, recorder.clone(), *seed, cell.rounds));
        let plan = |number: u64| {
            rules.plan(&spec.workload, seed.wrapping_add(number << 32), cell.rounds, cell.clients)
        };
        let mut tally = None;
        let driving = async {
            let mut driver = Driver::connect(Round {
                target,
                settings: &subject.settings,
                clients: cell.clients,
                seed: *seed,
                ids: self.running.ids.clone(),
                recorder: recorder.clone(),
                traffic: traffic.clone(),
                stop: &limits.stop,
            })
            .await?;
            driver.run_on(&tools, limits.share.map(|share| share.until), plan).await?;
            tally = Some(driver.tally.clone());
            tools.settle().await?;
            driver.final_reads().await
        };
        let driven = limits.abandon.run_until_cancelled(Box::pin(driving)).await.transpose()?;
        // The next cell needs the server whole.
        if driven.is_none() && destination.conditions.has_outages() {
            self.running.run.interrupt.run_until_cancelled(tools.restore()).await.transpose()?;
        }
        for (name, count) in traffic.iter().flat_map(|traffic| traffic.effects()) {
            *cell.fault_effects.entry(name).or_default() += count;
        }
        Ok(tally.unwrap_or(Tally { planned: 1, ..Tally::default() }))
    }

    /// Keeps the first few failing rounds and the last one, so that disk use stays flat.
    fn keep(&mut self, path: PathBuf, name: &str, is_failing: bool, cell: &mut Cell) -> Result<()> {
        if let Some(spare) = self.spare.take() {
            remove(&spare)?;
            cell.histories.pop();
        }
        if !is_failing || cell.histories.len() == FAILING_ROUNDS_KEPT {
            self.spare = Some(path);
        }
        cell.histories.push(self.running.relative(name));
        Ok(())
    }
}

fn remove(path: &Path) -> Result<()> {
    std::fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
}
