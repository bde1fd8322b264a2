//! One run of a case, a move at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio_util::task::AbortOnDropHandle;

use super::case::{Case, FEW_WRITES, Move};
use super::gate::{Event, Exchange, without_repeated_reads};
use super::scheduler::{Place, READER, Scheduler};
use crate::client::{Answer, Caller, Failure, Role, Write};
use crate::driver::shifted;
use crate::history::{Change, Recorder};

/// More steps than any write takes.
const FREE_RUN: usize = 1 << 20;

const CREATE_TRIES: usize = 3;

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

/// One case, run once on a fresh document.
#[derive(Clone)]
pub struct Played {
    /// With the moves as they were really made.
    pub case: Case,
    pub doc: Arc<str>,
    pub exchanges: Vec<Exchange>,
    /// How many of the exchanges made the document and gave it its prior state.
    pub creation: usize,
    /// How many of the later ones came before the burst, if there was one.
    pub burst: Option<usize>,
    /// A request got stuck in the service, so that others had to go first.
    pub was_stuck: bool,
    /// A request had so many statements that not all were steps.
    pub has_unheld: bool,
    /// In JSON Lines. An operation's `process` is its place: 0 for the reader, and then the racers.
    pub history: Vec<u8>,
    /// In the order in which the requests ended: the place of each, and how its parts ended if it is a read or an action.
    pub answers: Vec<(usize, Vec<Answer>)>,
}

impl Scheduler {
    /// Runs a case as its schedule says.
    pub async fn play(&mut self, case: &Case) -> Result<Played> {
        let mut play = Play::begin(self, case).await?;
        for step in &case.schedule {
            play.make(*step).await?;
        }
        play.end().await
    }

    /// Sends whole requests one at a time, each from the place that comes with it.
    pub async fn play_in_turn(&mut self, given: Vec<Change>, requests: &[(usize, Change)]) -> Result<Played> {
        let last_place = requests.iter().map(|(place, _)| *place).max().unwrap_or(READER);
        self.connect(last_place).await?;
        let mut play = Play::begin(self, &Case { given, ..Case::default() }).await?;
        play.states.resize(last_place + 1, State::Done);
        for (number, (place, change)) in requests.iter().enumerate() {
            play.start(*place, FREE_RUN, Some((change.clone(), number)));
            play.drain().await?;
        }
        play.end().await
    }

    /// One stray error must not end a search of thousands of requests.
    async fn fresh_document(&mut self) -> Result<Arc<str>> {
        let mut tries = 1;
        loop {
            let (doc, started) = (self.ids.next(), Instant::now());
            let reader = self.places[READER].caller.as_mut().context("the reader is busy")?;
            match reader.create(&doc).await {
                Ok(()) => return Ok(doc.into()),
                Err(_) if tries < CREATE_TRIES && started.elapsed() < self.settings.timeout => tries += 1,
                Err(failure) => return Err(failure.into_error()),
            }
            self.log.lock().clear();
        }
    }

    /// Reads a document whose play has ended.
    pub async fn read_again(&mut self, doc: &str) -> Result<Option<serde_json::Value>> {
        self.connect(0).await?;
        self.requests += 1;
        *self.places[READER].gate.role.lock() = Role::Unordered;
        let reader = self.places[READER].caller.as_mut().context("the reader is busy")?;
        Ok(reader.try_read(doc).await.ok())
    }
}

pub struct Play<'s> {
    scheduler: &'s mut Scheduler,
    case: Case,
    doc: Arc<str>,
    began: Instant,
    origin: i64,
    creation: usize,
    burst: Option<usize>,
    recorder: Arc<Recorder>,
    /// By place: the reader's, then each write's.
    states: Vec<State>,
    tasks: Vec<AbortOnDropHandle<()>>,
    answers: Vec<(usize, Vec<Answer>)>,
}

impl<'s> Play<'s> {
    /// Makes a fresh document. The case's own schedule is left to the caller.
    pub async fn begin(scheduler: &'s mut Scheduler, case: &Case) -> Result<Self> {
        let by_statement = case.by_statement && scheduler.steps.has_proxy && scheduler.rehearse(case).await?;
        let holds_commit = case.holds_commit && (by_statement || scheduler.steps.can_hold_commit);
        Self::open(scheduler, Case { holds_commit, by_statement, ..case.with_schedule([]) }).await
    }

