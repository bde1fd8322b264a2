//! One failure, worked out once as data. The terminal and the page only lay it out.

mod advice;
mod blame;
mod example;
pub mod operation;
mod serial;
mod sql;
mod statement;
mod steps;
mod values;

use itertools::{Itertools, chain};
use serde::Serialize;
use serde_json::Value;

pub use self::advice::meaning;
use self::blame::Blame;
pub use self::blame::{Arrow, Meaning};
pub use self::example::Example;
pub use self::serial::{OutcomeRow, Outcomes};
pub use self::steps::Step;
use self::values::WrongKeys;
use super::words::{count, list, shorten};
use crate::check::{Anomaly, AnomalyKind, Loss, Operation, Role};
use crate::history::Outcome;
use crate::support::patch;

const SENTENCES_SHOWN: usize = 24;
const SENTENCE_CHARS: usize = 600;

#[derive(Serialize)]
pub struct Explanation {
    /// `counterexample of 2 writes`, or the document of the history.
    pub origin: String,
    /// What went wrong and what did it, a sentence on each line.
    pub headline: String,
    /// The operations that play a part and the faults that struck, in the order that they began.
    pub events: Vec<Event>,
    /// Says which requests were sent at once.
    pub burst: Option<String>,
    #[serde(skip)]
    pub steps: Vec<Step>,
    /// The checker's proof.
    pub reasoning: Vec<String>,
    /// What was expected, and what was found.
    pub contrast: Option<[String; 2]>,
    pub wrong_keys: Option<WrongKeys>,
    /// For a race of actions, these take the place of the two above.
    pub outcomes: Option<Outcomes>,
    pub reproduction: Option<String>,
    pub fix: String,
    /// The anomaly with defaults in place, and with a role for each operation that the sentences name.
    #[serde(skip)]
    pub anomaly: Anomaly,
    #[serde(skip)]
    pub arrows: Vec<Arrow>,
}

/// An operation or a fault, in a line.
#[derive(Default, Serialize)]
pub struct Event {
    /// Its place in the order, if no two events overlap.
    pub number: Option<usize>,
    pub label: String,
    /// A fault has none.
    pub role: Option<Role>,
    pub stamp: String,
    pub action: String,
    pub outcome: String,
    /// What it sent to a service, where the steps are that service's statements.
    pub calls: Vec<String>,
}

impl Explanation {
    pub fn of(example: &Example) -> Self {
        let defaults = &example.cell.defaults;
        let mut anomaly = example.anomaly.clone();
        values::restore_defaults(&mut anomaly, defaults);
        let is_default = values::is_default(&anomaly.path, &anomaly.found, defaults);
        // Of two adds from one state, nothing says which came second, and so what it should have seen.
        let compared = Some(&anomaly)
            .filter(|anomaly| anomaly.kind != AnomalyKind::MissedConflict && example.cause().is_none());
        let contrast = compared.and_then(|anomaly| values::contrast(anomaly, defaults));
        let wrong_keys = compared.and_then(|anomaly| WrongKeys::of(anomaly, defaults));
        let outcomes = Outcomes::of(example);

        let mut steps = steps::of(example);
        let blame = Blame::of(example, &steps);
        let headline = match anomaly.loss.as_ref().zip(blame.as_ref()) {
            Some((loss, blame)) => {
                format!("{}\n{}", lost(&anomaly, loss, is_default), blame.sentence(example, loss))
            }
            None => anomaly.rule.clone(),
        };
        give_roles(&mut anomaly, example, blame.as_ref());
        for step in &mut steps {
            let sender = anomaly.operations.iter().find(|operation| operation.label == step.label);
            step.role = sender.map_or(Role::Context, |operation| operation.role);
        }
        let default = is_default.then(|| {
            let key = patch::dotted(&anomaly.path);
            format!("{} is the default of {key}, which counts as no value.", anomaly.found)
        });
        let reasoning = anomaly.proof.iter().take(SENTENCES_SHOWN).chain(&default);
        Self {
            origin: origin(example),
            headline: shorten(&headline, SENTENCE_CHARS),
            events: events(&anomaly, example, contrast.is_some()),
            burst: burst(example),
            reasoning: reasoning.map(|sentence| shorten(sentence, SENTENCE_CHARS)).collect(),
            contrast,
            wrong_keys,
            outcomes,
            reproduction: reproduction(example),
            fix: advice::usual_fix(example, &steps, blame.as_ref()),
            arrows: blame::arrows(example, blame.as_ref()),
            steps: steps::with_loops_shortened(steps),
            anomaly,
        }
    }
}

