//! Places a plan's timestamps near the wall clock.

use std::sync::atomic::{AtomicI64, Ordering};

use crate::history::Change;

const SECOND: i64 = 1_000_000;

#[derive(Default)]
pub struct Clock(AtomicI64);

impl Clock {
    /// A whole second shortly after now, in microseconds, for a document that has just been made.
    /// It moves only when it must, so that a short run shifts all its stamps alike.
    pub fn origin(&self) -> i64 {
        let now = jiff::Timestamp::now().as_microsecond();
        let origin = self.0.load(Ordering::Relaxed);
        // The margin is for a server whose clock is a little ahead of ours.
        if origin > now + SECOND / 4 {
            return origin;
        }
        let origin = (now / SECOND + 2) * SECOND;
        self.0.store(origin, Ordering::Relaxed);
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
