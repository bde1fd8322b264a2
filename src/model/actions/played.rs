//! Between the explorer's cases and this model's plans and runs.

use itertools::Itertools;
use serde_json::Value;

use super::check::{Plan, Run, without_id};
use crate::client::{Answer, Call};
use crate::explore::{Case, Played};
use crate::history::Change;

/// The number of the read that comes just before a race.
const BEFORE: u32 = 0;

pub fn change(call: &Call, part: Option<usize>) -> Change {
    Change::Act { action: call.action.clone(), racer: call.racer, part }
}

pub fn call(change: &Change) -> Option<Call> {
    let Change::Act { action, racer, .. } = change else { return None };
    Some(Call::new(action, *racer))
}

/// What a plan sends before its calls.
pub fn given(plan: &Plan) -> Vec<Change> {
    let read = plan.reads_before.then(|| Call::read(BEFORE));
    plan.prior.iter().chain(&read).map(|call| change(call, None)).collect()
}

/// The case that races a plan's calls. A read among them comes last.
pub fn case(plan: &Plan) -> Case {
    let actions = plan.racers().filter(|call| !call.is_read());
    Case {
        given: given(plan),
        writes: actions.map(|call| change(call, None)).collect(),
        racing_read: plan.calls.iter().any(Call::is_read),
        ..Case::default()
    }
}

/// By place, from the first racer's.
pub fn racers(case: &Case) -> Vec<Call> {
    let mut racers = case.writes.iter().filter_map(call).collect_vec();
    let next = racers.iter().map(|call| call.racer.saturating_add(1)).max().unwrap_or(1);
    racers.extend(case.racing_read.then(|| Call::read(next)));
    racers
}

/// The calls are in the order in which they ended. `call_at` names the one that was sent from a place.
pub fn run(played: &Played, call_at: impl Fn(usize) -> Option<Call>) -> Run {
    let plain = |answer: &Answer| Answer { value: without_id(&answer.value, &played.doc), ..answer.clone() };
    let (of_reader, of_racers): (Vec<_>, Vec<_>) = played.answers.iter().partition(|(place, _)| *place == 0);
    let mut prior_answers = of_reader.iter().filter_map(|(_, parts)| parts.last()).map(plain).collect_vec();
    let read = prior_answers.pop().map_or_else(|| Err("no reply".to_owned()), document);
    let mut prior = played.case.given.iter().filter_map(call).collect_vec();
    prior_answers.truncate(prior.len());
    let reads_before = prior.pop_if(|last| *last == Call::read(BEFORE)).is_some();
    let before = prior_answers.pop_if(|_| reads_before).map(document).transpose();
    let parts =
        of_racers.into_iter().flat_map(|(place, parts)| parts.iter().map(move |answer| (*place, answer)));
    let (calls, answers) = parts.filter_map(|(place, answer)| Some((call_at(place)?, plain(answer)))).unzip();
    Run {
        doc: played.doc.to_string(),
        plan: Plan { prior, reads_before, calls },
        prior_answers,
        read: before.clone().and(read),
        before: before.ok().flatten(),
        answers,
    }
}

pub fn race(played: &Played) -> Run {
    let racers = racers(&played.case);
    run(played, |place| racers.get(place - 1).cloned())
}

/// A document that is gone, or that its owner may no longer see, is an outcome like any other.
fn document(read: Answer) -> Result<Value, String> {
    match read.status {
        _ if read.is_ok() => Ok(read.value),
        Some(410) => Ok(Value::Null),
        Some(status @ (401 | 403)) => Ok(format!("refused with {status}").into()),
        _ => Err(read.text),
    }
}
