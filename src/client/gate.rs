//! The seam before each step of a write, where pauses, schedules and faults come in.

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use super::Failure;

/// The step that a write is about to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Counts from 0 in each attempt. The first includes the BEGIN, if there is one.
    Statement(usize),
    Commit,
}

/// A statement or request as people may see it: no secret is in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sent {
    pub statement: String,
    pub params: Vec<Value>,
    /// The same with its values written out, for the database's own shell.
    pub script: Option<String>,
    /// It neither writes nor locks, so its order among others like it cannot matter.
    pub is_plain_read: bool,
    /// The service sent it to its database, while it worked on a request.
    pub by_service: bool,
    /// Where in the service's code, if the statement says.
    pub source: Option<String>,
}

/// What a proxy does with the statements that a service sends for a client's request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It forwards them.
    #[default]
    Unordered,
    /// It keeps them apart from the racers', and holds none back.
    Bystander,
    /// They are the request's steps.
    Racer,
}

#[async_trait]
pub trait Gate: Send + Sync {
    /// Holds a write until it may take its next step. An error cuts the connection there.
    async fn before(&self, _turn: Turn) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether a write of one SQL statement is to run in a transaction, so that its COMMIT is a turn.
    fn holds_commit(&self) -> bool {
        false
    }

    /// Whether the steps of a read wait at the gate too.
    fn holds_reads(&self) -> bool {
        false
    }

    fn role(&self) -> Role {
        Role::Unordered
    }

    /// Tells that the request got stuck in the service, where no schedule reaches.
    fn stuck(&self) {}

    /// Tells that the request has so many statements that one which matters was not made a step.
    fn left_unheld(&self) {}

    /// Tells which session on the server this gate's client has.
    fn connected(&self, _session: u64) {}

    /// Whether to call `sent` and `received`, which costs time.
    fn listens(&self) -> bool {
        false
    }

    fn sent(&self, _sent: Sent) {}

    fn received(&self, _result: String) {}

    /// Tells that the last step met a conflict, changed nothing, and left no transaction open.
    fn refused(&self) {}

    /// The result of the last statement that was sent `by_service`.
    fn service_received(&self, _result: String) {}
}

/// A gate that is always open, and writes down what passes.
#[derive(Default)]
pub struct Transcript(Mutex<Vec<(Sent, String)>>);

impl Transcript {
    /// Each statement with its result, since the last call.
    pub fn take(&self) -> Vec<(Sent, String)> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Gate for Transcript {
    fn listens(&self) -> bool {
        true
    }

    fn sent(&self, sent: Sent) {
        self.0.lock().push((sent, "no reply".to_owned()));
    }

    fn received(&self, result: String) {
        if let Some(last) = self.0.lock().last_mut() {
            last.1 = result;
        }
    }
}
