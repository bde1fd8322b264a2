//! Runs a matrix, one server and one cell at a time.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::budget::{Limits, Share};
use super::cell::CellRun;
use super::{rounds, schedules};
use crate::client::DocIds;
use crate::database::ServerDown;
use crate::results::summary::{Cell, Summary};
use crate::server;
use crate::suite::destination::Reached;
use crate::suite::matrix::{CellPlan, Matrix, Work};
use crate::suite::subject::Form;
use crate::support::exit::Unreachable;

/// Hears how a run is going.
pub trait Progress: Sync {
    fn tell(&self, _message: &str) {}
    fn started(&self, _cell: &Cell) {}
    fn finished(&self, _cell: &Cell) {}
}

pub struct Run<'a> {
    pub folder: &'a Path,
    pub seed: u64,
    /// When `--duration` is up.
    pub end: Option<Instant>,
    pub interrupt: CancellationToken,
    pub progress: &'a dyn Progress,
    pub notes: Mutex<Vec<String>>,
}

impl Run<'_> {
    pub fn note(&self, note: String) {
        self.notes.lock().push(note);
    }

    pub fn why_cut_short(&self) -> &'static str {
        if self.interrupt.is_cancelled() {
            "the run was interrupted"
        } else {
            "the time ran out before enough was tested"
        }
    }

    /// Fills in the summary. A target that is down spoils only its own cells.
    pub async fn all(self, matrix: Matrix, summary: &mut Summary) -> Result<()> {
        server::raise_open_file_limit();
        let started = Instant::now();
        for plan in &matrix.cells {
            if let Form::Guard(guard, _) = &plan.subject.form {
                summary.guards.entry(guard.name().to_owned()).or_insert_with(|| guard.text());
            }
        }
        let mut waiting = VecDeque::from(matrix.cells);
        while let Some(first) = waiting.front() {
            let place =
                |plan: &CellPlan| (plan.cell.target.clone(), plan.destination.conditions.setup.clone());
            let first = place(first);
            let (here, later) = waiting.into_iter().partition(|plan| place(plan) == first);
            waiting = later;
            self.on_one_server(here, &waiting, &mut summary.cells).await?;
        }
        summary.cells.sort_by_key(|cell| cell.number);
        summary.interrupted = self.interrupt.is_cancelled();
        summary.seconds = started.elapsed().as_secs_f64();
        summary.notes.extend(matrix.notes);
        summary.notes.extend(self.notes.into_inner());
        Ok(())
    }

    async fn on_one_server(
        &self,
        mut plans: VecDeque<CellPlan>,
        later: &VecDeque<CellPlan>,
        done: &mut Vec<Cell>,
    ) -> Result<()> {
        let reached = self.reach(&plans).await;
        let mut server_error = reached.as_ref().err().map(|error| format!("{error:#}"));
        // A set-up that fails for one workload fails for the next, and may be slow to do so.
        let mut setup_errors: HashMap<(String, Option<String>), String> = HashMap::new();
        while let Some(mut plan) = plans.pop_front() {
            self.progress.started(&plan.cell);
            let setup = (plan.cell.guard.clone(), plan.cell.label.clone());
            plan.cell.error = server_error.clone().or_else(|| setup_errors.get(&setup).cloned());
            if let Ok(None) = reached {
                plan.cell.findings.inconclusive.push(self.why_cut_short().to_owned());
            } else if let (None, Ok(Some(reached))) = (&plan.cell.error, &reached) {
                let share = self.end.map(|end| Share::of(end, &plan, plans.iter().chain(later)));
                match self.one_cell(&mut plan, reached, share).await {
                    Ok(()) => {}
                    Err(error) if error.is::<Unreachable>() => {
                        let message = plan.cell.error.insert(format!("{error:#}")).clone();
                        if error.is::<ServerDown>() && plan.destination.database().is_some() {
                            server_error = Some(message);
                        } else {
                            setup_errors.insert(setup, message);
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
            plan.cell.judge();
            self.progress.finished(&plan.cell);
            done.push(plan.cell);
        }
        if let Ok(Some(reached)) = reached {
            reached.leave().await;
        }
        Ok(())
    }

    /// Gives nothing if the run ends first.
    async fn reach(&self, plans: &VecDeque<CellPlan>) -> Result<Option<Reached>> {
        let destination = &plans[0].destination;
        let request = destination.request(plans.iter().map(|plan| plan.cell.clients).max().unwrap_or(1));
        let tell = |message: &str| self.progress.tell(message);
        let time_up = async {
            match self.end {
                Some(end) => tokio::time::sleep_until(end).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.interrupt.cancelled() => Ok(None),
            () = time_up => Ok(None),
            reached = Box::pin(destination.reach(request, &tell)) => reached.map(Some),
        }
    }

    async fn one_cell(&self, plan: &mut CellPlan, reached: &Reached, share: Option<Share>) -> Result<()> {
        let CellPlan { cell, destination, subject, work } = plan;
        let folder = self.folder.join("cells").join(cell.number.to_string());
        std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let limits = Limits::new(share, &self.interrupt);
        let session = CellRun {
            run: self,
            subject,
            destination,
            reached,
            number: cell.number,
            folder,
            seed: self.seed,
            limits,
            ids: Arc::new(DocIds::new(subject.id_kind)),
            setup: Arc::default(),
        };
        match work {
            Work::Load(workload) => Box::pin(rounds::run(&session, workload, cell)).await,
            Work::Explore(writes) => Box::pin(schedules::explore(&session, *writes, cell)).await,
            Work::Replay(counterexample) => Box::pin(schedules::replay(&session, counterexample, cell)).await,
        }
    }
}
