//! The order in which a document's writes arrive, who races whom, and where the reads fall.

use std::time::Duration;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::{DocPlan, Lane, Phase, PlannedOp, Random, Workload};
use crate::history::Change;

/// How far a write can stray from its place in timestamp order.
const SHUFFLED_TOGETHER: usize = 8;

/// `changes` are in timestamp order.
pub fn arrange(
    workload: &Workload,
    changes: Vec<Change>,
    team: usize,
    redelivery: f64,
    random: &mut Random,
) -> DocPlan {
    let mut arrivals: Vec<(u32, Change)> = (0..).zip(changes).collect();
    // On a hot document a whole team's writes are in flight at once, so one must stray further to come late.
    let reach = if workload.hot { SHUFFLED_TOGETHER.max(2 * team) } else { SHUFFLED_TOGETHER };
    arrivals.chunks_mut(reach).for_each(|window| window.shuffle(random));
    let copies: Vec<_> = arrivals.iter().filter(|_| random.random_bool(redelivery)).cloned().collect();
    arrivals.extend(copies);
    let phases = if workload.hot || team == 1 {
        vec![streams(workload, arrivals, team, random)]
    } else {
        waves(workload, arrivals, team, random)
    };
    DocPlan { phases }
}

/// One write at a time, in timestamp order, except that the oldest comes last.
pub fn oldest_last(changes: Vec<Change>) -> DocPlan {
    let alone = |(request, change)| vec![vec![PlannedOp::Write { change, request, pause: Duration::ZERO }]];
    let mut phases: Vec<Phase> = (0..).zip(changes).map(alone).collect();
    phases.rotate_left(1);
    DocPlan { phases }
}

/// No client waits for another, and none reads or pauses.
pub fn back_to_back(changes: Vec<Change>, team: usize) -> DocPlan {
    let mut lanes: Phase = vec![Lane::new(); team];
    for (request, change) in (0..).zip(changes) {
        lanes[request as usize % team].push(PlannedOp::Write { change, request, pause: Duration::ZERO });
    }
    DocPlan { phases: vec![lanes] }
}

/// Each client sends its share as fast as it can.
fn streams(workload: &Workload, arrivals: Vec<(u32, Change)>, team: usize, random: &mut Random) -> Phase {
    let mut lanes: Phase = vec![Lane::new(); team];
    for (index, (request, change)) in arrivals.into_iter().enumerate() {
        let lane = &mut lanes[index % team];
        let pauses = workload.pauses && random.random_bool(0.05);
        lane.push(PlannedOp::Write { change, request, pause: pause(pauses, random) });
        lane.extend(reads(workload, random));
    }
    lanes
}

/// Writes go one at a time, which fixes their order, or together, which makes them race.
fn waves(workload: &Workload, arrivals: Vec<(u32, Change)>, team: usize, random: &mut Random) -> Vec<Phase> {
    let (first_wave, later_waves) = match random.random_range(0..4) {
        0 => (1..=1, 1..=1),
        1 => (team..=team, team..=team),
        _ => (2..=2, 1..=team.min(3)),
    };
    let mut arrivals = arrivals.into_iter().peekable();
    let mut phases: Vec<Phase> = Vec::new();
    while arrivals.peek().is_some() {
        let size =
            random.random_range(if phases.is_empty() { first_wave.clone() } else { later_waves.clone() });
        let wave: Vec<_> = arrivals.by_ref().take(size).collect();
        // A check goes stale when the oldest write stalls after it, so that one pauses most often.
        let oldest = (0..wave.len()).min_by_key(|index| wave[*index].0).unwrap_or_default();
        let slow = if random.random_bool(0.7) { oldest } else { random.random_range(0..=wave.len()) };
        let is_race = workload.pauses && wave.len() > 1;
        let mut phase = Phase::new();
        let mut between = Lane::new();
        for (index, (request, change)) in wave.into_iter().enumerate() {
            let pause = pause(is_race && index == slow, random);
            phase.push(vec![PlannedOp::Write { change, request, pause }]);
            between.extend(reads(workload, random));
        }
        if !between.is_empty() && phase.len() < team && random.random_bool(0.5) {
            phase.push(std::mem::take(&mut between));
        }
        phases.push(phase);
        phases.extend((!between.is_empty()).then(|| vec![between]));
    }
    // A cache may remember that there was no document.
    if workload.write_share < 1.0 && random.random_bool(0.15) {
        phases.insert(0, vec![vec![PlannedOp::Read]]);
    }
    phases
}

/// The reads that go with one write.
fn reads(workload: &Workload, random: &mut Random) -> impl Iterator<Item = PlannedOp> + use<> {
    let expected = (1.0 - workload.write_share) / workload.write_share;
    let count = expected as usize + usize::from(random.random_bool(expected.fract()));
    std::iter::repeat_n(PlannedOp::Read, count)
}

fn pause(pauses: bool, random: &mut Random) -> Duration {
    if pauses { Duration::from_millis(random.random_range(1..=2)) } else { Duration::ZERO }
}
