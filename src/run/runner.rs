//! Runs a matrix, one server and one cell at a time.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::time::Instant;

use super::budget::{Limits, Share};
use super::cell::CellRun;
use super::context::Run;
use super::{actions, replay, rounds, schedules};
use crate::client::DocIds;
use crate::database::ServerDown;
use crate::history::History;
use crate::results::summary::{Cell, Summary};
use crate::server;
use crate::suite::destination::Reached;
use crate::suite::plan::{CellPlan, Matrix, Work};
use crate::suite::servers::KeptServers;
use crate::suite::subject::Form;
use crate::support::exit::Unreachable;

impl Run<'_> {
    /// Fills in the summary. A target that is down, or a guard with an error, spoils only its own cells.
    /// The summary is whole even if the result is the first such error.
    pub async fn all(self, matrix: Matrix, summary: &mut Summary) -> Result<()> {
        server::raise_open_file_limit();
        let started = Instant::now();
        for plan in &matrix.cells {
            if let Form::Guard(guard, _) = &plan.subject.form {
                summary.guards.entry(guard.name().to_owned()).or_insert_with(|| guard.text());
            }
        }
        let mut outcome = Ok(());
        let mut waiting = VecDeque::from(matrix.cells);
        while let Some(first) = waiting.front() {
            let place = |plan: &CellPlan| (plan.spec.db.clone(), plan.destination.conditions.setup.clone());
            let first = place(first);
            let (here, later) = waiting.into_iter().partition(|plan| place(plan) == first);
            waiting = later;
            let servers = matrix.kept_servers.clone().unwrap_or_default();
            outcome = outcome.and(self.on_one_server(&servers, here, &waiting, &mut summary.cells).await);
            // Stopping a server waits for its processes to end.
            tokio::task::spawn_blocking(move || drop(servers)).await?;
        }
        summary.cells.sort_by_key(|cell| cell.number);
        summary.interrupted = self.interrupt.is_cancelled();
        summary.seconds = started.elapsed().as_secs_f64();
        summary.notes.extend(matrix.notes);
        summary.notes.extend(self.notes.into_inner());
        summary.skipped = matrix.skipped;
        outcome
    }

    async fn on_one_server(
        &self,
        servers: &KeptServers,
        mut plans: VecDeque<CellPlan>,
        later: &VecDeque<CellPlan>,
        done: &mut Vec<Cell>,
    ) -> Result<()> {
        let (reached, mut outcome) = (self.reach(servers, &plans).await, Ok(()));
        let mut server_error = reached.as_ref().err().map(|error| format!("{error:#}"));
        // A set-up that fails for one workload fails for the next, and may be slow to do so.
        let mut setup_errors: HashMap<(String, Option<String>), (String, bool)> = HashMap::new();
        while let Some(plan) = plans.pop_front() {
            let mut cell = plan.blank_cell();
            self.progress.started(&cell);
            let setup = (cell.guard.clone(), cell.label.clone());
            let known = server_error
                .clone()
                .map(|error| (error, false))
                .or_else(|| setup_errors.get(&setup).cloned());
            cell.bad_setup = known.as_ref().is_some_and(|(_, is_bad_setup)| *is_bad_setup);
            cell.error = known.map(|(error, _)| error);
            if let Ok(None) = reached {
                cell.findings.inconclusive.push(self.why_cut_short().to_owned());
            } else if let (None, Ok(Some(reached))) = (&cell.error, &reached) {
                let share = self.end.map(|end| Share::of(end, &plan, plans.iter().chain(later)));
                if let Err(error) = self.one_cell(&plan, &mut cell, reached, share).await {
                    let message = cell.error.insert(format!("{error:#}")).clone();
                    cell.bad_setup = !error.is::<Unreachable>();
                    if error.is::<ServerDown>() && plan.destination.database().is_some() {
                        server_error = Some(message);
                    } else {
                        setup_errors.insert(setup, (message, cell.bad_setup));
                    }
                    if cell.bad_setup {
                        outcome = outcome.and(Err(error));
                    }
                }
            }
            cell.judge();
            self.progress.finished(&cell);
            done.push(cell);
        }
        outcome
    }

    /// Gives nothing if the run ends first.
    async fn reach(&self, servers: &KeptServers, plans: &VecDeque<CellPlan>) -> Result<Option<Arc<Reached>>> {
        let destination = &plans[0].destination;
        let clients = plans.iter().map(|plan| plan.spec.clients).max().unwrap_or(1);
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
            reached = Box::pin(servers.reach(destination, clients, &tell)) => reached.map(Some),
        }
    }

    async fn one_cell(
        &self,
        plan: &CellPlan,
        cell: &mut Cell,
        reached: &Reached,
        share: Option<Share>,
    ) -> Result<()> {
        let CellPlan { spec, destination, subject, work, .. } = plan;
        subject.check_has_no_gaps()?;
        let folder = self.folder.join("cells").join(cell.number.to_string());
        std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let running = CellRun {
            run: self,
            spec,
            subject,
            rules: subject.rules()?,
            destination,
            reached,
            number: cell.number,
            folder,
            limits: Limits::new(share, &self.interrupt),
            ids: Arc::new(DocIds::new(subject.settings.id)),
            setup: Arc::default(),
            invariants: Arc::new(
                subject.program().map(|guard| guard.invariants.for_a_cell()).unwrap_or_default(),
            ),
        };
        match work {
            _ if actions::is_raced(spec, work) => Box::pin(actions::run(&running, work, cell)).await,
            Work::Load => Box::pin(rounds::run(&running, cell)).await,
            Work::Explore(writes) => Box::pin(schedules::explore(&running, *writes, cell)).await,
            Work::Replay(counterexample) => Box::pin(replay::replay(&running, counterexample, cell)).await,
        }?;
        if cell.findings.operations > 0 {
            cell.findings.inconclusive.extend(running.invariants.doubts());
        }
        // Racing actions are refused in the normal course, and those that matter are quoted already.
        let wants_error = !cell.findings.inconclusive.is_empty() && cell.actions.is_none();
        if let Some(history) = cell.history.as_ref().filter(|_| wants_error) {
            cell.findings.inconclusive.extend(History::read(&self.folder.join(history))?.commonest_error());
        }
        Ok(())
    }
}
