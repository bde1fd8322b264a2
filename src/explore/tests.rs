//! The scheduler, the search and the shrinker, on a counter in memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::case::Move::{Finish, Read, Step};
use super::case::{Case, Move};
use super::search::Interleavings;
use super::shrink::shrink;
use super::{Explorer, Scheduler, explore, tries_to_clear};
use crate::check::{AnomalyKind, Model};
use crate::client::{
    Ack, Client, DocIds, Failure, Gate, IdKind, Sent, Settings, StepKind, Steps, Target, Turn, Write,
};
use crate::history::Change;
use crate::model::{Rules, rules};

/// An add loads the counter in one step, and saves it in the next.
#[derive(Default)]
struct Store {
    counters: Mutex<HashMap<String, i64>>,
    /// If there is one, an add holds it from its first step to its last.
    lock: Option<tokio::sync::Mutex<()>>,
    waiting: Mutex<HashSet<u64>>,
    sessions: AtomicU64,
}

struct Connection {
    store: Arc<Store>,
    gate: Arc<dyn Gate>,
    session: u64,
}

#[async_trait]
impl Target for Arc<Store> {
    async fn connect(&self, gate: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure> {
        let session = self.sessions.fetch_add(1, Ordering::Relaxed);
        gate.connected(session);
        Ok(Box::new(Connection { store: self.clone(), gate, session }))
    }

    fn steps(&self) -> Steps {
        Steps { kind: StepKind::Statement, decide_outcome: true, hold_locks: true, ..Steps::default() }
    }

    async fn is_blocked(&self, session: u64) -> Result<bool, Failure> {
        // On one thread, a waiter that has been woken runs before this looks.
        tokio::task::yield_now().await;
        Ok(self.waiting.lock().contains(&session))
    }
}

impl Connection {
    async fn step(&self, number: usize, statement: &str, is_plain_read: bool) -> Result<(), Failure> {
        self.gate.before(Turn::Statement(number)).await?;
        self.gate.sent(Sent { statement: statement.to_owned(), is_plain_read, ..Sent::default() });
        Ok(())
    }

    fn load(&self, doc: &str) -> i64 {
        self.store.counters.lock().get(doc).copied().unwrap_or_default()
    }
}

#[async_trait]
impl Client for Connection {
    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        let Change::Add { value } = write.change else { panic!("a counter got {:?}", write.change) };
        self.step(0, "load", self.store.lock.is_none()).await?;
        self.store.waiting.lock().insert(self.session);
        let _held = match &self.store.lock {
            Some(lock) => Some(lock.lock().await),
            None => None,
        };
        self.store.waiting.lock().remove(&self.session);
        let loaded = self.load(write.doc);
        self.step(1, "save", false).await?;
        self.store.counters.lock().insert(write.doc.to_owned(), loaded + value);
        Ok(Ack::default())
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        Ok(self.load(doc).into())
    }
}

fn counter() -> Box<dyn Rules> {
    rules(Model::Counter, &Default::default()).unwrap()
}

fn explorer(rules: &dyn Rules, locks: bool) -> Explorer<'_> {
    let target = Arc::new(Arc::new(Store { lock: locks.then(Default::default), ..Store::default() }));
    let ids = Arc::new(DocIds::new(IdKind::Text));
    Explorer::new(
        Scheduler::new(target, &Settings::default(), ids, CancellationToken::new()),
        rules,
        &[],
        None,
    )
}

fn adds(count: usize, schedule: &[Move]) -> Case {
    counter().cases(count)[0].with_schedule(schedule.to_vec())
}

/// The statements of each schedule, each after its write's letter.
async fn orders(mut search: Interleavings<'_>) -> Vec<String> {
    let (rules, mut orders) = (counter(), Vec::new());
    let mut explorer = explorer(&*rules, false);
    while let Some(trial) = search.next(&mut explorer).await.unwrap() {
        let letter = |place: usize| char::from(b'@' + place as u8);
        orders.push(trial.played.exchanges.iter().map(|exchange| letter(exchange.place)).collect());
    }
    orders
}

#[tokio::test]
async fn the_schedule_decides_the_outcome() {
    let rules = counter();
    let mut explorer = explorer(&*rules, false);
    assert!(!explorer.run(&adds(2, &[Finish(1), Finish(0)])).await.unwrap().fails());
    let raced = explorer.run(&adds(2, &[Step(0), Finish(1)])).await.unwrap();
    assert_eq!(raced.played.case.schedule, [Step(0), Finish(1), Finish(0)]);
    assert_eq!(raced.findings.examples[0].kind, AnomalyKind::LostUpdate);
    assert_eq!(raced.findings.examples[0].found, 1);
}

