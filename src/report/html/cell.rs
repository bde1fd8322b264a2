//! One cell: its anomalies, the evidence behind its verdict, and its cost.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::chart::{self, Chart, Line, Scale};
use super::conflict;
use super::parts::{badge, facts, href};
use crate::check::AppliedRule;
use crate::report::explanation::{Example, meaning};
use crate::report::pairs::{Entry, LEGEND, PairTable};
use crate::report::words::{self, duration, figure, shorten};
use crate::results::cost::Cost;
use crate::results::store::stays_inside;
use crate::results::summary::{Cell, Summary};

const KEYS_SHOWN: usize = 8;
const POINTS: usize = 120;

/// The parts of a cell's view that a large run has no room for.
#[derive(Default)]
pub struct Extras {
    /// The counterexamples, and the first of each kind.
    pub conflicts: Vec<String>,
    pub further_conflicts: Vec<String>,
    pub charts: String,
}

pub fn view(summary: &Summary, cell: &Cell, extras: &Extras) -> Value {
    let findings = &cell.findings;
    let kinds = words::kinds(cell).into_iter().filter_map(|kind| {
        let name = if cell.allowed.contains(&kind) { format!("{kind} (allowed)") } else { kind.to_string() };
        Some((name, *findings.anomalies.get(&kind)?))
    });
    let keys = findings.anomalies_by_key.iter().sorted_by_key(|&(_, times)| Reverse(times)).take(KEYS_SHOWN);
    let scripts = cell.counterexamples.iter().flat_map(|saved| chain!([&saved.file], &saved.script));
    let files = chain!(&cell.history, &cell.histories, scripts).unique().filter(|path| stays_inside(path));
    let clients = (cell.clients > 0).then(|| words::count(cell.clients as u64, "client"));
    let rounds = (cell.rounds > 1).then(|| words::count(cell.rounds, "round"));
    let params = cell.params.iter().map(|(name, value)| shorten(&format!("{name} = {value}"), 120));
    let total = findings.anomalies.values().copied().fold(0, u64::saturating_add);
    json!({
        "number": cell.number,
        "badge": badge(cell.standing()),
        "title": words::title(cell),
        "facts": facts(cell),
        "gist": shorten(&words::gist(cell), 2000),
        "meaning": words::kinds(cell).first().filter(|_| extras.conflicts.is_empty()).map(|&kind| meaning(kind)),
        "rule": cell.rule.as_ref().map(AppliedRule::sentence),
        "expectation": words::expectation(cell),
        "error": cell.error.as_ref().filter(|_| !cell.standing().is_error()).map(|error| shorten(error, 2000)),
        "settings": chain!(clients, rounds, params).join(" · "),
        "pairs": PairTable::of(cell).map(|table| pairs(cell, &table)),
        "coverage": cell.coverage,
        "conflicts": extras.conflicts,
        "further_conflicts": extras.further_conflicts,
        "more": total.saturating_sub((extras.conflicts.len() + extras.further_conflicts.len()) as u64),
        "kinds": bars(kinds),
        "keys": bars(keys.map(|(key, times)| (shorten(key, 80), *times))),
        "evidence": (findings.operations > 0).then(|| words::evidence(&[cell])),
        "exactness": words::exactness(cell),
        "cost": cell.cost.as_ref().map(cost),
        "charts": extras.charts,
        "charts_left_out": cell.timeline.is_some() && extras.charts.is_empty(),
        "source": summary.guards.keys().position(|name| *name == cell.guard).map(|place| place + 1),
        "files": files.take(12).map(|path| (href(path), path.rsplit('/').next())).collect_vec(),
    })
}

