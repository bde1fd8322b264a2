//! Takes one request through the service, a statement at a time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::attribution::{OpenRequest, OpenRequests, Phase, RequestId, Wait};
use super::footprint::Footprint;
use super::held::{Held, Order};
use super::loops::{Hold, Repeats};
use super::masking::SentWords;
use super::patterns::{LONG_LIMIT, Patterns, Point, Sequel};
use crate::client::{Failure, Gate, Sent, Turn};
use crate::database::wire::{Effect, Label, Outcome};

/// How long a slow run waits for further statements: beside one that is held, and after the answer.
const BESIDE: Duration = Duration::from_millis(20);
const AFTER_ANSWER: Duration = Duration::from_millis(50);

/// A request that sends the very same statement so often is polling for something that another must do.
const POLLS: u32 = 4;

/// What the requests to one target have learned of its service.
#[derive(Default)]
pub struct Knowledge {
    pub is_rehearsing: bool,
    pub has_watched_for_jobs: bool,
    pub patterns: Patterns,
    pub footprint: Footprint,
    pub sent: SentWords,
}

/// The service has answered an HTTP call, or a program its request.
pub enum Answer {
    Last,
    /// The guard has another call to make, and waits to be told that it may.
    More(Turn, oneshot::Sender<()>),
}

pub struct Setting<'a> {
    pub id: RequestId,
    pub requests: &'a OpenRequests,
    pub knowledge: &'a Mutex<Knowledge>,
    pub gate: &'a dyn Gate,
    pub doc: Arc<str>,
    /// The same for requests that run the same code.
    pub kind: u64,
    /// The others only have their statements kept apart from the racers'.
    pub races: bool,
    pub is_read: bool,
    pub is_sql: bool,
}

pub struct Request<'a> {
    setting: Setting<'a>,
    statements: UnboundedReceiver<Held>,
    answers: UnboundedReceiver<Answer>,
    answer: Option<Answer>,
    point: Point,
    /// Statements that came together. The service gets their replies together too.
    to_send: VecDeque<Held>,
    replied: Vec<Held>,
    /// The turn in which a call begins also covers its first step.
    has_turn: bool,
    steps: usize,
    count: usize,
    /// Each open transaction, and whether it has had a step that locks.
    transactions: HashMap<u64, bool>,
    has_session_lock: bool,
    has_lost_conflict: bool,
    /// Its steps free nothing until it commits. If they counted, two that retry would wake each other for ever.
    is_retrying: bool,
    repeats: Repeats,
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        self.setting.requests.close(self.setting.id);
    }
}

impl<'a> Request<'a> {
    pub fn open(setting: Setting<'a>, answers: UnboundedReceiver<Answer>) -> Self {
        let (sender, statements) = unbounded_channel();
        let (doc, expected) = (setting.doc.clone(), Default::default());
        let open = OpenRequest {
            phase: Phase::Busy,
            doc,
            expected,
            may_hold_locks: false,
            locked: BTreeSet::new(),
            was_overdue: false,
            statements: sender,
        };
        setting.requests.lock().open.insert(setting.id, open);
        Self {
            point: Point { kind: setting.kind, after: 0 },
            setting,
            statements,
            answers,
            answer: None,
            to_send: VecDeque::new(),
            replied: Vec::new(),
            has_turn: false,
            steps: 0,
            count: 0,
            transactions: HashMap::new(),
            has_session_lock: false,
            has_lost_conflict: false,
            is_retrying: false,
            repeats: Repeats::default(),
        }
    }

    /// Returns when the service has answered, and has sent the statements that are known to follow its answer.
    pub async fn run(mut self) -> Result<(), Failure> {
        for call in 0.. {
            let Some(Answer::More(turn, go)) = self.next_answer().await else { break };
            self.has_turn = false;
            self.take_turn(turn).await?;
            self.has_turn = !self.setting.requests.wait(self.setting.id, Wait::WhileAnotherIsStuck).await;
            self.point.after = call;
            let mut sequel = self.resume().await;
            go.send(()).ok();
            while self.gather(&sequel).await {
                while let Some(held) = self.to_send.pop_front() {
                    self.send(held).await?;
                }
                sequel = self.resume().await;
                self.replied.clear();
            }
        }
        let mut knowledge = self.setting.knowledge.lock();
        if self.setting.is_read {
            knowledge.footprint.longest_read = knowledge.footprint.longest_read.max(self.count);
        }
        Ok(())
    }

    async fn next_answer(&mut self) -> Option<Answer> {
        if self.answer.is_some() { self.answer.take() } else { self.answers.recv().await }
    }

