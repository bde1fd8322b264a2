//! What undid a lost write, as far as the evidence says.

use itertools::Itertools;
use serde::Serialize;

use super::example::Example;
use super::steps::Step;
use crate::check::{AnomalyKind, Loss, Role};
use crate::report::words::{count, either, list};

const ARROWS_OF_A_MEANING: usize = 4;

pub enum Blame<'a> {
    /// The guard said that the write was stale, and no read shows it.
    Dismissed,
    /// No other write and no fault came in time to undo it.
    NoEffect,
    Write(&'a str),
    /// One of the loss's suspects or one of the anomaly's faults undid it, unless it was never stored.
    Candidates,
}

impl<'a> Blame<'a> {
    pub fn of(example: &Example<'a>, steps: &[Step]) -> Option<Self> {
        let loss = example.anomaly.loss.as_ref()?;
        let marked = steps.iter().filter(|step| step.mark.is_some()).map(|step| &step.label).dedup();
        let by_steps = marked.exactly_one().ok().and_then(|label| example.operation(label));
        let is_dismissed = example.operation(&loss.write).is_some_and(|write| write.applied == Some(false));
        Some(match loss.culprit.as_ref().or(by_steps.map(|write| &write.label)) {
            _ if is_dismissed && loss.last_seen_by.is_none() => Self::Dismissed,
            Some(culprit) => Self::Write(culprit),
            None if loss.suspects.is_empty() && example.anomaly.faults.is_empty() => Self::NoEffect,
            None => Self::Candidates,
        })
    }

    pub fn sentence(&self, example: &Example, loss: &Loss) -> String {
        let Loss { write, first_missed_by, .. } = loss;
        let faults = example.anomaly.faults.iter().map(|fault| &fault.kind).unique().collect_vec();
        let others =
            (loss.other_suspects > 0).then(|| format!("one of {}", count(loss.other_suspects, "more write")));
        let writes = either(loss.suspects.iter().cloned().chain(others));
        match (self, &loss.last_seen_by) {
            (Self::Dismissed, _) => format!("The guard dismissed {write} as stale."),
            (Self::Write(culprit), _) => format!("{culprit} undid it."),
            (Self::NoEffect, None) => {
                format!("No read shows {write}, and no other write can have undone it.")
            }
            (Self::NoEffect, Some(read)) => {
                format!(
                    "{read} shows {write} and {first_missed_by} does not, though no write came between them."
                )
            }
            (Self::Candidates, _) if !faults.is_empty() => {
                let too = (!writes.is_empty())
                    .then(|| format!(" Apart from that, only {writes} can have undone it."));
                let event = match faults.as_slice() {
                    [only] if fault_name(only) == "kill" => "the server was killed".to_owned(),
                    _ => format!("the fault {} struck", list(faults)),
                };
                format!("Then {event}, and {first_missed_by} found it gone.{}", too.unwrap_or_default())
            }
            (Self::Candidates, Some(read)) => {
                format!("{writes} undid it, between {read} and {first_missed_by}.")
            }
            (Self::Candidates, None) => format!("Either {write} was never stored, or {writes} undid it."),
        }
    }
}

/// Without its options: `kill` for `kill:times=2`.
pub fn fault_name(kind: &str) -> &str {
    kind.split(':').next().unwrap_or(kind)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Meaning {
    /// The read shows the write.
    Shown,
    /// The read should show the write.
    Missed,
    Overwrote,
    /// The write is one of several that can have undone the other.
    Suspected,
}

/// A relation between two operations, by their labels.
pub struct Arrow {
    pub meaning: Meaning,
    pub from: String,
    pub to: String,
}

pub fn arrows(example: &Example, blame: Option<&Blame>) -> Vec<Arrow> {
    use AnomalyKind::{MissedConflict, NotLinearizable, TornRead};
    let (anomaly, cause) = (example.anomaly, example.cause().map(|(_, cause)| cause));
    let writes =
        |role| example.writes().filter(move |write| write.role == role).map(|write| write.label.as_str());
    let mut arrows = Vec::new();
    let mut draw = |meaning, from: Vec<&str>, to: &str| {
        let arrow = |from: &str| Arrow { meaning, from: from.to_owned(), to: to.to_owned() };
        arrows.extend(from.into_iter().take(ARROWS_OF_A_MEANING).map(arrow));
    };
    let witness = anomaly.operations.iter().rfind(|operation| operation.role == Role::Witness);
    let is_about_order = matches!(anomaly.kind, MissedConflict | NotLinearizable | TornRead);
    if let Some(read) = witness.filter(|_| !is_about_order) {
        draw(Meaning::Shown, writes(Role::Found).filter(|_| cause.is_none()).collect(), &read.label);
        draw(Meaning::Missed, writes(Role::Expected).collect(), &read.label);
    }
    let undoing = cause.and_then(|cause| Some((&cause.culprit, cause.lost.as_ref()?)));
    if let Some((culprit, lost)) = undoing.filter(|(culprit, lost)| culprit != lost) {
        draw(Meaning::Overwrote, vec![culprit], lost);
    }
    match (blame, &anomaly.loss) {
        (Some(Blame::Write(culprit)), Some(loss)) => draw(Meaning::Overwrote, vec![culprit], &loss.write),
        (Some(Blame::Candidates), Some(loss)) if anomaly.faults.is_empty() => {
            draw(Meaning::Suspected, loss.suspects.iter().map(String::as_str).collect(), &loss.write);
        }
        _ => {}
    }
    arrows
}
