//! A service or program, with its statements as steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{OnceCell, oneshot};

use super::attribution::{Phase, RequestId};
use super::listener::StatementProxy;
use super::patterns::LONG_LIMIT;
use super::request::{Answer, Knowledge, Request, Setting};
use crate::client::{
    Ack, Action, Client, Failure, Gate, LastReply, Rehearsed, Role, Sent, Settings, Steps, Target, Turn,
    Write,
};
use crate::database::{self, Backend, Opening};
use crate::history::Change;

/// Most statements have their reply by then.
const BEFORE_ASKING: Duration = Duration::from_millis(1);

pub struct Proxied {
    inner: Arc<dyn Target>,
    shared: Arc<Shared>,
    /// For asking about locks. Without it, only time tells that a statement waits.
    monitor: OnceCell<Option<Box<dyn Backend>>>,
}

struct Shared {
    proxy: Arc<StatementProxy>,
    knowledge: Mutex<Knowledge>,
}

impl Proxied {
    /// `inner` must have been given the proxy's address.
    pub fn new(inner: Arc<dyn Target>, proxy: Arc<StatementProxy>) -> Self {
        Self {
            inner,
            shared: Arc::new(Shared { proxy, knowledge: Mutex::default() }),
            monitor: OnceCell::new(),
        }
    }

    async fn open_monitor(&self) -> Option<Box<dyn Backend>> {
        let (proxy, settings) = (&self.shared.proxy, Settings::default());
        database::open(proxy.database, Opening::to_watch(&proxy.monitor_url, &settings)).await.ok()
    }

    /// At most once for a target, and only if the service may have a job that is not known yet.
    async fn watch_for_jobs(&self) {
        let Shared { proxy, knowledge } = &*self.shared;
        let may_have_jobs = proxy.requests.lock().has_new_connection
            || knowledge.lock().patterns.has_seen_statement_after_answer();
        if may_have_jobs && !knowledge.lock().has_watched_for_jobs {
            proxy.requests.learn_background_jobs().await;
            *knowledge.lock() = Knowledge { has_watched_for_jobs: true, ..Knowledge::default() };
        }
    }

    async fn waits_for_lock(&self, session: u64) -> bool {
        let Some(Some(monitor)) = self.monitor.get() else { return false };
        matches!(tokio::time::timeout(LONG_LIMIT, monitor.is_blocked(session)).await, Ok(Ok(true)))
    }
}

#[async_trait]
impl Target for Proxied {
    async fn connect(&self, gate: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure> {
        static CLIENTS: AtomicU64 = AtomicU64::new(0);
        if !gate.listens() {
            return self.inner.connect(gate).await;
        }
        let (id, shared) = (CLIENTS.fetch_add(1, Ordering::Relaxed), self.shared.clone());
        gate.connected(id);
        let calls = Arc::new(Calls { id, gate, shared, answers: Mutex::new(None), is_first: false.into() });
        Ok(Box::new(ProxiedClient { inner: self.inner.connect(calls.clone()).await?, calls }))
    }

    fn time_to_connect(&self, timeout: Duration) -> Duration {
        self.inner.time_to_connect(timeout)
    }

    fn clock_lead(&self) -> Duration {
        self.inner.clock_lead()
    }

    fn server_version(&self) -> Option<String> {
        self.inner.server_version()
    }

    fn steps(&self) -> Steps {
        Steps { has_proxy: true, ..self.inner.steps() }
    }

    async fn begin_rehearsal(&self) {
        tokio::join!(self.monitor.get_or_init(|| self.open_monitor()), self.watch_for_jobs());
        let mut knowledge = self.shared.knowledge.lock();
        (knowledge.is_rehearsing, knowledge.footprint, knowledge.sent) =
            (true, Default::default(), Default::default());
    }

    fn end_rehearsal(&self) -> Result<Rehearsed, String> {
        let unreadable = self.shared.proxy.requests.lock().unreadable;
        let mut knowledge = self.shared.knowledge.lock();
        knowledge.is_rehearsing = false;
        match (&knowledge.footprint, unreadable) {
            (footprint, _) if footprint.has_write => Ok(Rehearsed {
                read_has_steps: footprint.longest_read > 1,
                can_hold_commit: footprint.has_autocommit,
            }),
            (_, Some(reason)) => Err(format!("the proxy could not read the service's traffic: {reason}")),
            (_, None) => Err("the proxy saw the requests write nothing to the database".to_owned()),
        }
    }

    async fn is_blocked(&self, id: RequestId) -> Result<bool, Failure> {
        let requests = &self.shared.proxy.requests;
        let (session, since, is_overdue, may_wait) = {
            let state = requests.lock();
            let is_quiet_for = |time| state.last_run.is_none_or(|last| last.elapsed() > time);
            match state.open.get(&id).map(|request| &request.phase) {
                None | Some(Phase::Busy | Phase::Running) => return Ok(false),
                Some(Phase::Waiting(wait)) => return Ok(state.must_wait(id, wait)),
                Some(Phase::Stuck(time_to_wake)) => {
                    return Ok(is_quiet_for(*time_to_wake)
                        && state.others(id).all(|other| other.phase != Phase::Running));
                }
                Some(Phase::AtServer { session, since, .. }) => (
                    *session,
                    *since,
                    since.elapsed() > LONG_LIMIT && is_quiet_for(LONG_LIMIT / 20),
                    // A lock that no request holds is let go without the schedule's help.
                    (since.elapsed() > BEFORE_ASKING || state.is_likely_blocked(id))
                        && state.others(id).any(|other| other.may_hold_locks),
                ),
            }
        };
        let is_confirmed = may_wait && self.waits_for_lock(session).await;
        let mut waits = is_confirmed || is_overdue;
        requests.change(id, |request| match &mut request.phase {
            Phase::AtServer { since: same, is_blocked, .. } if *same == since => {
                *is_blocked = waits;
                request.was_overdue |= waits && !is_confirmed;
            }
            _ => waits = false,
        });
        Ok(waits)
    }

    async fn until_likely_blocked(&self, id: RequestId) {
        self.shared.proxy.requests.until(|state| state.is_likely_blocked(id)).await;
        // Its connection has yet to send the statement.
        tokio::task::yield_now().await;
    }

    async fn close(&self) -> Result<(), Failure> {
        self.inner.close().await
    }
}

/// The gate of the inner client. While its request is ordered, that request decides when a call is made.
struct Calls {
    id: RequestId,
    gate: Arc<dyn Gate>,
    shared: Arc<Shared>,
    answers: Mutex<Option<UnboundedSender<Answer>>>,
    /// The first call's turn is taken for it, since a program does not ask for one.
    is_first: AtomicBool,
}

impl Calls {
    async fn take_turn(&self, answers: &UnboundedSender<Answer>, turn: Turn) -> Result<(), Failure> {
        let (go, may_go) = oneshot::channel();
        answers.send(Answer::More(turn, go)).ok();
        Ok(may_go.await?)
    }

