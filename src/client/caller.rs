//! One client as an application would use it: with timeouts, retries and reconnection.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Ack, Action, Answer, Call, Client, Failure, Gate, LastReply, OnConflict, Settings, Target, Write,
};
use crate::history::{Change, Completion, Order, Outcome};
use crate::support::secret::scrub;

/// Four copies of an add would look like one add of the next amount.
const MOST_UNKNOWN_ATTEMPTS: u32 = 3;

/// About a second of refused connections.
const MOST_ATTEMPTS_IN_OUTAGE: u32 = 50;

/// Keeps a client whose server is down from spinning through the plan.
const RECONNECT_PAUSE: Duration = Duration::from_millis(20);

/// Well within what a history can hold.
const DEEPEST_DOCUMENT: usize = 64;

pub struct Caller {
    target: Arc<dyn Target>,
    gate: Arc<dyn Gate>,
    settings: Settings,
    /// Ends retrying.
    stop: CancellationToken,
    jitter: ChaCha8Rng,
    client: Option<Box<dyn Client>>,
    /// Why the last write was not acknowledged, if it was not.
    pub last_failure: Option<Failure>,
    /// Absent if the last request timed out.
    last_reply: Option<LastReply>,
    /// If the gate listens: how each part of each read or action ended, since they were last taken.
    pub answers: Vec<Answer>,
}

/// Runs one request on the caller's client. The client is taken out meanwhile, so that a request
/// which times out or is dropped takes its connection with it.
macro_rules! request {
    ($caller:ident, $client:ident => $request:expr) => {{
        $caller.last_reply = Some(LastReply::default());
        let mut $client = $caller.take_client().await?;
        let limit = $caller.settings.timeout;
        $caller.last_reply = None;
        let result = timeout(limit, $request).await.map_err(|_| Failure::Unknown(no_reply(limit)))?;
        $caller.last_reply = Some($client.take_reply());
        if result.as_ref().err().is_none_or(|failure| $client.survives(failure)) {
            $caller.client = Some($client);
        }
        result
    }};
}

impl Caller {
    pub fn new(
        target: Arc<dyn Target>,
        gate: Arc<dyn Gate>,
        settings: Settings,
        stop: CancellationToken,
        seed: u64,
    ) -> Self {
        Self {
            target,
            gate,
            settings,
            stop,
            jitter: ChaCha8Rng::seed_from_u64(seed),
            client: None,
            last_failure: None,
            last_reply: None,
            answers: Vec::new(),
        }
    }

    pub async fn connect(&mut self) -> Result<(), Failure> {
        self.client = Some(self.take_client().await?);
        Ok(())
    }

    /// How long the service has asked it to wait.
    pub fn pause(&self) -> Duration {
        self.client.as_ref().map_or(Duration::ZERO, |client| client.pause())
    }

    async fn take_client(&mut self) -> Result<Box<dyn Client>, Failure> {
        if !self.pause().is_zero() {
            self.stop.run_until_cancelled(sleep(self.pause())).await;
        }
        if let Some(client) = self.client.take() {
            return Ok(client);
        }
        let limit = self.target.time_to_connect(self.settings.timeout);
        let reason = match timeout(limit, self.target.connect(self.gate.clone())).await {
            Ok(Ok(client)) => return Ok(client),
            Ok(Err(failure @ Failure::BadGuard(_))) => return Err(failure),
            Ok(Err(failure)) => failure.message().to_owned(),
            Err(_) => no_reply(limit),
        };
        sleep(RECONNECT_PAUSE).await;
        Err(Failure::Rejected(format!("could not connect: {reason}")))
    }

    pub async fn create(&mut self, doc: &str) -> Result<(), Failure> {
        request!(self, client => client.create(doc))?;
        self.settle().await;
        Ok(())
    }

    pub async fn actions(&mut self) -> Result<Vec<Action>, Failure> {
        request!(self, client => client.actions())
    }

    pub async fn try_read(&mut self, doc: &str) -> Result<Value, Failure> {
        let mut found = request!(self, client => client.read(doc))?;
        if is_deeper_than(&found, DEEPEST_DOCUMENT) {
            return Err(Failure::Unknown(format!(
                "the document is nested over {DEEPEST_DOCUMENT} levels deep"
            )));
        }
        self.settings.read_back.restore(doc, &mut found);
        Ok(found)
    }

    async fn attempt(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        request!(self, client => client.write(write))
    }

    /// An error means that the guard file is at fault.
    pub async fn read(&mut self, doc: &str) -> Result<Completion> {
        let completion = match self.try_read(doc).await {
            Ok(value) => Completion { value: Some(value), ..Completion::new(Outcome::Ok) },
            Err(failure) => unacknowledged(&failure, failure.may_have_landed())?,
        };
        self.note_answer(&completion);
        Ok(completion)
    }