#[tokio::test]
async fn a_step_that_waits_for_a_lock_lets_the_others_go_on() {
    let rules = counter();
    let trial = explorer(&*rules, true).run(&adds(2, &[Step(0), Finish(1)])).await.unwrap();
    let steps: Vec<_> = trial.played.exchanges.iter().map(|step| (step.place, step.waited)).collect();
    assert_eq!(steps, [(1, false), (2, true), (1, false), (2, false)]);
    assert!(!trial.fails() && trial.is_conclusive());
}

#[tokio::test]
async fn given_writes_end_before_the_race() {
    let rules = counter();
    let case = Case { given: vec![Change::Add { value: 16 }], ..adds(2, &[Step(0), Finish(1)]) };
    let trial = explorer(&*rules, false).run(&case).await.unwrap();
    assert_eq!((trial.played.creation, &trial.findings.examples[0].found), (2, &Value::from(17)));
}

#[tokio::test]
async fn the_search_tries_each_order_once_and_lets_plain_reads_commute() {
    let mut found = orders(Interleavings::of(&adds(2, &[]), false)).await;
    found.sort();
    assert_eq!(found, ["AABB", "ABAB", "ABBA", "BBAA"]);
}

#[tokio::test]
async fn a_bound_limits_the_preemptions() {
    let case = adds(3, &[]);
    assert_eq!(orders(Interleavings::of(&case, false).bounded(Some(0))).await.len(), 6);
    for order in orders(Interleavings::of(&case, false).bounded(Some(1))).await {
        let split = ["AA", "BB", "CC"].iter().filter(|whole| !order.contains(**whole)).count();
        assert!(split <= 1, "{order}");
    }
}

#[tokio::test]
async fn the_shrinker_leaves_two_writes_and_one_switch() {
    let rules = counter();
    let mut explorer = explorer(&*rules, false);
    let large = explorer.run(&adds(4, &[Finish(3), Read, Step(0), Step(2), Step(1), Read])).await.unwrap();
    assert!(large.fails());
    let small = shrink(&mut explorer, large).await.unwrap().played.case;
    assert_eq!((small.writes.len(), small.schedule.len()), (2, 3), "{small:?}");
}

#[tokio::test]
async fn exploring_fails_the_race_and_passes_the_lock() {
    for (locks, failures) in [(false, 1), (true, 0)] {
        let (rules, never, mut accounts) = (counter(), CancellationToken::new(), Vec::new());
        for helpers in [0, 2] {
            let (mut history, helpers) =
                (Vec::new(), Vec::from_iter((0..helpers).map(|_| explorer(&*rules, locks))));
            let done =
                explore(&mut explorer(&*rules, locks), helpers, 3, &mut history, &never).await.unwrap();
            assert_eq!((done.failures.len(), done.findings.inconclusive.len()), (failures, 0));
            accounts.push((
                done.coverage,
                done.findings.evidence,
                history.iter().filter(|byte| **byte == b'\n').count(),
            ));
        }
        assert_eq!(accounts[0], accounts[1], "helpers change nothing but the time");
    }
}

#[tokio::test]
async fn what_helpers_find_adds_one_failure_at_most_once_the_time_is_up() {
    let (rules, mut history) = (counter(), Vec::new());
    let (mut main, helpers) = (explorer(&*rules, false), vec![explorer(&*rules, false)]);
    main.scheduler.stop.cancel();
    let done = explore(&mut main, helpers, 4, &mut history, &CancellationToken::new()).await.unwrap();
    assert!(done.findings.violating_docs.len() > 1);
    assert_eq!(Vec::from_iter(done.failures.iter().map(|failure| failure.writes())), [2]);
}

#[test]
fn a_rarer_failure_takes_more_tries_to_clear() {
    assert_eq!(tries_to_clear((10, 10), 5000), Some(4));
    // At the counted rate of 2%, 342 tries would do. The true rate may be lower.
    assert!(tries_to_clear((5, 250), 5000).is_some_and(|tries| (400..700).contains(&tries)));
    assert_eq!(tries_to_clear((0, 250), 5000), None);
}
