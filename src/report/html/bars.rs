//! What the bars of a timeline say: one for each operation, and one for each fault.

use itertools::Itertools;
use serde_json::Value;

use crate::check::{Anomaly, Operation, Role};
use crate::history::{FaultSpan, Outcome};
use crate::report::explanation::operation;
use crate::report::words::{duration, shorten};
use crate::support::patch::{self, Leaf};

const KEYS_SHOWN: usize = 3;

/// A line of text in a bar, and its class.
pub type Line = (String, &'static str);

pub struct Bar<'a> {
    /// A fault has none.
    pub operation: Option<&'a Operation>,
    /// Tells lanes apart. Names are cut short, so two may be alike.
    pub lane: (&'a str, String),
    pub start: i64,
    pub end: i64,
    pub lines: Vec<Line>,
    pub detail: String,
}

impl<'a> Bar<'a> {
    pub fn of_operation(anomaly: &Anomaly, operation: &'a Operation, all: &[&Operation]) -> Self {
        Self {
            operation: Some(operation),
            lane: (&operation.process, format!("client {}", shorten(&operation.process, 12))),
            start: operation.invoked,
            end: operation.completed.unwrap_or(i64::MAX),
            lines: text(anomaly, operation),
            detail: detail(operation, all),
        }
    }

    pub fn of_fault(fault: &'a FaultSpan) -> Self {
        let name = shorten(&fault.kind, 200);
        Self {
            operation: None,
            lane: (&fault.kind, "fault".to_owned()),
            start: fault.start,
            end: fault.end,
            lines: vec![(shorten(&fault.kind, 38), "head")],
            detail: format!("The fault {name}, from when it struck until it was healed"),
        }
    }

    pub fn is_bystander(&self) -> bool {
        self.operation.is_some_and(|operation| operation.role == Role::Context)
    }
}

fn text(anomaly: &Anomaly, operation: &Operation) -> Vec<Line> {
    let (label, is_read) = (&operation.label, operation.is_read());
    let keyed = operation.value.is_object() || operation.is_patch() || (is_read && !anomaly.path.is_empty());
    let (head, keys) = match keyed && !(is_read && operation.outcome != Outcome::Ok) {
        // In a race of actions, the label says that it is a read.
        true if is_read && label.ends_with("read") => (label.clone(), keys(anomaly, operation)),
        true if is_read => (format!("{label} read"), keys(anomaly, operation)),
        true => (format!("{label} {}", operation::stamp(anomaly, operation)), keys(anomaly, operation)),
        false => (format!("{label} {}", operation::action(operation)), Vec::new()),
    };
    let outcome = operation::outcome(operation);
    let (lines, limit) = if operation.role == Role::Context {
        (vec![(format!("{head} {outcome}"), "head"), (keys.iter().map(|(key, _)| key).join(", "), "")], 26)
    } else {
        ([vec![(head, "head")], keys, vec![(outcome, "foot")]].concat(), 38)
    };
    let lines = lines.into_iter().filter(|(line, _)| !line.is_empty());
    lines.map(|(line, class)| (shorten(line.trim_end(), limit), class)).collect()
}

/// The first few keys that an operation wrote or read, starting with the one at fault.
fn keys(anomaly: &Anomaly, operation: &Operation) -> Vec<Line> {
    let is_read = operation.is_read();
    let at_fault =
        |path: &[&str]| !anomaly.path.is_empty() && path.iter().zip(&anomaly.path).all(|(a, b)| a == b);
    let mut leaves = patch::leaves(&operation.value);
    leaves.retain(|leaf| !leaf.parts.is_empty());
    if is_read && !anomaly.path.is_empty() {
        leaves.retain(|leaf| at_fault(&leaf.parts));
        if leaves.is_empty() {
            let parts = anomaly.path.iter().map(String::as_str).collect();
            leaves.push(Leaf { parts, value: &Value::Null });
        }
    }
    leaves.sort_by_key(|leaf| !at_fault(&leaf.parts));
    let lines = leaves.iter().map(|Leaf { parts: path, value }| {
        let key = shorten(&patch::dotted(path), 24);
        let line = match value {
            _ if operation.role == Role::Context && !at_fault(path) => key,
            Value::Null if is_read => format!("{key} absent"),
            Value::Null => format!("{key} deleted"),
            value => format!("{key}={value}"),
        };
        (line, if at_fault(path) { "key" } else { "" })
    });
    let room = if leaves.len() > KEYS_SHOWN { KEYS_SHOWN - 1 } else { KEYS_SHOWN };
    let more = (leaves.len() > room).then(|| (format!("+{} more", leaves.len() - room), "foot"));
    lines.take(room).chain(more).collect()
}

/// All that is known of an operation, for the pointer and for a screen reader.
fn detail(operation: &Operation, all: &[&Operation]) -> String {
    // A history without times is numbered by line, and no real request takes under a microsecond.
    let took = |operation: &Operation| Some(operation.completed? as f64 - operation.invoked as f64);
    let timed = all.iter().filter_map(|operation| took(operation)).all(|nanoseconds| nanoseconds >= 1e3);
    let origin = all.iter().map(|operation| operation.invoked).min().unwrap_or_default();
    let lines = [
        Some(format!("{}, client {}", operation.label, shorten(&operation.process, 80))),
        Some(shorten(&operation::action(operation), 400)),
        operation.ts.map(|ts| format!("timestamp {ts}")),
        timed.then(|| format!("sent at +{}", duration(operation.invoked as f64 - origin as f64))),
        took(operation).filter(|_| timed).map(|nanoseconds| format!("took {}", duration(nanoseconds))),
        operation.completed.is_none().then(|| "never answered".to_owned()),
        Some(operation::outcome(operation)),
    ];
    lines.into_iter().flatten().filter(|line| !line.is_empty()).join("\n")
}
