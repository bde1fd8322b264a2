//! Runs cells: rounds, the time budget, and the verdict.

mod budget;
mod cell;
mod inconclusive;
mod probe;
mod rounds;
pub mod runner;
mod schedules;
