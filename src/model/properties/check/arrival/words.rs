//! Puts a violation of the rule of arrival into words.

use itertools::Itertools;
use serde_json::Value;

use super::super::proof::{trace, written};
use super::{Cause, Violation};
use crate::check::doc::{Doc, OpId};
use crate::check::explain::{ShownOperations, quote};
use crate::check::{Anomaly, AnomalyKind, Role};
use crate::history::Op;
use crate::support::patch;

/// `values` has the path and the expected and found values, which are the same under either rule.
pub fn explain(doc: &Doc, Violation { at, cause }: &Violation, values: Anomaly) -> Anomaly {
    let links = match cause {
        Cause::Unwritten => return values,
        Cause::Replaced { found_by } => {
            [*found_by, at.due.and_then(|due| due.seen_by)].into_iter().flatten().collect()
        }
        Cause::Returned { found_by, other, other_by } => {
            [*other, *other_by].into_iter().chain(*found_by).collect()
        }
        Cause::NoOrder { reads, writes, .. } => [&reads[..], writes].concat(),
    };
    let due = at.due.map(|due| due.write).filter(|&due| !doc.op(due).is_read());
    let named = [(Some(at.read), Role::Witness), (due, Role::Expected), (at.found, Role::Found)];
    // Only where one write had to win can another be said to have undone it.
    let loss = due.filter(|_| matches!(cause, Cause::Replaced { .. })).and_then(|_| trace(doc, at));
    let links = links.into_iter().map(|id| (Some(id), Role::Link));
    let shown = ShownOperations::with_loss(doc, named.into_iter().chain(links), loss);
    let words = Words { doc, shown: &shown, path: at.path };
    let (key, read) = (words.key(at.path), shown.label(at.read));
    let end = format!("Yet {}.", words.shows(at.read, &[at.path]));
    let (mut rule, mut proof) = (values.rule, Vec::new());
    match (cause, at.due) {
        (&Cause::Replaced { found_by }, Some(due)) => {
            let write = shown.label(due.write);
            proof.push(words.source(at.found, found_by, &format!("{write} was sent")));
            let landed = words.landed(due.write, due.seen_by.unwrap_or(due.write));
            proof.push(format!("{}, and {landed} before {read} began.", words.does(due.write, &[at.path])));
            proof.push(end);
            if matches!(at.kind, AnomalyKind::StaleValue) {
                rule =
                    format!("{key} must end at its last write, but it ends at the value of an earlier one.");
            }
        }
        (&Cause::Returned { found_by, other, other_by }, _) => {
            let (earlier, evidence) = (shown.label(other), shown.label(other_by));
            proof.push(words.source(at.found, found_by, &format!("{earlier} began")));
            let landed = match doc.op(other_by).is_read() {
                true if other_by == other => "and ended".to_owned(),
                true => format!("as does {evidence}, which ended"),
                false => format!("from {evidence}, which was acknowledged"),
            };
            proof.push(format!("{}, {landed} before {read} began.", words.shows(other, &[at.path])));
            proof.push(end);
            if at.found.is_some() {
                proof.push(format!("So {earlier} or {read} is wrong."));
            }
        }
        (Cause::NoOrder { reads, paths, writes }, _) => {
            proof.extend(writes.iter().map(|&write| format!("{}.", words.does(write, paths))));
            proof.extend(reads.iter().map(|&read| capital(format!("{}.", words.shows(read, paths)))));
            let what = if reads.len() > 1 { "all of these reads" } else { "that" };
            proof.push(format!("No order of the writes that agrees with real time gives {what}."));
            if paths.len() > 1 {
                let others = paths[..paths.len() - 1].iter().map(|&path| words.key(path)).join(" and ");
                let value = words.state(at.path, &values.expected);
                proof.push(format!("In one order that explains {others}, {read} would show {value}."));
            }
            if !matches!(at.kind, AnomalyKind::StaleRead | AnomalyKind::TornRead) {
                let keys = paths.iter().map(|&path| words.key(path)).join(" and ");
                rule = format!(
                    "A write must take effect whole, but no order of the writes explains how {keys} end."
                );
            }
        }
        (Cause::Unwritten | Cause::Replaced { .. }, _) => {}
    }
    Anomaly {
        path: values.path,
        expected_doc: values.expected_doc,
        found_doc: values.found_doc,
        ..shown.anomaly(at.kind, rule, proof, values.expected, values.found)
    }
}

fn capital(sentence: String) -> String {
    sentence.strip_prefix("the ").map_or(sentence.clone(), |rest| format!("The {rest}"))
}

struct Words<'a> {
    doc: &'a Doc<'a>,
    shown: &'a ShownOperations<'a>,
    path: u32,
}

impl Words<'_> {
    fn key(&self, path: u32) -> String {
        let parts = self.doc.history.path(path);
        if parts.is_empty() { "the document".to_owned() } else { patch::dotted(&parts) }
    }

    fn state(&self, path: u32, value: &Value) -> String {
        match value {
            Value::Null => format!("no value at {}", self.key(path)),
            value => format!("{} = {}", self.key(path), quote(value)),
        }
    }

    fn shows(&self, read: OpId, paths: &[u32]) -> String {
        let (label, seen) = (self.shown.label(read), written(self.doc, Some(read)));
        let mut states =
            paths.iter().map(|&path| self.state(path, patch::at(&seen, &self.doc.history.path(path))));
        let reader = if self.doc.final_read == Some(read) { "the final read " } else { "" };
        format!("{reader}{label} shows {}", states.join(" and "))
    }

    /// What the write does at those of the paths that it changes.
    fn does(&self, write: OpId, paths: &[u32]) -> String {
        let patch = self.doc.history.value(self.doc.op(write));
        let effect = |&path: &u32| {
            let parts = self.doc.history.path(path);
            let value = parts.iter().try_fold(&patch, |inner, key| match inner {
                Value::Object(members) => members.get(*key),
                _ => Some(&Value::Null),
            })?;
            Some(match value {
                Value::Null => format!("removes {}", self.key(path)),
                value => format!("sets {}", self.state(path, value)),
            })
        };
        format!("{} {}", self.shown.label(write), paths.iter().filter_map(effect).join(" and "))
    }

    fn landed(&self, write: OpId, evidence: OpId) -> String {
        match evidence == write {
            true => "was acknowledged".to_owned(),
            false => format!("was seen by {}, which ended", self.shown.label(evidence)),
        }
    }

    /// Says that whatever can have supplied what the read shows took effect before `event`.
    fn source(&self, found: Option<OpId>, found_by: Option<OpId>, event: &str) -> String {
        let Some((write, evidence)) = found.zip(found_by) else {
            return format!("No write that the read could show removes {}.", self.key(self.path));
        };
        let (does, landed) = (self.does(write, &[self.path]), self.landed(write, evidence));
        let digest =
            |op: &Op| self.doc.history.facts(op).find(|fact| fact.path == self.path).map(|fact| fact.digest);
        let written = digest(self.doc.op(write));
        let is_copy = |(id, op): (OpId, &Op)| id != write && !op.failed() && digest(op) == written;
        let others = match self.doc.writes().any(|other| written.is_some() && is_copy(other)) {
            true => " So was every other such write that the read could show.",
            false => "",
        };
        format!("{does}, and {landed} before {event}.{others}")
    }
}
