//! From an anomaly in a large history to the smallest case that still fails on the real target.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::case::{Case, Move};
use super::counterexample::SmallestFailure;
use super::enumerate::usual_gap;
use super::scheduler::{Scheduler, Trial};
use super::search::{Interleavings, bursts, sequences};
use super::shape::{paths, stamp};
use crate::check::{Anomaly, AnomalyKind, Operation, Role};
use crate::history::Change;
use crate::support::patch::{self, leaves};
use crate::workload::TimeUnit;

const SECOND: i64 = 1_000_000;

/// Anomalies to start from. Those after these are tried only until one gives a small failure.
const STARTS: usize = 3;
/// Schedules to try for one choice of writes.
const MOST_SCHEDULES: usize = 60;
/// A race that nobody schedules may take many tries to show.
pub const BURST_TRIES: usize = 25;

/// One smallest failure of each shape that the anomalies lead to, added to `specimens`.
/// `began` is when the history began, in microseconds since 1970.
pub async fn shrink_anomalies(
    scheduler: &mut Scheduler<'_>,
    anomalies: &[Anomaly],
    began: i64,
    failures_found: &mut Vec<SmallestFailure>,
) -> Result<()> {
    let violations = anomalies.iter().filter(|anomaly| !scheduler.options.allow.contains(&anomaly.kind));
    // One of each kind comes before the second of any.
    let by_turns = violations.enumerate().sorted_by_key(|(index, anomaly)| {
        anomalies[..*index].iter().filter(|other| other.kind == anomaly.kind).count()
    });
    // Bursts are slow and vague, so they wait until no anomaly has yielded to a schedule.
    for (uses_bursts, (number, (_, anomaly))) in
        [false, true].into_iter().cartesian_product(by_turns.enumerate().collect_vec())
    {
        let has_enough =
            failures_found.iter().any(|smallest| smallest.writes() <= 3) && (uses_bursts || number >= STARTS);
        if has_enough || scheduler.stop.is_cancelled() {
            break;
        }
        if let Some(trial) = reproduce(scheduler, anomaly, began, uses_bursts).await? {
            let smallest = shrink(scheduler, trial).await?;
            SmallestFailure::collect(scheduler, smallest, failures_found).await?;
        }
    }
    Ok(())
}

/// Looks for a failing schedule among the anomaly's own writes, with ever more of their neighbours.
async fn reproduce(
    scheduler: &mut Scheduler<'_>,
    anomaly: &Anomaly,
    began: i64,
    uses_bursts: bool,
) -> Result<Option<Trial>> {
    let ops = anomaly
        .operations
        .iter()
        .filter(|op| op.f != "read")
        .sorted_by_key(|op| op.completed.unwrap_or(i64::MAX))
        .collect_vec();
    let changes = changes(&ops, began);
    let (culprits, others): (Vec<usize>, Vec<usize>) =
        (0..ops.len()).partition(|index| ops[*index].role != Role::Context);
    let watches = matches!(
        anomaly.kind,
        AnomalyKind::StaleRead
            | AnomalyKind::TornRead
            | AnomalyKind::FailedWriteVisible
            | AnomalyKind::PhantomValue
    );
    let few = (0..=3usize.saturating_sub(culprits.len()).max(1))
        .flat_map(|count| others.iter().copied().combinations(count));
    let choices =
        few.chain([others.clone()]).map(|extra| culprits.iter().copied().chain(extra).sorted().collect_vec());
    for choice in choices.filter(|choice| !choice.is_empty()).unique() {
        let case = Case::of(choice.into_iter().map(|index| changes[index].clone()).collect());
        let found = if uses_bursts {
            by_bursts(scheduler, &case).await?
        } else {
            by_schedules(scheduler, &case, watches).await?
        };
        if found.is_some() || scheduler.stop.is_cancelled() {
            return Ok(found);
        }
    }
    Ok(None)
}

fn changes(ops: &[&Operation], began: i64) -> Vec<Change> {
    // A stamp from before the run was from before its document, and must stay so.
    let oldest = ops.iter().filter_map(|op| op.ts).min().unwrap_or_default();
    let origin = if oldest < began { began / SECOND + 2 } else { oldest / SECOND } * SECOND;
    let change = |(index, op): (usize, &&Operation)| match op.ts {
        Some(ts) => Change::Patch { ts: ts - origin, value: op.value.clone() },
        None => Change::Add { value: 1 << (2 * index.min(14)) },
    };
    ops.iter().enumerate().map(change).collect()
}

async fn by_schedules(scheduler: &mut Scheduler<'_>, case: &Case, watches: bool) -> Result<Option<Trial>> {
    let in_turn = first_failure(
        scheduler,
        sequences(case, watches).take(if case.writes.len() > 3 { 1 } else { usize::MAX }),
    )
    .await?;
    if in_turn.is_some() || case.writes.len() == 1 || scheduler.subject.program().is_none() {
        return Ok(in_turn);
    }
    let held = Case { holds_commit: true, ..case.clone() };
    let mut interleavings = Interleavings::of(&held, watches);
    for _ in 0..MOST_SCHEDULES {
        match interleavings.next(scheduler).await? {
            Some(trial) if trial.fails() => return Ok(Some(trial)),
            Some(_) if !scheduler.stop.is_cancelled() => {}
            _ => break,
        }
    }
    Ok(None)
}

async fn by_bursts(scheduler: &mut Scheduler<'_>, case: &Case) -> Result<Option<Trial>> {
    first_failure(scheduler, bursts(case, scheduler.subject.program().is_some())).await
}

