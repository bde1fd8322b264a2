//! From anomalies in a long history to small cases that fail again on the real target.

use anyhow::Result;
use itertools::Itertools;

use super::case::Case;
use super::explorer::{Explorer, Trial};
use super::search::{Interleavings, bursts, sequences};
use super::shrink::BURST_TRIES;
use super::smallest::SmallestFailure;
use crate::check::{Anomaly, AnomalyKind, Operation, Role};

/// Anomalies to start from. Those after these are tried only until one gives a small failure.
const STARTS: usize = 3;
/// Schedules to try for one choice of writes.
const MOST_SCHEDULES: usize = 60;
const RARE_TRIES: usize = 400;

/// A way to look for a failure among an anomaly's writes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// Race the writes that overlapped in the history.
    AsRecorded,
    Schedules,
    Bursts,
    /// The same few cases, many times over.
    Repeats,
}

/// Adds to `found` one smallest failure of each shape that the anomalies lead to.
/// `began` is when the history began, in microseconds since 1970.
pub async fn reproduce(
    explorer: &mut Explorer<'_>,
    anomalies: &[Anomaly],
    began: i64,
    found: &mut Vec<SmallestFailure>,
) -> Result<()> {
    let violations = anomalies.iter().filter(|anomaly| !explorer.allow.contains(&anomaly.kind)).collect_vec();
    // One of each kind comes before the second of any.
    let earlier_of_kind = |index: usize| {
        violations[..index].iter().filter(|other| other.kind == violations[index].kind).count()
    };
    let by_turns = (0..violations.len()).sorted_by_key(|index| earlier_of_kind(*index)).collect_vec();
    let methods: &[(Method, usize)] = match explorer.scheduler.steps.decide_outcome {
        true => &[(Method::Schedules, usize::MAX), (Method::Bursts, usize::MAX)],
        // A service's requests are slow, and orders of them that all pass would use up the time.
        false => &[
            (Method::AsRecorded, STARTS),
            (Method::Schedules, STARTS),
            (Method::Bursts, STARTS),
            (Method::Repeats, usize::MAX),
        ],
    };
    for (method, anomalies) in methods {
        for (number, index) in by_turns.iter().take(*anomalies).enumerate() {
            let wants_more_shapes = *method == methods[0].0 && number < STARTS;
            if !wants_more_shapes && found.iter().any(|failure| failure.writes() <= 3)
                || explorer.is_out_of_time()
            {
                break;
            }
            if let Some(trial) = method.find_failure(explorer, violations[*index], began).await? {
                SmallestFailure::collect(explorer, trial, found).await?;
            }
        }
    }
    Ok(())
}

impl Method {
    async fn find_failure(
        self,
        explorer: &mut Explorer<'_>,
        anomaly: &Anomaly,
        began: i64,
    ) -> Result<Option<Trial>> {
        let writes =
            anomaly.operations.iter().filter(|op| op.f != "read").sorted_by_key(|op| end(op)).collect_vec();
        let changes = explorer.rules.changes(&writes, began);
        let kind = explorer.scheduler.steps.kind;
        let reads_between = matches!(
            anomaly.kind,
            AnomalyKind::StaleRead
                | AnomalyKind::TornRead
                | AnomalyKind::FailedWriteVisible
                | AnomalyKind::PhantomValue
        );
        for choice in self.choices(&writes) {
            let case = Case::of(choice.into_iter().map(|index| changes[index].clone()).collect());
            let orders =
                sequences(&case, reads_between).take(if case.writes.len() > 3 { 1 } else { usize::MAX });
            let found = match self {
                Self::AsRecorded => match interleave(explorer, &case, reads_between).await? {
                    None => explorer.first_failure(bursts(&case, kind), |_| BURST_TRIES).await?,
                    found => found,
                },
                Self::Schedules => match explorer.first_failure(orders, |_| 1).await? {
                    None => interleave(explorer, &case, reads_between).await?,
                    found => found,
                },
                Self::Bursts => explorer.first_failure(bursts(&case, kind), |_| BURST_TRIES).await?,
                Self::Repeats => {
                    let with_read = Case { racing_read: true, ..case.clone() };
                    let cases =
                        bursts(&case, kind).into_iter().chain(orders.take(1)).chain(bursts(&with_read, kind));
                    explorer.first_failure(cases, |_| RARE_TRIES).await?
                }
            };
            if found.is_some() || explorer.is_out_of_time() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Which writes to try together: those that the proof names, with ever more of their neighbours.
    fn choices(self, writes: &[&Operation]) -> Vec<Vec<usize>> {
        let (named, others): (Vec<usize>, Vec<usize>) =
            (0..writes.len()).partition(|index| writes[*index].role != Role::Context);
        let few = (0..=3usize.saturating_sub(named.len()).max(1))
            .flat_map(|count| others.iter().copied().combinations(count));
        let all = few
            .chain([others.clone()])
            .map(|extra| named.iter().copied().chain(extra).sorted().collect_vec());
        let all = all.filter(|choice| !choice.is_empty()).unique();
        let overlapped = |choice: &Vec<usize>| {
            let mut pairs = choice.iter().map(|index| writes[*index]).array_combinations();
            pairs.any(|[a, b]| a.invoked <= end(b) && b.invoked <= end(a))
        };
        match self {
            Self::AsRecorded => all.filter(overlapped).take(3).collect(),
            Self::Repeats => all.sorted_by_key(|choice| !overlapped(choice)).take(1).collect(),
            Self::Schedules | Self::Bursts => all.collect(),
        }
    }
}

fn end(op: &Operation) -> i64 {
    op.completed.unwrap_or(i64::MAX)
}

/// Tries the orders of the writes' steps, and then those with the steps of a read among them.
async fn interleave(explorer: &mut Explorer<'_>, case: &Case, reads_between: bool) -> Result<Option<Trial>> {
    for racing_read in [false, true] {
        let held = Case { holds_commit: true, racing_read, ..case.clone() };
        let is_pointless = held.racers() == 1 || racing_read && !explorer.scheduler.read_has_steps;
        if is_pointless || !explorer.scheduler.steps.can_interleave() {
            continue;
        }
        let mut interleavings =
            Interleavings::of(&held, reads_between && !racing_read).within(MOST_SCHEDULES / 2);
        for _ in 0..MOST_SCHEDULES {
            match interleavings.next(explorer).await? {
                Some(trial) if trial.fails() => return Ok(Some(trial)),
                Some(_) if !explorer.is_out_of_time() => {}
                _ => break,
            }
        }
    }
    Ok(None)
}
