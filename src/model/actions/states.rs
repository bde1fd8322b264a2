//! Finds the states in which each action does something, and so is worth racing.

use anyhow::{Result, bail};
use indexmap::IndexMap;
use itertools::Itertools;

use super::check::{Effect, Plan, Run, SerialRuns};
use super::runner::SerialRunner;
use crate::client::{Action, Call};
use crate::explore::Scheduler;
use crate::history::Outcome;
use crate::support::exit::Unreachable;

/// Enough to find a limit of ten.
const MOST_REPEATS: usize = 11;

/// Racers are 1 and 2, so what comes before them counts on from here.
const FIRST_PRIOR_NUMBER: u32 = 3;

/// The actions that bring a fresh document to some state.
pub type Prior = Vec<Call>;

/// The states from which to race one action.
#[derive(Clone, Debug, Default)]
pub struct Starts {
    /// The first in which it works.
    pub first: Prior,
    /// The one that the user named.
    pub given: Option<Prior>,
    /// It has run once, and works again.
    pub again: Option<Prior>,
    /// It has room for one more success, but not for two.
    pub limit: Option<Prior>,
}

/// By name, the actions that work somewhere.
pub type States = IndexMap<String, Starts>;

/// One action alone, with a read before and after it.
pub fn alone(serial: &SerialRuns, prior: &[Call], action: &str) -> Plan {
    Plan { prior: prior.to_vec(), reads_before: true, calls: serial.parts(&Call::new(action, 1)) }
}

/// How the runs of one action show it. A refusal counts only if it changes what is compared.
pub fn effect(serial: &SerialRuns, runs: &[Run]) -> Effect {
    let is_refused = |run: &Run| run.answers.first().is_some_and(|answer| answer.outcome == Outcome::Fail);
    let has_reply = |run: &Run| run.answers.iter().any(|answer| !answer.value.is_null());
    match serial.least_effect(runs) {
        Effect::Compared if runs.iter().all(is_refused) => Effect::Compared,
        _ if runs.iter().any(|run| !run.all_succeeded() || run.read.is_err()) => Effect::None,
        _ if runs.iter().any(has_reply) => Effect::Compared,
        effect => effect,
    }
}

/// A state followed by more actions, each with a number that its name has not had.
pub fn then<'a>(prior: &[Call], actions: impl IntoIterator<Item = &'a str>) -> Prior {
    let mut prior = prior.to_vec();
    for action in actions {
        let used = prior.iter().filter(|call| call.action == action).map(|call| call.racer + 1);
        prior.push(Call::new(action, used.fold(FIRST_PRIOR_NUMBER, u32::max)));
    }
    prior
}

/// The same with the racers' own numbers, for an action that takes away what another has put there.
fn then_for_racers<'a>(prior: &[Call], actions: impl IntoIterator<Item = &'a str>) -> Prior {
    let calls = actions.into_iter().flat_map(|action| [1, 2].map(|racer| Call::new(action, racer)));
    prior.iter().cloned().chain(calls).collect()
}

pub struct Finder<'a> {
    pub runner: &'a mut SerialRunner,
    pub scheduler: &'a mut Scheduler,
}