/// A pair that failed links to the conflict of its cause.
fn pairs(cell: &Cell, table: &PairTable) -> Value {
    let examples = Example::all(cell);
    let entry = |entry: &Entry| {
        let is_cause =
            |example: &&Example| example.cause().is_some_and(|(index, _)| Some(index) == entry.cause);
        let example = examples.iter().find(is_cause);
        json!({ "badge": badge(entry.tone), "mark": entry.mark, "detail": entry.detail, "conflict": example.map(conflict::id) })
    };
    let rows = table.rows.iter().map(|row| row.iter().map(|pair| pair.as_ref().map(entry)).collect_vec());
    json!({
        "columns": table.columns(),
        "rows": table.names.iter().zip(rows).collect_vec(),
        "others": table.others.iter().map(entry).collect_vec(),
        "legend": LEGEND,
    })
}

/// Each count with its length as a percentage of the longest.
fn bars(counts: impl Iterator<Item = (String, u64)>) -> Vec<(String, u64, u32)> {
    let counts = counts.collect_vec();
    let most = counts.iter().map(|(_, count)| *count).max().unwrap_or(1) as f64;
    let percent = |count: u64| (100.0 * count as f64 / most).ceil() as u32;
    counts.into_iter().map(|(name, count)| (name, count, percent(count))).collect()
}

fn cost(cost: &Cost) -> Value {
    // Ranges that double keep a long tail to a few bars.
    let ranges = cost.attempts.iter().chunk_by(|(attempts, _)| u64::from(**attempts).next_power_of_two());
    let attempts = ranges.into_iter().map(|(top, writes)| {
        let name = if top <= 2 { words::count(top, "attempt") } else { format!("{} to {top}", top / 2 + 1) };
        (name, writes.map(|(_, writes)| *writes).fold(0, u64::saturating_add))
    });
    let attempts = bars(attempts);
    json!({
        "figures": [
            (figure(cost.goodput), "writes a second"),
            (duration(cost.latency_ms.p50 * 1e6), "median write"),
            (duration(cost.latency_ms.p99 * 1e6), "99th percentile"),
            (figure(cost.attempts_per_success), "attempts a success"),
            (format!("{}%", figure(cost.conflict_rate * 100.0)), "of attempts refused"),
        ],
        "attempts": (attempts.len() > 1).then_some(attempts),
    })
}

/// Throughput and latency over time, with the faults shaded.
pub fn charts(cell: &Cell) -> Result<Value> {
    let timeline = cell.timeline.clone().unwrap_or_default();
    let slices = timeline.throughput.len().max(1);
    let is_long = timeline.slice_ms * slices as f64 >= 2000.0;
    let (unit, unit_ms) = if is_long { ("s", 1e3) } else { ("ms", 1.0) };
    let slice = timeline.slice_ms / unit_ms;
    let each = slices.div_ceil(POINTS);
    let thin = |values: &[f64], merge: fn(&[f64]) -> f64| {
        let times = (0..POINTS).map(|place| (place as f64 + 0.5) * each as f64 * slice);
        times.zip(values.chunks(each).map(merge)).collect_vec()
    };
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    // A slice in which no write ended has no latency, rather than a latency of nothing.
    let peak = |values: &[f64]| values.iter().copied().filter(|&ms| ms > 0.0).fold(f64::NAN, f64::max);
    let time = |nanoseconds: i64| nanoseconds as f64 / (unit_ms * 1e6);
    let faults = timeline.faults.iter().take(POINTS);
    let shaded = faults.map(|fault| time(fault.start)..time(fault.end)).collect_vec();
    let draw = |lines: Vec<Line>| {
        let label = |time: f64| format!("{} {unit}", chart::tick(time));
        chart::layers(&Chart {
            size: (520, 170),
            x: 0.0..slice * slices as f64,
            x_ticks: 6,
            x_label: &label,
            scale: Scale::Linear,
            lines,
            shaded: &shaded,
            marked: false,
        })
    };
    Ok(json!({
        "throughput": draw(vec![thin(&timeline.throughput, mean)])?,
        "latency": draw(vec![thin(&timeline.p50_ms, peak), thin(&timeline.p99_ms, peak)])?,
        "colours": [chart::key(0), chart::key(1)],
        "faults": timeline.faults.iter().map(|fault| &fault.kind).unique().take(8).join(", "),
    }))
}
