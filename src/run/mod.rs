//! Runs cells: rounds, the time budget, and the verdict.

mod actions;
mod budget;
mod cell;
mod context;
mod inconclusive;
mod pairs;
mod probe;
mod replay;
mod rounds;
mod runner;
mod schedules;
mod side_by_side;

pub use context::{Progress, Run};
