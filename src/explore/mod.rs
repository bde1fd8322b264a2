//! Small schedules: running, enumerating, shrinking and replaying them.
//!
//! All of it is loops over one seam: run these writes under this schedule, get a history, check it.

mod case;
mod counterexample;
mod enumerate;
mod play;
mod script;
mod search;
mod shape;
mod shrink;
mod stage;
mod story;
mod survey;

pub use counterexample::{Counterexample, Specimen, Tested};
pub use enumerate::MOST_WRITES;
pub use shrink::shrink_anomalies;
pub use stage::{Stage, Trial};
pub use story::{Story, StoryStep};
pub use survey::survey;
