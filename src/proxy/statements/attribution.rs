//! Whose statement is it? Only one request at a time runs in the service, and what arrives is that request's.
//!
//! Two things overrule that. An open transaction keeps its owner. And a request that is stuck in the service, on a
//! mutex or for want of a thread, gets a statement that it is expected to send and the running one is not.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use super::held::Held;
use crate::database::wire::{Effect, Unreadable};

/// What follows an answer within `SETTLING` is not taken for a background job. Then jobs are watched for so long.
const SETTLING: Duration = Duration::from_millis(100);
const WATCHING: Duration = Duration::from_millis(250);

/// How long after it was sent the server is asked, with no pause, about a statement that is likely to wait.
const EAGER: Duration = Duration::from_millis(2);

pub type RequestId = u64;

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// About to do something else.
    Busy,
    /// The service is working on it, and on no other.
    Running,
    /// It ran for too long without a sign. When another has run, it is given this long to wake.
    Stuck(Duration),
    AtServer {
        session: u64,
        since: Instant,
        written: BTreeSet<String>,
        is_blocked: bool,
    },
    Waiting(Wait),
}

/// Why a request is left out of the schedule's choices for now.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// Two stuck requests could not be told apart.
    WhileAnotherIsStuck,
    /// Two that wait for one row wake in either order.
    BehindWriterOf(BTreeSet<String>),
    /// It would only fail in the same way again. The number counts the steps so far, apart from retries.
    ForAnotherStep(u64),
}

pub struct OpenRequest {
    pub phase: Phase,
    pub doc: Arc<str>,
    /// The shapes that it was seen to send next from where it is.
    pub expected: HashSet<u64>,
    pub may_hold_locks: bool,
    /// The tables in which its open transactions have written or locked.
    pub locked: BTreeSet<String>,
    /// It was taken to be waiting only because its statement had no reply for so long.
    pub was_overdue: bool,
    pub statements: UnboundedSender<Held>,
}

#[derive(Default)]
pub struct State {
    pub open: BTreeMap<RequestId, OpenRequest>,
    pub steps: u64,
    /// When a request last stopped running.
    pub last_run: Option<Instant>,
    pub forbids_added_commits: bool,
    pub unreadable: Option<Unreadable>,
    /// The shapes that the service sends when it has no request.
    background: HashSet<u64>,
    is_watching_idle: bool,
    /// Since the idle service was last watched. A new job, or a new service, comes with a new connection.
    pub has_new_connection: bool,
}

#[derive(Default)]
pub struct OpenRequests {
    state: Mutex<State>,
    changed: Notify,
}

impl OpenRequests {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Whether statements need labels.
    pub fn is_watching(&self) -> bool {
        let state = self.lock();
        state.is_watching_idle || !state.open.is_empty()
    }

    pub fn note_unreadable(&self, reason: Unreadable) {
        self.lock().unreadable = Some(reason);
    }

    pub async fn learn_background_jobs(&self) {
        tokio::time::sleep(SETTLING).await;
        self.lock().has_new_connection = false;
        self.lock().is_watching_idle = true;
        tokio::time::sleep(WATCHING).await;
        self.lock().is_watching_idle = false;
    }

    /// Hands a statement to its request, if it has one. `owner` has a transaction open on its connection.
    pub fn attribute(&self, held: Held, owner: Option<RequestId>) -> Option<RequestId> {
        let mut state = self.lock();
        let (label, shape) = (&held.label, held.label.shape());
        state.forbids_added_commits |= label.forbids_added_commits;
        if state.is_watching_idle && state.open.is_empty() {
            state.background.insert(shape);
        }
        let id = match (label.effect, owner.filter(|owner| state.open.contains_key(owner))) {
            (Effect::None, _) => return None,
            (_, Some(owner)) => owner,
            (Effect::Commit | Effect::Rollback, None) if label.transaction.is_none() => return None,
            (_, None) => state.sender_of(shape)?,
        };
        let request = &state.open[&id];
        if owner != Some(id) && state.background.contains(&shape) && !label.mentions(&request.doc) {
            return None;
        }
        request.statements.send(held).ok().map(|()| id)
    }

