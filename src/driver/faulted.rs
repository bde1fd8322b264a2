//! Keeps the load going for as long as the faults need it.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tokio::time::Instant;

use super::Driver;
use crate::fault::{Injector, OutageTools};
use crate::workload::Plan;

/// How many plans to send at least, while some request fault has yet to hit a write.
const PLANS_FOR_REQUEST_FAULTS: u64 = 5;

impl Driver {
    /// Sends one plan after another until every fault has taken effect and been healed, or the first alone
    /// if there are no faults. Outages that would end after `until` are left out.
    pub async fn run_on(
        &mut self,
        tools: &OutageTools<'_>,
        until: Option<Instant>,
        plan: impl Fn(u64) -> Plan,
    ) -> Result<()> {
        let (stop, patience) = (self.shared.stop.clone(), self.patience);
        let Some(traffic) = self.shared.traffic.clone() else { return self.run(plan(0)).await };
        let mut injector = Injector::new(tools, &traffic, until);
        let is_over = AtomicBool::new(false);
        let injecting = async {
            let is_working = injector.run(patience, &stop).await?;
            is_over.store(true, Ordering::Relaxed);
            if !is_working {
                stop.cancel();
            }
            Ok(is_working)
        };
        let loading = async {
            for number in 1.. {
                self.run(plan(number - 1)).await?;
                let is_enough = traffic.has_met_every_request_fault() || number >= PLANS_FOR_REQUEST_FAULTS;
                if stop.is_cancelled() || is_enough && is_over.load(Ordering::Relaxed) {
                    break;
                }
            }
            anyhow::Ok(())
        };
        let (is_working, ()) = tokio::try_join!(injecting, loading)?;
        traffic.end_request_faults();
        self.tally.stalled |= !is_working;
        self.tally.fault_doubts = injector.faults_without_effect();
        Ok(())
    }
}
