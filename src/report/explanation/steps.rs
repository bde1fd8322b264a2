//! A counterexample's steps, and which of them undid which.

use itertools::Itertools;
use serde::Serialize;

use super::example::Example;
use super::statement::{Effect, Statement};
use crate::check::Role;
use crate::explore::{FailedTrial, TrialStep};
use crate::report::words::shorten;

/// Up to so many steps are all shown.
const FEW_STEPS: usize = 20;

/// One statement or request, ready to show.
#[derive(Serialize)]
pub struct Step {
    /// Its place in the order. A step that was sent in a burst has none.
    pub number: Option<usize>,
    /// The request that sent it.
    pub label: String,
    pub role: Role,
    #[serde(serialize_with = "whole")]
    pub statement: Statement,
    pub result: String,
    /// Where in the service's code it came from.
    pub source: Option<String>,
    /// Set on a culprit: `undoes 3`.
    pub mark: Option<String>,
    /// It belongs to a read that was taken when all writes had ended.
    pub is_final_read: bool,
    /// Among the stored steps.
    #[serde(skip)]
    index: usize,
}

fn whole<S: serde::Serializer>(statement: &Statement, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&statement.whole)
}

/// The steps in the order that they ran. Those of a burst have no order, and are listed request by request.
/// Where a service's statements were seen, they stand for the calls that they came from.
pub fn of(example: &Example) -> Vec<Step> {
    let Some(trial) = example.trial else { return Vec::new() };
    let last = example.anomaly.operations.last();
    let final_read =
        last.filter(|read| read.is_read() && !example.writes().any(|write| write.overlaps(read)));
    let key = example.anomaly.path.last().map(String::as_str);
    let shown = trial.steps.iter().enumerate().filter(|(_, step)| !is_seen_through(trial, step));
    let steps = shown.zip(1..).map(|((index, step), number)| Step {
        number: example.burst().is_none_or(|burst| index < burst).then_some(number),
        label: step.request.clone(),
        role: Role::Context,
        statement: Statement::of(step, example.database(), key),
        result: shorten(&step.result, 300),
        source: step.source.as_ref().map(|source| shorten(source, 200)),
        mark: None,
        is_final_read: final_read.is_some_and(|read| read.label == step.request),
        index,
    });
    let mut steps = steps.collect_vec();
    let ordered = steps.partition_point(|step| step.number.is_some());
    steps[ordered..].sort_by_key(|step| (step.is_final_read, step.label.clone()));
    if example.burst().is_none() {
        mark(example, &mut steps);
    }
    steps
}

/// Leaves out the inner turns of loops, apart from the steps beside a culprit or a switch to another request.
pub fn with_loops_shortened(steps: Vec<Step>) -> Vec<Step> {
    let shape =
        |step: &Step| (step.label.clone(), step.statement.whole.replace(|c: char| c.is_ascii_digit(), ""));
    let alike = steps.iter().enumerate().map(|(index, step)| (shape(step), index)).into_group_map();
    let matters = |(before, after): (&Step, &Step)| {
        before.label != after.label || after.mark.is_some() && before.statement.whole != after.statement.whole
    };
    let mut is_shown = vec![steps.len() <= FEW_STEPS; steps.len()];
    let ends = alike.values().flat_map(|indexes| [indexes[0], indexes[indexes.len() - 1]]);
    let beside = steps.iter().tuple_windows().positions(matters).flat_map(|index| [index, index + 1]);
    ends.chain(beside).for_each(|index| is_shown[index] = true);
    let left_out =
        (0..steps.len()).map(|index| is_shown[index + 1..].iter().take_while(|shown| !**shown).count());
    let noted = steps.into_iter().zip(left_out).map(|(step, left_out)| match left_out {
        0 => step,
        _ => Step { result: format!("{}; then {left_out} more of its loop", step.result), ..step },
    });
    noted.zip(&is_shown).filter_map(|(step, is_shown)| is_shown.then_some(step)).collect()
}

/// The calls of one request that its statements stand for, each with its answer.
pub fn calls(example: &Example, label: &str) -> Vec<String> {
    let Some(trial) = example.trial else { return Vec::new() };
    let calls = trial.steps.iter().filter(|step| step.request == label && is_seen_through(trial, step));
    calls
        .map(|call| format!("{} → {}", Statement::of(call, None, None).brief, shorten(&call.result, 60)))
        .collect()
}

fn is_seen_through(trial: &FailedTrial, step: &TrialStep) -> bool {
    !step.by_service && trial.steps.iter().any(|other| other.by_service && other.request == step.request)
}

fn mark(example: &Example, steps: &mut [Step]) {
    if let Some(loss) = &example.anomaly.loss {
        mark_culprits(example, steps, &loss.write, &loss.suspects);
    }
    let Some((_, cause)) = example.cause() else { return };
    if let Some(lost) = &cause.lost {
        mark_culprits(example, steps, lost, std::slice::from_ref(&cause.culprit));
    }
    let is_marked = steps.iter().any(|step| step.mark.is_some());
    if let Some(step) = steps.iter_mut().find(|step| !is_marked && Some(step.index) == cause.step) {
        let is_lost = cause.lost.as_ref() == Some(&cause.culprit);
        step.mark = Some(if is_lost { "has no effect" } else { "culprit" }.to_owned());
    }
}

/// A step can undo the lost write only if it comes later, changes the same table, and is a suspect's.
/// Where several can, those that name the key at fault are likelier, then those whose request read the table,
/// and then those that overwrite a column.
fn mark_culprits(example: &Example, steps: &mut [Step], lost: &str, suspects: &[String]) {
    let undone = |culprit: usize| {
        let Step { label, statement, .. } = &steps[culprit];
        let is_lost = |step: &Step| step.label == lost && step.statement.writes();
        let undone =
            steps.iter().rposition(|step| is_lost(step) && step.statement.table == statement.table)?;
        let can_undo = undone < culprit && suspects.contains(label) && statement.effect == Effect::Changes;
        can_undo.then_some((culprit, undone))
    };
    let likelihood = |&(culprit, _): &(usize, usize)| {
        let Step { label, statement, .. } = &steps[culprit];
        let names_key = example.anomaly.path.iter().any(|name| statement.sets_column(name));
        let overwrites =
            statement.sets.is_empty() || statement.sets.iter().any(|(_, is_relative)| !is_relative);
        let mut reads =
            steps[..culprit].iter().filter(|step| step.label == *label && !step.statement.writes());
        (names_key, reads.any(|read| read.statement.table == statement.table), overwrites)
    };
    let likeliest = (0..steps.len()).filter_map(undone).max_set_by_key(likelihood);
    let verb = if likeliest.len() == 1 { "undoes" } else { "may undo" };
    for (culprit, undone) in likeliest {
        steps[culprit].mark = Some(format!("{verb} {}", undone + 1));
    }
}
