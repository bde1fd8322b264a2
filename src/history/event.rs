//! What a client asks for, and what it hears back.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a write does to its document.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "f")]
#[non_exhaustive]
pub enum Change {
    /// A JSON merge patch, stamped at its source.
    #[serde(rename = "write")]
    Patch {
        /// Microseconds since 1970.
        ts: i64,
        /// The properties to set. `null` deletes one.
        value: Value,
    },
    /// An addition to a counter.
    #[serde(rename = "add")]
    Add {
        /// The amount.
        value: i64,
    },
    /// An action. A Rust client gets it through [`Client::act`](crate::Client::act).
    #[doc(hidden)]
    #[serde(rename = "act")]
    Act {
        action: String,
        racer: u32,
        /// Only this one of its writing requests, counted from 0.
        #[serde(skip)]
        part: Option<usize>,
    },
}

/// Which of two writes to one key must win.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// The one with the newer timestamp.
    #[default]
    Timestamp,
    /// One that is sent after the other was acknowledged. Of two that overlap, either.
    Arrival,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    /// Certainly no effect.
    Fail,
    /// May land at any later time, or never.
    Info,
}

/// The second line of an operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    #[serde(rename = "type")]
    pub outcome: Outcome,
    /// What a read returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saw: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Completion {
    pub fn new(outcome: Outcome) -> Self {
        Self { outcome, value: None, applied: None, saw: None, attempts: None, error: None }
    }
}

/// A stretch of a history during which a fault was in force, in nanoseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultSpan {
    pub kind: String,
    pub start: i64,
    pub end: i64,
}
