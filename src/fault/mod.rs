//! Makes things go wrong during a run.
//!
//! A *request fault* hits single writes at random. An *outage* hits every client for a while, and is then healed.

mod commands;
mod conditions;
mod injector;
mod kind;
mod outage;
mod request;
mod schedule;
mod traffic;

pub use conditions::{Conditions, TargetKind};
pub use injector::Injector;
pub use kind::{BUILT_IN, Commands, Fault, Kind, Outage, RequestFault};
pub use outage::OutageTools;
pub use traffic::Traffic;
