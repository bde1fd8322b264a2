//! How long a cell may take, and how it is made to end.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::suite::plan::CellPlan;

/// For the final reads after Ctrl-C.
const GRACE: Duration = Duration::from_secs(3);

/// What a first round may take of the time that is left, if its share is less.
const FIRST_ROUND: Duration = Duration::from_secs(5);

/// One cell's part of `--duration`.
#[derive(Clone, Copy)]
pub struct Share {
    /// No further round starts unless it would end by then.
    pub until: Instant,
    /// Whatever is still open then is abandoned.
    pub deadline: Instant,
}

impl Share {
    /// `left` are the cells that come after this one.
    pub fn of<'a>(end: Instant, cell: &CellPlan, left: impl Iterator<Item = &'a CellPlan>) -> Self {
        let (mut all, mut here) = (weight(cell), weight(cell));
        for other in left {
            all += weight(other);
            here += if other.spec.db == cell.spec.db { weight(other) } else { 0 };
        }
        let now = Instant::now();
        let unit = end.saturating_duration_since(now) / all;
        let own = unit * weight(cell);
        let first_round =
            if cell.destination.conditions.has_outages() { 6 * FIRST_ROUND } else { FIRST_ROUND };
        // A hung target uses up its own cells' time, and no other's.
        Self { until: now + own, deadline: now + own.max(first_round).min(unit * here) }
    }
}

/// Roughly how long one round takes, beside a calm one. An outage must also be waited out.
fn weight(plan: &CellPlan) -> u32 {
    match &plan.destination.conditions {
        conditions if conditions.has_outages() => 40,
        conditions if !conditions.faults.is_empty() => 5,
        _ => 1,
    }
}

/// Two signals that end a cell: first politely, then at once.
pub struct Limits {
    /// Start nothing new, but take the final reads.
    pub stop: CancellationToken,
    pub abandon: CancellationToken,
    pub share: Option<Share>,
    _timer: AbortOnDropHandle<()>,
}

impl Limits {
    pub fn new(share: Option<Share>, interrupt: &CancellationToken) -> Self {
        let (stop, abandon) = (interrupt.child_token(), CancellationToken::new());
        let timer = tokio::spawn({
            let (stop, abandon) = (stop.clone(), abandon.clone());
            async move {
                let grace = share.map_or(GRACE, |share| {
                    (share.deadline.saturating_duration_since(Instant::now()) / 5).min(GRACE)
                });
                match share {
                    Some(share) => drop(stop.run_until_cancelled(sleep_until(share.deadline - grace)).await),
                    None => stop.cancelled().await,
                }
                stop.cancel();
                sleep(grace).await;
                abandon.cancel();
            }
        });
        Self { stop, abandon, share, _timer: AbortOnDropHandle::new(timer) }
    }

    /// Whether there is time for another round as long as the last.
    pub fn has_time_for(&self, round: Duration) -> bool {
        !self.stop.is_cancelled()
            && self.share.is_some_and(|share| Instant::now() + round.mul_f64(1.3) < share.until)
    }
}
