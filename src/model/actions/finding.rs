//! A race that failed, as an anomaly and as the cause that it may share with others.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::account::{Cause, Row};
use super::check::{Blame, Fault, Race, Run, Words, names};
use super::played;
use crate::check::{Anomaly, AnomalyKind, Operation, Role};
use crate::client::{Answer, Call};
use crate::explore::{Exchange, Played};
use crate::support::patch::at;

const LAST_READ: &str = "last read";

#[derive(Clone)]
pub struct Finding {
    pub anomaly: Anomaly,
    pub cause: Cause,
    /// Findings that agree in this are one.
    pub key: String,
    pub rank: Rank,
    pub run: Run,
}

/// Of two findings that are one, the lower tells it better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    is_mild: bool,
    is_version_only: bool,
    racers: usize,
    names_no_key: bool,
    prior_actions: usize,
}

/// The racers, in the order of the last steps that may have written.
pub fn writers(played: &Played) -> Vec<Call> {
    let last_write = |place| {
        let index =
            played.exchanges.iter().rposition(|step| step.place == place && !step.sent.is_plain_read)?;
        // A statement that waited for a lock took effect after its holder's later ones.
        Some((played.exchanges[index].waited, index))
    };
    let racers = played::racers(&played.case).into_iter().zip(1..);
    racers.sorted_by_key(|(_, place)| last_write(*place)).map(|(call, _)| call).collect()
}

impl Finding {
    /// Whether another schedule of its case may well show more.
    pub fn is_slight(&self) -> bool {
        self.rank.is_mild || self.rank.is_version_only
    }

    /// `is_ordered` says that the order of the steps is the order in which the database took them.
    pub fn of_race(race: Race<'_>, blame: &Blame<'_>, played: &Played, is_ordered: bool) -> Self {
        let (run, writers) = (race.run, writers(played));
        let lost = if let Fault::Lost(lost) = &blame.fault { Some(lost) } else { None };
        let took_part = |call: &&Call| run.calls().any(|(other, answer)| other == *call && answer.is_ok());
        let others = || writers.iter().rev().filter(|call| Some(*call) != lost);
        let other = others().find(took_part).or_else(|| others().next()).unwrap_or(&writers[0]);
        let position = |call| writers.iter().position(|writer| writer == call);
        // A read that only reads may still fill a cache in the service's memory.
        let lost_wrote_last =
            is_ordered && !other.is_read() && lost.is_some_and(|lost| position(lost) > position(other));
        let culprit = match &blame.fault {
            Fault::Lost(call) if lost_wrote_last => call,
            Fault::RefusedButApplied(call) => call,
            Fault::Lost(_) | Fault::BothWon | Fault::OtherReply | Fault::Mixed | Fault::NoOrder => other,
        };
        let words = Words { race, blame, other, lost_wrote_last };
        let (found_doc, expected_doc) = (race.read(), blame.nearest.read.clone());
        let step = last_write(played, culprit, blame.path.last());
        let anomaly = Anomaly {
            kind: blame.fault.kind(),
            doc: run.doc.clone(),
            path: blame.path.clone(),
            rule: words.headline(),
            proof: words.proof(),
            expected: at(&expected_doc, &blame.path).clone(),
            found: at(&found_doc, &blame.path).clone(),
            expected_doc,
            found_doc,
            operations: operations(played, run, lost, Some(culprit)),
            loss: None,
            faults: Vec::new(),
        };
        let cause = Cause {
            doc: run.doc.clone(),
            kind: anomaly.kind,
            culprit: run.label(culprit),
            lost: lost.map(|lost| run.label(lost)),
            step: step.map(|(index, _)| index),
            raced: words.row(run),
            serial: blame.orders.iter().map(|order| words.row(order.run)).collect(),
        };
        let key =
            step.and_then(|(_, step)| shape(&step.sent.statement)).unwrap_or_else(|| culprit.action.clone());
        let rank = Rank {
            is_mild: blame.fault == Fault::Mixed,
            is_version_only: blame.is_version_only,
            racers: writers.len(),
            names_no_key: blame.path.is_empty(),
            prior_actions: run.plan.prior.len(),
        };
        Self { anomaly, cause, key, rank, run: run.clone() }
    }

    pub fn of_invariant(invariant: &str, read: &Value, run: &Run, played: &Played) -> Self {
        let (racers, writers) = (played::racers(&played.case), writers(played));
        let sent = names(run.plan.prior.iter().chain(run.plan.racers()).filter(|call| !call.is_read()));
        let when = if played.case.is_interleaved() {
            run.opening(&format!("a race of {} breaks", names(racers.iter())))
        } else if sent.is_empty() {
            "A fresh document breaks".to_owned()
        } else {
            format!("With no race at all, sending {sent} breaks")
        };
        let anomaly = Anomaly {
            kind: AnomalyKind::BrokenInvariant,
            doc: run.doc.clone(),
            path: Vec::new(),
            rule: format!("{when} the invariant `{invariant}`."),
            proof: vec![format!("A read found {}.", crate::database::excerpt(&read.to_string()))],
            expected: Value::Null,
            found: Value::Null,
            expected_doc: Value::Null,
            found_doc: read.clone(),
            operations: operations(played, run, None, None),
            loss: None,
            faults: Vec::new(),
        };
        let cause = Cause {
            doc: run.doc.clone(),
            kind: anomaly.kind,
            culprit: writers.last().map(|call| run.label(call)).unwrap_or_default(),
            lost: None,
            step: None,
            raced: Row { calls: run.answered(run), value: read.clone(), document: read.clone() },
            serial: Vec::new(),
        };
        let rank = Rank { racers: racers.len(), prior_actions: run.plan.prior.len(), ..Rank::default() };
        Self { anomaly, cause, key: invariant.to_owned(), rank, run: run.clone() }
    }
}

