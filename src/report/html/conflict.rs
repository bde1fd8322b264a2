//! One anomaly in full: the rule, the two documents, the order of events, and the cure.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{advice, href, lanes};
use crate::check::{Anomaly, AnomalyKind, Operation, Role};
use crate::explore::{FailedTrial, TrialStep};
use crate::history::Outcome;
use crate::report::account::{self, Account};
use crate::report::words::{self, shorten};
use crate::results::store::stays_inside;
use crate::results::summary::Cell;
use crate::support::patch;

const EXAMPLES_OF_A_KIND: usize = 3;
const KEYS_SHOWN: usize = 12;
const OPERATIONS_SHOWN: usize = 24;
const STEPS_SHOWN: usize = 40;

pub struct Conflict<'a> {
    pub cell: &'a Cell,
    pub account: Account<'a>,
    /// Its place among the cell's conflicts of its kind, from 1.
    pub nth: usize,
}

impl<'a> Conflict<'a> {
    /// The best account of each kind, then the second best of each, and so on.
    pub fn all(cell: &'a Cell) -> Vec<Self> {
        let of_kind = |kind| {
            let saved = cell.counterexamples.iter().filter(move |saved| saved.kind == kind);
            let stories = saved.clone().sorted_by_key(|saved| saved.writes).filter_map(Account::told_by);
            let untold = saved.clone().find(|saved| saved.story.is_none());
            let examples = cell.findings.examples.iter().filter(move |anomaly| anomaly.kind == kind);
            let examples = examples.take(EXAMPLES_OF_A_KIND).map(move |anomaly| Account {
                anomaly,
                story: None,
                saved: untold,
            });
            stories.chain(examples).zip(1..).map(|(account, nth)| Self { cell, account, nth })
        };
        words::kinds(cell).into_iter().flat_map(of_kind).sorted_by_key(|conflict| conflict.nth).collect()
    }

    fn id(&self) -> String {
        let kind = self.account.saved.map_or(self.account.anomaly.kind, |saved| saved.kind);
        format!("cell-{}-{kind}-{}", self.cell.number, self.nth)
    }

    /// Whether it is shown at once, and not among the further examples.
    pub fn leads(&self) -> bool {
        self.nth == 1 || self.account.story.is_some()
    }

    /// A counterexample is as small as it can be, so none of its writes is a bystander.
    fn cast(&self) -> Anomaly {
        let mut anomaly = self.account.anomaly.clone();
        for operation in anomaly.operations.iter_mut().filter(|_| self.account.story.is_some()) {
            if operation.role == Role::Context && operation.f != "read" {
                operation.role = Role::Link;
            }
        }
        anomaly
    }

    /// Enough for the top of the report.
    pub fn brief(&self) -> Value {
        let anomaly = &self.cast();
        let named = shown(anomaly).into_iter().filter(|operation| operation.role != Role::Context).take(6);
        let operations = named.map(|operation| {
            json!({
                "label": operation.label,
                "role": operation.role,
                "stamp": account::stamp(anomaly, operation),
                "action": account::short_action(anomaly, operation, 56),
                "outcome": account::outcome(operation),
            })
        });
        json!({
            "cell": self.cell.number,
            "rule": shorten(&anomaly.rule, 600),
            "operations": operations.collect_vec(),
            "contrast": account::expected_and_found(anomaly),
        })
    }

    /// For a page outside the run's folder, where the run's files are not at hand.
    pub fn view_apart(&self, open: bool) -> Value {
        let mut view = self.view();
        (view["open"], view["replay"]) = (open.into(), Value::Null);
        view
    }

    pub fn view(&self) -> Value {
        let (anomaly, Account { story, saved, .. }) = (&self.cast(), &self.account);
        let (story, saved) = (*story, *saved);
        let operations = shown(anomaly);
        let saved = saved.filter(|saved| stays_inside(&saved.file));
        json!({
            "id": self.id(),
            "open": self.nth == 1 && words::kinds(self.cell).first() == Some(&anomaly.kind),
            "kind": anomaly.kind,
            "allowed": self.cell.allowed.contains(&anomaly.kind),
            "origin": match (story, saved) {
                (Some(_), Some(saved)) => format!("counterexample of {}", words::count(saved.writes as u64, "write")),
                _ => account::document(anomaly).unwrap_or_else(|| "from the history".to_owned()),
            },
            "meaning": advice::meaning(anomaly.kind),
            "rule": shorten(&anomaly.rule, 600),
            "proof": anomaly.proof.iter().take(OPERATIONS_SHOWN).map(|sentence| shorten(sentence, 600)).collect_vec(),
            "documents": documents(anomaly),
            "lanes": lanes::timeline(anomaly, operations.clone()),
            "orders": orders(anomaly, &operations),
            "steps": story.map(|story| steps(story, anomaly)),
            "steps_left_out": story.map_or(0, |story| story.steps.len().saturating_sub(STEPS_SHOWN)),
            "reproduction": story.and_then(account::reproduction),
            "replay": saved.map(|saved| json!({ "file": saved.file, "command": words::replay_command(None, &saved.file) })),
            "script": saved.and_then(|saved| saved.script.as_deref()).filter(|script| stays_inside(script)).map(href),
            "fix": advice::usual_fix(anomaly.kind),
        })
    }
}

