//! One operation, put into words.

use itertools::{Itertools, chain};
use serde_json::Value;

use crate::check::{Anomaly, Operation};
use crate::history::Outcome;
use crate::report::words;
use crate::support::patch;

/// A write's timestamp, counted from the oldest if it is microseconds since 1970.
pub fn stamp(anomaly: &Anomaly, operation: &Operation) -> String {
    const PLAUSIBLE: std::ops::Range<i64> = 100_000_000_000_000..100_000_000_000_000_000;
    let Some(ts) = operation.ts else { return String::new() };
    let oldest = anomaly.operations.iter().filter_map(|other| other.ts).min().unwrap_or(ts);
    if !PLAUSIBLE.contains(&oldest) || !PLAUSIBLE.contains(&ts) {
        return format!("ts {ts}");
    }
    // Every digit is kept: a microsecond can decide which write wins.
    match (ts - oldest) as f64 {
        offset @ 1e6.. => format!("t+{}s", offset / 1e6),
        offset @ 1.0..1e3 => format!("t+{offset}µs"),
        offset => format!("t+{}ms", offset / 1e3),
    }
}

/// What an operation asked for or, for a read, what it got.
pub fn action(operation: &Operation) -> String {
    match (operation.f.as_str(), &operation.value) {
        ("write", patch) if operation.is_patch() => patch.to_string(),
        ("read", _) if operation.outcome != Outcome::Ok => "read".to_owned(),
        ("read", value) => format!("read → {value}"),
        ("act", _) => String::new(),
        ("cas", Value::Array(pair)) => format!("cas {}", pair.iter().join(" → ")),
        (f, value) => format!("{f} {value}"),
    }
}

/// The same in about `limit` characters. A document too long for that is cut down to the key at fault.
pub fn short_action(anomaly: &Anomaly, operation: &Operation, limit: usize) -> String {
    let whole = action(operation);
    let at_fault = patch::at(&operation.value, &anomaly.path);
    let lead = if operation.is_read() { "read → " } else { "" };
    let leaves = patch::leaves(&operation.value);
    let touches = |leaf: &&patch::Leaf| leaf.parts.iter().zip(&anomaly.path).all(|(a, b)| a == b);
    let text = match leaves.iter().find(touches) {
        _ if whole.chars().count() <= limit || anomaly.path.is_empty() || !operation.value.is_object() => {
            whole
        }
        Some(leaf) => {
            let part = patch::nest(&leaf.parts, leaf.value.clone()).to_string();
            format!("{lead}{}{}}}", &part[..part.len() - 1], if leaves.len() > 1 { ",…" } else { "" })
        }
        None if operation.is_read() && at_fault.is_null() => {
            format!("{lead}no {}", patch::dotted(&anomaly.path))
        }
        None => whole,
    };
    words::shorten(&text, limit)
}

/// What its client was told.
pub fn outcome(operation: &Operation) -> String {
    if let ("act", Value::String(answer)) = (operation.f.as_str(), &operation.value) {
        return words::shorten(answer, 80);
    }
    let told = match (operation.outcome, operation.applied) {
        (Outcome::Ok, _) if operation.is_read() => None,
        (Outcome::Ok, Some(true)) => Some("applied"),
        (Outcome::Ok, Some(false)) => Some("dismissed as stale"),
        (Outcome::Ok, None) => Some("ok"),
        (Outcome::Fail, _) => Some("failed"),
        (Outcome::Info, _) => Some("outcome unknown"),
    };
    let saw = operation.saw.map(|saw| format!("saw {saw}"));
    let attempts =
        operation.attempts.filter(|&attempts| attempts > 1).map(|attempts| format!("{attempts} attempts"));
    let error = operation.error.as_ref().map(|error| words::shorten(error, 80));
    chain!(told.map(str::to_owned), saw, attempts, error).join(", ")
}
