//! From a failing case to the smallest one that still fails on the real target.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;

use super::case::{Case, Move};
use super::explorer::{Explorer, Trial};
use super::search::sequences;

/// A race that nobody schedules may take many tries to show.
pub const BURST_TRIES: usize = 25;
/// For a failure that needs no race, and still comes only now and then.
const CHANCE_TRIES: usize = 150;

/// Takes each simplification that still fails, until none does.
pub async fn shrink(explorer: &mut Explorer<'_>, mut failing: Trial) -> Result<Trial> {
    let case = &failing.played.case;
    let is_chance = !explorer.scheduler.steps.decide_outcome
        && !case.is_interleaved()
        && !explorer.run(case).await?.fails();
    let tries = |case: &Case| match (case.has_burst(), is_chance) {
        (_, true) => CHANCE_TRIES,
        (true, false) => BURST_TRIES,
        (false, false) => 1,
    };
    let mut tried = HashSet::from([format!("{case:?}")]);
    loop {
        let case = &failing.played.case;
        let simpler = fewer_requests(case).chain(less_interleaving(case)).chain(explorer.rules.simpler(case));
        match explorer.first_failure(simpler.filter(|case| tried.insert(format!("{case:?}"))), tries).await? {
            Some(simpler) => failing = simpler,
            None => return Ok(failing),
        }
    }
}

fn fewer_requests(case: &Case) -> impl Iterator<Item = Case> {
    let first = if case.writes.len() > 1 { 0 } else { 1 };
    let fewer_given = (0..case.given.len()).map(|gone| {
        let mut fewer = case.clone();
        fewer.given.remove(gone);
        fewer
    });
    (first..case.racers()).map(|racer| case.without_racer(racer)).chain(fewer_given)
}

fn less_interleaving(case: &Case) -> impl Iterator<Item = Case> {
    let moves = &case.schedule;
    let without_reads = moves
        .contains(&Move::Read)
        .then(|| case.with_schedule(moves.iter().copied().filter(|step| *step != Move::Read)));
    let unheld = Case { holds_commit: false, ..case.clone() };
    let in_turn = if case.is_interleaved() || case.holds_commit {
        sequences(&unheld, false).take(6).collect_vec()
    } else {
        Vec::new()
    };
    let one_less = (0..moves.len()).filter_map(|index| {
        let mut fewer = case.clone();
        match moves[index] {
            Move::Step(write) => fewer.schedule[index] = Move::Finish(write),
            Move::Read => drop(fewer.schedule.remove(index)),
            Move::Finish(_) | Move::Burst => return None,
        }
        Some(fewer)
    });
    without_reads.into_iter().chain(in_turn).chain(one_less)
}