/// The operations that fit, in their order. Neighbours are the first to go.
fn shown(anomaly: &Anomaly) -> Vec<&Operation> {
    let by_need =
        anomaly.operations.iter().enumerate().sorted_by_key(|(_, operation)| match operation.role {
            Role::Context => 2,
            Role::Link => 1,
            _ => 0,
        });
    by_need
        .take(OPERATIONS_SHOWN)
        .sorted_by_key(|(place, _)| *place)
        .map(|(_, operation)| operation)
        .collect()
}

fn leaves(value: &Value) -> BTreeMap<Vec<&str>, &Value> {
    patch::leaves(value).into_iter().map(|leaf| (leaf.parts, leaf.value)).collect()
}

/// As the checker compares: `1` is `1.0`.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        _ => a == b,
    }
}

/// Expected and found, key by key, each value with the write that it came from.
fn documents(anomaly: &Anomaly) -> Option<Value> {
    let whole = anomaly.expected_doc != anomaly.found_doc;
    let (prefix, sides) = match whole {
        true => (&[][..], [&anomaly.expected_doc, &anomaly.found_doc]),
        false => (&anomaly.path[..], [&anomaly.expected, &anomaly.found]),
    };
    let [expected, found] = sides.map(|side| {
        let present = leaves(side).into_iter().filter(|(_, value)| !value.is_null());
        present
            .map(|(path, value)| (prefix.iter().map(String::as_str).chain(path).collect_vec(), value))
            .collect::<BTreeMap<_, _>>()
    });
    let patches = anomaly
        .operations
        .iter()
        .filter(|operation| operation.ts.is_some())
        .map(|write| (write, leaves(&write.value)))
        .collect_vec();
    let side = |path: &Vec<&str>, value: Option<&&Value>, role: Role| {
        let writers = patches.iter().filter(|(_, patch)| {
            patch.get(path).is_some_and(|written| same(written, value.unwrap_or(&&Value::Null)))
        });
        // Of several writes of one value, only the checker knows which is meant.
        let writer = writers
            .clone()
            .exactly_one()
            .ok()
            .or_else(|| writers.clone().find(|(write, _)| write.role == role));
        json!({
            "value": value.map(|value| shorten(&value.to_string(), 200)),
            "writer": writer.map(|(write, _)| json!({ "label": write.label, "role": write.role })),
        })
    };
    let differs =
        |path: &Vec<&str>| !expected.get(path).zip(found.get(path)).is_some_and(|(a, b)| same(a, b));
    let paths = expected
        .keys()
        .merge(found.keys())
        .dedup()
        .sorted_by_key(|path| (**path != anomaly.path, !differs(path)))
        .collect_vec();
    let rows = paths.iter().take(KEYS_SHOWN).map(|path| {
        json!({
            "key": match anomaly.kind {
                _ if !path.is_empty() => shorten(&patch::dotted(path), 120),
                AnomalyKind::MissedConflict => "what the second add saw".to_owned(),
                _ => "value".to_owned(),
            },
            "differs": differs(path),
            "sides": [side(path, expected.get(*path), Role::Expected), side(path, found.get(*path), Role::Found)],
        })
    });
    paths
        .iter()
        .any(|path| differs(path))
        .then(|| json!({ "rows": rows.collect_vec(), "more": paths.len().saturating_sub(KEYS_SHOWN) }))
}

/// The writes by timestamp and by when they landed. Where two lines cross, one overtook the other.
fn orders(anomaly: &Anomaly, operations: &[&Operation]) -> Option<Value> {
    let writes =
        operations.iter().filter(|operation| operation.ts.is_some() && operation.outcome != Outcome::Fail);
    let writes = writes.sorted_by_key(|write| write.role == Role::Context).take(6);
    let arrived = writes.sorted_by_key(|write| write.completed.unwrap_or(write.invoked)).collect_vec();
    let stamped =
        arrived.iter().enumerate().sorted_by_key(|(_, write)| (write.ts, &write.label)).collect_vec();
    let overtaken = stamped.iter().enumerate().any(|(place, (arrival, _))| place != *arrival);
    let writes = stamped.iter().map(|(arrival, write)| {
        json!({ "label": shorten(&write.label, 3), "role": write.role, "stamp": account::stamp(anomaly, write), "arrival": arrival })
    });
    (arrived.len() > 1).then(|| json!({ "writes": writes.collect_vec(), "overtaken": overtaken }))
}

fn steps(story: &FailedTrial, anomaly: &Anomaly) -> Vec<Value> {
    let step = |step: &TrialStep| {
        let sender = anomaly.operations.iter().find(|operation| operation.label == step.request);
        json!({
            "label": step.request,
            "role": sender.map_or(Role::Context, |operation| operation.role),
            "statement": shorten(&step.statement.split_whitespace().join(" "), 1500),
            "params": shorten(&step.params.iter().join(", "), 500),
            "result": shorten(&step.result, 300),
        })
    };
    story.steps.iter().take(STEPS_SHOWN).map(step).collect()
}
