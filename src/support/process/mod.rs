//! Child processes that cannot outlive us.

mod group;
mod log;
mod supervised;
mod watchdog;

pub use group::{Ending, Group, output, shell};
pub use log::PrivateLog;
pub use supervised::{Supervised, same_group};
pub use watchdog::{Scratch, Watchdog};
