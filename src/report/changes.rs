//! A comparison of two runs, put into words and into JSON.

use itertools::Itertools;
use serde_json::{Value, json};
use similar::TextDiff;

use super::explanation::Example;
use super::matrix::{group, target_of};
use super::words::{self, count, figure, look};
use crate::results::compare::{CellChange, Comparison, Pair};
use crate::results::summary::{Cell, FORMAT, Standing};
use crate::support::exit::Exit;

const DIFF_LINES: usize = 80;

/// Whether goodput moved by more than it does between two runs of the same code.
pub fn is_notable(pair: &Pair) -> bool {
    pair.goodput_change().is_some_and(|percent| percent.abs() >= 25.0)
}

/// Follows a number of cells.
fn told(change: CellChange) -> &'static str {
    match change {
        CellChange::NewFailure => "newly failing",
        CellChange::NewAnomaly => "with a new kind of anomaly",
        CellChange::Worse => "several times worse",
        CellChange::Vanished => "no longer run",
        CellChange::BecameInconclusive => "no longer conclusive",
        CellChange::Slower => "slower than allowed",
        CellChange::Fixed => "fixed",
        CellChange::NowAllowed => "with an anomaly that is now allowed",
        CellChange::BecameConclusive => "conclusive again",
        CellChange::Added => "added",
        CellChange::StillFailing => "still failing",
        CellChange::StillInconclusive => "still inconclusive",
        CellChange::Unchanged => "still passing",
    }
}

/// The cells that changed in one way.
pub struct Section<'a> {
    pub change: CellChange,
    pub title: String,
    /// Whose colour it takes.
    pub tone: Standing,
    pub pairs: Vec<&'a Pair<'a>>,
}

impl Section<'_> {
    /// Whether it is worth listing. A cell that still has no verdict is, since it lets any change through.
    pub fn is_news(&self) -> bool {
        !matches!(self.change, CellChange::StillFailing | CellChange::Unchanged)
    }
}

pub fn has_examples(pair: &Pair) -> bool {
    pair.change <= CellChange::Worse
}

/// What shows a regression: the best example of each kind that is new, or else of the cell.
pub fn examples<'a>(pair: &Pair<'a>) -> Vec<Example<'a>> {
    let all = Example::all(pair.cell).into_iter().filter(|_| has_examples(pair));
    let news = all
        .filter(|example| pair.change != CellChange::NewAnomaly || pair.new_kinds.contains(&example.kind()));
    news.filter(|example| !pair.cell.allowed.contains(&example.kind())).unique_by(Example::kind).collect()
}

/// Each guard whose text differs between the runs, with the lines of a unified diff.
pub fn edits<'a>(comparison: &Comparison<'a>) -> Vec<(&'a str, Vec<String>)> {
    let edit = |(name, new): (&'a String, &String)| {
        let old = comparison.base.guards.get(name).filter(|old| *old != new)?;
        let diff = TextDiff::from_lines(old, new)
            .unified_diff()
            .context_radius(2)
            .missing_newline_hint(false)
            .to_string();
        let more = diff.lines().count().checked_sub(DIFF_LINES).filter(|more| *more > 0);
        let lines = diff.lines().take(DIFF_LINES).map(|line| words::shorten(line, 400));
        Some((
            name.as_str(),
            lines.chain(more.map(|more| format!("and {}", count(more as u64, "more line")))).collect(),
        ))
    };
    comparison.new.guards.iter().filter_map(edit).collect()
}

pub fn sections<'a>(comparison: &'a Comparison) -> Vec<Section<'a>> {
    let section = |(change, pairs): (CellChange, Vec<&'a Pair>)| {
        let tone = match change {
            _ if change.is_regression() => Standing::Failed,
            CellChange::Fixed | CellChange::Unchanged => Standing::Passed,
            CellChange::StillInconclusive | CellChange::NowAllowed => Standing::Inconclusive,
            _ => Standing::ExpectedFailure,
        };
        Section {
            change,
            title: format!("{} {}", count(pairs.len() as u64, "cell"), told(change)),
            tone,
            pairs,
        }
    };
    group(&comparison.pairs, |pair| pair.change).into_iter().map(section).collect()
}

/// The verdict's name, and whose colour it takes.
pub fn verdict(comparison: &Comparison) -> (&'static str, Standing) {
    match comparison.exit() {
        Exit::Success => ("no regression", Standing::Passed),
        Exit::Violation => ("regression", Standing::Failed),
        _ => ("inconclusive", Standing::Inconclusive),
    }
}

pub fn headline(comparison: &Comparison) -> String {
    let sections = sections(comparison);
    let Some((first, rest)) = sections.split_first() else { return "Neither run has a cell.".to_owned() };
    let rest = rest.iter().map(|section| format!("{} {}", section.pairs.len(), told(section.change)));
    format!("{}.", words::list([first.title.clone()].into_iter().chain(rest)))
}

/// The cell, with both servers if they differ.
pub fn title(pair: &Pair) -> String {
    match pair.base.zip(pair.new).map(|(base, new)| [base, new].map(words::target)) {
        Some([base, new]) if base != new => {
            format!("{} · {} · {base} → {new}", words::variant(pair.cell), words::load(pair.cell))
        }
        _ => words::title(pair.cell),
    }
}

