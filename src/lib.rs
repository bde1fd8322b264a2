//! Finds the writes that an optimistic guard loses.

// The MongoDB driver nests its futures deeply.
#![recursion_limit = "256"]

pub mod check;

pub mod cli;

pub mod database;

pub mod driver;

pub mod exit;

pub mod explore;

pub mod fault;

mod harness;

pub mod history;

pub mod patch;

pub mod report;

pub mod secret;

pub mod server;

pub mod source;

pub mod suite;

pub mod target;

pub mod workload;

pub use async_trait::async_trait;
pub use check::{AnomalyKind, Model};
pub use harness::{Harness, Report};
pub use history::Change;
pub use serde_json::Value;
pub use target::{Ack, Client, Failure, Write};
