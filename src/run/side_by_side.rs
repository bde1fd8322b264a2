//! When the cases of `explore` may run side by side.

use crate::client::{StepKind, Steps};
use crate::suite::destination::Destination;
use crate::suite::subject::Subject;

/// Smaller searches are over before a copy of the target is set up.
const FEWEST_WRITES: usize = 3;
/// Each waits for its server much of the time, so this many keep even two cores busier than fewer do.
const COPIES: usize = 7;
/// With the main explorer, and three writes, these have as many clients as `run` does.
const HELPERS_ON_A_SERVICE: usize = 3;

/// How many explorers work beside the main one, and on what.
pub enum Helpers {
    /// Copies of a guard, each in a schema of its own, which cannot meet each other or anything of the user's.
    OnCopies(usize),
    /// A service gets requests for several documents at once, as it does under `run`.
    OnTheSameTarget(usize),
    None,
}

impl Helpers {
    pub fn of(subject: &Subject, destination: &Destination, steps: Steps, writes: usize) -> Self {
        let is_confined = || subject.program().is_some_and(|guard| guard.keeps_to_its_schema());
        match steps.kind {
            // A proxy tells requests apart by letting one run at a time.
            _ if writes < FEWEST_WRITES || steps.has_proxy || !destination.conditions.faults.is_empty() => {
                Self::None
            }
            StepKind::Statement if destination.url.is_none() && is_confined() => Self::OnCopies(COPIES),
            StepKind::HttpCall => Self::OnTheSameTarget(HELPERS_ON_A_SERVICE),
            StepKind::Statement | StepKind::WholeRequest => Self::None,
        }
    }
}
