//! Cells, expectations, the summary and comparison.

pub mod budget;
pub mod compare;
pub mod cost;
pub mod destination;
pub mod expectation;
pub mod file;
pub mod load;
pub mod matrix;
pub mod merge;
pub mod prune;
pub mod runner;
pub mod session;
pub mod store;
pub mod summary;
pub mod trend;
