//! The connections that schedules are played on: one for each write, and one for reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::case::Case;
use super::play::Play;
use crate::check::{AnomalyKind, Findings};
use crate::client::{Attempts, Caller, DocIds, Failure, Gate, OnConflict, Sent, Settings, Target, Turn};
use crate::driver::Clock;
use crate::guard::CompiledGuard;
use crate::model;
use crate::suite::subject::Subject;

/// The place of the client that creates and reads. Write `n` has place `n + 1`.
pub(super) const READER: usize = 0;

/// Each conflict takes another write's success, so only a guard that conflicts with itself gets here.
const MOST_ATTEMPTS: u32 = 8;

/// A statement that was sent during a trial.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub place: usize,
    /// Counts the requests from that place in the trial, from 0. Only the reader has several.
    pub request: usize,
    pub sent: Sent,
    pub result: String,
    pub waited: bool,
}

impl Exchange {
    pub fn outcome(&self) -> String {
        if self.waited { format!("waits for a lock, then {}", self.result) } else { self.result.clone() }
    }
}

/// One case, run once on a fresh document and judged.
pub struct Trial {
    /// With the moves as they were really made.
    pub(super) case: Case,
    pub findings: Findings,
    pub(super) exchanges: Vec<Exchange>,
    /// How many of the exchanges made the document.
    pub(super) creation: usize,
    pub history: Vec<u8>,
}

impl Trial {
    pub fn fails(&self) -> bool {
        !self.findings.violating_docs.is_empty()
    }

    /// Whether the absence of a violation means anything.
    pub fn is_conclusive(&self) -> bool {
        let evidence = &self.findings.evidence;
        evidence.acknowledged_writes > 0
            && evidence.docs_without_final_read == 0
            && evidence.unknown_writes == 0
    }
}

pub(super) enum Event {
    AtGate,
    /// The error says that the guard file is at fault.
    Ended(Box<Caller>, Result<()>),
}

/// Holds one client at each step until the schedule lets it go.
pub(super) struct StepGate {
    place: usize,
    pub permits: Semaphore,
    pub session: AtomicU64,
    pub holds_commit: AtomicBool,
    /// How many have begun in this trial.
    pub requests: AtomicUsize,
    events: mpsc::UnboundedSender<(usize, Event)>,
    log: Arc<Log>,
}

#[derive(Default)]
pub(super) struct Log(Mutex<Vec<Exchange>>);

impl Log {
    pub fn lock(&self) -> MutexGuard<'_, Vec<Exchange>> {
        self.0.lock()
    }

    pub fn amend(&self, place: usize, change: impl FnOnce(&mut Exchange)) {
        self.lock().iter_mut().rfind(|exchange| exchange.place == place).map(change);
    }
}

impl StepGate {
    pub fn tell(&self, event: Event) {
        // Nobody listens once a play has been abandoned.
        self.events.send((self.place, event)).ok();
    }
}

#[async_trait]
impl Gate for StepGate {
    async fn before(&self, _: Turn) -> Result<(), Failure> {
        if self.permits.available_permits() == 0 {
            self.tell(Event::AtGate);
        }
        self.permits.acquire().await?.forget();
        Ok(())
    }

    fn holds_commit(&self) -> bool {
        self.holds_commit.load(Ordering::Relaxed)
    }

    fn connected(&self, session: u64) {
        self.session.store(session, Ordering::Relaxed);
    }

    fn listens(&self) -> bool {
        true
    }

    fn sent(&self, sent: Sent) {
        let request = self.requests.load(Ordering::Relaxed).saturating_sub(1);
        self.log.lock().push(Exchange {
            place: self.place,
            request,
            sent,
            result: "no reply".to_owned(),
            waited: false,
        });
    }

    fn received(&self, result: String) {
        self.log.amend(self.place, |exchange| exchange.result = result);
    }
}

pub(super) struct Actor {
    pub gate: Arc<StepGate>,
    /// Absent while its request runs.
    pub caller: Option<Box<Caller>>,
}

