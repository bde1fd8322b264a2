//! Child processes that cannot outlive us.

mod supervised;
mod watchdog;

pub use supervised::{Supervised, quote_log, same_group};
pub use watchdog::{Scratch, Watchdog};
