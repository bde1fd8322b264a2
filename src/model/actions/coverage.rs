//! What a search found and covered, and what it left untested.

use itertools::Itertools;

use super::account::{Account, Pair, PairResult};
use super::check::{Effect, Run, SerialRuns, names};
use super::search::{Found, Raced, Search};
use super::states::{States, alone, effect};
use crate::check::Findings;
use crate::client::StepKind;
use crate::explore::SmallestFailure;

/// How many cases a sentence names.
const MOST_NAMED: usize = 5;

pub struct Searched {
    pub findings: Findings,
    pub failures: Vec<SmallestFailure>,
    pub account: Account,
    pub coverage: Vec<String>,
}

impl Search<'_> {
    /// `why_cut_short` is for a search that did not reach its end.
    pub async fn finish(&mut self, why_cut_short: &str) -> Searched {
        let runner = &self.rules.0.lock().await.runner;
        self.found.sort_by(|_, one, _, other| one.finding.rank.cmp(&other.finding.rank));
        let requests = self.explorer.scheduler.requests;
        let mut findings =
            Findings { operations: requests, evidence: self.evidence.clone(), ..Findings::default() };
        let keys = self.found.keys().cloned().collect_vec();
        for (key, Found { finding, smallest }) in &mut self.found {
            let shown_by = self.raced.iter().filter(|raced| raced.causes.contains(key)).collect_vec();
            if shown_by.len() > 1 {
                let also = format!("The same cause failed {} cases: {}.", shown_by.len(), some_of(&shown_by));
                smallest.iter_mut().for_each(|smallest| smallest.account.anomaly.proof.push(also.clone()));
                finding.anomaly.proof.push(also);
            }
            finding.count_in(&mut findings, &self.explorer.allow);
        }
        let (untested, warnings) = match &self.states {
            Some(states) => self.untested_actions(&runner.serial, states),
            None => (vec![format!("{why_cut_short}: no pair was raced")], Vec::new()),
        };
        findings.inconclusive = [untested, self.untested_cases(why_cut_short)].concat();
        findings.inconclusive.extend(runner.doubts.iter().cloned());
        for invariant in runner.broken_in_turn.keys().filter(|invariant| !self.has_found(invariant)) {
            let why = format!("a serial run broke the invariant `{invariant}`, but that was not repeated");
            findings.inconclusive.push(why);
        }
        let shown = self.raced.iter().filter(|raced| raced.is_required || raced.races() > 0);
        let account = Account {
            actions: runner.serial.actions.iter().map(|action| action.name.clone()).collect(),
            pairs: shown.map(|raced| self.pair(raced, &keys)).collect(),
            causes: self.found.values().map(|found| found.finding.cause.clone()).collect(),
            masks: runner.serial.describe_masks(),
            warnings,
            requests,
        };
        let failures = self.found.values_mut().filter_map(|found| found.smallest.take()).collect();
        Searched { coverage: self.describe(&account), findings, failures, account }
    }

    fn pair(&self, raced: &Raced, keys: &[String]) -> Pair {
        let is_allowed =
            |index: &usize| self.explorer.allow.contains(&self.found[*index].finding.anomaly.kind);
        let cause = keys.iter().positions(|key| raced.causes.contains(key)).min_by_key(is_allowed);
        let result = match cause {
            Some(cause) if !is_allowed(&cause) => PairResult::Failed,
            _ if !raced.is_done || raced.why_unjudged().is_some() => PairResult::Untested,
            Some(_) => PairResult::Allowed,
            None => PairResult::Passed,
        };
        let [racers, prior] = [&raced.plan.calls, &raced.plan.prior]
            .map(|calls| calls.iter().map(|call| call.action.clone()).collect());
        Pair { racers, prior, races: raced.races(), ordered: raced.is_ordered, result, cause }
    }

    /// Why the cell is no pass, and what a pass would not cover. The masks are the last that were learnt.
    fn untested_actions(&self, serial: &SerialRuns, states: &States) -> (Vec<String>, Vec<String>) {
        let raced = || self.raced.iter().flat_map(|raced| &raced.plan.calls);
        let is_in_scope = |name: &&String| self.steps.is_empty() || raced().any(|call| call.action == **name);
        let (mut untested, mut warnings, mut compared) = (Vec::new(), Vec::new(), 0);
        for name in serial.actions.iter().map(|action| &action.name).filter(is_in_scope) {
            let first = states.get(name).map_or(&[][..], |starts| &starts.first);
            let runs = serial.of(&alone(serial, first, name)).unwrap_or_default();
            match effect(serial, runs) {
                Effect::Compared => compared += 1,
                Effect::Masked(paths) => warnings.push(format!(
                    "`{name}` shows only in {}, which varies by itself, so a lost `{name}` may pass",
                    paths.join(", ")
                )),
                Effect::None => untested.push(why_untested(name, serial.runs_of_action(name))),
            }
        }
        if compared == 0 && untested.is_empty() {
            let masked = warnings.join("; ");
            untested.push(format!("no action shows in a part of the read that is compared: {masked}"));
        }
        (untested, warnings)
    }

    fn untested_cases(&self, why_cut_short: &str) -> Vec<String> {
        let required = self.raced.iter().filter(|raced| raced.is_required);
        let left = required.clone().filter(|raced| !raced.is_done).collect_vec();
        let left_out = (!left.is_empty()).then(|| {
            let (count, all) = (left.len(), required.count());
            format!("{why_cut_short}: {count} of {all} cases were not finished: {}", some_of(&left))
        });
        let unjudged = self.raced.iter().filter(|raced| raced.why_unjudged().is_some()).collect_vec();
        let why = self.raced.iter().find_map(Raced::why_unjudged);
        let unjudged =
            why.map(|why| format!("the races of {} could not be judged: {why}", some_of(&unjudged)));
        left_out.into_iter().chain(unjudged).collect()
    }

    fn describe(&self, account: &Account) -> Vec<String> {
        let sum = |count: fn(&Raced) -> u32| self.raced.iter().map(count).sum::<u32>();
        let by_size = self.raced.iter().into_group_map_by(|raced| raced.plan.calls.len());
        let sizes = by_size.into_iter().sorted_by_key(|(size, _)| *size).map(|(size, all)| {
            let done = all.iter().filter(|raced| raced.is_done).count();
            format!("{done} of {} cases of {size} racers", all.len())
        });
        let sizes = sizes.pad_using(1, |_| "No case".to_owned()).join(" and ");
        let (schedules, bursts) = (sum(|raced| raced.schedules), sum(|raced| raced.bursts));
        let unforced: usize = self.raced.iter().map(|raced| raced.unforced).sum();
        let orders = if self.raced.iter().any(|raced| raced.plan.calls.len() > 2 && raced.races() > 0) {
            "every order, with up to 2 preemptions for more than 2 racers"
        } else {
            "every order"
        };
        let steps = self.explorer.scheduler.steps;
        let has_calls = self.raced.iter().any(|raced| raced.has_calls);
        let mut lines = vec![format!("{sizes}, in {} requests.", account.requests)];
        if steps.kind == StepKind::Statement {
            lines.push(format!(
                "The guard's statements ran in {orders}: {schedules} schedules, and {bursts} bursts."
            ));
        } else if steps.kind == StepKind::HttpCall && has_calls && !self.statements.has_ordered() {
            lines.push(format!("The HTTP requests ran in {orders}."));
        }
        lines.extend(self.statements.sentences());
        if !steps.decide_outcome {
            let place =
                if self.statements.has_ordered() { "outside the database" } else { "inside a request" };
            lines.push(format!("Races {place} were sampled with {bursts} bursts, not enumerated."));
        }
        lines.extend((unforced > 0).then(|| format!("{unforced} orders could not be forced.")));
        lines.extend(account.masks.iter().map(|mask| format!("Masked {}: {}.", mask.path, mask.why)));
        lines
    }
}

