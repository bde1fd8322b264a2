//! A program under test: one copy for each client, kept from cell to cell.

mod actions;
mod child;
mod log;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use self::child::{Child, Reply, Request};
use self::log::Log;
use crate::client::{
    Ack, Action, Client, DocIds, Failure, Gate, LastReply, Settings, Target, Transcript, Write,
};
use crate::history::Outcome;
use crate::proxy::Address;
use crate::service::Handover;

/// How long copies get to end by themselves once their input has.
const GRACE: Duration = Duration::from_secs(2);

/// How many copies may be starting at once, and so sharing the machine.
const STARTED_TOGETHER: u32 = 32;

/// The copies that wait for a client. Starting a JVM for each cell would take longer than the cell.
#[derive(Default)]
pub struct Pool {
    idle: Mutex<Idle>,
    log: Log,
    /// How long the first copy took to answer.
    start_time: OnceLock<Duration>,
    /// Only a program that has named its actions is sent `create`.
    has_actions: OnceLock<()>,
}

#[derive(Default)]
struct Idle {
    /// The server on which they were started.
    url: String,
    database: Handover,
    children: Vec<Child>,
    started: usize,
}

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock()
    }
}

impl Drop for Idle {
    fn drop(&mut self) {
        self.children.iter_mut().for_each(Child::end_input);
        let deadline = Instant::now() + GRACE;
        while !self.children.iter().all(Child::has_ended) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

pub struct Program {
    command: String,
    url: String,
    timeout: Duration,
    ids: DocIds,
    pool: Arc<Pool>,
}

impl Program {
    pub async fn open(
        command: &str,
        settings: &Settings,
        database: &Address,
        folder: &Path,
        pool: Arc<Pool>,
    ) -> anyhow::Result<Self> {
        if pool.idle().url != database.url {
            let (url, database) = (database.url.clone(), Handover::new(database).await?);
            let fresh = Idle { url, database, children: Vec::new(), started: 0 };
            let _stale = std::mem::replace(&mut *pool.idle(), fresh);
        }
        pool.log.move_to(&folder.join("stderr.log"))?;
        let (timeout, ids) = (settings.timeout, DocIds::new(settings.id));
        Ok(Self { command: command.to_owned(), url: database.url.clone(), timeout, ids, pool })
    }

    fn time_to_start(&self) -> Duration {
        self.timeout + self.pool.start_time.get().map_or(self.timeout, |alone| *alone * STARTED_TOGETHER)
    }

    fn spawn(&self) -> Result<Child, Failure> {
        let mut idle = self.pool.idle();
        idle.started += 1;
        Child::spawn(&self.command, &idle.database, idle.started - 1, self.pool.log.clone())
    }

    /// A copy that has answered a read, so that its start counts against no request and all clients
    /// begin together. If it does not answer, a fresh one goes on to fail where that is recorded.
    async fn start(&self) -> Result<Child, Failure> {
        let (started, mut child) = (Instant::now(), self.spawn()?);
        let (doc, unheard) = (self.ids.next(), Transcript::default());
        let first_reply = tokio::time::timeout(
            self.time_to_start(),
            child.exchange(Request::Operation(&doc, None), &unheard),
        );
        if !matches!(first_reply.await, Ok(Ok(_))) {
            drop(child);
            return self.spawn();
        }
        self.pool.start_time.get_or_init(|| started.elapsed());
        Ok(child)
    }
}

#[async_trait]
impl Target for Program {
    async fn connect(&self, gate: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure> {
        let waiting = self.pool.idle().children.pop().filter(|child| !child.has_ended());
        let child = match waiting {
            Some(child) => child,
            None => self.start().await?,
        };
        let (pool, url) = (self.pool.clone(), self.url.clone());
        Ok(Box::new(Lease {
            child: Some(child),
            pool,
            url,
            gate,
            is_healthy: true,
            last_reply: LastReply::default(),
        }))
    }

    fn time_to_connect(&self, timeout: Duration) -> Duration {
        self.time_to_start() + timeout
    }
}

/// One client's use of a copy.
struct Lease {
    /// Absent once a reply was missing or unreadable: the next one might answer the wrong request.
    child: Option<Child>,
    pool: Arc<Pool>,
    url: String,
    gate: Arc<dyn Gate>,
    /// After `info`, a copy may have lost its own connection.
    is_healthy: bool,
    last_reply: LastReply,
}

impl Lease {
    async fn ask(&mut self, request: Request<'_>) -> Result<Reply, Failure> {
        let mut child = self.child.take().ok_or(Failure::Rejected("the program has ended".to_owned()))?;
        let reply = child.exchange(request, &*self.gate).await?;
        self.child = Some(child);
        self.is_healthy = reply.outcome != Outcome::Info;
        match reply.outcome {
            Outcome::Ok => Ok(reply),
            Outcome::Fail => Err(Failure::Conflict(reply.reason())),
            Outcome::Info => Err(Failure::Unknown(reply.reason())),
        }
    }
}

#[async_trait]
impl Client for Lease {
    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        let Reply { applied, saw, value, .. } =
            self.ask(Request::Operation(write.doc, Some(write.change))).await?;
        self.last_reply =
            LastReply { value: value.unwrap_or_default(), text: "ok".to_owned(), ..LastReply::default() };
        Ok(Ack { applied, saw })
    }

    async fn actions(&mut self) -> Result<Vec<Action>, Failure> {
        let unnamed = |why: &str| Failure::Rejected(format!("the program did not name its actions: {why}"));
        let reply = self.ask(Request::Actions).await.map_err(|failure| unnamed(failure.message()))?;
        let actions = actions::parse(reply.value.unwrap_or_default()).map_err(|why| unnamed(&why))?;
        self.pool.has_actions.get_or_init(|| ());
        Ok(actions)
    }

    async fn create(&mut self, doc: &str) -> Result<(), Failure> {
        if self.pool.has_actions.get().is_some() {
            self.ask(Request::Create(doc)).await?;
        }
        Ok(())
    }

    fn take_reply(&mut self) -> LastReply {
        std::mem::take(&mut self.last_reply)
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        Ok(self.ask(Request::Operation(doc, None)).await?.value.unwrap_or_default())
    }

    fn survives(&self, _: &Failure) -> bool {
        self.child.is_some()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut idle = self.pool.idle();
        if self.is_healthy && idle.url == self.url {
            idle.children.extend(self.child.take());
        }
    }
}
