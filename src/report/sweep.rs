//! What a sweep of the load shows: each policy's cost as clients are added, and what follows from it.

use itertools::{Itertools, chain};

use super::matrix::{group, target_of};
use super::words::{self, count, figure};
use crate::results::cost::Cost;
use crate::results::summary::{Cell, Summary, Verdict};

/// Figures closer than this are called level, since two runs of one policy differ as much.
const NOISE: f64 = 0.1;

/// A policy that gives up this percentage of its writes, or more, does not finish them.
const GIVES_UP: f64 = 1.0;

/// What the mark on a figure means.
pub const BEST: &str =
    "the most acknowledged writes at that load, among policies that never lose a write or give up 1%";

/// One workload on one target, at one share of writes.
pub struct Sweep<'a> {
    pub title: String,
    pub clients: Vec<usize>,
    pub policies: Vec<Policy<'a>>,
}

pub struct Policy<'a> {
    pub name: String,
    /// One for each number of clients.
    pub cells: Vec<Option<&'a Cell>>,
}

pub fn sweeps(summary: &Summary) -> Vec<Sweep<'_>> {
    let swept = summary.cells.iter().filter(|cell| cell.sweep.is_some());
    let tables = group(swept, |cell| (&cell.target, &cell.workload, write_share(cell)));
    tables.into_values().map(sweep).collect()
}

fn write_share(cell: &Cell) -> Option<String> {
    cell.sweep?.write_share.map(words::write_share)
}

fn sweep(cells: Vec<&Cell>) -> Sweep<'_> {
    let clients_of = |cell: &Cell| cell.sweep.map(|sweep| sweep.clients);
    let clients = cells.iter().filter_map(|cell| clients_of(cell)).sorted().dedup().collect_vec();
    let title = chain!([target_of(&cells), cells[0].workload.clone()], write_share(cells[0])).join(" · ");
    let policies = group(cells, |cell| words::variant(cell)).into_iter().map(|(name, mut cells)| {
        cells.sort_by_key(|cell| cell.standing());
        let worst_at = |&load| cells.iter().copied().find(|cell| clients_of(cell) == Some(load));
        Policy { name, cells: clients.iter().map(worst_at).collect() }
    });
    Sweep { title, policies: policies.collect(), clients }
}

/// A figure that tables and charts show of a cell.
pub type Measure = fn(&Cell) -> Option<f64>;

pub const GOODPUT: Measure = |cell| Some(cell.cost.as_ref()?.goodput);
pub const ATTEMPTS: Measure = |cell| Some(cell.cost.as_ref()?.attempts_per_success);
pub const P99_MS: Measure = |cell| Some(cell.cost.as_ref()?.latency_ms.p99);

/// The percentage of writes whose callers were told that they failed.
pub const GIVEN_UP: Measure = |cell| {
    let evidence = &cell.findings.evidence;
    let (failed, acknowledged) = (evidence.failed_writes as f64, evidence.acknowledged_writes as f64);
    (failed + acknowledged > 0.0).then(|| 100.0 * failed / (failed + acknowledged))
};

impl Policy<'_> {
    /// Each cost that was measured, after the index of its load.
    fn costs(&self) -> impl Iterator<Item = (usize, &Cost)> {
        self.cells.iter().enumerate().filter_map(|(load, &cell)| Some((load, cell?.cost.as_ref()?)))
    }

    /// The greatest percentage of its writes that it gave up at any load.
    fn most_given_up(&self) -> f64 {
        self.cells.iter().flatten().copied().filter_map(GIVEN_UP).fold(0.0, f64::max)
    }

    fn finishes(&self) -> bool {
        self.most_given_up() < GIVES_UP
    }

    /// A policy that loses writes at any load is no choice, however fast.
    fn is_correct(&self) -> bool {
        self.cells.iter().flatten().all(|cell| cell.verdict != Verdict::Fail)
    }

    /// Whether attempts get refused, as opposed to waiting their turn.
    fn meets_conflicts(&self) -> bool {
        self.costs().any(|(_, cost)| cost.conflict_rate > 0.01)
    }
}

