//! Puts a violation of the register model into words.

use itertools::Itertools;

use super::Violation;
use crate::check::doc::{Doc, OpId};
use crate::check::explain::{ShownOperations, quote};
use crate::check::{Anomaly, AnomalyKind, Role};
use crate::history::{Function, Op};

const MOST_IN_FLIGHT_SHOWN: usize = 6;

pub fn explain(doc: &Doc, &Violation { witness, last_change }: &Violation) -> Anomaly {
    let due = doc.op(witness);
    let half = |op: &Op, half: usize| match doc.history.value(op) {
        pair if op.f == Function::Cas => pair[half].clone(),
        value => value,
    };
    let found = half(due, 0);
    let expected = last_change.map_or(doc.history.initial.clone(), |id| half(doc.op(id), 1));
    let in_time = || {
        doc.writes().rev().filter(|&(id, op)| id != witness && !op.failed() && op.invoked <= due.completed)
    };
    let source = in_time().find(|(_, op)| half(op, 1) == found).map(|(id, _)| id);
    let in_flight =
        in_time().filter(|&(id, op)| !op.acknowledged_before(due.invoked) && Some(id) != last_change);
    let in_flight: Vec<OpId> = in_flight.map(|(id, _)| id).take(MOST_IN_FLIGHT_SHOWN).collect();

    let named = [(Some(witness), Role::Witness), (last_change, Role::Expected), (source, Role::Found)];
    let links = in_flight.iter().map(|&id| (Some(id), Role::Link));
    let cast = ShownOperations::new(doc, named.into_iter().chain(links));
    let (name, value) = (cast.label(witness), quote(&found));
    let end = match last_change {
        Some(id) => format!("its last change is {}, which leaves {}", cast.label(id), quote(&expected)),
        None if expected.is_null() => "it leaves the register at nil".to_owned(),
        None => format!("it leaves the register at {}", quote(&expected)),
    };
    let mut proof =
        vec![format!("One order explains every operation that ended before {name} did, and {end}.")];
    if !in_flight.is_empty() {
        let labels = in_flight.iter().map(|&id| cast.label(id)).sorted().join(", ");
        proof.push(format!(
            "The search tried every other order too, with and without what was in flight ({labels})."
        ));
    }
    proof.push(match source {
        None if found != doc.history.initial => {
            format!("Nothing sent before {name} ended can have left {value}.")
        }
        None => format!("No such order has the register at {value} while {name} is in flight."),
        Some(id) => {
            format!("{} leaves {value}, but in no such order is that there for {name}.", cast.label(id))
        }
    });
    let did =
        if due.is_read() { format!("read {value}") } else { format!("expected {value}, and succeeded") };
    proof.push(format!("Yet {name} {did}."));
    let rule = "Each operation must take effect at one instant while it is in flight, but no order explains what they returned.";
    cast.anomaly(AnomalyKind::NotLinearizable, rule.to_owned(), proof, expected, found)
}
