//! What the clients of one round share with the code that causes its faults.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Fault;
use super::request::FaultyTarget;
use crate::client::{Failure, Target};
use crate::history::Recorder;
use crate::workload::{Random, random_for};

/// Keeps clients from racing through the plan while the target is down.
const BREAKDOWN_PAUSE: Duration = Duration::from_millis(20);

pub struct Traffic {
    pub(super) faults: Vec<Fault>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) acknowledged: AtomicU64,
    /// Requests that the target answered, in whatever way.
    pub(super) answered: AtomicU64,
    /// Requests that broke down, other than by a request fault.
    pub(super) broken: AtomicU64,
    /// Makes every open write time out now.
    pub(super) give_up: Notify,
    /// While this is `Some`, so many more replies are to be held back. They are lost when it is `None` again.
    pub(super) replies_to_hold: watch::Sender<Option<usize>>,
    /// Whether writes have been seen to take more than one step.
    pub(super) has_steps: AtomicBool,
    /// From the start of an outage until writes are acknowledged again.
    pub(super) is_disturbed: AtomicBool,
    refuses_anyway: AtomicBool,
    /// How often each fault has taken effect.
    effects: Vec<AtomicU64>,
    seed: u64,
    round: u64,
}

impl Traffic {
    pub fn new(faults: &[Fault], recorder: Arc<Recorder>, seed: u64, round: u64) -> Arc<Self> {
        Arc::new(Self {
            faults: faults.to_vec(),
            recorder,
            acknowledged: AtomicU64::new(0),
            answered: AtomicU64::new(0),
            broken: AtomicU64::new(0),
            give_up: Notify::new(),
            replies_to_hold: watch::Sender::new(None),
            has_steps: AtomicBool::new(false),
            is_disturbed: AtomicBool::new(false),
            refuses_anyway: AtomicBool::new(false),
            effects: faults.iter().map(|_| AtomicU64::new(0)).collect(),
            seed,
            round,
        })
    }

    /// The target as one client is to see it.
    pub fn wrap(self: &Arc<Self>, target: Arc<dyn Target>, client: usize) -> Arc<dyn Target> {
        // The label is part of what a seed draws, so it stays as it is.
        Arc::new(FaultyTarget::new(target, self.clone(), self.random(&format!("mishaps {client}")), client))
    }

    /// Whether an outage accounts for the target's errors or silence.
    pub fn is_disturbed(&self) -> bool {
        self.is_disturbed.load(Relaxed)
    }

    /// How often each fault has taken effect, by name.
    pub fn effects(&self) -> BTreeMap<String, u64> {
        self.tally().map(|(fault, count)| (fault.name.clone(), count)).collect()
    }

    /// Whether every request fault has hit some write.
    pub fn has_met_every_request_fault(&self) -> bool {
        self.tally().all(|(fault, count)| fault.outage().is_some() || count > 0)
    }

    /// Closes the history's span of each request fault, which began when it first hit a write.
    pub fn end_request_faults(&self) {
        for (fault, _) in self.tally().filter(|(fault, count)| fault.outage().is_none() && *count > 0) {
            self.recorder.fault(&fault.name, false);
        }
    }

    pub(super) fn tally(&self) -> impl Iterator<Item = (&Fault, u64)> {
        self.faults.iter().zip(self.effects.iter().map(|count| count.load(Relaxed)))
    }

    pub(super) fn random(&self, purpose: &str) -> Random {
        random_for(self.seed, &format!("{purpose} {}", self.round))
    }

    pub(super) fn took_effect(&self, index: usize) {
        let fault = &self.faults[index];
        if self.effects[index].fetch_add(1, Relaxed) == 0 && fault.outage().is_none() {
            self.recorder.fault(&fault.name, true);
        }
    }

    /// Waits for this many more writes to be acknowledged, and tells whether they were.
    pub(super) async fn acknowledges(
        &self,
        writes: u64,
        patience: Duration,
        stop: &CancellationToken,
    ) -> bool {
        let total = self.acknowledged.load(Relaxed) + writes;
        let reached = async {
            while self.acknowledged.load(Relaxed) < total {
                sleep(Duration::from_millis(5)).await;
            }
        };
        matches!(stop.run_until_cancelled(timeout(patience, reached)).await, Some(Ok(())))
    }

    /// If a reply is to be held back, waits until the outage is over and says so.
    pub(super) async fn holds_reply(&self) -> bool {
        let take = |left: &mut Option<usize>| {
            left.as_mut().filter(|left| **left > 0).map(|left| *left -= 1).is_some()
        };
        let is_wanted = self.replies_to_hold.borrow().is_some();
        is_wanted
            && self.replies_to_hold.send_if_modified(take)
            && self.replies_to_hold.subscribe().wait_for(Option::is_none).await.is_ok()
    }

    pub(super) async fn count<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        // A refusal, such as a cancelled statement, is a sign of the outage unless the target also refuses without one.
        if matches!(result, Err(Failure::NoEffect(_))) {
            self.refuses_anyway.fetch_or(!self.is_disturbed(), Relaxed);
            self.broken.fetch_add((!self.refuses_anyway.load(Relaxed)).into(), Relaxed);
        }
        if matches!(result, Ok(_) | Err(Failure::Conflict(_) | Failure::NoEffect(_))) {
            self.answered.fetch_add(1, Relaxed);
        } else {
            self.broken.fetch_add(1, Relaxed);
        }
        if self.is_disturbed() && !matches!(result, Ok(_) | Err(Failure::Conflict(_))) {
            sleep(BREAKDOWN_PAUSE).await;
        }
        result
    }
}
