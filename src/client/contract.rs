//! The client trait, and the target that hands out clients.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::{Act, Action, Gate, LastReply};
use crate::history::Change;
use crate::support::exit::Unreachable;
use crate::support::secret::scrub;

/// One request to change a document.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Write<'a> {
    /// The document's id. No id is used twice.
    pub doc: &'a str,
    /// The patch with its timestamp, or the amount to add.
    pub change: &'a Change,
    /// Numbers the document's requests. Retries and redelivered copies keep the number.
    pub request: u32,
}

/// What an acknowledged write reports besides its success.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ack {
    /// `Some(false)` if the guard dismissed the write as stale.
    pub applied: Option<bool>,
    /// The counter value that this attempt read. Without it, a missed conflict cannot be seen.
    pub saw: Option<i64>,
}

/// Why a request was not acknowledged. `?` gives [`Failure::Unknown`], which never causes a false alarm.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// No effect, because another writer came first. The conflict policy may try again.
    Conflict(String),
    /// Certainly no effect.
    NoEffect(String),
    /// No effect, and a sign of a wrong set-up: bad syntax, a refused login, no connection.
    Rejected(String),
    /// The write may land at any later time, or never.
    Unknown(String),
    /// Like `Unknown`, but the service has said that it will store the write later.
    #[doc(hidden)]
    Deferred(String),
    /// The guard file is at fault, so the run cannot go on.
    #[doc(hidden)]
    BadGuard(String),
}

impl Failure {
    pub(crate) fn message(&self) -> &str {
        let (Self::Conflict(message)
        | Self::NoEffect(message)
        | Self::Rejected(message)
        | Self::Unknown(message)
        | Self::Deferred(message)
        | Self::BadGuard(message)) = self;
        message
    }

    /// For a failure that ends a cell before it has begun.
    pub(crate) fn into_error(self) -> anyhow::Error {
        let message = scrub(self.message());
        if matches!(self, Self::BadGuard(_)) { anyhow::anyhow!(message) } else { Unreachable(message).into() }
    }

    pub(crate) fn may_have_landed(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::Deferred(_) | Self::BadGuard(_))
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Unknown(format!("{:#}", error.into()))
    }
}

/// One connection to the code under test. It has one request open at a time.
#[async_trait]
pub trait Client: Send {
    /// Makes an empty document, or a counter at 0. Leave it out if the first write does that.
    async fn create(&mut self, _doc: &str) -> Result<(), Failure> {
        Ok(())
    }

    /// Makes one attempt at a write. The actions model has no use for it.
    async fn write(&mut self, _write: Write<'_>) -> Result<Ack, Failure> {
        Err(Failure::Rejected(
            "the client has no `write`; one with `actions` needs `Model::Actions`".to_owned(),
        ))
    }

    /// For the actions model: all that [`act`](Self::act) can do.
    async fn actions(&mut self) -> Result<Vec<Action>, Failure> {
        Ok(Vec::new())
    }

    /// Makes one attempt at an action. Return `Value::Null`, or a part of the reply that must fit a serial
    /// order too, such as a ticket's number. A refusal is [`Failure::NoEffect`].
    async fn act(&mut self, _act: Act<'_>) -> Result<Value, Failure> {
        Err(Failure::Rejected("the client has `actions`, but no `act`".to_owned()))
    }

    /// What the request that has just ended was told. A client that wraps another passes this on.
    #[doc(hidden)]
    fn take_reply(&mut self) -> LastReply {
        LastReply::default()
    }

    /// Returns the document's properties or the counter's value, or `null` if there is no document.
    async fn read(&mut self, doc: &str) -> Result<Value, Failure>;

    /// Whether this client can go on after the failure. If not, a new one takes its place.
    fn survives(&self, failure: &Failure) -> bool {
        !failure.may_have_landed()
    }

    /// How long the service has asked this client to wait before its next request.
    fn pause(&self) -> Duration {
        Duration::ZERO
    }
}

/// The smallest part of a request that can be held back on its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StepKind {
    #[default]
    WholeRequest,
    HttpCall,
    Statement,
}

/// How a target's requests divide into steps. It is all that the explorer knows of what it tests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Steps {
    pub kind: StepKind,
    /// Nothing races outside the steps, so their order decides the outcome.
    pub decide_outcome: bool,
    /// A write of one statement can run in a transaction, with its COMMIT as a step.
    pub can_hold_commit: bool,
    /// Locks outlast a step, so another step may well have to wait.
    pub hold_locks: bool,
    /// A proxy can make finer steps of the statements that the target sends to its database.
    pub has_proxy: bool,
}

impl Steps {
    /// Whether one request can be held back halfway, while another goes on.
    pub fn can_interleave(self) -> bool {
        self.kind != StepKind::WholeRequest || self.has_proxy
    }
}

/// What a proxy saw of a case whose requests ran in turn.
#[derive(Clone, Copy, Debug)]
pub struct Rehearsed {
    /// A read takes several statements.
    pub read_has_steps: bool,
    /// Some write commits by itself, and that commit can be made a step.
    pub can_hold_commit: bool,
}

/// Something under test that is set up and ready for clients.
#[async_trait]
pub trait Target: Send + Sync {
    async fn connect(&self, gate: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure>;

    /// How long `connect` may take, where a request may take `timeout`.
    fn time_to_connect(&self, timeout: Duration) -> Duration {
        timeout
    }

    /// How far the server's clock is ahead of this machine's.
    fn clock_lead(&self) -> Duration {
        Duration::ZERO
    }

    fn server_version(&self) -> Option<String> {
        None
    }

    fn steps(&self) -> Steps {
        Steps::default()
    }

    /// Until `end_rehearsal`, a case's requests run in turn, for a proxy to learn which statements are steps.
    async fn begin_rehearsal(&self) {}

    /// The error says why the case's statements cannot be ordered.
    fn end_rehearsal(&self) -> Result<Rehearsed, String> {
        Err("no proxy stands before its database".to_owned())
    }

    /// Asks the server whether the session that a gate was told of is waiting for a lock.
    async fn is_blocked(&self, _session: u64) -> Result<bool, Failure> {
        Ok(false)
    }

    /// Ends when it is worth asking `is_blocked` without delay, if the target can tell.
    async fn until_likely_blocked(&self, _session: u64) {
        std::future::pending().await
    }

    /// Removes what was set up, and nothing else.
    async fn close(&self) -> Result<(), Failure> {
        Ok(())
    }
}
