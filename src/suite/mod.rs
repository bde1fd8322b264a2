//! Cells, expectations, the summary and comparison.

pub mod compare;
pub mod cost;
pub mod merge;
pub mod prune;
pub mod store;
pub mod summary;
pub mod trend;