    async fn take_turn(&mut self, turn: Turn) -> Result<(), Failure> {
        let Setting { requests, gate, races, .. } = self.setting;
        if races && !std::mem::take(&mut self.has_turn) {
            gate.before(turn).await?;
            requests.lock().steps += u64::from(!self.is_retrying);
        }
        Ok(())
    }

    /// Becomes the one request that runs in the service.
    async fn resume(&mut self) -> Sequel {
        let sequel = self.setting.knowledge.lock().patterns.after(self.point);
        self.setting.requests.run(self.setting.id, sequel.shapes.clone()).await;
        sequel
    }

    /// Waits for a statement or the answer.
    async fn hear(&mut self) {
        tokio::select! {
            biased;
            Some(held) = self.statements.recv() => self.to_send.push_back(held),
            answer = self.answers.recv(), if self.answer.is_none() => self.answer = answer.or(Some(Answer::Last)),
        }
    }

    /// Waits for the service's next statements, and says whether there are any.
    async fn gather(&mut self, sequel: &Sequel) -> bool {
        let Setting { id, requests, knowledge, gate, .. } = self.setting;
        let (began, is_rehearsal) = (Instant::now(), knowledge.lock().is_rehearsing);
        let limit = knowledge.lock().patterns.stall_limit(sequel);
        if self.answer.is_none() && timeout(limit, self.hear()).await.is_err() {
            if requests.lock().others(id).next().is_some() {
                knowledge.lock().patterns.note_stall();
                gate.stuck();
                self.has_turn = false;
                requests.enter(id, Phase::Stuck(sequel.time_to_wake()));
            }
            self.hear().await;
        }
        let pause = began.elapsed();
        if is_rehearsal && sequel.needs_slow_run() {
            if self.to_send.is_empty() {
                timeout(AFTER_ANSWER, self.gather_up_to(1)).await.ok();
            }
            // Within a transaction, statements come in turn.
            if !self.to_send.is_empty() && self.transactions.is_empty() {
                sleep(BESIDE).await;
            }
        }
        let is_over = self.to_send.is_empty() && !sequel.outlasts_answer;
        if !is_over && timeout(LONG_LIMIT + limit, self.gather_up_to(sequel.at_least)).await.is_err() {
            knowledge.lock().patterns.lower(self.point, self.to_send.len());
        }
        requests.enter(id, Phase::Busy);
        self.to_send.extend(std::iter::from_fn(|| self.statements.try_recv().ok()));
        self.to_send.make_contiguous().sort_by_cached_key(|held| held.label.shape());
        let shapes: Vec<u64> = self.to_send.iter().map(|held| held.label.shape()).collect();
        if is_rehearsal {
            let is_answered = self.answer.is_some() || !self.answers.is_empty();
            knowledge.lock().patterns.learn(self.point, &shapes, pause, is_answered);
        }
        self.point.after = shapes.last().copied().unwrap_or_default();
        !shapes.is_empty()
    }

    async fn gather_up_to(&mut self, count: usize) {
        while self.to_send.len() < count {
            self.hear().await;
        }
    }

    async fn send(&mut self, mut held: Held) -> Result<(), Failure> {
        let Setting { id, requests, knowledge, gate, races, .. } = self.setting;
        let (effect, transaction) = (held.label.effect, held.transaction());
        let ends_transaction = matches!(effect, Effect::Commit | Effect::Rollback);
        let frees_locks = ends_transaction && self.transactions.get(&transaction) == Some(&true);
        let matters = races && (frees_locks || knowledge.lock().footprint.is_step(&held.label));
        let hold = matters.then(|| self.repeats.add(&held.label, &knowledge.lock().footprint));
        let can_hold_commit = held.label.allows_added_commit && gate.holds_commit();
        if hold == Some(Hold::Never) || hold == Some(Hold::BeforeOnly) && can_hold_commit {
            gate.left_unheld();
        }
        let is_step = hold.is_some_and(|hold| hold != Hold::Never);
        if is_step {
            self.before_step(&held).await?;
        }
        let adds_commit =
            hold == Some(Hold::WithCommit) && can_hold_commit && !requests.lock().forbids_added_commits;
        let mut outcome =
            self.at_server(&mut held, if adds_commit { Order::SendInTransaction } else { Order::Send }).await;
        if is_step {
            gate.service_received(describe(outcome.as_ref(), ends_transaction));
        }
        if let Some(outcome) = outcome.as_ref().filter(|_| races) {
            let mut knowledge = knowledge.lock();
            if knowledge.is_rehearsing {
                knowledge.footprint.add(&self.setting.doc, id, &held.label, outcome);
            }
        }
        if adds_commit && outcome.as_ref().is_some_and(|outcome| outcome.in_transaction) {
            self.note_locks(&held.label, true);
            self.take_turn(Turn::Commit).await?;
            gate.sent(Sent { statement: "COMMIT".to_owned(), by_service: true, ..Sent::default() });
            outcome = self.at_server(&mut held, Order::Send).await;
            gate.service_received(format!(
                "{} (the statement's own commit, held back)",
                describe(outcome.as_ref(), true)
            ));
        } else if is_step && self.setting.is_read && gate.holds_commit() {
            // A read may fill a cache that the proxy cannot see with what is old by then.
            self.take_turn(Turn::Commit).await?;
        }
        let outcome = outcome.unwrap_or_default();
        if outcome.in_transaction && (!ends_transaction || held.label.transaction.is_none()) {
            *self.transactions.entry(transaction).or_default() |= matters && effect >= Effect::Lock;
        } else {
            self.transactions.remove(&transaction);
        }
        self.has_session_lock |= effect >= Effect::Lock && held.label.tables.is_empty();
        self.has_lost_conflict |= outcome.is_conflict;
        self.is_retrying |= outcome.is_conflict;
        self.count += usize::from(!ends_transaction);
        self.note_locks(&held.label, self.has_session_lock || !self.transactions.is_empty());
        self.replied.push(held);
        Ok(())
    }

