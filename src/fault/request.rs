//! Faults that hit single writes. They wrap the client trait, so they work on any target.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;
use parking_lot::Mutex;
use rand::RngExt;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{Kind, RequestFault, Traffic};
use crate::client::{Ack, Client, Failure, Gate, Sent, Target, Turn, Write};
use crate::workload::Random;

/// Four copies of an add would look like one add of the next amount.
const MOST_COPIES: u32 = 3;

/// The target as one client sees it.
pub struct FaultyTarget {
    target: Arc<dyn Target>,
    draws: Arc<FaultDraws>,
}

impl FaultyTarget {
    pub fn new(target: Arc<dyn Target>, traffic: Arc<Traffic>, random: Random, client: usize) -> Self {
        let state = State { random, hits: Vec::new(), write: None, copies: 0 };
        Self { target, draws: Arc::new(FaultDraws { traffic, client, state: Mutex::new(state) }) }
    }
}

#[async_trait]
impl Target for FaultyTarget {
    async fn connect(&self, gate: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure> {
        let gate = Arc::new(FaultyGate { gate, draws: self.draws.clone() });
        let client = self.draws.traffic.count(self.target.connect(gate).await).await?;
        Ok(Box::new(FaultyClient { client, draws: self.draws.clone(), is_sound: true }))
    }

    fn time_to_connect(&self, timeout: Duration) -> Duration {
        self.target.time_to_connect(timeout)
    }
}

/// Which faults hit one client's writes. It outlasts the client's connections.
struct FaultDraws {
    traffic: Arc<Traffic>,
    client: usize,
    state: Mutex<State>,
}

struct State {
    random: Random,
    /// The faults that hit the attempt under way.
    hits: Vec<usize>,
    /// The document and request of that attempt, and how many of its deliveries may have landed.
    write: Option<(String, u32)>,
    copies: u32,
}

impl FaultDraws {
    fn draw(&self, write: Write<'_>) {
        let state = &mut *self.state.lock();
        let faults = self.traffic.faults.iter();
        state.hits = faults
            .positions(|fault| fault.outage().is_none() && state.random.random_bool(fault.rate))
            .collect();
        let is_same = |(doc, request): &(String, u32)| doc == write.doc && *request == write.request;
        if !state.write.as_ref().is_some_and(is_same) {
            (state.write, state.copies) = (Some((write.doc.to_owned(), write.request)), 0);
        }
    }

    fn fault_of_kind(&self, kind: RequestFault) -> Option<usize> {
        let is_it = |index: &usize| self.traffic.faults[*index].kind == Kind::Request(kind);
        self.state.lock().hits.iter().copied().find(is_it)
    }

    async fn delay(&self) {
        if let Some(fault) = self.fault_of_kind(RequestFault::Delay) {
            let share = self.state.lock().random.random_range(0.5..1.5);
            sleep(self.traffic.faults[fault].by.mul_f64(share)).await;
            self.traffic.took_effect(fault);
        }
    }

    fn cut(&self, fault: usize) -> Failure {
        self.traffic.took_effect(fault);
        Failure::Unknown("fault: the connection was cut".to_owned())
    }
}

struct FaultyClient {
    client: Box<dyn Client>,
    draws: Arc<FaultDraws>,
    /// Whether the connection is fit for another request, whatever the caller was told of the last.
    is_sound: bool,
}

impl FaultyClient {
    fn note<T>(&mut self, result: Result<T, Failure>) -> Result<T, Failure> {
        self.is_sound = result.as_ref().err().is_none_or(|failure| self.client.survives(failure));
        result
    }

