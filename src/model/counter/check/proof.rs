//! Puts a violation of the counter model into words.

use serde_json::{Number, Value};

use super::{Cause, Violation};
use crate::check::doc::{Doc, OpId};
use crate::check::explain::{ShownOperations, quote};
use crate::check::loss::{Missing, Trace};
use crate::check::{Anomaly, AnomalyKind, Role};

pub fn explain(doc: &Doc, violation: &Violation) -> Anomaly {
    let Violation { kind, witness, cause } = *violation;
    let read = (Some(witness), Role::Witness);
    let named = match cause {
        Cause::NoSum | Cause::Outside { .. } => vec![read],
        Cause::SameState(first) => vec![(Some(first), Role::Expected), (Some(witness), Role::Found)],
        Cause::Holds { add, .. } => vec![read, (Some(add), Role::Found)],
        Cause::Behind(earlier) => vec![read, (Some(earlier), Role::Link)],
        Cause::Lacks { add, evidence, later, .. } => {
            vec![read, (Some(add), Role::Expected), (Some(evidence), Role::Link), (later, Role::Link)]
        }
    };
    let cast = ShownOperations::with_loss(doc, named, trace(doc, violation));
    let label = |id| cast.label(id);
    let value = |id| doc.history.value(doc.op(id));
    let (name, mut found) = (label(witness), value(witness));
    let reader =
        if doc.final_read == Some(witness) { format!("the final read {name}") } else { name.to_owned() };
    let shows = format!("{reader} shows {}", quote(&found));

    let (expected, proof) = match cause {
        Cause::NoSum => {
            let before = doc.writes().filter(|(_, add)| add.acknowledged_before(doc.op(witness).invoked));
            let sum = before.filter_map(|(_, add)| doc.history.integer(add)).sum();
            let cannot = format!("The adds sent before {name} ended cannot add up to {}.", quote(&found));
            (number(sum), vec![cannot, format!("Yet {shows}.")])
        }
        Cause::SameState(first) => {
            let saw = doc.op(first).saw().unwrap_or_default();
            found = saw.into();
            let proof = vec![
                format!("{} saw {saw}, added {} and succeeded.", label(first), value(first)),
                format!("{name} also saw {saw}, added {} and succeeded.", value(witness)),
                format!(
                    "The counter moves only one way, so it had left {saw} when the second of them wrote."
                ),
            ];
            (number(i128::from(saw) + doc.history.integer(doc.op(first)).unwrap_or_default()), proof)
        }
        Cause::Lacks { add, evidence, later, expected } => {
            let known = match evidence == add {
                true => format!("{} was acknowledged", label(add)),
                false => format!("{} holds {}", label(evidence), label(add)),
            };
            let why = match later.map(label) {
                None if evidence == add => format!("{known} before {name} began."),
                None => format!("{known}, and ended before {name} began."),
                Some(later) if evidence == add => {
                    format!("{known} before {later} was sent, and {name} holds {later}.")
                }
                Some(later) => format!("{known} but not yet {later}, and {name} holds {later}."),
            };
            let adds =
                format!("{} adds {}, an amount that can be told apart in any sum.", label(add), value(add));
            (number(expected), vec![adds, why, format!("Yet {shows}, which lacks {}.", label(add))])
        }
        Cause::Holds { add, copies, expected } => {
            let how = if doc.op(add).failed() { "was reported as failed" } else { "was sent once" };
            let times = ["", "", " twice", " three times"][usize::from(copies)];
            let adds = format!("{} adds {}, and {how}.", label(add), value(add));
            (number(expected), vec![adds, format!("Yet {shows}, which holds {}{times}.", label(add))])
        }
        Cause::Outside { least, most } => {
            let due = match least == most {
                true => format!(
                    "The adds acknowledged before {name} began come to {least}, and no other can have landed."
                ),
                false => format!(
                    "With the adds acknowledged before {name} began, and any of those in doubt, the sum is from {least} to {most}."
                ),
            };
            let nearest = doc.history.integer(doc.op(witness)).unwrap_or_default().clamp(least, most);
            (number(nearest), vec![due, format!("Yet {shows}.")])
        }
        Cause::Behind(earlier) => {
            let first =
                format!("{} shows {}, and ended before {name} began.", label(earlier), value(earlier));
            let one_way = "The counter moves only one way.".to_owned();
            (value(earlier), vec![first, one_way, format!("Yet {shows}.")])
        }
    };
    cast.anomaly(kind, rule(kind).to_owned(), proof, expected, found)
}

/// When the add that the end state lacks was undone. Its amount is a power of 4, so one digit of a read counts it.
fn trace(doc: &Doc, violation: &Violation) -> Option<Trace> {
    let Violation { kind: AnomalyKind::LostUpdate, witness, cause: Cause::Lacks { add, .. } } = *violation
    else {
        return None;
    };
    let amount = doc.history.integer(doc.op(add))?;
    let holds = |id: OpId| {
        let read = Some(doc.op(id)).filter(|op| op.is_read())?;
        Some(doc.history.integer(read).unwrap_or_default().checked_div(amount)? % 4 != 0)
    };
    let missing = Missing { write: add, effect: format!("added {amount}"), witness, found: None };
    Some(Trace::of(doc, missing, holds))
}

fn rule(kind: AnomalyKind) -> &'static str {
    match kind {
        AnomalyKind::LostUpdate => {
            "The counter must end with every add that took effect, but it lacks at least one."
        }
        AnomalyKind::DuplicateUpdate => "Each add must count once, but a read shows more than was added.",
        AnomalyKind::MissedConflict => {
            "Of two adds made from the same state only one may succeed, but both did."
        }
        AnomalyKind::FailedWriteVisible => "A failed add must have no effect, but a read counts one.",
        AnomalyKind::StaleRead => {
            "A read must count every add that took effect before it, but one is out of date."
        }
        _ => "A counter must be a sum of its adds, but a read shows something else.",
    }
}

fn number(value: i128) -> Value {
    Number::from_i128(value).map_or_else(|| value.to_string().into(), Value::Number)
}