    /// Runs the inner client's `work`, with the service's statements as its steps if the gate asks for that.
    async fn order<T>(
        &self,
        kind: &str,
        doc: &str,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let role = self.gate.role();
        *self.answers.lock() = None;
        if role == Role::Unordered {
            return work.await;
        }
        let Shared { proxy, knowledge } = &*self.shared;
        knowledge.lock().sent.add(doc);
        let setting = Setting {
            id: self.id,
            requests: &proxy.requests,
            knowledge,
            gate: &*self.gate,
            doc: doc.into(),
            kind: xxhash_rust::xxh3::xxh3_64(kind.as_bytes()),
            races: role == Role::Racer,
            is_read: kind == READ,
            is_sql: proxy.database.descriptor().sql.is_some(),
        };
        let (sender, answers) = unbounded_channel();
        *self.answers.lock() = Some(sender.clone());
        self.is_first.store(true, Ordering::Relaxed);
        let calling = async {
            self.take_turn(&sender, Turn::Statement(0)).await?;
            let result = work.await;
            sender.send(Answer::Last).ok();
            Ok(result)
        };
        tokio::try_join!(calling, Request::open(setting, answers).run())?.0
    }
}

#[async_trait]
impl Gate for Calls {
    async fn before(&self, turn: Turn) -> Result<(), Failure> {
        let answers = self.answers.lock().clone();
        match answers {
            None => self.gate.before(turn).await,
            Some(_) if self.is_first.swap(false, Ordering::Relaxed) => Ok(()),
            Some(answers) => self.take_turn(&answers, turn).await,
        }
    }

    fn holds_reads(&self) -> bool {
        self.gate.holds_reads()
    }

    fn listens(&self) -> bool {
        true
    }

    fn sent(&self, sent: Sent) {
        if self.answers.lock().is_some() {
            self.shared.knowledge.lock().sent.add(&sent.statement);
        }
        self.gate.sent(sent);
    }

    fn received(&self, result: String) {
        self.gate.received(result);
    }

    fn refused(&self) {
        self.gate.refused();
    }
}

const READ: &str = "read";

struct ProxiedClient {
    inner: Box<dyn Client>,
    calls: Arc<Calls>,
}

#[async_trait]
impl Client for ProxiedClient {
    async fn create(&mut self, doc: &str) -> Result<(), Failure> {
        self.calls.order("create", doc, self.inner.create(doc)).await
    }

    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        let kind = match write.change {
            Change::Add { .. } | Change::Patch { .. } => "write".to_owned(),
            Change::Act { action, part, .. } => format!("{action} {part:?}"),
        };
        self.calls.order(&kind, write.doc, self.inner.write(write)).await
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        self.calls.order(READ, doc, self.inner.read(doc)).await
    }

    fn survives(&self, failure: &Failure) -> bool {
        self.inner.survives(failure)
    }

    async fn actions(&mut self) -> Result<Vec<Action>, Failure> {
        self.inner.actions().await
    }

    fn take_reply(&mut self) -> LastReply {
        self.inner.take_reply()
    }

    fn pause(&self) -> Duration {
        self.inner.pause()
    }
}
