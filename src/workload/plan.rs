//! What the driver is to send: pure data, drawn from a seed.

use std::time::Duration;

use crate::history::Change;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// How many clients work on one document together.
    pub team_size: usize,
    pub docs: Vec<DocPlan>,
}

/// A phase starts when the one before it has ended, so arrival order needs no sleeps.
#[derive(Clone, Debug, PartialEq)]
pub struct DocPlan {
    pub phases: Vec<Phase>,
}

/// Lanes start together, each on a client of its own.
pub type Phase = Vec<Lane>;

/// One client's operations, one after another.
pub type Lane = Vec<PlannedOp>;

#[derive(Clone, Debug, PartialEq)]
pub enum PlannedOp {
    Read,
    Write {
        /// A patch's `ts` counts from a whole second shortly after the document's creation.
        change: Change,
        /// Numbers the document's requests. A redelivered copy has the number of its original.
        request: u32,
        /// How long to wait after a guard's first step, where it has several.
        pause: Duration,
    },
}
