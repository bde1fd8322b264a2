//! What a run stores, and what is worked out from stored runs.

pub mod compare;
pub mod cost;
pub mod counterexample;
pub mod merge;
pub mod origin;
mod outline;
pub mod prune;
pub mod spec;
pub mod store;
pub mod summary;
pub mod trend;