pub struct Scheduler<'a> {
    pub(super) subject: &'a Subject,
    pub(super) target: Arc<dyn Target>,
    pub(super) options: model::Options,
    pub(super) ids: Arc<DocIds>,
    pub(super) clock: Clock,
    /// Added to every timestamp.
    pub(super) shift: i64,
    /// Searches end at the next trial once this is cancelled.
    pub(super) stop: CancellationToken,
    pub(super) actors: Vec<Actor>,
    pub(super) events: mpsc::UnboundedReceiver<(usize, Event)>,
    pub(super) log: Arc<Log>,
    /// What each connection runs first.
    pub(super) session_steps: Vec<Sent>,
    sender: mpsc::UnboundedSender<(usize, Event)>,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        subject: &'a Subject,
        target: Arc<dyn Target>,
        ids: Arc<DocIds>,
        allow: &[AnomalyKind],
        stop: CancellationToken,
    ) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let options = model::Options { model: subject.model, allow: allow.to_vec(), ..Default::default() };
        let (clock, shift, actors, log, session_steps) = Default::default();
        Self { subject, target, options, ids, clock, shift, stop, actors, events, log, session_steps, sender }
    }

    /// Runs a case as its schedule says.
    pub(super) async fn run(&mut self, case: &Case) -> Result<Trial> {
        let mut play = Play::begin(self, case).await?;
        for step in &case.schedule {
            play.make(*step).await?;
        }
        play.end().await
    }

    /// Runs a case until it fails, at most so often.
    pub(super) async fn run_until_failure(&mut self, case: &Case, tries: usize) -> Result<Trial> {
        let mut trial = self.run(case).await?;
        for _ in 1..tries {
            if trial.fails() || self.stop.is_cancelled() {
                break;
            }
            trial = self.run(case).await?;
        }
        Ok(trial)
    }

    /// Whether a guard's own steps are all there is, so that an order of them decides the outcome.
    pub(super) fn sees_every_step(&self) -> bool {
        self.subject.program().is_some_and(|program| program.dialect.database().is_some())
    }

    pub(super) fn can_hold_commit(&self) -> bool {
        self.subject.program().is_some_and(CompiledGuard::is_single_statement)
    }

    /// Makes sure that the reader and so many writers are connected and idle.
    pub(super) async fn cast(&mut self, writes: usize) -> Result<()> {
        while self.events.try_recv().is_ok() {}
        for place in 0..=writes {
            if self.actors.len() == place {
                let (events, log) = (self.sender.clone(), self.log.clone());
                let gate = StepGate {
                    place,
                    permits: Semaphore::new(0),
                    session: 0.into(),
                    holds_commit: false.into(),
                    requests: 0.into(),
                    events,
                    log,
                };
                self.actors.push(Actor { gate: Arc::new(gate), caller: None });
            }
            let settings = self.settings();
            let Actor { gate, caller } = &mut self.actors[place];
            gate.requests.store(0, Ordering::Relaxed);
            let new =
                || Box::new(Caller::new(self.target.clone(), gate.clone(), settings, self.stop.clone(), 0));
            self.log.lock().clear();
            caller.get_or_insert_with(new).connect().await.map_err(Failure::into_error)?;
            let opening = std::mem::take(&mut *self.log.lock());
            if !opening.is_empty() {
                self.session_steps = opening.into_iter().map(|exchange| exchange.sent).collect();
            }
        }
        Ok(())
    }

    fn settings(&self) -> Settings {
        let own = &self.subject.settings;
        let attempts = match own.attempts {
            Some(Attempts::AtMost(limit)) => limit.min(MOST_ATTEMPTS),
            _ => MOST_ATTEMPTS,
        };
        Settings {
            on_conflict: Some(if own.on_conflict() == OnConflict::Retry {
                OnConflict::Retry
            } else {
                OnConflict::Report
            }),
            attempts: Some(Attempts::AtMost(attempts)),
            // The schedule decides when a retry comes, and a write's time includes its waits for a turn.
            backoff: Duration::ZERO,
            timeout: own.timeout.max(Duration::from_secs(5)),
            ..own.clone()
        }
    }
}