/// A racer's last statement that may have written, with its index among the race's steps. One that names the key wins.
fn last_write<'a>(played: &'a Played, racer: &Call, key: Option<&String>) -> Option<(usize, &'a Exchange)> {
    let place = 1 + played::racers(&played.case).iter().position(|call| call == racer)?;
    let steps = played.exchanges[played.creation..].iter().enumerate();
    let mut writes = steps.filter(|(_, step)| step.place == place && !step.sent.is_plain_read).collect_vec();
    if writes.iter().any(|(_, step)| step.sent.by_service && shape(&step.sent.statement).is_some()) {
        writes.retain(|(_, step)| step.sent.by_service);
    }
    let statements = || writes.iter().rev().filter(|(_, step)| shape(&step.sent.statement).is_some());
    let names_key = statements().find(|(_, step)| key.is_some_and(|key| step.sent.statement.contains(key)));
    names_key.or_else(|| statements().next()).or(writes.last()).copied()
}

/// What two actions have in common if one line of code sent both: a statement's verb, table and columns,
/// or the path of a PATCH or PUT. Other requests are told apart by their action alone.
fn shape(statement: &str) -> Option<String> {
    static WRITE: LazyLock<Regex> = LazyLock::new(|| {
        let verbs = r#"(?i)^\s*(?:(?:with|update|insert|delete|replace|merge)(?:\s+\S+){2}|\{\s*"(?:update|insert|delete|findAndModify)"\s*:\s*"[^"]*")"#;
        Regex::new(verbs).expect("the pattern is fixed")
    });
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"'(?:[^']|'')*'|([A-Za-z_][\w$]*)["`]?\s*(?:=|:[^:])"#).expect("the pattern is fixed")
    });
    if let Some(("PATCH" | "PUT", rest)) = statement.split_once(' ') {
        let path = rest.split(['?', '\n']).next()?;
        return Some(path.split('/').filter(|part| !part.contains(|c: char| c.is_ascii_digit())).join("/"));
    }
    let start = WRITE.find(statement)?.as_str();
    let columns = NAME.captures_iter(statement).filter_map(|found| Some(found.get(1)?.as_str()));
    Some(format!("{start} {}", columns.format(" ")).replace(|c: char| c.is_ascii_digit(), ""))
}

/// The actions before the race, the racers and the last read.
fn operations(played: &Played, run: &Run, lost: Option<&Call>, culprit: Option<&Call>) -> Vec<Operation> {
    let time_of = |line: &[u8]| {
        let line: Value = serde_json::from_slice(line).ok()?;
        Some((line["process"].as_u64()? as usize, line["time"].as_i64()?))
    };
    let mut times = played.history.split(|byte| *byte == b'\n').filter_map(time_of).into_group_map();
    times.values_mut().for_each(|times| times.reverse());
    let (racers, mut given) =
        (played::racers(&played.case), played.case.given.iter().filter_map(played::call));
    let operation = |(place, parts): &(usize, Vec<Answer>)| {
        let answer = parts.last()?;
        let (call, label, role) = match place.checked_sub(1) {
            Some(index) => {
                let call = racers.get(index)?;
                let role = match Some(call) {
                    call if call == lost => Role::Expected,
                    call if call == culprit => Role::Found,
                    _ => Role::Link,
                };
                (call.clone(), run.label(call), role)
            }
            None => given.next().map_or((Call::read(0), LAST_READ.to_owned(), Role::Witness), |call| {
                (call.clone(), format!("{} (before)", call.action), Role::Context)
            }),
        };
        let times = times.get_mut(place)?;
        Some(Operation {
            label,
            role,
            process: place.to_string(),
            f: if call.is_read() { "read" } else { "act" }.to_owned(),
            ts: None,
            value: if call.is_read() { answer.value.clone() } else { answer.to_string().into() },
            outcome: answer.outcome,
            invoked: times.pop()?,
            completed: times.pop(),
            applied: None,
            saw: None,
            attempts: None,
            error: (!answer.is_ok()).then(|| answer.text.clone()),
        })
    };
    played.answers.iter().filter_map(operation).sorted_by_key(|operation| operation.invoked).collect()
}

#[cfg(test)]
mod tests {
    use super::shape;

    #[test]
    fn statements_from_one_line_of_code_have_one_shape() {
        let save = |note: &str, id| {
            shape(&format!(
                r#"UPDATE "orders" SET "note" = {note}, "tags" = '{{a=b}}'::text[] WHERE id = {id}"#
            ))
        };
        assert_eq!(save("NULL", 7), save("'it''s x = 1'", 12));
        assert_ne!(save("NULL", 7), shape(r#"UPDATE "orders" SET "tags" = '{}' WHERE id = 7"#));
        assert_eq!(shape("PATCH /orders/7/\n{\"note\": 1}"), shape("PATCH /orders/a81f/\n{\"tags\": []}"));
        assert_eq!(
            shape(r#"{"update":"items","updates":[{"u":{"$set":{"k1":1}}}]}"#),
            shape(r#"{"update":"items","updates":[{"u":{"$set":{"k2":5}}}]}"#)
        );
        assert_eq!([shape("POST /graphql"), shape("COMMIT")], [None, None]);
    }
}
