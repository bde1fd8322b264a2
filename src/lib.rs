//! Finds the writes that an optimistic guard loses.
//!
//! Most people use the `lostwrite` command. To test Rust code, implement [`Client`] and run a [`Harness`]
//! from a `#[tokio::test]`.

// The MongoDB driver nests its futures deeply.
#![recursion_limit = "256"]

mod harness;
mod model;

// These are public only for this crate's binary, tests and benchmarks, and may change in any release.
#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod database;
#[doc(hidden)]
pub mod driver;
#[doc(hidden)]
pub mod exit;
#[doc(hidden)]
pub mod explore;
#[doc(hidden)]
pub mod fault;
#[doc(hidden)]
pub mod history;
#[doc(hidden)]
pub mod patch;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod secret;
#[doc(hidden)]
pub mod server;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod suite;
#[doc(hidden)]
pub mod target;
#[doc(hidden)]
pub mod workload;

pub use async_trait::async_trait;
pub use harness::{Harness, Report};
pub use history::Change;
pub use model::{AnomalyKind, Model};
pub use serde_json::Value;
pub use target::{Ack, Client, Failure, Write};
