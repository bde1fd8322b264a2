//! Finds the writes that an optimistic guard loses.
//!
//! Most people use the `lostwrite` command. To test Rust code, implement [`Client`] and run a [`Harness`]
//! from a `#[tokio::test]`.

// The MongoDB driver nests its futures deeply.
#![recursion_limit = "256"]

mod check;
mod cli;
mod client;
mod database;
mod driver;
mod explore;
mod fault;
mod guard;
mod harness;
mod history;
#[doc(hidden)]
pub mod internal;
mod model;
mod program;
mod proxy;
mod report;
mod results;
mod run;
mod server;
mod service;
mod starter;
mod suite;
mod support;
mod workload;

pub use async_trait::async_trait;
pub use check::{AnomalyKind, Model};
pub use client::{Ack, Act, Action, Client, Failure, Write};
pub use harness::{Harness, Report};
pub use history::Change;
pub use serde_json::Value;
