//! Walks through the schedules of one case, by replaying a prefix and then choosing differently.

use anyhow::Result;
use itertools::Itertools;

use super::case::{Case, Move};
use super::explorer::{Explorer, Trial};
use super::play::Play;
use crate::client::StepKind;
use crate::history::Change;

/// Two writes that wait for one lock may wake in either order, so a prefix may take a few tries.
const REPLAY_TRIES: usize = 4;
/// About how many schedules one case of a service gets, unless the caller says.
const USUAL_BUDGET: usize = 300;
/// Retries make more schedules than the first one foretold. The search ends at so many times the budget.
const OVERRUN: usize = 3;

/// A point at which the schedule could go several ways.
struct Fork {
    /// The last is the one being followed.
    taken: Vec<Taken>,
    untried: Vec<usize>,
    /// Writes whose next step is a plain read that an earlier branch took first. Plain reads
    /// commute, so taking it after other plain reads would only repeat that branch.
    asleep: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Taken {
    write: usize,
    only_read: bool,
}

/// How far a search through a service's statements went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reach {
    pub racers: usize,
    pub most_preemptions: Option<usize>,
    pub was_cut_short: bool,
}

/// A service's statements are searched twice: as they are, as far as the budget allows, and then, for two
/// requests, with each autocommit held open in turn.
pub struct Interleavings<'c> {
    asked: &'c Case,
    /// As this search plays it.
    case: Case,
    /// Whether another client reads after each step that may have written.
    reads_between: bool,
    /// How often a schedule may switch away from a request that could go on.
    most_preemptions: Option<usize>,
    budget: usize,
    forks: Vec<Fork>,
    schedules: usize,
    /// Branches that the server would not go down again.
    pub unreachable: usize,
    /// Set if the steps were a service's statements.
    pub reach: Option<Reach>,
}

impl<'c> Interleavings<'c> {
    /// The first schedule takes the writes one at a time, in their order.
    pub fn of(case: &'c Case, reads_between: bool) -> Self {
        let (most_preemptions, forks, schedules, unreachable, reach) = Default::default();
        let (asked, case, budget) = (case, Case { by_statement: true, ..case.clone() }, USUAL_BUDGET);
        Self { asked, case, reads_between, most_preemptions, budget, forks, schedules, unreachable, reach }
    }

    pub fn bounded(self, most_preemptions: Option<usize>) -> Self {
        Self { most_preemptions, ..self }
    }

    /// Among a service's statements, preemptions are bounded so that about this many schedules remain.
    pub fn within(self, budget: usize) -> Self {
        Self { budget, ..self }
    }

    pub async fn next(&mut self, explorer: &mut Explorer<'_>) -> Result<Option<Trial>> {
        if self.schedules == 0 {
            self.case.holds_commit &= !explorer.scheduler.steps.has_proxy;
        } else if !self.turn_back() && !self.begin_holding_commits(explorer) {
            return Ok(None);
        }
        self.schedules += 1;
        let mut tries = 1;
        loop {
            let mut play = Play::begin(&mut explorer.scheduler, &self.case).await?;
            let strayed_at = self.follow(&mut play).await?;
            let played = play.end().await?;
            if self.schedules == 1 && played.case.by_statement {
                self.fit_budget();
            }
            let trial = explorer.judge(played).await?;
            if strayed_at.is_some() {
                explorer.end_any_sharing();
            }
            match strayed_at {
                Some(_) if tries < REPLAY_TRIES && !trial.fails() => tries += 1,
                Some(depth) => {
                    self.forks.truncate(depth + 1);
                    self.unreachable += 1;
                    return Ok(Some(trial));
                }
                None => return Ok(Some(trial)),
            }
        }
    }

    /// Bounds the preemptions, now that the first schedule has shown how many steps there are.
    fn fit_budget(&mut self) {
        let (racers, steps) = (self.case.racers(), self.forks.len());
        let first = self.forks.iter().filter(|fork| fork.taken[0].write == 0).count();
        let orders_of_two = (1..=first).fold(1.0, |count, k| count * (steps - first + k) as f64 / k as f64);
        let affordable = match () {
            () if racers <= 2 && orders_of_two <= self.budget as f64 => None,
            () if steps * steps / 2 <= self.budget => Some(2),
            () => Some(1),
        };
        // Each step is held at least once, however long the requests are.
        self.budget = self.budget.max(steps);
        self.most_preemptions = self.most_preemptions.into_iter().chain(affordable).min();
        self.reach = Some(Reach { racers, most_preemptions: self.most_preemptions, was_cut_short: false });
    }