    /// After a statement has run.
    fn note_locks(&self, label: &Label, may_hold_locks: bool) {
        self.setting.requests.change(self.setting.id, |request| {
            request.may_hold_locks = may_hold_locks;
            request.locked.extend(label.written.iter().cloned());
            request.locked.retain(|_| may_hold_locks);
        });
    }

    async fn before_step(&mut self, held: &Held) -> Result<(), Failure> {
        let Setting { id, requests, knowledge, gate, is_sql, .. } = self.setting;
        let label = &held.label;
        self.is_retrying &= label.effect != Effect::Commit;
        if !matches!(label.effect, Effect::Commit | Effect::Rollback) {
            // After a conflict, only the holder of a lock can change what a retry meets.
            let is_beaten = std::mem::take(&mut self.has_lost_conflict)
                && requests.lock().others(id).any(|other| other.may_hold_locks);
            if is_beaten || self.repeats.of(label) >= POLLS {
                self.is_retrying = true;
                let steps = requests.lock().steps;
                self.has_turn &= !requests.wait(id, Wait::ForAnotherStep(steps)).await;
            }
        }
        if label.effect >= Effect::Lock
            && !self.has_session_lock
            && !self.transactions.values().any(|locks| *locks)
        {
            self.has_turn &= !requests.wait(id, Wait::BehindWriterOf(label.written.clone())).await;
        }
        self.take_turn(Turn::Statement(self.steps)).await?;
        self.steps += 1;
        let statement = knowledge.lock().sent.show(label, is_sql);
        tracing::debug!(request = id, "the service sent {statement}");
        gate.sent(Sent {
            statement,
            is_plain_read: label.effect == Effect::Read,
            by_service: true,
            source: label.source.clone(),
            ..Sent::default()
        });
        Ok(())
    }

    /// Gives nothing if the connection ends first.
    async fn at_server(&mut self, held: &mut Held, order: Order) -> Option<Outcome> {
        let Setting { id, requests, .. } = self.setting;
        let written = held.label.written.clone();
        requests.enter(
            id,
            Phase::AtServer { session: held.session, since: Instant::now(), written, is_blocked: false },
        );
        held.orders.send(order).ok();
        let mut outcome = timeout(LONG_LIMIT, held.outcomes.recv()).await.ok();
        while outcome.is_none() {
            // It may be waiting for a transaction whose statements are held behind it here.
            self.to_send.clear();
            self.replied.clear();
            tokio::select! {
                reply = held.outcomes.recv() => outcome = Some(reply),
                Some(_) = self.statements.recv() => {}
            }
        }
        if requests.lock().open.get(&id).is_some_and(|request| request.was_overdue) {
            self.setting.gate.stuck();
        }
        requests.enter(id, Phase::Busy);
        outcome.flatten()
    }
}

fn describe(outcome: Option<&Outcome>, ends_transaction: bool) -> String {
    match outcome {
        None => "the connection ended".to_owned(),
        Some(Outcome { error: Some(code), is_conflict: true, .. }) => format!("conflict, error {code}"),
        Some(Outcome { error: Some(code), .. }) => format!("error {code}"),
        Some(_) if ends_transaction => "done".to_owned(),
        Some(Outcome { rows: 1, .. }) => "1 row".to_owned(),
        Some(Outcome { rows, .. }) => format!("{rows} rows"),
    }
}
