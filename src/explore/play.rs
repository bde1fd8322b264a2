//! One run of a case, a move at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio_util::task::AbortOnDropHandle;

use super::case::{Case, Move};
use super::scheduler::{Event, READER, Scheduler, Trial};
use crate::client::{Caller, Failure, Write};
use crate::driver::shifted;
use crate::history::{Change, History, Recorder};
use crate::model::check;

/// More steps than any write takes.
const FREE_RUN: usize = 1 << 20;

/// How long to ask the server without a pause whether a step waits. Timers are too coarse for that.
const EAGER: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Idle,
    AtGate,
    Running,
    /// The server says that it waits for a lock.
    Blocked,
    Done,
}

pub struct Play<'s, 'a> {
    scheduler: &'s mut Scheduler<'a>,
    case: Case,
    doc: Arc<str>,
    origin: i64,
    creation: usize,
    recorder: Arc<Recorder>,
    /// By place: the reader's, then each write's.
    states: Vec<State>,
    tasks: Vec<AbortOnDropHandle<()>>,
}

impl<'s, 'a> Play<'s, 'a> {
    /// Makes a fresh document. The case's own schedule is left to the caller.
    pub async fn begin(scheduler: &'s mut Scheduler<'a>, case: &Case) -> Result<Self> {
        scheduler.cast(case.writes.len()).await?;
        let doc: Arc<str> = scheduler.ids.next().into();
        let reader = scheduler.actors[READER].caller.as_mut().context("the reader is busy")?;
        reader.create(&doc).await.map_err(Failure::into_error)?;
        let case = Case {
            schedule: Vec::new(),
            holds_commit: case.holds_commit && scheduler.can_hold_commit(),
            writes: case.writes.clone(),
        };
        let creation = scheduler.log.lock().len();
        let (origin, states) =
            (scheduler.clock.origin() + scheduler.shift, vec![State::Idle; case.writes.len() + 1]);
        Ok(Self {
            scheduler,
            case,
            doc,
            origin,
            creation,
            recorder: Arc::new(Recorder::in_memory()),
            states,
            tasks: Vec::new(),
        })
    }

    fn can_move(&self, write: usize) -> bool {
        matches!(self.states.get(write.saturating_add(1)), Some(State::Idle | State::AtGate))
    }

    /// The writes that can take a step. It is empty only when all have ended.
    pub async fn movable(&mut self) -> Result<Vec<usize>> {
        loop {
            let movable: Vec<usize> =
                (0..self.case.writes.len()).filter(|write| self.can_move(*write)).collect();
            if !movable.is_empty() || !self.states.contains(&State::Blocked) {
                return Ok(movable);
            }
            // All that are left wait for each other: the server breaks the deadlock, or a timeout does.
            self.next_event().await?;
            self.settle().await?;
        }
    }

    /// Makes a move if it can be made, and says whether all that it did was to read without a lock.
    pub async fn make(&mut self, step: Move) -> Result<bool> {
        let sent_before = self.scheduler.log.lock().len();
        match step {
            Move::Step(write) if self.can_move(write) => self.step(write).await?,
            Move::Finish(write) => {
                while self.can_move(write) {
                    self.step(write).await?;
                }
            }
            Move::Read if self.states[READER] != State::Blocked => {
                self.case.schedule.push(step);
                self.release(READER, 0);
                self.settle().await?;
            }
            Move::Burst => {
                self.case.schedule.push(step);
                (1..self.states.len()).for_each(|place| self.release(place, FREE_RUN));
                self.drain().await?;
            }
            Move::Step(_) | Move::Read => {}
        }
        let log = self.scheduler.log.lock();
        let sent = &log[sent_before..];
        Ok(!sent.is_empty() && sent.iter().all(|exchange| exchange.sent.is_plain_read && !exchange.waited))
    }

    async fn step(&mut self, write: usize) -> Result<()> {
        self.release(write + 1, 1);
        self.settle().await?;
        let schedule = &mut self.case.schedule;
        if self.states[write + 1] == State::Done {
            while schedule.pop_if(|last| *last == Move::Step(write)).is_some() {}
            schedule.push(Move::Finish(write));
        } else {
            schedule.push(Move::Step(write));
        }
        Ok(())
    }

    /// Finishes the writes, takes the final read, and judges.
    pub async fn end(mut self) -> Result<Trial> {
        while let Some(write) = self.movable().await?.first() {
            self.make(Move::Finish(*write)).await?;
        }
        self.release(READER, 0);
        self.drain().await?;
        let history = self.recorder.bytes();
        let findings = check(&History::parse("a schedule's history", &history)?, &self.scheduler.options)?;
        let exchanges = std::mem::take(&mut *self.scheduler.log.lock());
        Ok(Trial { case: self.case, findings, exchanges, creation: self.creation, history })
    }

