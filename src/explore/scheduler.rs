//! The connections that schedules are played on: one for each write, and one for reads.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::case::Case;
use super::gate::{Event, Log, StepGate};
use crate::client::{
    Attempts, Caller, DocIds, Failure, OnConflict, Rehearsed, Sent, Settings, Steps, Target,
};
use crate::driver::Clock;

/// The place of the client that creates and reads. Racer `n` has place `n + 1`.
pub(super) const READER: usize = 0;

/// Each conflict takes another write's success, so only a guard that conflicts with itself gets here.
const MOST_ATTEMPTS: u32 = 8;

pub(super) struct Place {
    pub gate: Arc<StepGate>,
    /// Absent while its request runs.
    pub caller: Option<Box<Caller>>,
}

pub struct Scheduler {
    pub steps: Steps,
    /// Whether a read has been seen to take more than one step.
    pub read_has_steps: bool,
    /// How many creations, reads and actions it has sent.
    pub requests: u64,
    /// What each connection runs first.
    pub session_steps: Vec<Sent>,
    /// Once this is cancelled, no client tries again.
    pub stop: CancellationToken,
    pub(super) target: Arc<dyn Target>,
    pub(super) ids: Arc<DocIds>,
    pub(super) clock: Clock,
    /// Added to every timestamp.
    pub(super) shift: i64,
    pub(super) places: Vec<Place>,
    pub(super) events: mpsc::UnboundedReceiver<(usize, Event)>,
    pub(super) log: Arc<Log>,
    /// The last case that the proxy has seen run in turn, and what it saw.
    pub(super) rehearsal: Option<(Case, Result<Rehearsed, String>)>,
    pub(super) settings: Settings,
    sender: mpsc::UnboundedSender<(usize, Event)>,
}

impl Scheduler {
    pub fn new(
        target: Arc<dyn Target>,
        settings: &Settings,
        ids: Arc<DocIds>,
        stop: CancellationToken,
    ) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let (steps, settings) = (target.steps(), under_a_schedule(settings, target.steps()));
        let clock = Clock::of(&*target);
        let (shift, places, log, session_steps) = Default::default();
        Self {
            steps,
            read_has_steps: false,
            rehearsal: None,
            requests: 0,
            session_steps,
            stop,
            target,
            ids,
            clock,
            shift,
            places,
            events,
            log,
            settings,
            sender,
        }
    }

    /// What the proxy saw of the last case that was played by statement, or why that could not be done.
    pub fn rehearsed(&self) -> Option<&Result<Rehearsed, String>> {
        self.rehearsal.as_ref().map(|(_, seen)| seen)
    }

    /// Makes sure that the reader and so many racers are connected and idle.
    pub(super) async fn connect(&mut self, racers: usize) -> Result<()> {
        while self.events.try_recv().is_ok() {}
        for place in 0..=racers {
            if self.places.len() == place {
                let gate = Arc::new(StepGate::new(place, self.sender.clone(), self.log.clone()));
                self.places.push(Place { gate, caller: None });
            }
            let Place { gate, caller } = &mut self.places[place];
            gate.requests.store(0, Ordering::Relaxed);
            let new = || {
                Box::new(Caller::new(
                    self.target.clone(),
                    gate.clone(),
                    self.settings.clone(),
                    self.stop.clone(),
                    0,
                ))
            };
            self.log.lock().clear();
            caller.get_or_insert_with(new).connect().await.map_err(Failure::into_error)?;
            let opening = std::mem::take(&mut *self.log.lock());
            if !opening.is_empty() {
                self.session_steps = opening.into_iter().map(|exchange| exchange.sent).collect();
            }
        }
        Ok(())
    }
}

fn under_a_schedule(own: &Settings, steps: Steps) -> Settings {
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
        timeout: own.timeout.max(Duration::from_secs(if steps.has_proxy { 15 } else { 5 })),
        ..own.clone()
    }
}