async fn first_failure(
    scheduler: &mut Scheduler<'_>,
    cases: impl IntoIterator<Item = Case>,
) -> Result<Option<Trial>> {
    for case in cases {
        if scheduler.stop.is_cancelled() {
            break;
        }
        let trial =
            scheduler.run_until_failure(&case, if case.has_burst() { BURST_TRIES } else { 1 }).await?;
        if trial.fails() {
            return Ok(Some(trial));
        }
    }
    Ok(None)
}

/// Takes each simplification that still fails, until none does.
pub async fn shrink(scheduler: &mut Scheduler<'_>, mut failing: Trial) -> Result<Trial> {
    let unit = scheduler.subject.abilities.time_unit;
    let mut tried = HashSet::from([format!("{:?}", failing.case)]);
    loop {
        let case = &failing.case;
        let simpler = fewer_writes(case)
            .chain(less_interleaving(case))
            .chain(fewer_keys(case))
            .chain(plainer_stamps(case, unit))
            .chain(no_deletes(case));
        let untried = simpler.filter(|case| tried.insert(format!("{case:?}")));
        match first_failure(scheduler, untried).await? {
            Some(simpler) => failing = simpler,
            None => return Ok(failing),
        }
    }
}

fn fewer_writes(case: &Case) -> impl Iterator<Item = Case> {
    (0..case.writes.len()).filter(|_| case.writes.len() > 1).map(|write| case.without_write(write))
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

/// Drops halves, quarters and so on of the paths, from all writes at once and then from each alone.
/// All at once keeps equal key sets equal.
fn fewer_keys(case: &Case) -> impl Iterator<Item = Case> {
    let all = case.writes.iter().flat_map(paths).unique().collect_vec();
    let everywhere = chunks(all).map(|gone| (None, gone));
    let each = case.writes.iter().enumerate().flat_map(|(index, write)| {
        chunks(paths(write).into_iter().collect()).map(move |gone| (Some(index), gone))
    });
    let without = |(only, gone): (Option<usize>, Vec<Vec<&str>>)| {
        rewrite(case, |write, path, value| {
            (only.is_some_and(|only| only != write) || !gone.iter().any(|gone| gone == path))
                .then(|| value.clone())
        })
    };
    // Two writes with the same names on other paths stay so only if a name goes from both.
    let names = case
        .writes
        .iter()
        .flat_map(paths)
        .filter(|path| path.len() > 1)
        .flat_map(|path| [path[0], path[path.len() - 1]])
        .unique()
        .collect_vec();
    let by_name = names.into_iter().take(8).array_combinations().map(|[a, b]| {
        rewrite(case, |_, path, value| (!path.contains(&a) && !path.contains(&b)).then(|| value.clone()))
    });
    everywhere.chain(each).map(without).chain(by_name).flatten()
}

fn chunks<T: Clone>(items: Vec<T>) -> impl Iterator<Item = Vec<T>> {
    let sizes =
        std::iter::successors(Some(items.len().div_ceil(2)), |size| (*size > 1).then(|| size.div_ceil(2)))
            .filter(|size| *size > 0);
    sizes.flat_map(move |size| items.chunks(size).map(<[T]>::to_vec).collect_vec())
}

/// The case with each leaf replaced or dropped, unless that changes nothing or empties a write.
fn rewrite(case: &Case, leaf: impl Fn(usize, &[&str], &Value) -> Option<Value>) -> Option<Case> {
    let mut rewritten = case.clone();
    for (index, write) in rewritten.writes.iter_mut().enumerate() {
        let Change::Patch { value, .. } = write else { return None };
        let mut kept = json!({});
        for old in leaves(value) {
            if let Some(new) = leaf(index, &old.parts, old.value) {
                *patch::place(&mut kept, &old.parts) = new;
            }
        }
        *value = Some(kept).filter(|kept| *kept != json!({}))?;
    }
    (rewritten != *case).then_some(rewritten)
}

/// Stamps that are evenly spaced and after the creation, without ties and then with them.
/// What stays odd after this is odd for a reason.
fn plainer_stamps(case: &Case, unit: TimeUnit) -> impl Iterator<Item = Case> {
    let stamps = case.writes.iter().map(stamp).collect_vec();
    let arrivals = case.arrivals();
    let ranked = |order: Vec<usize>| {
        (0..stamps.len())
            .map(|write| order.iter().position(|other| *other == write).unwrap_or(0))
            .collect_vec()
    };
    let untied = [arrivals.clone(), arrivals.into_iter().rev().collect()]
        .map(|order| ranked(order.into_iter().sorted_by_key(|write| stamps[*write]).collect()));
    let tied =
        stamps.iter().map(|ts| stamps.iter().filter(|other| *other < ts).unique().count()).collect_vec();
    untied.into_iter().chain([tied]).filter_map(move |ranks| {
        let mut plainer = case.clone();
        for (write, rank) in plainer.writes.iter_mut().zip(ranks) {
            if let Change::Patch { ts, .. } = write {
                *ts = rank as i64 * usual_gap(unit);
            }
        }
        (plainer != *case).then_some(plainer)
    })
}

/// A delete that could as well be a value is not the cause.
fn no_deletes(case: &Case) -> Option<Case> {
    let written = |path: &[&str]| {
        let values = case.writes.iter().filter_map(|write| {
            if let Change::Patch { value, .. } = write { Some(patch::at(value, path)) } else { None }
        });
        values.into_iter().find(|value| !value.is_null()).cloned()
    };
    rewrite(case, |write, path, value| {
        Some(match (value, written(path)) {
            (Value::Null, Some(Value::String(_))) => json!(write.to_string()),
            (Value::Null, Some(Value::Number(other))) => {
                json!(other.as_i64().unwrap_or_default() + 1 + write as i64)
            }
            (Value::Null, None) => json!(write + 1),
            _ => value.clone(),
        })
    })
}
