//! Places a plan's timestamps near the wall clock.

use std::sync::atomic::{AtomicI64, Ordering};

use crate::client::Target;
use crate::history::Change;

const SECOND: i64 = 1_000_000;

pub struct Clock {
    /// How far the server's clock is ahead of ours, in microseconds.
    lead: i64,
    origin: AtomicI64,
}

impl Clock {
    /// Follows whichever is ahead, the target's clock or ours, since a new row may be stamped by either.
    pub fn of(target: &dyn Target) -> Self {
        Self { lead: target.clock_lead().as_micros() as i64, origin: AtomicI64::new(0) }
    }

    /// A whole second shortly after now, in microseconds, for a document that has just been made.
    /// It moves only when it must, so that a short run shifts all its stamps alike.
    pub fn origin(&self) -> i64 {
        let now = jiff::Timestamp::now().as_microsecond() + self.lead;
        let origin = self.origin.load(Ordering::Relaxed);
        // The margin is for a clock that cannot be asked, such as that of a service.
        if origin > now + SECOND / 4 {
            return origin;
        }
        let origin = (now / SECOND + 2) * SECOND;
        self.origin.store(origin, Ordering::Relaxed);
        origin
    }
}

/// A planned change, with its timestamp counted from `origin`.
pub fn shifted(mut change: Change, origin: i64) -> Change {
    if let Change::Patch { ts, .. } = &mut change {
        *ts = ts.saturating_add(origin);
    }
    change
}
