//! The runs that sent one request at a time, and what they show of the service.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::masks::{Masks, Sample};
use super::run::{Plan, Run};
use super::values::{Path, differences, ends_in_version, is_update_time, version_number};
use crate::client::{Action, Answer, Call};
use crate::history::Outcome;
use crate::model::actions::account::Mask;
use crate::support::patch::at;

/// A plan that has to be run before a question can be answered.
#[derive(Debug)]
pub struct NotRun(pub Plan);

/// How an action showed in the read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// Only at these masked paths.
    Masked(Vec<String>),
    Compared,
}

pub struct SerialRuns {
    pub actions: Vec<Action>,
    runs: IndexMap<Plan, Vec<Run>>,
    pub masks: Masks,
    /// By action.
    reply_masks: BTreeMap<String, Masks>,
}

impl SerialRuns {
    pub fn new(actions: Vec<Action>) -> Self {
        Self { actions, runs: IndexMap::new(), masks: Masks::default(), reply_masks: BTreeMap::new() }
    }

    pub fn action(&self, call: &Call) -> Option<&Action> {
        self.actions.iter().find(|action| action.name == call.action)
    }

    /// A call once for each part of its action.
    pub fn parts(&self, call: &Call) -> Vec<Call> {
        vec![call.clone(); self.action(call).map_or(1, |action| action.parts)]
    }

    /// Keeps a run, and learns from how it differs from the others of its plan.
    pub fn add(&mut self, run: Run) {
        let (outcomes, plan) = (run.outcomes(), run.plan.clone());
        if let (Some(before), Ok(after), []) = (&run.before, &run.read, &plan.calls[..]) {
            self.masks.learn_drift(before, after);
        }
        let runs = self.runs.entry(plan.clone()).or_default();
        runs.push(run);
        // A run in which a request went another way is not an identical one. Nor is one in which it may have.
        let is_identical = |run: &&Run| run.outcomes() == outcomes;
        let mut identical = runs.iter().filter(is_identical).collect_vec();
        if outcomes.contains(&Outcome::Info) && identical.len() < runs.len() {
            identical.clear();
        }
        let reads = identical.iter().filter_map(|run| Some((run.before.as_ref(), run.read.as_ref().ok()?)));
        self.masks.learn(&reads.map(|(before, after)| Sample::new(before, after)).collect_vec());
        for (index, call) in plan.calls.iter().enumerate().filter(|(_, call)| !call.is_read()) {
            let replies = identical.iter().map(|run| Sample::new(None, &run.answers[index].value));
            self.reply_masks.entry(call.action.clone()).or_default().learn(&replies.collect_vec());
        }
    }

    pub fn of(&self, plan: &Plan) -> Result<&[Run], NotRun> {
        self.runs.get(plan).map(Vec::as_slice).ok_or_else(|| NotRun(plan.clone()))
    }

    pub fn remove(&mut self, plan: &Plan) -> Vec<Run> {
        self.runs.shift_remove(plan).unwrap_or_default()
    }

    /// Drops the runs of several calls, whose number grows with the pairs of actions. The masks stay.
    pub fn forget_orders(&mut self) {
        self.runs.retain(|plan, _| plan.calls.iter().all_equal());
    }

    pub fn count(&self, plan: &Plan) -> usize {
        self.runs.get(plan).map_or(0, Vec::len)
    }

    /// A run's last read, in the form that is compared.
    pub fn compared(&self, run: &Run) -> Option<Value> {
        Some(self.masks.apply(run.before.as_ref(), run.read.as_ref().ok()?))
    }

    pub fn compared_reply(&self, call: &Call, answer: &Answer) -> Value {
        self.reply_masks.get(&call.action).unwrap_or(&Masks::default()).apply(None, &answer.value)
    }

    /// Whether this action's replies differ from document to document, as ids do, so that only their
    /// being equal to each other can be compared.
    pub fn replies_are_identities(&self, call: &Call) -> bool {
        self.reply_masks.get(&call.action).is_some_and(Masks::hide_an_identity)
    }