    pub fn change(&self, id: RequestId, change: impl FnOnce(&mut OpenRequest)) {
        let mut state = self.lock();
        if let Some(request) = state.open.get_mut(&id) {
            let was_running = request.phase == Phase::Running;
            change(request);
            if was_running && request.phase == Phase::Busy {
                state.last_run = Some(Instant::now());
            }
        }
        self.changed.notify_waiters();
    }

    pub fn enter(&self, id: RequestId, phase: Phase) {
        self.change(id, |request| request.phase = phase);
    }

    pub fn close(&self, id: RequestId) {
        self.enter(id, Phase::Busy);
        self.lock().open.remove(&id);
        self.changed.notify_waiters();
    }

    /// Makes this the one request that runs, once no other does.
    pub async fn run(&self, id: RequestId, expected: HashSet<u64>) {
        self.until(|state| {
            let is_free = state.others(id).all(|other| other.phase != Phase::Running);
            if let Some(request) = state.open.get_mut(&id).filter(|_| is_free) {
                (request.phase, request.expected) = (Phase::Running, expected.clone());
            }
            is_free
        })
        .await;
    }

    /// Says whether it had to wait.
    pub async fn wait(&self, id: RequestId, wait: Wait) -> bool {
        if !self.lock().must_wait(id, &wait) {
            return false;
        }
        self.enter(id, Phase::Waiting(wait.clone()));
        self.until(|state| {
            let is_over = !state.must_wait(id, &wait);
            if let Some(request) = state.open.get_mut(&id).filter(|_| is_over) {
                request.phase = Phase::Busy;
            }
            is_over
        })
        .await;
        true
    }

    pub async fn until(&self, mut holds: impl FnMut(&mut State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&mut self.lock()) {
                return;
            }
            changed.await;
        }
    }
}

impl State {
    pub fn others(&self, id: RequestId) -> impl Iterator<Item = &OpenRequest> + Clone {
        self.open.iter().filter(move |(other, _)| **other != id).map(|(_, request)| request)
    }

    fn sender_of(&self, shape: u64) -> Option<RequestId> {
        let awake =
            self.open.iter().filter(|(_, request)| matches!(request.phase, Phase::Running | Phase::Stuck(_)));
        let doubt =
            |request: &OpenRequest| (!request.expected.contains(&shape), request.phase != Phase::Running);
        awake.min_by_key(|(_, request)| doubt(request)).map(|(id, _)| *id)
    }

    /// Whether it is left out of the choices, or its statement goes for a table in which another holds locks.
    pub fn is_likely_blocked(&self, id: RequestId) -> bool {
        match self.open.get(&id).map(|request| &request.phase) {
            Some(Phase::Waiting(wait)) => self.must_wait(id, wait),
            Some(Phase::AtServer { since, written, is_blocked, .. }) => {
                *is_blocked
                    || since.elapsed() < EAGER
                        && self.others(id).any(|other| !other.locked.is_disjoint(written))
            }
            None | Some(Phase::Busy | Phase::Running | Phase::Stuck(_)) => false,
        }
    }

    /// No request waits unless another can go on, so waiting never hangs a schedule.
    pub fn must_wait(&self, id: RequestId, wait: &Wait) -> bool {
        let mut phases = self.others(id).map(|other| &other.phase);
        let another_can_go_on = phases.clone().any(|phase| {
            matches!(phase, Phase::Busy | Phase::Running | Phase::AtServer { is_blocked: false, .. })
        });
        another_can_go_on
            && match wait {
                Wait::WhileAnotherIsStuck => phases.any(|phase| matches!(phase, Phase::Stuck(_))),
                Wait::BehindWriterOf(tables) => phases.any(
                    |phase| matches!(phase, Phase::AtServer { written, is_blocked: true, .. } if !written.is_disjoint(tables)),
                ),
                Wait::ForAnotherStep(steps) => self.steps == *steps,
            }
    }
}