impl Finder<'_> {
    /// Its runs also teach the masks.
    pub async fn states(&mut self) -> Result<States> {
        self.read_fresh_documents().await?;
        let actions = self.runner.serial.actions.clone();
        let mut states = States::new();
        let mut unseen = Vec::new();
        for action in &actions {
            let given = self.given(action).await?;
            if self.works(&[], &action.name).await? {
                states.insert(action.name.clone(), Starts { given, ..Starts::default() });
            } else if let Some(first) = given {
                states.insert(action.name.clone(), Starts { first, ..Starts::default() });
            } else if self.all_succeed(&alone(&self.runner.serial, &[], &action.name)).await? {
                unseen.push(action.name.as_str());
            }
        }
        // Each action that is found to work may open the way for another.
        let mut known = usize::MAX;
        while std::mem::replace(&mut known, states.len()) != states.len() {
            for Action { name, .. } in &actions {
                // Each try of one that hangs would take a whole timeout.
                let hangs = |run: &Run| run.answers.iter().any(|answer| answer.timed_out);
                if !states.contains_key(name)
                    && !self.runner.serial.runs_of_action(name).any(hangs)
                    && let Some(first) = self.first_that_works(openers(&states, &unseen), name).await?
                {
                    states.insert(name.clone(), Starts { first, ..Starts::default() });
                }
            }
        }
        states.sort_by_cached_key(|name, _| actions.iter().position(|action| action.name == *name));
        for (name, starts) in &mut states {
            let again = then(&starts.first, [name.as_str()]);
            if self.works(&again, name).await? {
                (starts.again, starts.limit) = (Some(again), self.limit(&starts.first, name).await?);
            }
        }
        Ok(states)
    }

    /// So that a wrong set-up is one error, and so that what every read changes is known.
    async fn read_fresh_documents(&mut self) -> Result<()> {
        let plan = Plan { reads_before: true, ..Plan::default() };
        let runs = self.runner.ensure(self.scheduler, &plan, 2).await;
        let runs = runs.map_err(|error| match error.downcast() {
            Ok(Unreachable(why)) => Unreachable(format!("a first document could not be made: {why}")).into(),
            Err(other) => other,
        })?;
        if let Some(why) = runs.iter().find_map(|run| run.read.as_ref().err()) {
            bail!(Unreachable(format!("reading a fresh document could not be carried out: {why}")));
        }
        Ok(())
    }

    /// The state that the user named, if the action works there.
    async fn given(&mut self, action: &Action) -> Result<Option<Prior>> {
        if action.given.is_empty() {
            return Ok(None);
        }
        let names = || action.given.iter().map(String::as_str);
        let numberings = vec![then(&[], names()), then_for_racers(&[], names())];
        self.first_that_works(numberings, &action.name).await
    }

    async fn first_that_works(&mut self, priors: Vec<Prior>, action: &str) -> Result<Option<Prior>> {
        for prior in priors {
            if self.works(&prior, action).await? {
                return Ok(Some(prior));
            }
        }
        Ok(None)
    }

    /// An action that shows is run twice, to learn which of its values vary.
    async fn works(&mut self, prior: &[Call], action: &str) -> Result<bool> {
        let plan = alone(&self.runner.serial, prior, action);
        for count in 1..=2 {
            if self.scheduler.stop.is_cancelled() {
                return Ok(false);
            }
            self.runner.ensure(self.scheduler, &plan, count).await?;
            if effect(&self.runner.serial, self.runner.serial.of(&plan).unwrap_or_default()) == Effect::None {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn all_succeed(&mut self, plan: &Plan) -> Result<bool> {
        Ok(self.runner.ensure(self.scheduler, plan, 1).await?.iter().all(Run::all_succeeded))
    }

    /// Repeats an action until it is refused or changes nothing, and gives the state one success short of that.
    async fn limit(&mut self, first: &[Call], action: &str) -> Result<Option<Prior>> {
        let repeats = then(first, [action; MOST_REPEATS]).split_off(first.len());
        let with_reads = repeats.iter().flat_map(|call| [call.clone(), Call::read(1)]);
        let plan = Plan { prior: first.iter().cloned().chain(with_reads).collect(), ..Plan::default() };
        self.runner.ensure(self.scheduler, &plan, 1).await?;
        // Its many reads are of no later use.
        let answers = self.runner.serial.remove(&plan).swap_remove(0).prior_answers.split_off(first.len());
        // An error that later repeats get past is no limit.
        let is_refused = |index: usize| answers[2 * index..].iter().step_by(2).all(|answer| !answer.is_ok());
        let changes_nothing = |index: usize| {
            let (before, reply, after) =
                (&answers[2 * index - 1], &answers[2 * index], &answers[2 * index + 1]);
            reply.is_ok()
                && reply.value.is_null()
                && self.runner.serial.effect(&before.value, &after.value) == Effect::None
        };
        let Some(room) = (1..MOST_REPEATS).find(|index| is_refused(*index) || changes_nothing(*index)) else {
            return Ok(None);
        };
        let (mut prior, ends_in_refusal) = ([first, &repeats[..room - 1]].concat(), is_refused(room));
        // Where an amount grows with its number, two racers may fit where one more repeat did not.
        while ends_in_refusal && prior.len() < first.len() + MOST_REPEATS {
            let calls = [1, 2].map(|racer| self.runner.serial.parts(&Call::new(action, racer))).concat();
            if !self.all_succeed(&Plan { prior: prior.clone(), reads_before: false, calls }).await? {
                break;
            }
            prior.push(Call::new(action, 1));
        }
        // This also shows whether the refusal at the limit is counted.
        self.works(&[first, &repeats[..room]].concat(), action).await?;
        Ok(Some(prior))
    }
}

/// The states that may let another action work, the shortest first.
fn openers(states: &States, unseen: &[&str]) -> Vec<Prior> {
    let working = states.iter().map(|(name, starts)| (&starts.first[..], name.as_str()));
    let all = working.chain(unseen.iter().map(|name| (&[][..], *name))).collect_vec();
    let once = all.iter().map(|(first, name)| then(first, [*name]));
    let for_racers = all.iter().map(|(first, name)| then_for_racers(first, [*name]));
    let often = all.iter().map(|(first, name)| then(first, [*name; 4]));
    once.chain(for_racers).chain(often).collect()
}
