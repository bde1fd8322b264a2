//! The command line.

pub mod output;
pub mod compare;
pub mod prune;
pub mod report;
pub mod trend;