fn origin(example: &Example) -> String {
    let anomaly = example.anomaly;
    if let Some((index, _)) = example.cause() {
        return format!("cause {}", index + 1);
    }
    match example.trial.and(example.saved) {
        Some(saved) => format!("counterexample of {}", count(saved.writes as u64, "write")),
        // The checker calls the one register of a history without documents so.
        None if anomaly.kind == AnomalyKind::NotLinearizable && anomaly.doc == "register" => {
            "the history".to_owned()
        }
        None => format!("document {}", shorten(&anomaly.doc, 80)),
    }
}

/// `note is absent, but A set it to "n1" and was acknowledged.`
fn lost(anomaly: &Anomaly, loss: &Loss, is_default: bool) -> String {
    let subject = values::key_name(&anomaly.path, "The value");
    let found = shorten(&anomaly.found.to_string(), 80);
    let state = match anomaly.found {
        Value::Null => "is absent at the end".to_owned(),
        _ if is_default => format!("ends at its default, {found}"),
        _ => format!("ends at {found}"),
    };
    let is_acknowledged = |write: &Operation| write.label == loss.write && write.outcome == Outcome::Ok;
    let evidence =
        if anomaly.operations.iter().any(is_acknowledged) { "was acknowledged" } else { "took effect" };
    format!("{subject} {state}, but {} {} and {evidence}.", loss.write, loss.effect)
}

/// Suspects are no bystanders. Nor is any write of a counterexample, which is as small as it can be.
fn give_roles(anomaly: &mut Anomaly, example: &Example, blame: Option<&Blame>) {
    let is_blamed = matches!(blame, Some(Blame::Write(_) | Blame::Candidates));
    let is_suspect = |label: &String| is_blamed && example.suspects().contains(label);
    let writes = anomaly.operations.iter_mut().filter(|operation| !operation.is_read());
    for write in writes.filter(|write| write.role == Role::Context) {
        if matches!(blame, Some(Blame::Write(culprit)) if *culprit == write.label) {
            write.role = Role::Found;
        } else if (example.trial.is_some() && example.cause().is_none()) || is_suspect(&write.label) {
            write.role = Role::Link;
        }
    }
}

fn events(anomaly: &Anomaly, example: &Example, has_contrast: bool) -> Vec<Event> {
    let mut shown =
        anomaly.operations.iter().filter(|operation| operation.role != Role::Context).collect_vec();
    // The headline and the contrast say all that a counterexample's only read does.
    if example.cause().is_some() || (example.trial.is_some() && anomaly.loss.is_some() && has_contrast) {
        shown.retain(|operation| operation.role != Role::Witness);
    }
    let is_sequence =
        !shown.iter().array_combinations().any(|[a, b]| a.overlaps(b)) && example.burst().is_none();
    let operations = shown.iter().map(|operation| {
        let overlapping =
            shown.iter().filter(|other| other.label != operation.label && other.overlaps(operation));
        let overlapping = list(overlapping.map(|other| &other.label));
        let overlaps =
            (example.trial.is_none() && !overlapping.is_empty()).then(|| format!("overlaps {overlapping}"));
        let event = Event {
            number: None,
            calls: steps::calls(example, &operation.label),
            label: operation.label.clone(),
            role: Some(operation.role),
            stamp: operation::stamp(anomaly, operation),
            action: operation::short_action(anomaly, operation, 56),
            outcome: chain!([operation::outcome(operation)], overlaps)
                .filter(|told| !told.is_empty())
                .join("; "),
        };
        (operation.invoked, event)
    });
    let faults = anomaly.faults.iter().map(|fault| {
        let action = shorten(&fault.kind, 56);
        (fault.start, Event { label: "fault".to_owned(), action, ..Event::default() })
    });
    let events = operations.chain(faults).sorted_by_key(|(start, _)| *start);
    let is_repeat =
        |(_, a): &(_, Event), (_, b): &(_, Event)| a.role.or(b.role).is_none() && a.action == b.action;
    let events = events.dedup_by(is_repeat).zip(1..);
    events.map(|((_, event), number)| Event { number: is_sequence.then_some(number), ..event }).collect()
}

fn burst(example: &Example) -> Option<String> {
    example.burst()?;
    let is_alone = |write: &&Operation| {
        example.writes().all(|other| other.label == write.label || !other.overlaps(write))
    };
    let (earlier, together): (Vec<_>, Vec<_>) = example.writes().partition(is_alone);
    let labels = |writes: &[&Operation]| list(writes.iter().map(|write| &write.label).sorted());
    let which = match (earlier.as_slice(), together.as_slice()) {
        ([], all) | (all, []) => labels(all),
        _ => format!("After {}, {}", labels(&earlier), labels(&together)),
    };
    Some(format!("{which} were sent at once. lostwrite did not choose their order."))
}

fn reproduction(example: &Example) -> Option<String> {
    let (failed, tries) = example.trial?.reproduced?;
    let how = if example.burst().is_some() { "when they were sent at once" } else { "when ordered as shown" };
    Some(format!("It failed {failed} of {tries} times {how}."))
}