impl Raced {
    fn races(&self) -> u32 {
        self.schedules + self.bursts
    }

    fn why_unjudged(&self) -> Option<&str> {
        let is_unanswered =
            self.is_done && !self.was_answered && self.causes.is_empty() && self.plan.calls.len() > 1;
        self.doubt.as_deref().or(is_unanswered.then_some("no action had a known outcome in any of them"))
    }
}

/// Such as "`add` with `note`; `add` with `add` after `deposit`".
fn some_of(cases: &[&Raced]) -> String {
    let name = |raced: &&Raced| {
        let racers = raced.plan.calls.iter().map(|call| format!("`{}`", call.action)).join(" with ");
        let prior = names(raced.plan.prior.iter());
        if prior.is_empty() { racers } else { format!("{racers} after {prior}") }
    };
    let more = (cases.len() > MOST_NAMED).then(|| format!("and {} more", cases.len() - MOST_NAMED));
    cases.iter().take(MOST_NAMED).map(name).chain(more).join("; ")
}

/// Quotes the run in which the action came furthest.
fn why_untested<'a>(name: &str, runs: impl Iterator<Item = &'a Run>) -> String {
    let answered = runs.filter_map(|run| Some((run, run.deciding_answer()?)));
    match answered.min_by_key(|(_, answer)| !answer.is_ok()) {
        None => format!("`{name}` was not tried"),
        Some((_, answer)) if !answer.is_ok() => format!(
            "`{name}` never succeeded, alone or after another action, so it was not raced. Its reply: {}",
            answer.text
        ),
        Some((Run { read: Err(why), .. }, _)) => {
            format!(
                "after `{name}` the document cannot be read, so it was not raced. The read's reply: {why}"
            )
        }
        Some((_, answer)) => format!(
            "`{name}` never shows in the read, so its loss could not be seen. Read what it changes, name a state in \
             `given`, or set `settle` if it is stored later. Its reply: {}",
            answer.text
        ),
    }
}