    /// Sends the write once.
    async fn deliver(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        let draws = self.draws.clone();
        let traffic = &draws.traffic;
        if draws.state.lock().copies == MOST_COPIES {
            return Err(Failure::Rejected(format!("fault: already delivered {MOST_COPIES} times")));
        }
        draws.state.lock().copies += 1;
        self.is_sound = false;
        let cut = draws.fault_of_kind(RequestFault::Cut);
        if let Some(fault) = cut.filter(|_| !traffic.has_steps.load(Relaxed)) {
            // With no gap between steps to cut in, the cut comes while the request is under way.
            return match timeout(Duration::ZERO, self.client.write(write)).await {
                Ok(Err(failure @ Failure::BadGuard(_))) => Err(failure),
                _ => Err(draws.cut(fault)),
            };
        }
        let result = tokio::select! {
            result = self.client.write(write) => result,
            () = traffic.give_up.notified() => return Err(Failure::Unknown("fault: no reply".to_owned())),
        };
        if result.as_ref().is_err_and(|failure| !failure.may_have_landed()) {
            draws.state.lock().copies -= 1;
        }
        // Every other client goes on, so that the outage also finds writes that have just been acknowledged.
        if result.is_ok() && draws.client.is_multiple_of(2) && traffic.holds_reply().await {
            return Err(Failure::Unknown("fault: the reply was lost in the outage".to_owned()));
        }
        traffic.acknowledged.fetch_add(result.is_ok().into(), Relaxed);
        self.note(if cut.is_some() { result } else { traffic.count(result).await })
    }
}

#[async_trait]
impl Client for FaultyClient {
    fn take_reply(&mut self) -> crate::client::LastReply {
        self.client.take_reply()
    }

    async fn create(&mut self, doc: &str) -> Result<(), Failure> {
        let result = self.client.create(doc).await;
        self.note(self.draws.traffic.count(result).await)
    }

    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        self.draws.draw(write);
        self.draws.delay().await;
        let ack = self.deliver(write).await?;
        if let Some(fault) = self.draws.fault_of_kind(RequestFault::Duplicate) {
            // The sender hears the first reply, and knows nothing of the copy.
            match self.deliver(write).await {
                Ok(_) | Err(Failure::Conflict(_) | Failure::NoEffect(_)) => {
                    self.draws.traffic.took_effect(fault)
                }
                Err(failure) if !self.is_sound => return Err(Failure::Unknown(failure.message().to_owned())),
                Err(_) => {}
            }
        }
        if let Some(fault) = self.draws.fault_of_kind(RequestFault::DropReply) {
            self.draws.traffic.took_effect(fault);
            return Err(Failure::Unknown("fault: the reply was dropped".to_owned()));
        }
        Ok(ack)
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        let result = self.client.read(doc).await;
        self.note(self.draws.traffic.count(result).await)
    }

    fn survives(&self, _: &Failure) -> bool {
        self.is_sound
    }

    fn pause(&self) -> Duration {
        self.client.pause()
    }
}

struct FaultyGate {
    gate: Arc<dyn Gate>,
    draws: Arc<FaultDraws>,
}

#[async_trait]
impl Gate for FaultyGate {
    async fn before(&self, turn: Turn) -> Result<(), Failure> {
        if turn != Turn::Statement(0) {
            self.draws.traffic.has_steps.store(true, Relaxed);
            self.draws.delay().await;
            // A toss at each gap lets the cut fall in any of them.
            if let Some(fault) = self.draws.fault_of_kind(RequestFault::Cut)
                && (turn == Turn::Commit || self.draws.state.lock().random.random_bool(0.5))
            {
                return Err(self.draws.cut(fault));
            }
        }
        self.gate.before(turn).await
    }

    fn holds_commit(&self) -> bool {
        self.gate.holds_commit()
    }

    fn connected(&self, session: u64) {
        self.gate.connected(session);
    }

    fn listens(&self) -> bool {
        self.gate.listens()
    }

    fn sent(&self, sent: Sent) {
        self.gate.sent(sent);
    }

    fn received(&self, result: String) {
        self.gate.received(result);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Recorder;

    struct SlowToStart;

    #[async_trait]
    impl Target for SlowToStart {
        async fn connect(&self, _: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure> {
            Err(Failure::Rejected("not needed".to_owned()))
        }

        fn time_to_connect(&self, timeout: Duration) -> Duration {
            timeout * 2
        }
    }

    #[test]
    fn under_faults_a_target_keeps_its_time_to_start() {
        let recorder = Arc::new(Recorder::in_memory());
        let wrapped = Traffic::new(&[], recorder, 1, 0).wrap(Arc::new(SlowToStart), 0);
        assert_eq!(wrapped.time_to_connect(Duration::from_secs(2)), Duration::from_secs(4));
    }
}
