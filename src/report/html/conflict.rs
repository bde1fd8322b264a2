//! One example in full: what went wrong, its steps, its timeline and the cure.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use super::lanes;
use super::parts::href;
use crate::check::{Anomaly, Operation, Role};
use crate::history::Outcome;
use crate::report::explanation::{Example, Explanation, Step, meaning, operation};
use crate::report::words::{self, shorten};
use crate::results::store::stays_inside;

const EVENTS_IN_BRIEF: usize = 6;
const OPERATIONS_SHOWN: usize = 24;
const STEPS_SHOWN: usize = 60;

pub fn id(example: &Example) -> String {
    format!("cell-{}-{}-{}", example.cell.number, example.kind(), example.nth)
}

/// Enough for the top of the report.
pub fn brief(example: &Example) -> Value {
    let Explanation { headline, burst, events, contrast, outcomes, .. } = Explanation::of(example);
    json!({
        "cell": example.cell.number,
        "headline": headline,
        "burst": burst,
        "events": events.iter().take(EVENTS_IN_BRIEF).collect_vec(),
        "contrast": contrast,
        "outcomes": outcomes,
    })
}

/// `run_folder` leads from the page to the files of the example's run.
pub fn view(example: &Example, run_folder: &Path, is_open: bool) -> Value {
    let explanation = Explanation::of(example);
    let anomaly = &explanation.anomaly;
    let operations = shown(anomaly);
    let saved = example.saved.filter(|saved| stays_inside(&saved.file));
    let link = |file: &str| href(&run_folder.join(file).to_string_lossy());
    json!({
        "id": id(example),
        "open": is_open,
        "kind": example.kind(),
        "cell": words::title(example.cell),
        "allowed": example.cell.allowed.contains(&example.kind()),
        "meaning": meaning(example.kind()),
        "told": explanation,
        "lanes": lanes::timeline(&explanation, operations.clone()),
        "orders": orders(anomaly, &operations).filter(|_| explanation.burst.is_none() && anomaly.faults.is_empty()),
        "columns": columns(&explanation),
        "replay": saved.map(|saved| {
            json!({ "href": link(&saved.file), "command": words::replay_command(Some(run_folder), &saved.file) })
        }),
        "script": saved.and_then(|saved| saved.script.as_deref()).filter(|script| stays_inside(script)).map(link),
    })
}

/// The operations that fit, in their order. Neighbours are the first to go.
fn shown(anomaly: &Anomaly) -> Vec<&Operation> {
    let need = |(_, operation): &(usize, &Operation)| {
        (operation.role == Role::Context, operation.role == Role::Link)
    };
    let kept = anomaly.operations.iter().enumerate().sorted_by_key(need).take(OPERATIONS_SHOWN);
    kept.sorted_by_key(|(place, _)| *place).map(|(_, operation)| operation).collect()
}

/// A column for each request, and a row for each step. A burst is one row, since its steps have no order.
fn columns(explanation: &Explanation) -> Option<Value> {
    let steps = explanation.steps.iter().take(STEPS_SHOWN);
    let (final_read, racing): (Vec<&Step>, Vec<&Step>) = steps.partition(|step| step.is_final_read);
    let senders = racing.iter().unique_by(|step| &step.label).collect_vec();
    let headings = senders.iter().map(|step| {
        let event = explanation.events.iter().find(|event| event.label == step.label);
        json!({ "label": step.label, "role": step.role, "event": event })
    });
    let rows = racing.chunk_by(|a, b| a.number == b.number).map(|row| {
        let cell = |sender: &&&Step| row.iter().filter(|step| step.label == sender.label).collect_vec();
        json!({ "number": row[0].number, "cells": senders.iter().map(cell).collect_vec() })
    });
    (!racing.is_empty()).then(|| {
        json!({
            "headings": headings.collect_vec(),
            "rows": rows.collect_vec(),
            "final_read": final_read,
            "left_out": explanation.steps.len().saturating_sub(STEPS_SHOWN),
        })
    })
}

/// The writes by timestamp and by when they were answered. Where two lines cross, one overtook the other.
fn orders(anomaly: &Anomaly, operations: &[&Operation]) -> Option<Value> {
    let writes = operations.iter().filter(|write| write.ts.is_some() && write.outcome == Outcome::Ok);
    let writes = writes.sorted_by_key(|write| write.role == Role::Context).take(6);
    let answered = writes.sorted_by_key(|write| write.completed).collect_vec();
    let stamped = answered.iter().enumerate().sorted_by_key(|(_, write)| write.ts).collect_vec();
    let overtaken = stamped.iter().enumerate().any(|(place, (answer, _))| place != *answer);
    let writes = stamped.iter().map(|(answer, write)| {
        json!({ "label": shorten(&write.label, 3), "role": write.role, "stamp": operation::stamp(anomaly, write), "answer": answer })
    });
    (answered.len() > 1).then(|| json!({ "writes": writes.collect_vec(), "overtaken": overtaken }))
}