    fn begin_holding_commits(&mut self, explorer: &Explorer<'_>) -> bool {
        let Some(Ok(rehearsed)) = explorer.scheduler.rehearsed().filter(|_| self.reach.is_some()) else {
            return false;
        };
        let is_due = self.asked.holds_commit && !self.case.holds_commit && self.case.racers() == 2;
        (self.case.holds_commit, self.reads_between, self.most_preemptions) = (true, false, Some(1));
        self.forks.clear();
        self.schedules = 1;
        is_due && (rehearsed.can_hold_commit || self.case.racing_read)
    }

    /// Switches to the deepest branch that is untried, if there is one.
    fn turn_back(&mut self) -> bool {
        while let Some(fork) = self.forks.last_mut() {
            if let Some(write) = fork.untried.pop() {
                fork.taken.push(Taken { write, only_read: false });
                let Some(reach) = self.reach.as_mut().filter(|_| self.schedules >= OVERRUN * self.budget)
                else {
                    return true;
                };
                reach.was_cut_short = true;
                self.forks.clear();
            }
            self.forks.pop();
        }
        false
    }

    /// Replays the prefix, then goes on by the first choices. Returns the depth at which the prefix
    /// could not be followed, if it could not.
    async fn follow(&mut self, play: &mut Play<'_>) -> Result<Option<usize>> {
        let mut asleep = Vec::new();
        let (mut last, mut preemptions) = (None, 0);
        // Three writes to a service start in their own order, since other cases have the other orders.
        // That does not hold for actions.
        let writes = self.case.writes.len();
        let has_twins = !matches!(self.case.writes.first(), Some(Change::Act { .. }));
        let mut next_to_start = if play.is_by_statement() && writes > 2 && has_twins { 0 } else { writes };
        for depth in 0.. {
            let mut movable = play.movable().await?;
            movable.retain(|racer| *racer <= next_to_start || *racer == writes);
            let running = last.filter(|last| movable.contains(last));
            if let Some(running) = running.filter(|_| Some(preemptions) == self.most_preemptions) {
                movable = vec![running];
            }
            if depth == self.forks.len() {
                let mut untried =
                    movable.iter().copied().filter(|write| !asleep.contains(write)).rev().collect_vec();
                let Some(write) = untried.pop() else { break };
                self.forks.push(Fork { taken: vec![Taken { write, only_read: false }], untried, asleep });
            }
            let fork = &mut self.forks[depth];
            let Some((current, earlier)) =
                fork.taken.split_last_mut().filter(|(current, _)| movable.contains(&current.write))
            else {
                return Ok(Some(depth));
            };
            preemptions += usize::from(running.is_some_and(|running| running != current.write));
            last = Some(current.write);
            next_to_start += usize::from(current.write == next_to_start);
            current.only_read = play.make(Move::Step(current.write)).await?;
            asleep = Vec::new();
            // Under a bound, the branch that would be repeated may itself have been left out.
            if current.only_read && self.most_preemptions.is_none() {
                asleep.extend(
                    fork.asleep
                        .iter()
                        .copied()
                        .chain(earlier.iter().filter(|taken| taken.only_read).map(|taken| taken.write)),
                );
            } else if !current.only_read && self.reads_between {
                play.make(Move::Read).await?;
            }
        }
        Ok(None)
    }
}

/// Every order of whole requests, with a read after each if `reads_between`.
pub fn sequences(case: &Case, reads_between: bool) -> impl Iterator<Item = Case> {
    (0..case.racers()).permutations(case.racers()).map(move |order| {
        case.with_schedule(
            order
                .into_iter()
                .flat_map(|write| [Some(Move::Finish(write)), reads_between.then_some(Move::Read)])
                .flatten(),
        )
    })
}

/// Ways to send requests at once: all together; all together after each has taken its first step,
/// which is where a client fetches its token; and the rest together after the first has ended.
pub fn bursts(case: &Case, kind: StepKind) -> Vec<Case> {
    let count = case.racers();
    let openings = [
        (count > 1 && kind != StepKind::WholeRequest).then(|| (0..count).map(Move::Step).collect_vec()),
        (count > 1).then(Vec::new),
        (count > 2).then(|| vec![Move::Finish(0)]),
    ];
    let case = Case { holds_commit: false, by_statement: false, ..case.clone() };
    openings
        .into_iter()
        .flatten()
        .map(|opening| case.with_schedule(opening.into_iter().chain([Move::Burst])))
        .collect()
}
