//! Puts a violation of the properties model into words.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Due, Link, Violation};
use crate::check::doc::{Doc, OpId};
use crate::check::explain::{ShownOperations, quote};
use crate::check::{Anomaly, AnomalyKind, Role};
use crate::support::patch;

pub fn explain(doc: &Doc, violation: &Violation, same_read: &[Violation]) -> Anomaly {
    let Violation { kind, read, path, due, found } = *violation;
    let link = due.and_then(|due| match due.link {
        Link::Direct => None,
        Link::Before(write) | Link::Lacks(write) => Some(write),
    });
    let named = [
        (Some(read), Role::Witness),
        (due.map(|due| due.write), Role::Expected),
        (found, Role::Found),
        (due.and_then(|due| due.seen_by), Role::Link),
        (link, Role::Link),
    ];
    let parts = doc.history.path(path);
    let key = if parts.is_empty() { "the document".to_owned() } else { patch::dotted(&parts) };
    let words = Words { doc, cast: ShownOperations::new(doc, named), parts, key, read };

    let found_doc = doc.history.value(doc.op(read));
    let found_value = patch::at(&found_doc, &words.parts).clone();
    let proof = words.proof(violation, &found_value);
    Anomaly {
        path: words.parts.iter().map(|&part| part.to_owned()).collect(),
        expected_doc: corrected(doc, found_doc.clone(), same_read),
        found_doc,
        ..words.cast.anomaly(kind, rule(kind, &words.key), proof, due_value(doc, violation), found_value)
    }
}

fn rule(kind: AnomalyKind, key: &str) -> String {
    match kind {
        AnomalyKind::LostKey => {
            format!("{key} must survive once it is written, but it is missing at the end.")
        }
        AnomalyKind::StaleValue => {
            format!("{key} must end at its newest timestamp, but it ends at an older write's value.")
        }
        AnomalyKind::ResurrectedKey => {
            format!("{key} must stay deleted, but it ends at an older write's value.")
        }
        AnomalyKind::PhantomValue => {
            format!("{key} must hold a value that was written to it, but a read shows another.")
        }
        AnomalyKind::FailedWriteVisible => {
            format!("A failed write must have no effect, but a read shows one at {key}.")
        }
        AnomalyKind::StaleRead => {
            format!("A read must show all that took effect before it, but one is out of date at {key}.")
        }
        _ => format!("Reads must agree on one order of whole writes, but one is out of step at {key}."),
    }
}

/// The document that the due write would leave if it were the only one.
pub fn written(doc: &Doc, write: Option<OpId>) -> Value {
    let mut written = Value::Null;
    if let Some(write) = write {
        patch::merge(&mut written, &doc.history.value(doc.op(write)));
    }
    written
}

fn due_value(doc: &Doc, violation: &Violation) -> Value {
    patch::at(&written(doc, violation.due.map(|due| due.write)), &doc.history.path(violation.path)).clone()
}

/// What was read, with each wrong key put right. Keys that may rightly differ stay as they were read.
fn corrected(doc: &Doc, mut read: Value, violations: &[Violation]) -> Value {
    let mut writes = BTreeMap::new();
    let fix = |wrong: &Violation| {
        let (write, parts) = (wrong.due.map(|due| due.write), doc.history.path(wrong.path));
        let value = patch::at(writes.entry(write).or_insert_with(|| written(doc, write)), &parts).clone();
        (parts, value)
    };
    let mut fixes: Vec<_> = violations.iter().map(fix).collect();
    fixes.sort_by_key(|(_, value)| !value.is_null());
    for (parts, value) in fixes {
        *patch::place(&mut read, &parts) = value;
    }
    // Merging drops the nulls.
    let mut right = Value::Null;
    patch::merge(&mut right, &read);
    right
}

struct Words<'a> {
    doc: &'a Doc<'a>,
    cast: ShownOperations<'a>,
    parts: Vec<&'a str>,
    key: String,
    read: OpId,
}

impl Words<'_> {
    fn proof(&self, violation: &Violation, found: &Value) -> Vec<String> {
        let (key, read) = (&self.key, self.cast.label(self.read));
        let is_final = self.doc.final_read == Some(self.read);
        let reader = if is_final { format!("the final read {read}") } else { read.to_owned() };
        let shows = format!("{reader} shows {key} = {}", quote(found));
        let source = violation.found.map(|write| self.cast.label(write));
        match (violation.kind, violation.due, source) {
            (AnomalyKind::FailedWriteVisible, _, Some(source)) => vec![
                format!("{source} sets {key} = {}, and was reported as failed.", quote(found)),
                format!("No other write of that value was sent before {read} ended."),
                format!("Yet {shows}."),
            ],
            (AnomalyKind::PhantomValue, ..) | (_, None, _) => {
                vec![
                    format!("No write sent before {read} ended sets {key} = {}.", quote(found)),
                    format!("Yet {shows}."),
                ]
            }
            (_, Some(due), source) => {
                let write = self.cast.label(due.write);
                let mut proof = vec![format!("{write} {}.", self.effect(violation)), self.why_due(due)];
                if self.doc.op(due.write).applied == Some(false) {
                    proof.push(format!("The guard dismissed {write} as stale."));
                }
                proof.push(match source {
                    Some(source) => format!("Yet {shows}, from {source}, whose timestamp is older."),
                    None => format!(
                        "Yet {reader} has no value at {key}, and no write as new as {write} removes it."
                    ),
                });
                proof
            }
        }
    }

    fn effect(&self, violation: &Violation) -> String {
        match due_value(self.doc, violation) {
            Value::Null => format!("removes {}", self.key),
            value => format!("sets {} = {}", self.key, quote(&value)),
        }
    }

    fn why_due(&self, due: Due) -> String {
        let label = |id| self.cast.label(id);
        let (write, read) = (label(due.write), label(self.read));
        let evidence = match due.seen_by {
            None => format!("{write} was acknowledged"),
            Some(reader) if reader == self.read => {
                return format!("{read} shows {write} at another key, and a write takes effect whole.");
            }
            Some(reader) => match due.link {
                Link::Lacks(_) => format!("{} shows {write}", label(reader)),
                _ => format!("{} shows {write}, and ended", label(reader)),
            },
        };
        match due.link {
            Link::Direct => format!("{evidence} before {read} began."),
            Link::Before(later) => {
                format!("{evidence} before {0} was sent, and {read} shows {0}.", label(later))
            }
            Link::Lacks(later) => {
                format!(
                    "{evidence} but not yet {0}, so {write} took effect first. And {read} shows {0}.",
                    label(later)
                )
            }
        }
    }
}
