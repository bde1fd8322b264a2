//! Cells, expectations, the summary and comparison.

pub mod cost;
pub mod store;
pub mod summary;
