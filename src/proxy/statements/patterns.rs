//! What the service was seen to do next at each point of a request, when that request ran alone.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

/// Thinking and being stuck look the same on the wire, so only time parts them. Each stall costs the limit, which is
/// why it falls for a service that has shown that it does get stuck.
pub const LONG_LIMIT: Duration = Duration::from_secs(1);
const SHORT_LIMIT: Duration = Duration::from_millis(80);
const STALLS_AT_LONG_LIMIT: u32 = 3;
const WAKING: Duration = Duration::from_millis(15);

/// Where a request is: its kind, and the shape of its last statement or the number of its HTTP call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Point {
    pub kind: u64,
    pub after: u64,
}

#[derive(Clone, Default)]
pub struct Sequel {
    runs: u32,
    /// The fewest statements that came without waiting for each other's replies, before or after the answer.
    pub at_least: usize,
    /// The answer did not wait for them.
    pub outlasts_answer: bool,
    pub shapes: HashSet<u64>,
    longest_pause: Duration,
}

impl Sequel {
    /// A point is watched with pauses once, to see all that follows it. If that was unusual, it may have been chance.
    pub fn needs_slow_run(&self) -> bool {
        self.runs == 0 || self.runs == 1 && (self.at_least > 1 || self.outlasts_answer)
    }

    /// How long a request that was stuck here may take to show that it no longer is.
    pub fn time_to_wake(&self) -> Duration {
        WAKING + 2 * self.longest_pause
    }
}

#[derive(Default)]
pub struct Patterns {
    sequels: HashMap<Point, Sequel>,
    stalls: u32,
}

impl Patterns {
    pub fn after(&self, point: Point) -> Sequel {
        self.sequels.get(&point).cloned().unwrap_or_default()
    }

    /// `pause` is how long the first statement, or else the answer, took to come.
    pub fn learn(&mut self, point: Point, shapes: &[u64], pause: Duration, is_answered: bool) {
        let sequel = self.sequels.entry(point).or_default();
        sequel.at_least = if sequel.runs == 0 { shapes.len() } else { sequel.at_least.min(shapes.len()) };
        // A first run warms the service up, and says little about its pace.
        sequel.longest_pause = if sequel.runs == 1 { pause } else { sequel.longest_pause.max(pause) };
        sequel.runs = sequel.runs.saturating_add(1);
        sequel.outlasts_answer |= is_answered && !shapes.is_empty();
        sequel.shapes.extend(shapes);
    }

    /// Statements that were waited for did not come, so the point has a branch with fewer.
    pub fn lower(&mut self, point: Point, count: usize) {
        self.sequels.entry(point).and_modify(|sequel| sequel.at_least = count);
    }

    /// Such a statement may also come from a job that has started since the service was last watched.
    pub fn has_seen_statement_after_answer(&self) -> bool {
        self.sequels.values().any(|sequel| sequel.outlasts_answer)
    }

    pub fn stall_limit(&self, sequel: &Sequel) -> Duration {
        3 * sequel.longest_pause + if self.stalls < STALLS_AT_LONG_LIMIT { LONG_LIMIT } else { SHORT_LIMIT }
    }

    pub fn note_stall(&mut self) {
        self.stalls += 1;
    }
}
