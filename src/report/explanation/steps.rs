//! A counterexample's steps, and which of them undid which.

use itertools::Itertools;
use serde::Serialize;

use super::example::Example;
use super::statement::{Effect, Statement};
use crate::check::Role;
use crate::report::words::shorten;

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
    /// Set on a culprit: `undoes 3`.
    pub mark: Option<String>,
    /// It belongs to a read that was taken when all writes had ended.
    pub is_final_read: bool,
}

fn whole<S: serde::Serializer>(statement: &Statement, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&statement.whole)
}

/// The steps in the order that they ran. Those of a burst have no order, and are listed request by request.
pub fn of(example: &Example) -> Vec<Step> {
    let Some(trial) = example.trial else { return Vec::new() };
    let is_write = |label: &str| example.writes().any(|write| write.label == label);
    let final_read = trial.steps.iter().rposition(|step| is_write(&step.request)).map_or(0, |last| last + 1);
    let ordered = example.burst().unwrap_or(usize::MAX).min(trial.steps.len());
    let key = example.anomaly.path.last().map(String::as_str);
    let steps = trial.steps.iter().enumerate().map(|(index, step)| Step {
        number: (index < ordered).then_some(index + 1),
        label: step.request.clone(),
        role: Role::Context,
        statement: Statement::of(step, &example.cell.database, key),
        result: shorten(&step.result, 300),
        mark: None,
        is_final_read: index >= final_read,
    });
    let mut steps = steps.collect_vec();
    steps[ordered..].sort_by_key(|step| (step.is_final_read, step.label.clone()));
    if example.burst().is_none() {
        mark_culprits(example, &mut steps);
    }
    steps
}

/// A step can undo the lost write only if it comes later, changes the same table, and is a suspect's.
/// Where several can, those that name the key at fault are likelier, and then those that overwrite a column.
fn mark_culprits(example: &Example, steps: &mut [Step]) {
    let Some(loss) = &example.anomaly.loss else { return };
    let undone = |culprit: usize| {
        let Step { label, statement, .. } = &steps[culprit];
        let same_table = |step: &Step| {
            step.label == loss.write && step.statement.writes() && step.statement.table == statement.table
        };
        let undone = steps.iter().rposition(same_table).filter(|&undone| undone < culprit)?;
        (loss.suspects.contains(label) && statement.effect == Effect::Changes).then_some((culprit, undone))
    };
    let likelihood = |&(culprit, _): &(usize, usize)| {
        let statement = &steps[culprit].statement;
        let names_key = example.anomaly.path.iter().any(|name| statement.sets_column(name));
        (names_key, statement.sets.is_empty() || statement.sets.iter().any(|(_, is_relative)| !is_relative))
    };
    let likeliest = (0..steps.len()).filter_map(undone).max_set_by_key(likelihood);
    let verb = if likeliest.len() == 1 { "undoes" } else { "may undo" };
    for (culprit, undone) in likeliest {
        steps[culprit].mark = Some(format!("{verb} {}", undone + 1));
    }
}
