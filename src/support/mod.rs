//! Small things that every other module may use.

pub mod counts;
pub mod exit;
pub mod patch;
pub mod process;
pub mod secret;
pub mod source;
pub mod spelling;
