//! How long a cell may take, and how it is made to end.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// For the final reads after Ctrl-C.
const GRACE: Duration = Duration::from_secs(3);

/// What a first round may take of the time that is left, if its even share is less.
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
    /// `cells_here` of the `cells` that are left, this one included, are on this cell's target.
    pub fn of(end: Instant, cells: usize, cells_here: usize) -> Self {
        let now = Instant::now();
        let even = end.saturating_duration_since(now) / cells.max(1) as u32;
        // A hung target uses up its own cells' time, and no other's.
        Self { until: now + even, deadline: now + even.max(FIRST_ROUND).min(even * cells_here as u32) }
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
