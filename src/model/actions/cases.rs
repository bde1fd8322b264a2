//! Which actions to race, and from which states.

use itertools::Itertools;

use super::check::Plan;
use super::states::{Prior, Starts, States};
use crate::client::Call;

/// Each way to race so many requests, with the read as one of them at most once.
pub fn cases(states: &States, racers: usize) -> Vec<Plan> {
    let groups = |size| states.iter().combinations_with_replacement(size);
    let with_read = groups(racers - 1).filter(|_| racers > 1).map(|group| (group, true));
    let plans = groups(racers).map(|group| (group, false)).chain(with_read).flat_map(|(group, has_read)| {
        let actions = group.iter().zip(1..).map(|((name, _), racer)| Call::new(name, racer));
        let calls = actions.chain(has_read.then(|| Call::read(racers as u32))).collect_vec();
        let starts =
            group.into_iter().dedup_by(|(one, _), (other, _)| one == other).map(|(_, starts)| starts);
        let priors = priors(&starts.collect_vec(), has_read).into_iter();
        priors.map(move |prior| Plan { prior, reads_before: false, calls: calls.clone() })
    });
    plans.collect()
}

/// The states from which to race these different actions.
fn priors(actions: &[&Starts], has_read: bool) -> Vec<Prior> {
    let firsts = actions.iter().map(|starts| starts.first.clone());
    let for_all = actions.iter().flat_map(|starts| starts.first.clone()).unique().collect();
    let given = actions.iter().filter_map(|starts| starts.given.clone());
    // Actions that each have a limit may share it.
    let are_limited = !has_read && actions.iter().all(|starts| starts.limit.is_some());
    let limits = actions.iter().filter_map(|starts| starts.limit.clone()).filter(|_| are_limited);
    // A cache that `create` fills is empty only after an action.
    let again =
        actions.iter().filter_map(|starts| starts.again.clone()).filter(|_| has_read && actions.len() == 1);
    firsts.chain([for_all]).chain(given).chain(limits).chain(again).unique().sorted_by_key(Vec::len).collect()
}
