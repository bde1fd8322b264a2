//! The models. Each has a folder that holds all that is particular to it.

mod counter;
mod judge;
mod properties;
mod register;

pub use judge::{Options, check};
pub use register::check::Budget;