/// What happened to it, in a line.
pub fn detail(pair: &Pair) -> String {
    let cell = pair.cell;
    let was = pair.base.map_or("not run", |base| look(base.standing()).name);
    match pair.change {
        CellChange::NewAnomaly => pair.new_kinds.iter().map(|&kind| words::extent(cell, kind)).join(", "),
        CellChange::Worse => {
            let share = |cell: &Cell| words::share(cell.extent(None));
            format!("{} went wrong (was: {})", share(cell), pair.base.map(share).unwrap_or_default())
        }
        CellChange::Vanished => format!("was: {was}"),
        CellChange::Slower => format!(
            "writes a second: {}",
            cost_columns(pair).map(|[goodput, ..]| goodput).unwrap_or_default()
        ),
        CellChange::Fixed => format!("was: {}", pair.base.map(words::gist).unwrap_or_default()),
        CellChange::NewFailure | CellChange::BecameInconclusive => {
            format!("{} (was: {was})", words::gist(cell))
        }
        _ => format!("{}: {}", look(cell.standing()).name, words::gist(cell)),
    }
}

pub const COST_HEADINGS: [&str; 3] = ["writes a second", "p99 ms", "attempts"];

fn cost_columns(pair: &Pair) -> Option<[String; 3]> {
    let [base, new] = pair.costs()?;
    let shift = |base: f64, new: f64| format!("{} → {}", figure(base), figure(new));
    Some([
        format!("{} ({:+.0}%)", shift(base.goodput, new.goodput), pair.goodput_change()?),
        shift(base.latency_ms.p99, new.latency_ms.p99),
        shift(base.attempts_per_success, new.attempts_per_success),
    ])
}

/// The wanted cells with their figures. The greatest loss is first.
pub fn costs<'a>(comparison: &'a Comparison, wanted: fn(&Pair) -> bool) -> Vec<(&'a Pair<'a>, [String; 3])> {
    let moved = comparison.pairs.iter().filter_map(|pair| Some((pair, pair.goodput_change()?)));
    let moved = moved.filter(|(pair, _)| wanted(pair)).sorted_by(|a, b| a.1.total_cmp(&b.1));
    moved.filter_map(|(pair, _)| Some((pair, cost_columns(pair)?))).collect()
}

pub fn cost_sentence(comparison: &Comparison) -> Option<String> {
    let changes =
        comparison.pairs.iter().filter_map(Pair::goodput_change).sorted_by(f64::total_cmp).collect_vec();
    let median = (changes.get(changes.len() / 2)? + changes[(changes.len() - 1) / 2]) / 2.0;
    Some(format!(
        "Goodput changed by {median:+.0}%, as the median of {}.",
        count(changes.len() as u64, "cell")
    ))
}

/// What differs between the runs themselves, and so may explain the rest.
pub fn notes(comparison: &Comparison) -> Vec<String> {
    let Comparison { base, new, pairs } = comparison;
    let mut notes = Vec::new();
    for (name, run) in [("base", base), ("new", new)] {
        notes.extend(run.interrupted.then(|| format!("The {name} run was interrupted.")));
        notes.extend(
            run.shard
                .as_ref()
                .map(|shard| format!("The {name} run is only shard {} of {}.", shard.index, shard.count)),
        );
    }
    notes.extend(
        (!new.cells.iter().any(Cell::is_conclusive))
            .then(|| "No cell of the new run reached a verdict.".to_owned()),
    );
    let strays =
        pairs.iter().filter(|pair| pair.change == CellChange::StillFailing && !pair.new_kinds.is_empty());
    let strays = strays.flat_map(|pair| &pair.new_kinds).counts().into_iter().sorted();
    notes.extend(strays.map(|(kind, cells)| {
        format!(
            "{kind} is new in {} that already failed. It is rare or expected there, so it does not count.",
            count(cells as u64, "cell")
        )
    }));
    notes.extend(edits(comparison).iter().map(|(name, _)| format!("The guard {name} was edited.")));
    let both = pairs.iter().filter_map(|pair| pair.base.zip(pair.new));
    for cells in group(both, |(base, new)| (&base.target, &new.target)).into_values() {
        let (base, new): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        let (base, new) = (target_of(&base), target_of(&new));
        notes.extend((base != new).then(|| format!("{new} is compared with {base}.")));
    }
    notes
}

pub fn json(comparison: &Comparison) -> Value {
    let side = |cell: &Cell| {
        json!({
            "number": cell.number, "target": cell.target, "server_version": cell.server_version,
            "verdict": cell.verdict, "expected": cell.expected, "anomalies": cell.findings.anomalies,
            "why_inconclusive": (!cell.is_conclusive()).then(|| words::gist(cell)),
            "goodput": cell.cost.as_ref().map(|cost| cost.goodput),
        })
    };
    let cells = comparison.pairs.iter().map(|pair| {
        let cell = pair.cell;
        json!({
            "change": pair.change, "regression": pair.change.is_regression(),
            "database": cell.database, "guard": cell.guard, "workload": cell.workload,
            "faults": cell.faults, "label": cell.label, "sweep": cell.sweep,
            "new_kinds": pair.new_kinds, "goodput_change_percent": pair.goodput_change(),
            "base": pair.base.map(side), "new": pair.new.map(side),
        })
    });
    json!({
        "format": FORMAT,
        "verdict": match verdict(comparison).1 { Standing::Passed => "pass", Standing::Failed => "fail", _ => "inconclusive" },
        "regressions": comparison.pairs.iter().filter(|pair| pair.change.is_regression()).count(),
        "notes": notes(comparison),
        "cells": cells.collect_vec(),
    })
}
