//! An anomaly's operations and values, put into words.

use itertools::Itertools;
use serde_json::Value;

use super::words;
use crate::check::{Anomaly, AnomalyKind, Operation, Role};
use crate::explore::FailedTrial;
use crate::history::Outcome;
use crate::results::summary::{Cell, CounterexampleEntry};
use crate::support::patch;

/// The best account that a cell has of one kind of anomaly.
pub struct Account<'a> {
    pub anomaly: &'a Anomaly,
    pub story: Option<&'a FailedTrial>,
    pub saved: Option<&'a CounterexampleEntry>,
}

impl<'a> Account<'a> {
    /// The smallest counterexample of this kind, or else the first example from the history.
    pub fn of(cell: &'a Cell, kind: AnomalyKind) -> Option<Self> {
        let saved = cell.counterexamples.iter().filter(|saved| saved.kind == kind);
        let saved = saved.min_by_key(|saved| (saved.story.is_none(), saved.writes));
        saved.and_then(Self::told_by).or_else(|| {
            let anomaly = cell.findings.examples.iter().find(|anomaly| anomaly.kind == kind)?;
            Some(Self { anomaly, story: None, saved })
        })
    }

    /// Lower is easier to follow: a counterexample, then whichever has the least to read.
    pub fn difficulty(&self) -> (bool, usize) {
        let length = |operation: &Operation| 40 + patch::leaves(&operation.value).len() * 10;
        (self.story.is_none(), self.anomaly.operations.iter().map(length).sum())
    }

    pub fn told_by(saved: &'a CounterexampleEntry) -> Option<Self> {
        let story = saved.story.as_ref()?;
        Some(Self { anomaly: &story.anomaly, story: Some(story), saved: Some(saved) })
    }
}

/// Which document it is, unless the history is of one nameless register.
pub fn document(anomaly: &Anomaly) -> Option<String> {
    let nameless = anomaly.kind == AnomalyKind::NotLinearizable && anomaly.doc == "register";
    (!nameless).then(|| format!("document {}", words::shorten(&anomaly.doc, 80)))
}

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
        ("write", patch) if operation.ts.is_some() => patch.to_string(),
        ("read", _) if operation.outcome != Outcome::Ok => "read".to_owned(),
        ("read", value) => format!("read → {value}"),
        ("cas", Value::Array(pair)) => format!("cas {}", pair.iter().join(" → ")),
        (f, value) => format!("{f} {value}"),
    }
}

/// The same in about `limit` characters. A document too long for that is cut down to the key at fault.
pub fn short_action(anomaly: &Anomaly, operation: &Operation, limit: usize) -> String {
    let whole = action(operation);
    let at_fault = patch::at(&operation.value, &anomaly.path);
    let lead = if operation.f == "read" { "read → " } else { "" };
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
        None if operation.f == "read" && at_fault.is_null() => {
            format!("{lead}no {}", patch::dotted(&anomaly.path))
        }
        None => whole,
    };
    words::shorten(&text, limit)
}

/// What its client was told.
pub fn outcome(operation: &Operation) -> String {
    let told = match (operation.outcome, operation.applied) {
        (Outcome::Ok, _) if operation.f == "read" => None,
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
    told.map(str::to_owned).into_iter().chain(saw).chain(attempts).chain(error).join(", ")
}

/// The value that was due and the value that was found, each with the writes behind it.
pub fn expected_and_found(anomaly: &Anomaly) -> Option<[String; 2]> {
    let side = |value: &Value, role| {
        let path = patch::dotted(&anomaly.path);
        let text = words::shorten(&value.to_string(), 200);
        let claim = match value {
            _ if anomaly.kind == AnomalyKind::MissedConflict => format!("the second add saw {text}"),
            _ if anomaly.path.is_empty() => text,
            Value::Null => format!("{path} is absent"),
            _ => format!("{path} = {text}"),
        };
        match anomaly
            .operations
            .iter()
            .filter(|operation| operation.role == role)
            .map(|operation| &operation.label)
            .join(", ")
        {
            labels if labels.is_empty() || anomaly.path.is_empty() => claim,
            labels => format!("{claim} ({labels})"),
        }
    };
    (anomaly.expected != anomaly.found)
        .then(|| [side(&anomaly.expected, Role::Expected), side(&anomaly.found, Role::Found)])
}

/// Whether one request's statements ran between another's, so that whole requests do not tell the story.
pub fn interleaves(story: &FailedTrial) -> bool {
    !story.steps.iter().map(|step| &step.request).dedup().all_unique()
}

pub fn reproduction(story: &FailedTrial) -> Option<String> {
    story
        .reproduced
        .map(|(failed, tries)| format!("It failed {failed} of {tries} times when run in this order."))
}
