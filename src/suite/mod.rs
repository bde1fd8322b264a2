//! Cells, expectations, the summary and comparison.

pub mod cost;
pub mod summary;
