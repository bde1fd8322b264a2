//! Small schedules: running, enumerating and shrinking them, for any model and any source of steps.
//!
//! A *case* is a few writes to one document and a *schedule*, the order of their steps. The `Scheduler` plays a
//! case on a fresh document. The `Explorer` has the model judge what happened, which gives a *trial*.

mod case;
mod coverage;
mod exploration;
mod explorer;
mod failed_trial;
mod gate;
mod play;
mod queue;
mod rehearsal;
mod reproduce;
mod rules;
mod scheduler;
mod script;
mod search;
mod shrink;
mod smallest;
#[cfg(test)]
mod tests;

pub use case::{Case, stamp};
pub use coverage::StatementCoverage;
pub use exploration::Exploration;
pub use explorer::{Explorer, Trial};
pub use failed_trial::{FailedTrial, TrialStep};
pub use gate::Exchange;
pub use play::Played;
pub use queue::{MOST_WRITES, explore};
pub use reproduce::reproduce;
pub use rules::{CaseRules, Cases};
pub use scheduler::Scheduler;
pub use script::{Scripted, script};
pub use search::{Interleavings, bursts};
pub use smallest::{SmallestFailure, YEAR, tries_to_clear};
