//! What goes wrong, and when.

mod commands;
mod conditions;
mod kind;
mod nemesis;
mod request;
mod schedule;
mod stage;
mod traffic;

pub use conditions::{Conditions, TargetKind};
pub use kind::{BUILT_IN, Commands, Fault, Kind, Mishap, Outage};
pub use nemesis::Nemesis;
pub use stage::OutageTools;
pub use traffic::Traffic;