    /// Sends a write, or each part of an action. An error means that the guard file is at fault.
    pub async fn write(&mut self, write: Write<'_>) -> Result<Completion> {
        let Change::Act { action, racer, part: only } = write.change else { return self.send(write).await };
        if Call::new(action, *racer).is_read() {
            return self.read(write.doc).await;
        }
        let mut part = only.unwrap_or(0);
        loop {
            let change = Change::Act { action: action.clone(), racer: *racer, part: Some(part) };
            let completion = self.send(Write { change: &change, ..write }).await?;
            self.note_answer(&completion);
            let is_partial = self.last_reply.as_ref().is_some_and(|reply| reply.is_partial);
            match completion.outcome {
                Outcome::Ok if is_partial && only.is_none() => part += 1,
                // Its earlier parts have had their effect.
                Outcome::Fail if part > 0 => return Ok(Completion { outcome: Outcome::Info, ..completion }),
                Outcome::Ok | Outcome::Fail | Outcome::Info => return Ok(completion),
            }
        }
    }

    fn note_answer(&mut self, completion: &Completion) {
        if self.gate.listens() {
            let reply = self.last_reply.clone().unwrap_or_default();
            self.answers.push(Answer::new(completion, &reply, self.last_reply.is_none()));
        }
    }

    /// Attempts one request as often as the settings allow.
    async fn send(&mut self, write: Write<'_>) -> Result<Completion> {
        self.settings.read_back.remember(write.doc, write.change);
        let restamped = self.restamped(write.change);
        let write = Write { change: restamped.as_ref().unwrap_or(write.change), ..write };
        let (mut attempts, mut unknown) = (0, 0);
        self.last_failure = None;
        let completion = loop {
            attempts += 1;
            let failure = match self.attempt(write).await {
                Ok(Ack { applied, saw }) => {
                    self.settle().await;
                    // An earlier attempt may be the one that won, and what it read is not known.
                    let saw = saw.filter(|_| unknown == 0);
                    break Completion { applied, saw, ..Completion::new(Outcome::Ok) };
                }
                Err(failure) => failure,
            };
            unknown += u32::from(failure.may_have_landed());
            let wants_another = match failure {
                Failure::Conflict(_) => self.settings.on_conflict() == OnConflict::Retry,
                Failure::Unknown(_) => self.settings.retry_unknown && unknown < MOST_UNKNOWN_ATTEMPTS,
                // The outage that swallowed the reply may refuse the next connection too.
                Failure::Rejected(_) => {
                    self.settings.retry_unknown && unknown > 0 && attempts < MOST_ATTEMPTS_IN_OUTAGE
                }
                _ => false,
            };
            if !wants_another || !self.settings.allows_another(attempts) || self.stop.is_cancelled() {
                break unacknowledged(self.last_failure.insert(failure), unknown > 0)?;
            }
            self.back_off(attempts).await;
        };
        Ok(Completion { attempts: (attempts > 1).then_some(attempts), ..completion })
    }

    /// By arrival, a patch's timestamp is the time at which it is sent.
    fn restamped(&self, change: &Change) -> Option<Change> {
        let (Change::Patch { value, .. }, Some(Order::Arrival)) = (change, self.settings.order) else {
            return None;
        };
        let unit = self.settings.time_unit.micros();
        Some(Change::Patch {
            ts: jiff::Timestamp::now().as_microsecond() / unit * unit,
            value: value.clone(),
        })
    }

    /// Whether the last write met a conflict that stops its sender.
    pub fn must_stop(&self) -> bool {
        matches!(self.last_failure, Some(Failure::Conflict(_)))
            && self.settings.on_conflict() == OnConflict::Stop
    }

    async fn back_off(&mut self, attempts: u32) {
        let full = self.settings.backoff * (1 << (attempts - 1).min(6));
        let wait = if self.settings.jitter { full.mul_f64(self.jitter.random()) } else { full };
        if wait.is_zero() {
            // A client that never waits on anything must not starve the others.
            tokio::task::consume_budget().await;
        } else {
            self.stop.run_until_cancelled(sleep(wait)).await;
        }
    }

    /// A write counts as open until it has had time to be stored.
    async fn settle(&mut self) {
        if !self.settings.settle.is_zero() {
            sleep(self.settings.settle).await;
        }
    }
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let is_too_deep = |inner| levels == 0 || is_deeper_than(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(members) => members.values().any(is_too_deep),
        _ => false,
    }
}

fn no_reply(limit: Duration) -> String {
    format!("no reply within {}", humantime::format_duration(limit))
}

fn unacknowledged(failure: &Failure, may_have_landed: bool) -> Result<Completion> {
    let error = scrub(failure.message());
    if let Failure::BadGuard(_) = failure {
        return Err(anyhow!(error));
    }
    let outcome = if may_have_landed { Outcome::Info } else { Outcome::Fail };
    Ok(Completion { error: Some(error), ..Completion::new(outcome) })
}
