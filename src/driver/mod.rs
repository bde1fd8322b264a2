//! Runs clients through a plan, and records what they see.

mod clock;
mod faulted;
mod member;
mod team;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use clock::{Clock, shifted};
use member::Member;
use team::Team;

use crate::client::{DocIds, Settings, Target};
use crate::fault::Traffic;
use crate::history::Recorder;
use crate::workload::Plan;

/// More would only measure this machine's scheduler.
pub const MOST_CLIENTS: usize = 4096;

/// What a driver needs for one round.
pub struct Round<'a> {
    pub target: &'a Arc<dyn Target>,
    pub settings: &'a Settings,
    pub clients: usize,
    pub seed: u64,
    pub ids: Arc<DocIds>,
    pub recorder: Arc<Recorder>,
    /// Absent where there are no faults.
    pub traffic: Option<Arc<Traffic>>,
    pub stop: &'a CancellationToken,
}

/// What all clients of one round share.
struct Shared {
    recorder: Arc<Recorder>,
    ids: Arc<DocIds>,
    traffic: Option<Arc<Traffic>>,
    clock: Clock,
    /// No new operation starts after this, except the final reads.
    stop: CancellationToken,
    /// Counts acknowledged writes, which is how a hung target is told from a slow one.
    acknowledged: AtomicU64,
    errors: AtomicU64,
}

impl Shared {
    /// Whether an outage accounts for the target's errors or silence.
    fn is_disturbed(&self) -> bool {
        self.traffic.as_ref().is_some_and(|traffic| traffic.is_disturbed())
    }
}

/// What became of the planned documents, beyond what the history shows.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub planned: usize,
    pub finished: usize,
    pub not_created: usize,
    pub create_error: Option<String>,
    /// Writes that ended in anything but an acknowledgement or a conflict.
    pub errors: u64,
    pub stalled: bool,
    /// Why the faults leave the round short of a pass.
    pub fault_doubts: Vec<String>,
}

pub struct Driver {
    shared: Arc<Shared>,
    members: Vec<Member>,
    /// Every document that has an operation in the history.
    docs: Vec<Arc<str>>,
    patience: Duration,
    pub tally: Tally,
}

impl Driver {
    /// Opens a connection for each client.
    pub async fn connect(round: Round<'_>) -> Result<Self> {
        let Round { target, settings, clients, seed, ids, recorder, traffic, stop } = round;
        let shared = Arc::new(Shared {
            recorder,
            ids,
            traffic,
            clock: Clock::of(&**target),
            stop: stop.child_token(),
            acknowledged: 0.into(),
            errors: 0.into(),
        });
        let mut members = Vec::with_capacity(clients);
        // A few at a time, or they would overflow the server's listen queue.
        for batch in (0..clients).collect::<Vec<_>>().chunks(32) {
            let connecting = batch.iter().map(|process| {
                Member::connect(*process, target.clone(), settings.clone(), seed, shared.clone())
            });
            members.extend(try_join_all(connecting).await?);
        }
        let patience = settings.timeout + settings.settle * 2 + Duration::from_secs(5);
        Ok(Self { shared, members, docs: Vec::new(), patience, tally: Tally::default() })
    }

    /// Sends a plan. It may be called again with another, before the final reads.
    pub async fn run(&mut self, plan: Plan) -> Result<()> {
        self.tally.planned += plan.docs.len();
        let count = (self.members.len() / plan.team_size).max(1);
        let teams = deal(std::mem::take(&mut self.members), count).into_iter().zip(deal(plan.docs, count));
        let working = try_join_all(
            teams.map(|(members, docs)| in_task(Team::new(members, self.shared.clone()).work(docs))),
        );
        let watch = AbortOnDropHandle::new(tokio::spawn(stop_if_stalled(self.shared.clone(), self.patience)));
        for team in working.await? {
            self.members.extend(team.members);
            self.docs.extend(team.docs);
            self.tally.finished += team.tally.finished;
            self.tally.not_created += team.tally.not_created;
            self.tally.create_error = self.tally.create_error.take().or(team.tally.create_error);
        }
        self.members.sort_by_key(|member| member.process);
        self.tally.errors = self.shared.errors.load(Ordering::Relaxed);
        self.tally.stalled |= watch.is_finished();
        Ok(())
    }

    /// Reads every document once more, now that all writes have ended.
    pub async fn final_reads(&mut self) -> Result<()> {
        let shares = deal(std::mem::take(&mut self.docs), self.members.len());
        let reading = std::mem::take(&mut self.members)
            .into_iter()
            .zip(shares)
            .map(|(member, docs)| in_task(member.final_reads(docs)));
        try_join_all(reading).await.map(drop)
    }
}

async fn stop_if_stalled(shared: Arc<Shared>, patience: Duration) {
    let mut before = None;
    while shared.is_disturbed() || before != Some(shared.acknowledged.load(Ordering::Relaxed)) {
        before = Some(shared.acknowledged.load(Ordering::Relaxed));
        tokio::time::sleep(patience).await;
    }
    shared.stop.cancel();
}

/// Deals items round the table, like cards.
fn deal<T>(items: Vec<T>, hands: usize) -> Vec<Vec<T>> {
    let mut dealt: Vec<Vec<T>> = std::iter::repeat_with(Vec::new).take(hands).collect();
    items.into_iter().enumerate().for_each(|(index, item)| dealt[index % hands].push(item));
    dealt
}

/// Runs work in parallel with its caller, and ends it if the caller gives up.
fn in_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let task = AbortOnDropHandle::new(tokio::spawn(work));
    async { task.await? }
}