    /// Lets a client take so many steps, and starts its request if it has none.
    fn release(&mut self, place: usize, steps: usize) {
        let actor = &mut self.scheduler.actors[place];
        let gate = actor.gate.clone();
        match (self.states[place], actor.caller.take()) {
            (State::Done, caller) if place != READER => return actor.caller = caller,
            (_, None) => gate.permits.add_permits(steps),
            (_, Some(mut caller)) => {
                gate.permits.forget_permits(usize::MAX);
                gate.permits.add_permits(steps);
                gate.holds_commit.store(self.case.holds_commit, Ordering::Relaxed);
                gate.requests.fetch_add(1, Ordering::Relaxed);
                let change = place.checked_sub(1).map(|write| {
                    // A redelivered copy is the same request as its original.
                    let request = self
                        .case
                        .writes
                        .iter()
                        .position(|other| *other == self.case.writes[write])
                        .unwrap_or(write);
                    (shifted(self.case.writes[write].clone(), self.origin), request as u32)
                });
                let (recorder, doc) = (self.recorder.clone(), self.doc.clone());
                recorder.invoke(place, &doc, change.as_ref().map(|(change, _)| change));
                self.tasks.push(AbortOnDropHandle::new(tokio::spawn(async move {
                    let result = request(&mut caller, &doc, change)
                        .await
                        .map(|completion| recorder.complete(place, &completion));
                    gate.tell(Event::Ended(caller, result));
                })));
            }
        }
        self.states[place] = State::Running;
    }

    /// Waits until each client is at its gate, has ended, or waits for a lock.
    async fn settle(&mut self) -> Result<()> {
        // A move may have freed a lock, so those that waited are asked about again.
        self.doubt_blocks();
        let mut since = Instant::now();
        while let Some(place) = self.states.iter().position(|state| *state == State::Running) {
            let is_alone =
                self.states.iter().filter(|state| !matches!(state, State::Idle | State::Done)).count() == 1;
            let expects_locks = self.case.holds_commit
                || self.scheduler.subject.program().is_some_and(|program| program.has_transaction());
            let patience = match (is_alone, expects_locks) {
                (true, _) => Duration::MAX,
                (false, true) if since.elapsed() < EAGER => Duration::ZERO,
                (false, true) => Duration::from_millis(1),
                // Such a guard can still take a lock for its session.
                (false, false) => Duration::from_millis(20),
            };
            let event = if patience.is_zero() {
                // The thread that runs the step may be queued on this very core.
                std::thread::yield_now();
                tokio::task::yield_now().await;
                self.scheduler.events.try_recv().ok()
            } else {
                tokio::time::timeout(patience, self.scheduler.events.recv()).await.ok().flatten()
            };
            let session = self.scheduler.actors[place].gate.session.load(Ordering::Relaxed);
            if let Some(event) = event {
                self.take(event)?;
                self.doubt_blocks();
                since = Instant::now();
            } else if self.scheduler.target.is_blocked(session).await.map_err(Failure::into_error)?
                && self.scheduler.events.is_empty()
            {
                self.states[place] = State::Blocked;
                self.scheduler.log.amend(place, |exchange| exchange.waited = true);
            }
        }
        Ok(())
    }

    fn doubt_blocks(&mut self) {
        self.states
            .iter_mut()
            .filter(|state| **state == State::Blocked)
            .for_each(|state| *state = State::Running);
    }

    /// Waits for every request that is under way to end.
    async fn drain(&mut self) -> Result<()> {
        while self.states.iter().any(|state| !matches!(state, State::Idle | State::Done)) {
            self.next_event().await?;
        }
        Ok(())
    }

    async fn next_event(&mut self) -> Result<()> {
        let event = self.scheduler.events.recv().await.context("the scheduler is gone")?;
        self.take(event)
    }

    fn take(&mut self, (place, event): (usize, Event)) -> Result<()> {
        match event {
            Event::AtGate => self.states[place] = State::AtGate,
            Event::Ended(caller, result) => {
                self.scheduler.actors[place].caller = Some(caller);
                self.states[place] = State::Done;
                result?;
            }
        }
        Ok(())
    }
}

async fn request(
    caller: &mut Caller,
    doc: &str,
    write: Option<(Change, u32)>,
) -> Result<crate::history::Completion> {
    match write {
        Some((change, request)) => caller.write(Write { doc, change: &change, request }).await,
        None => caller.read(doc).await,
    }
}
