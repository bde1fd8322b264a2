//! When outages begin: pure data, drawn from a seed.

use std::time::Duration;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::Fault;
use crate::workload::Random;

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedOutage {
    /// An index into the cell's faults.
    pub fault: usize,
    /// Counts from the healing of the outage before, so outages never overlap.
    pub wait: Duration,
    pub hold: Duration,
}

/// The outages take turns in a shuffled order, so that a run which is cut short has still tried them all.
pub fn schedule(faults: &[Fault], mut random: Random) -> impl Iterator<Item = PlannedOutage> {
    let turns = faults.iter().map(|fault| fault.times).max().unwrap_or(0);
    (0..turns).flat_map(move |turn| {
        let due =
            faults.iter().enumerate().filter(|(_, fault)| fault.outage().is_some() && turn < fault.times);
        let mut around = |mean: Duration| mean.mul_f64(random.random_range(0.5..1.5));
        let plan = |(index, fault): (usize, &Fault)| PlannedOutage {
            fault: index,
            wait: around(fault.every),
            hold: around(fault.hold),
        };
        let mut planned: Vec<_> = due.map(plan).collect();
        planned.shuffle(&mut random);
        planned
    })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn the_seed_alone_draws_the_schedule() {
        let faults =
            ["kill:times=4,every=2s", "cut", "pause:times=2,every=2s"].map(|text| text.parse().unwrap());
        let draw = |seed| schedule(&faults, crate::workload::random_for(seed, "outages")).collect_vec();
        assert_eq!(draw(1), draw(1));
        assert_ne!(draw(1), draw(2));
        for planned in (0..20).map(draw) {
            assert_eq!(planned.iter().map(|outage| outage.fault).sorted().collect_vec(), [0, 0, 0, 0, 2, 2]);
            assert_ne!(planned[0].fault, planned[1].fault);
            assert!(planned.iter().all(|outage| (1000..3000).contains(&outage.wait.as_millis())));
        }
    }
}
