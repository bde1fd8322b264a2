//! What a guard costs, measured from a history.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::history::{FaultSpan, History, Op};

const MAX_SLICES: u64 = 60;

/// Thinner slices would chart noise.
const MIN_OPS_PER_SLICE: u64 = 20;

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

/// Adds up the rounds of a cell, in memory that does not grow with them.
#[derive(Debug, Default)]
pub struct CostMeter {
    seconds: f64,
    completed: u64,
    acknowledged: u64,
    refused: u64,
    latencies: Latencies,
    attempts: BTreeMap<u32, u64>,
}

impl CostMeter {
    /// A history without `time` has no cost.
    pub fn add(&mut self, history: &History) {
        let Some((start, end)) = span(history) else { return };
        self.seconds += end.abs_diff(start) as f64 / 1e9;
        for op in completed(history) {
            self.completed += 1;
            if !op.is_read() {
                let attempts = op.attempts.map_or(1, u32::from);
                self.acknowledged += u64::from(op.is_ok());
                self.refused += u64::from(attempts - 1) + u64::from(op.failed());
                self.latencies.add(op);
                *self.attempts.entry(attempts).or_default() += 1;
            }
        }
    }

    pub fn cost(&self) -> Cost {
        let attempts = self.attempts.iter().map(|(&each, &writes)| f64::from(each) * writes as f64).sum();
        let at = |share| self.latencies.quantile_ms(share);
        Cost {
            seconds: self.seconds,
            goodput: ratio(self.acknowledged as f64, self.seconds),
            throughput: ratio(self.completed as f64, self.seconds),
            latency_ms: Latency { p50: at(0.5), p95: at(0.95), p99: at(0.99), max: at(1.0) },
            conflict_rate: ratio(self.refused as f64, attempts),
            attempts_per_success: ratio(attempts, self.acknowledged as f64),
            attempts: self.attempts.clone(),
        }
    }
}

impl Timeline {
    /// An operation counts in the slice where it completed. A history without `time` has no slices.
    pub fn of(history: &History) -> Self {
        let Some((start, end)) = span(history) else { return Self::default() };
        let count = (history.ops().len() as u64 / MIN_OPS_PER_SLICE).clamp(1, MAX_SLICES);
        let width = (end.abs_diff(start) / count).saturating_add(1);
        let mut slices = vec![Latencies::default(); count as usize];
        for op in completed(history) {
            slices[(op.completed.abs_diff(start) / width).min(count - 1) as usize].add(op);
        }
        let shift = |time: i64| time.clamp(start, end).saturating_sub(start);
        let shifted = |span: &FaultSpan| FaultSpan {
            kind: span.kind.clone(),
            start: shift(span.start),
            end: shift(span.end),
        };
        Self {
            slice_ms: width as f64 / 1e6,
            throughput: slices
                .iter()
                .map(|slice| slice.histogram.len() as f64 * 1e9 / width as f64)
                .collect(),
            p50_ms: slices.iter().map(|slice| slice.quantile_ms(0.5)).collect(),
            p99_ms: slices.iter().map(|slice| slice.quantile_ms(0.99)).collect(),
            faults: history.faults.iter().map(shifted).collect(),
        }
    }
}

fn completed(history: &History) -> impl Iterator<Item = &Op> {
    history.ops().iter().filter(|op| !op.open)
}

fn span(history: &History) -> Option<(i64, i64)> {
    let spans = history.ops().iter().map(|op| (op.invoked, op.completed));
    spans.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))).filter(|_| history.timed)
}

/// JSON has no infinity, so a rate of nothing is 0.
fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// Latencies in nanoseconds, each less than 1% off.
#[derive(Clone, Debug)]
struct Latencies {
    histogram: Histogram<u64>,
    max: u64,
}

impl Default for Latencies {
    fn default() -> Self {
        Self { histogram: Histogram::new(2).expect("two digits are within its limit"), max: 0 }
    }
}

impl Latencies {
    fn add(&mut self, op: &Op) {
        let nanos = op.completed.abs_diff(op.invoked);
        self.histogram += nanos.min(u64::MAX / 4);
        self.max = self.max.max(nanos);
    }

    fn quantile_ms(&self, share: f64) -> f64 {
        self.histogram.value_at_quantile(share).min(self.max) as f64 / 1e6
    }
}
