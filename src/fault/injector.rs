//! Causes one round's outages, one after another, while its clients work.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::outage::Episode;
use super::schedule::schedule;
use super::{OutageTools, Traffic};

/// Lets the schema reach the disk, even under settings that do not wait for it.
const WARM_UP: Duration = Duration::from_millis(500);

const WRITES_BETWEEN_OUTAGES: u64 = 100;

/// How long a healed target may take to acknowledge a write.
const RECOVERY: Duration = Duration::from_secs(60);

pub struct Injector<'a> {
    tools: &'a OutageTools<'a>,
    traffic: &'a Traffic,
    /// When the round should be over, if its time is limited.
    until: Option<Instant>,
    /// Why a fault's last outage had no effect, by its name.
    misses: BTreeMap<&'a str, String>,
}

impl<'a> Injector<'a> {
    pub fn new(tools: &'a OutageTools<'a>, traffic: &'a Traffic, until: Option<Instant>) -> Self {
        Self { tools, traffic, until, misses: BTreeMap::new() }
    }

    /// Returns with everything healed. Tells whether the target is working, which it has
    /// `patience` to show before the first outage.
    pub async fn run(&mut self, patience: Duration, stop: &CancellationToken) -> Result<bool> {
        let traffic = self.traffic;
        let mut longest = Duration::ZERO;
        for (number, planned) in schedule(&traffic.faults, traffic.random("outages")).enumerate() {
            let fault = &traffic.faults[planned.fault];
            let Some(outage) = fault.outage() else { continue };
            // A fault that has done its work must leave time for the final reads.
            let time_needed = planned.wait + longest * 2 + WARM_UP * 4;
            let is_late = self.until.is_some_and(|until| Instant::now() + time_needed > until);
            if is_late && traffic.effects()[&fault.name] > 0 {
                continue;
            }
            let wait = planned.wait + if number == 0 { WARM_UP } else { Duration::ZERO };
            // A slow target gets a longer wait, so that every outage has something to undo.
            let writes = traffic.acknowledges(WRITES_BETWEEN_OUTAGES, wait * 4, stop);
            tokio::join!(stop.run_until_cancelled(sleep(wait)), writes);
            if !traffic.acknowledges(1, patience, stop).await {
                return Ok(stop.is_cancelled());
            }
            let began = Instant::now();
            traffic.is_disturbed.store(true, Relaxed);
            traffic.recorder.fault(&fault.name, true);
            let episode = Episode { tools: self.tools, traffic, stop, hold: planned.hold, by: fault.by };
            match episode.run(outage).await? {
                Ok(()) => traffic.took_effect(planned.fault),
                Err(miss) => drop(self.misses.insert(&fault.name, format!("{miss:#}"))),
            }
            traffic.recorder.fault(&fault.name, false);
            let has_recovered = traffic.acknowledges(1, RECOVERY.max(patience), stop).await;
            traffic.is_disturbed.store(false, Relaxed);
            if !has_recovered {
                return Ok(stop.is_cancelled());
            }
            longest = longest.max(began.elapsed());
        }
        Ok(true)
    }

    /// A sentence for each. With any, the round is no pass, even without a violation.
    pub fn faults_without_effect(&self) -> Vec<String> {
        let idle = self.traffic.tally().filter(|(_, count)| *count == 0);
        let sentence = |name: &str| match self.misses.get(name) {
            Some(miss) => format!("the fault {name} never took effect: {miss}"),
            None => format!("the fault {name} never took effect"),
        };
        idle.map(|(fault, _)| sentence(&fault.name)).collect()
    }
}