    pub(super) async fn open(scheduler: &'s mut Scheduler, case: Case) -> Result<Self> {
        scheduler.connect(case.racers()).await?;
        for (place, Place { gate, .. }) in scheduler.places.iter().enumerate() {
            gate.was_stuck.store(false, Ordering::Relaxed);
            gate.has_unheld.store(false, Ordering::Relaxed);
            *gate.role.lock() = match (case.by_statement, place) {
                (false, _) => Role::Unordered,
                (true, READER) => Role::Bystander,
                (true, _) => Role::Racer,
            };
        }
        let (began, doc) = (Instant::now(), scheduler.fresh_document().await?);
        let recorder =
            Arc::new(Recorder::in_memory().judged_by(scheduler.settings.order.unwrap_or_default()));
        let mut play = Self {
            origin: scheduler.clock.origin() + scheduler.shift,
            scheduler,
            case: case.clone(),
            doc,
            began,
            creation: 0,
            burst: None,
            recorder,
            states: vec![State::Idle; case.racers() + 1],
            tasks: Vec::new(),
            answers: Vec::new(),
        };
        for (change, request) in case.given.iter().zip(case.writes.len()..) {
            play.start(READER, FREE_RUN, Some((change.clone(), request)));
            play.drain().await?;
        }
        play.creation = play.scheduler.log.lock().len();
        Ok(play)
    }

    pub fn is_by_statement(&self) -> bool {
        self.case.by_statement
    }

    fn can_move(&self, write: usize) -> bool {
        matches!(self.states.get(write.saturating_add(1)), Some(State::Idle | State::AtGate))
    }

    /// The writes that can take a step. It is empty only when all have ended.
    pub async fn movable(&mut self) -> Result<Vec<usize>> {
        loop {
            let movable: Vec<usize> = (0..self.case.racers()).filter(|write| self.can_move(*write)).collect();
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
                self.burst.get_or_insert(sent_before - self.creation);
                (1..self.states.len()).for_each(|place| self.release(place, FREE_RUN));
                self.drain().await?;
            }
            Move::Step(_) | Move::Read => {}
        }
        let log = self.scheduler.log.lock();
        // A service's statements stand for the call that they came from.
        let by_service = log[sent_before..].iter().any(|exchange| exchange.sent.by_service);
        let mut sent =
            log[sent_before..].iter().filter(|exchange| exchange.sent.by_service == by_service).peekable();
        // The smaller cases test whether a refusal really changes nothing.
        let trusts_refusals = self.case.writes.len() > FEW_WRITES;
        let is_plain = |exchange: &Exchange| {
            (exchange.sent.is_plain_read || exchange.was_refused && trusts_refusals) && !exchange.waited
        };
        Ok(by_service == self.case.by_statement && sent.peek().is_some() && sent.all(is_plain))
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

    /// Lets a racer run from its start to its end, with no other under way.
    pub(super) async fn run_alone(&mut self, racer: usize) -> Result<()> {
        self.release(racer + 1, FREE_RUN);
        self.drain().await
    }

    /// Finishes the racers, and takes the final read.
    pub async fn end(mut self) -> Result<Played> {
        while let Some(write) = self.movable().await?.first() {
            self.make(Move::Finish(*write)).await?;
        }
        let sent_before = self.scheduler.log.lock().len();
        self.release(READER, 0);
        self.drain().await?;
        let exchanges = std::mem::take(&mut *self.scheduler.log.lock());
        self.scheduler.read_has_steps |= exchanges.len() > sent_before + 1;
        let exchanges = without_repeated_reads(exchanges);
        self.scheduler.requests += 1 + self.answers.iter().map(|(_, parts)| parts.len() as u64).sum::<u64>();
        let gates = || self.scheduler.places.iter().map(|place| &place.gate);
        let was_stuck = gates().any(|gate| gate.was_stuck.load(Ordering::Relaxed));
        let has_unheld = gates().any(|gate| gate.has_unheld.load(Ordering::Relaxed));
        let Self { case, doc, began, creation, burst, recorder, answers, .. } = self;
        let (writes, reads) =
            (case.writes.len(), answers.iter().filter(|(place, _)| *place == READER).count());
        let micros = began.elapsed().as_micros();
        tracing::debug!(writes, reads, by_statement = case.by_statement, micros, "played a schedule");
        Ok(Played {
            case,
            doc,
            exchanges,
            creation,
            burst,
            was_stuck,
            has_unheld,
            history: recorder.bytes(),
            answers,
        })
    }

