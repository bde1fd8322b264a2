//! Small schedules: running, enumerating, shrinking and replaying them.
//!
//! All of it is loops over one seam: run these writes under this schedule, get a history, check it.

mod case;
mod counterexample;
mod enumerate;
mod exploration;
mod play;
mod scheduler;
mod script;
mod search;
mod shape;
mod shrink;
mod story;

pub use counterexample::{Counterexample, SmallestFailure, Tested};
pub use enumerate::MOST_WRITES;
pub use exploration::survey;
pub use scheduler::Scheduler;
pub use shrink::shrink_anomalies;
pub use story::{FailedTrial, TrialStep};
