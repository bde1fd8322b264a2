//! What a guard costs, measured from a history.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::history::FaultSpan;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    pub seconds: f64,
    /// Acknowledged writes a second.
    pub goodput: f64,
    /// Completed operations a second, reads and failures included.
    pub throughput: f64,
    /// Of writes, retries included.
    pub latency_ms: Latency,
    /// The share of write attempts that were refused.
    pub conflict_rate: f64,
    pub attempts_per_success: f64,
    /// How many writes took each number of attempts.
    pub attempts: BTreeMap<u32, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
}

/// One history in equal slices of time, for charts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    pub slice_ms: f64,
    pub throughput: Vec<f64>,
    pub p50_ms: Vec<f64>,
    pub p99_ms: Vec<f64>,
    /// Counted from the start of the first slice.
    pub faults: Vec<FaultSpan>,
}
