//! Keeps the load going for as long as the faults need it.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tokio::time::Instant;

use super::Driver;
use crate::fault::{Nemesis, OutageTools};
use crate::workload::Plan;

/// How many plans to send at least, while some mishap has yet to strike.
const PLANS_FOR_MISHAPS: u64 = 5;

impl Driver {
    /// Sends one plan after another until every fault has struck and been healed, or the first alone
    /// if there are no faults. Strikes that would end after `until` are left out.
    pub async fn run_on(
        &mut self,
        stage: &OutageTools<'_>,
        until: Option<Instant>,
        plan: impl Fn(u64) -> Plan,
    ) -> Result<()> {
        let (stop, patience) = (self.shared.stop.clone(), self.patience);
        let Some(traffic) = self.shared.traffic.clone() else { return self.run(plan(0)).await };
        let mut nemesis = Nemesis::new(stage, &traffic, until);
        let is_over = AtomicBool::new(false);
        let striking = async {
            let is_working = nemesis.play(patience, &stop).await?;
            is_over.store(true, Ordering::Relaxed);
            if !is_working {
                stop.cancel();
            }
            Ok(is_working)
        };
        let loading = async {
            for number in 1.. {
                self.run(plan(number - 1)).await?;
                let is_enough = traffic.has_met_every_mishap() || number >= PLANS_FOR_MISHAPS;
                if stop.is_cancelled() || is_enough && is_over.load(Ordering::Relaxed) {
                    break;
                }
            }
            anyhow::Ok(())
        };
        let (is_working, ()) = tokio::try_join!(striking, loading)?;
        traffic.end_mishaps();
        self.tally.stalled |= !is_working;
        self.tally.fault_doubts = nemesis.doubts();
        Ok(())
    }
}
