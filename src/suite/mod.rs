//! Cells, expectations, the summary and comparison.

pub mod budget;
pub mod compare;
pub mod cost;
pub mod destination;
mod doubts;
pub mod expectation;
pub mod file;
mod group;
pub mod load;
pub mod matrix;
pub mod merge;
mod placement;
pub mod prune;
pub mod regression;
pub mod runner;
mod schedules;
pub mod session;
pub mod store;
pub mod summary;
pub mod trend;
