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

/// What has gone wrong on one server. A set-up that fails for one workload fails for the next, and may be slow to do so.
#[derive(Default)]
struct Errors {
    server: Option<String>,
    /// By guard and label: the message, and whether the guard is at fault.
    setups: HashMap<(String, Option<String>), (String, bool)>,
    first_bad_setup: Option<anyhow::Error>,
}

impl Errors {
    fn add(&mut self, error: anyhow::Error, plan: &CellPlan, cell: &mut Cell) {
        let message = cell.error.insert(format!("{error:#}")).clone();
        cell.bad_setup = !error.is::<Unreachable>();
        if error.is::<ServerDown>() && plan.destination.database().is_some() {
            self.server = Some(message);
        } else {
            self.setups.insert((cell.guard.clone(), cell.label.clone()), (message, cell.bad_setup));
        }
        if cell.bad_setup {
            self.first_bad_setup.get_or_insert(error);
        }
    }

    /// Gives a cell the error that it would only meet again.
    fn pass_on(&self, cell: &mut Cell) {
        if self.server.is_some() {
            cell.error.clone_from(&self.server);
        } else if let Some((message, is_bad_setup)) =
            self.setups.get(&(cell.guard.clone(), cell.label.clone()))
        {
            (cell.error, cell.bad_setup) = (Some(message.clone()), *is_bad_setup);
        }
    }
}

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
        let reached = self.reach(servers, &plans).await;
        let mut errors =
            Errors { server: reached.as_ref().err().map(|error| format!("{error:#}")), ..Errors::default() };
        let reached = reached.ok().flatten();
        while let Some(plan) = plans.pop_front() {
            let share = self.end.map(|end| Share::of(end, &plan, plans.iter().chain(later)));
            let cell = self.judged_cell(&plan, reached.as_deref(), share, &mut errors).await;
            self.progress.finished(&cell);
            done.push(cell);
        }
        errors.first_bad_setup.map_or(Ok(()), Err)
    }

    /// With no server, the run has ended or `errors` says why.
    async fn judged_cell(
        &self,
        plan: &CellPlan,
        reached: Option<&Reached>,
        share: Option<Share>,
        errors: &mut Errors,
    ) -> Cell {
        let mut cell = plan.blank_cell();
        self.progress.started(&cell);
        errors.pass_on(&mut cell);
        match reached {
            _ if cell.error.is_some() => {}
            None => cell.findings.inconclusive.push(self.why_cut_short().to_owned()),
            Some(reached) => {
                if let Err(error) = self.one_cell(plan, &mut cell, reached, share).await {
                    errors.add(error, plan, &mut cell);
                }
            }
        }
        cell.judge();
        cell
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
