//! Puts a violation of the properties model into words.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::effects::{Effects, held_at, outdated_keys};
use super::{Due, Link, Violation};
use crate::check::doc::{Doc, OpId};
use crate::check::explain::{ShownOperations, quote};
use crate::check::loss::{Missing, Trace};
use crate::check::{Anomaly, AnomalyKind, Role};
use crate::history::{Op, Order};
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
    let words = Words {
        doc,
        cast: ShownOperations::with_loss(
            doc,
            named,
            is_stamped(doc).then(|| trace(doc, violation)).flatten(),
        ),
        parts,
        key,
        read,
    };

    let found_doc = doc.history.value(doc.op(read));
    let found_value = patch::at(&found_doc, &words.parts).clone();
    let proof = words.proof(violation, &found_value);
    Anomaly {
        path: words.parts.iter().map(|&part| part.to_owned()).collect(),
        expected_doc: corrected(doc, read, found_doc.clone(), same_read),
        found_doc,
        ..words.cast.anomaly(kind, rule(kind, &words.key), proof, due_value(doc, violation), found_value)
    }
}

/// When the write that the end state lacks was undone.
pub fn trace(doc: &Doc, violation: &Violation) -> Option<Trace> {
    use AnomalyKind::{LostKey, ResurrectedKey, StaleValue};
    let Violation { kind, read: witness, path, due, .. } = *violation;
    let write = due.filter(|_| matches!(kind, LostKey | StaleValue | ResurrectedKey))?.write;
    let effects = Effects::on(doc, [path]);
    let left_by = |id| effects.of(id).next().map(|(_, left)| left);
    let mut writers = FxHashMap::<_, Vec<OpId>>::default();
    for &(_, id) in doc.newest_first() {
        left_by(id).into_iter().for_each(|left| writers.entry(left).or_default().push(id));
    }
    let writers_of = |held| writers.get(&held).map_or(&[][..], Vec::as_slice);
    let (lost, value) = (doc.op(write), left_by(write)?);
    let is_unique = value.is_some() && writers_of(value).len() == 1;
    // By value: when the first write was sent that may rightly replace the lost one with it.
    let may_win = |other: &&Op| match doc.history.order() {
        Order::Timestamp => other.ts() >= lost.ts(),
        Order::Arrival => !other.acknowledged_before(lost.invoked),
    };
    let first_sent =
        |ids: &[OpId]| ids.iter().map(|&id| doc.op(id)).filter(may_win).map(|other| other.invoked).min();
    let rivals: FxHashMap<_, _> =
        writers.iter().filter_map(|(held, ids)| Some((*held, first_sent(ids)?))).collect();
    let holds = |id| {
        if !doc.op(id).is_read() {
            return Some(left_by(id) == Some(value));
        }
        let (held, read) = (held_at(doc, id, path), doc.op(id));
        if held == value {
            return (is_unique || lost.acknowledged_before(read.invoked)).then_some(true);
        }
        rivals.get(&held).is_none_or(|&sent| sent > read.completed).then_some(false)
    };
    let found =
        held_at(doc, witness, path).and_then(|digest| writers_of(Some(digest)).iter().exactly_one().ok());
    let effect = match due_value(doc, violation) {
        Value::Null => "removed it".to_owned(),
        value => format!("set it to {}", quote(&value)),
    };
    let is_older = is_stamped(doc) && violation.found.is_some();
    let effect = if is_older { format!("{effect} with a newer timestamp") } else { effect };
    Some(Trace::of(doc, Missing { write, effect, witness, found: found.copied() }, holds))
}

fn is_stamped(doc: &Doc) -> bool {
    doc.history.order() == Order::Timestamp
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
fn corrected(doc: &Doc, witness: OpId, mut read: Value, violations: &[Violation]) -> Value {
    let mut wrong: BTreeMap<u32, Option<OpId>> =
        violations.iter().map(|wrong| (wrong.path, wrong.due.map(|due| due.write))).collect();
    // Of any read but the final one, the checker names only the first wrong key.
    if is_stamped(doc) {
        for (path, write) in outdated_keys(doc, witness, &wrong.values().flatten().copied().collect_vec()) {
            wrong.entry(path).or_insert(Some(write));
        }
    }
    let mut writes = BTreeMap::new();
    let fix = |(path, write): (u32, Option<OpId>)| {
        let parts = doc.history.path(path);
        let value = patch::at(writes.entry(write).or_insert_with(|| written(doc, write)), &parts).clone();
        (parts, value)
    };
    let mut fixes: Vec<_> = wrong.into_iter().map(fix).collect();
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