    pub fn describe_masks(&self) -> Vec<Mask> {
        let replies = self.reply_masks.iter().flat_map(|(action, masks)| {
            let in_reply =
                move |mask: Mask| Mask { path: format!("{} in the reply to `{action}`", mask.path), ..mask };
            masks.describe().into_iter().map(in_reply)
        });
        let named = |mask: Mask| match mask.path.strip_prefix(" in ") {
            Some(whole) => Mask { path: whole.to_owned(), ..mask },
            None if mask.path.is_empty() => Mask { path: "the whole document".to_owned(), ..mask },
            None => mask,
        };
        self.masks.describe().into_iter().chain(replies).map(named).collect()
    }

    /// How a document's two reads differ. A version or a time of change shows no action in particular.
    pub fn effect(&self, before: &Value, after: &Value) -> Effect {
        let is_bookkeeping =
            |path: &Path| path.last().is_some_and(|key| is_update_time(key)) || self.counts_changes(path);
        if !self.changes(before, after).iter().all(is_bookkeeping) {
            return Effect::Compared;
        }
        let hidden = self.masks.hidden_changes(before, after);
        if hidden.is_empty() { Effect::None } else { Effect::Masked(hidden) }
    }

    /// The least that the calls of a plan did in any of its runs.
    pub fn least_effect(&self, runs: &[Run]) -> Effect {
        let effects =
            runs.iter().filter_map(|run| Some(self.effect(run.before.as_ref()?, run.read.as_ref().ok()?)));
        effects.min().unwrap_or(Effect::None)
    }

    fn changes(&self, before: &Value, after: &Value) -> Vec<Path> {
        differences(&self.masks.apply(None, before), &self.masks.apply(None, after))
    }

    /// The runs of one action alone, with a read before and after it, by plan.
    fn single_actions(&self) -> impl Iterator<Item = (&Call, &[Run])> {
        let singles = self.runs.iter().filter(|(plan, _)| plan.reads_before);
        singles.filter_map(|(plan, runs)| Some((plan.calls.iter().all_equal_value().ok()?, runs.as_slice())))
    }

    pub fn runs_of_action(&self, name: &str) -> impl Iterator<Item = &Run> {
        self.single_actions().filter(move |(call, _)| call.action == name).flat_map(|(_, runs)| runs)
    }

    /// Whether this action, when refused in this way, still changes the read, as a wrong PIN is counted.
    pub fn refusal_has_effect(&self, call: &Call, refusal: &Answer) -> bool {
        let is_alike = |run: &Run| run.answers.first().is_some_and(|answer| answer.is_refused_like(refusal));
        self.single_actions().any(|(other, runs)| {
            other.action == call.action
                && runs.len() > 1
                && runs.iter().all(is_alike)
                && self.least_effect(runs) == Effect::Compared
        })
    }

    /// Whether a path holds a version: it is named like one, and every action that changes anything raises it.
    /// Where it is all that any action changes, it is the data.
    fn counts_changes(&self, path: &Path) -> bool {
        if !ends_in_version(path) {
            return false;
        }
        let runs = self.single_actions().flat_map(|(_, runs)| runs);
        let reads = runs.filter_map(|run| Some((run.before.as_ref()?, run.read.as_ref().ok()?)));
        let is_other = |other: &Path| other != path && !other.last().is_some_and(|key| is_update_time(key));
        // A document that is made or deleted has no two versions to compare.
        let changing = reads.filter(|(before, after)| {
            self.changes(before, after).iter().any(|other| is_other(other) && !path.starts_with(other))
        });
        let number = |read: &Value| version_number(at(read, path));
        let mut rises = changing.map(|(before, after)| number(after) > number(before));
        rises.all_equal_value().is_ok_and(|rises| rises)
    }

    /// Where a race's read differs from a serial one's. A version may end higher, since a save that one at a
    /// time changes nothing may count in a race.
    pub fn misfits(&self, raced: &Value, serial: &Value) -> Vec<Path> {
        let is_higher = |path: &Path| {
            let numbers = version_number(at(raced, path)).zip(version_number(at(serial, path)));
            numbers.is_some_and(|(raced, serial)| raced > serial) && self.counts_changes(path)
        };
        differences(raced, serial).into_iter().filter(|path| !is_higher(path)).collect()
    }
}
