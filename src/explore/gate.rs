//! Holds a client before each of its steps, and logs what it sends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Semaphore, mpsc};

use crate::client::{Caller, Failure, Gate, Role, Sent, Turn};

/// A statement that was sent during a trial.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub place: usize,
    /// Counts the requests from that place in the trial, from 0. Only the reader has several.
    pub request: usize,
    pub sent: Sent,
    pub result: String,
    pub waited: bool,
    pub is_answered: bool,
    /// It met a conflict, and so only read.
    pub was_refused: bool,
}

impl Exchange {
    pub fn outcome(&self) -> String {
        if self.waited { format!("waits for a lock, then {}", self.result) } else { self.result.clone() }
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
    pub holds_reads: AtomicBool,
    pub role: Mutex<Role>,
    /// In this trial.
    pub was_stuck: AtomicBool,
    pub has_unheld: AtomicBool,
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

    /// Changes the last that a place has sent itself, or that the service has sent for it, if that awaits its result.
    pub fn amend(&self, place: usize, by_service: bool, change: impl FnOnce(&mut Exchange)) {
        let mut log = self.lock();
        let last = log
            .iter_mut()
            .rfind(|exchange| exchange.place == place && exchange.sent.by_service == by_service);
        last.filter(|exchange| !exchange.is_answered).map(change);
    }
}

impl StepGate {
    pub fn new(place: usize, events: mpsc::UnboundedSender<(usize, Event)>, log: Arc<Log>) -> Self {
        let (session, holds_commit, holds_reads, role, was_stuck, has_unheld, requests) = Default::default();
        Self {
            place,
            permits: Semaphore::new(0),
            session,
            holds_commit,
            holds_reads,
            role,
            was_stuck,
            has_unheld,
            requests,
            events,
            log,
        }
    }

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

    fn holds_reads(&self) -> bool {
        self.holds_reads.load(Ordering::Relaxed)
    }

    fn role(&self) -> Role {
        *self.role.lock()
    }

    fn stuck(&self) {
        self.was_stuck.store(true, Ordering::Relaxed);
    }

    fn left_unheld(&self) {
        self.has_unheld.store(true, Ordering::Relaxed);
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
            is_answered: false,
            was_refused: false,
        });
    }

    fn received(&self, result: String) {
        self.log
            .amend(self.place, false, |exchange| (exchange.result, exchange.is_answered) = (result, true));
    }

    fn refused(&self) {
        let mut log = self.log.lock();
        let own = log.iter_mut().rfind(|exchange| exchange.place == self.place && !exchange.sent.by_service);
        own.into_iter().for_each(|exchange| exchange.was_refused = true);
    }

    fn service_received(&self, result: String) {
        self.log.amend(self.place, true, |exchange| (exchange.result, exchange.is_answered) = (result, true));
    }
}

/// A service's read that is repeated, with no other request's step in between, shows nothing new.
pub(super) fn without_repeated_reads(exchanges: Vec<Exchange>) -> Vec<Exchange> {
    let mut kept: Vec<Exchange> = Vec::new();
    for exchange in exchanges {
        let Exchange { place, sent, .. } = &exchange;
        let mut unbroken = kept.iter().rev().take_while(|earlier| earlier.place == *place);
        if !(sent.by_service && sent.is_plain_read && unbroken.any(|earlier| earlier.sent == *sent)) {
            kept.push(exchange);
        }
    }
    kept
}