impl<'a> Sweep<'a> {
    /// Whether this policy has the most goodput at the load with this index, of those that are correct and finish.
    pub fn is_best(&self, policy: &Policy, load: usize) -> bool {
        let best = self.best_among(load, |policy| policy.finishes());
        self.policies.len() > 1 && best.is_some_and(|(best, _)| best.name == policy.name)
    }

    fn best_among(&self, load: usize, wanted: impl Fn(&Policy) -> bool) -> Option<(&Policy<'a>, f64)> {
        let candidates = self.policies.iter().filter(|policy| policy.is_correct() && wanted(policy));
        let measured = candidates.filter_map(|policy| Some((policy, GOODPUT(policy.cells[load]?)?)));
        measured.filter(|(_, goodput)| *goodput > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub fn gives_up(&self) -> bool {
        self.policies.iter().any(|policy| policy.most_given_up() > 0.0)
    }

    /// What the figures say, in sentences.
    pub fn lessons(&self) -> Vec<String> {
        self.crossover().into_iter().chain(self.backfires()).collect()
    }

    /// Where the best optimistic policy stands against the best that waits. Giving writes up is cheaper than
    /// finishing them, so policies that finish nearly all are preferred for the comparison.
    fn crossover(&self) -> Option<String> {
        let mut correct = self.policies.iter().filter(|policy| policy.is_correct());
        let fair = correct.any(|policy| policy.meets_conflicts() && policy.finishes());
        let contests = (0..self.clients.len()).filter_map(|load| {
            let (best, optimistic) =
                self.best_among(load, |policy| policy.meets_conflicts() && (!fair || policy.finishes()))?;
            let (rival, waiting) = self.best_among(load, |policy| !policy.meets_conflicts())?;
            Some((self.clients[load], optimistic / waiting, best, rival))
        });
        let contests = contests.collect_vec();
        let &(most, last_ratio, best, rival) = contests.last()?;
        let stretches = contests.iter().chunk_by(|(_, ratio, ..)| match *ratio {
            ratio if ratio > 1.0 + NOISE => "ahead",
            ratio if ratio < 1.0 - NOISE => "behind",
            _ => "level",
        });
        let stretches = stretches.into_iter().map(|(place, loads)| {
            match loads.map(|(clients, ..)| *clients).collect_vec()[..] {
                [first, .., last] => format!("{place} from {first} to {last} clients"),
                ref one => format!("{place} at {}", count(one[0] as u64, "client")),
            }
        });
        let against = match contests.iter().all(|(.., other)| other.name == rival.name) {
            true => format!("{}, which meets no conflicts", rival.name),
            false => "the best policy that meets no conflicts".to_owned(),
        };
        Some(format!(
            "Against {against}, the best optimistic policy{} is {}. At {most} that is {}, with {} times the goodput.",
            if fair { " that finishes its writes" } else { "" },
            words::list(stretches),
            best.name,
            figure(last_ratio)
        ))
    }

    /// Policies whose retries, under the most load, leave them short of their own peak and of another policy.
    /// Where every policy slows alike, the load is to blame and not the retrying.
    fn backfires(&self) -> impl Iterator<Item = String> {
        self.policies.iter().filter_map(|policy| {
            let measured = policy.costs().collect_vec();
            let &(most, last) = measured.last()?;
            let &(best_load, peak) = measured.iter().max_by(|a, b| a.1.goodput.total_cmp(&b.1.goodput))?;
            let wasteful = |cost: &Cost| cost.attempts_per_success >= 2.0 && cost.goodput < peak.goodput * (1.0 - 2.0 * NOISE);
            let &(turn, _) = measured.iter().rev().take_while(|(_, cost)| wasteful(cost)).last()?;
            let (_, best) = self.best_among(most, |policy| policy.finishes())?;
            let retries = last.attempts.keys().any(|&attempts| attempts > 1);
            (retries && last.goodput < best * (1.0 - 2.0 * NOISE)).then(|| {
                format!(
                    "Retrying backfires for {} from {} clients: goodput falls from {} a second at {} to {} at {}, where a success takes {} attempts and p99 is {}.",
                    policy.name,
                    self.clients[turn],
                    figure(peak.goodput),
                    self.clients[best_load],
                    figure(last.goodput),
                    self.clients[most],
                    figure(last.attempts_per_success),
                    words::duration(last.latency_ms.p99 * 1e6)
                )
            })
        })
    }
}