    /// Lets a client take so many steps, and starts its request if it has none.
    fn release(&mut self, place: usize, steps: usize) {
        match self.states[place] {
            State::Done if place != READER => {}
            State::Idle | State::Done => {
                let writes = &self.case.writes;
                let write = place.checked_sub(1).and_then(|write| writes.get(write));
                // A redelivered copy is the same request as its original.
                let request = writes.iter().position(|other| Some(other) == write);
                self.start(place, steps, write.cloned().zip(request));
            }
            State::AtGate | State::Running | State::Blocked => {
                self.scheduler.places[place].gate.permits.add_permits(steps);
                self.states[place] = State::Running;
            }
        }
    }

    /// Sends a change with its request's number, or else a read.
    fn start(&mut self, place: usize, steps: usize, write: Option<(Change, usize)>) {
        let gate = self.scheduler.places[place].gate.clone();
        let Some(mut caller) = self.scheduler.places[place].caller.take() else { return };
        gate.permits.forget_permits(usize::MAX);
        gate.permits.add_permits(steps);
        gate.holds_commit.store(self.case.holds_commit && place != READER, Ordering::Relaxed);
        gate.holds_reads.store(write.is_none() && place != READER, Ordering::Relaxed);
        gate.requests.fetch_add(1, Ordering::Relaxed);
        let write = write.map(|(change, request)| (shifted(change, self.origin), request as u32));
        let (recorder, doc) = (self.recorder.clone(), self.doc.clone());
        recorder.invoke(place, &doc, write.as_ref().map(|(change, _)| change));
        self.tasks.push(AbortOnDropHandle::new(tokio::spawn(async move {
            let result = request(&mut caller, &doc, write)
                .await
                .map(|completion| recorder.complete(place, &completion));
            gate.tell(Event::Ended(caller, result));
        })));
        self.states[place] = State::Running;
    }

    /// Waits until each client is at its gate, has ended, or waits for a lock.
    async fn settle(&mut self) -> Result<()> {
        // A move may have freed a lock, so those that waited are asked about again.
        self.forget_blocks();
        let mut since = Instant::now();
        while let Some(place) = self.states.iter().position(|state| *state == State::Running) {
            let is_alone =
                self.states.iter().filter(|state| !matches!(state, State::Idle | State::Done)).count() == 1;
            let expects_locks = self.case.holds_commit || self.scheduler.steps.hold_locks;
            let patience = match expects_locks {
                _ if self.case.by_statement => Duration::from_millis(1),
                true if !is_alone && since.elapsed() < EAGER => Duration::ZERO,
                true => Duration::from_millis(1),
                // Such a guard can still take a lock for its session.
                false => Duration::from_millis(20),
            };
            let session = self.scheduler.places[place].gate.session.load(Ordering::Relaxed);
            let event = if patience.is_zero() {
                // The thread that runs the step may be queued on this very core.
                std::thread::yield_now();
                tokio::task::yield_now().await;
                self.scheduler.events.try_recv().ok()
            } else {
                tokio::select! {
                    biased;
                    event = self.scheduler.events.recv() => event,
                    () = self.scheduler.target.until_likely_blocked(session), if !is_alone => None,
                    () = tokio::time::sleep(patience), if !is_alone => None,
                }
            };
            if let Some(event) = event {
                self.take(event)?;
                self.forget_blocks();
                since = Instant::now();
            } else if self.scheduler.target.is_blocked(session).await.map_err(Failure::into_error)?
                && self.scheduler.events.is_empty()
            {
                self.states[place] = State::Blocked;
                self.scheduler.log.amend(place, self.case.by_statement, |exchange| exchange.waited = true);
            }
        }
        Ok(())
    }

    fn forget_blocks(&mut self) {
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
            Event::Ended(mut caller, result) => {
                self.answers.push((place, std::mem::take(&mut caller.answers)));
                self.scheduler.places[place].caller = Some(caller);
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
