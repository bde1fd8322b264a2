//! The phrases that every view shares.

mod text;

use std::path::Path;

use itertools::{Itertools, chain};

pub use self::text::{count, duration, either, figure, list, moment, number, printable, shorten};
use crate::check::{AnomalyKind, Evidence};
use crate::history::Order;
use crate::results::summary::{Cell, Extent, Skipped, Standing, Summary, Verdict};
use crate::support::exit::Exit;

/// How a standing is shown. No two differ by colour alone.
pub struct Look {
    pub name: &'static str,
    /// Follows a number of cells.
    pub told: &'static str,
    /// At most four columns.
    pub mark: &'static str,
}

pub fn look(standing: Standing) -> Look {
    let (name, told, mark) = match standing {
        Standing::Failed => ("fail", "failed", "FAIL"),
        Standing::UnexpectedPass => ("unexpected pass", "passed but should have failed", "ok!"),
        Standing::BadSetup => ("bad set-up", "could not be run as set up", "bad"),
        Standing::Unreachable => ("unreachable", "could not be run", "down"),
        Standing::Inconclusive => ("inconclusive", "tested too little", "?"),
        Standing::ExpectedFailure => ("expected failure", "failed as expected", "x"),
        Standing::Passed => ("pass", "passed", "ok"),
    };
    Look { name, told, mark }
}

pub fn is_surprise(cell: &Cell) -> bool {
    cell.standing() < Standing::ExpectedFailure
}

pub fn worst_first(summary: &Summary) -> Vec<&Cell> {
    summary.cells.iter().sorted_by_key(|cell| cell.standing()).collect()
}

/// The whole run in a word.
pub fn verdict(summary: &Summary) -> Standing {
    match summary.exit() {
        Exit::Success => Standing::Passed,
        Exit::Violation => Standing::Failed,
        Exit::BadInput => Standing::BadSetup,
        Exit::Inconclusive => Standing::Inconclusive,
        Exit::Unreachable => Standing::Unreachable,
    }
}

/// How many cells have each standing that occurs, the worst first.
pub fn tally(summary: &Summary) -> Vec<(usize, Standing)> {
    summary.cells.iter().map(Cell::standing).sorted().dedup_with_count().collect()
}

/// The whole run in a sentence, surprises first.
pub fn headline(summary: &Summary) -> String {
    let mut tally = tally(summary);
    if verdict(summary) == Standing::Passed {
        tally.reverse();
    }
    let parts = tally.iter().enumerate().map(|(place, &(cells, standing))| {
        let cells = if place == 0 { count(cells as u64, "cell") } else { cells.to_string() };
        format!("{cells} {}", look(standing).told)
    });
    let sentence = if tally.is_empty() { "No cell was run.".to_owned() } else { list(parts) + "." };
    if summary.interrupted { format!("The run was interrupted. {sentence}") } else { sentence }
}

/// The guard with its label and faults: a row of a table.
pub fn variant(cell: &Cell) -> String {
    let label = cell.label.iter().map(|label| format!(" ({label})"));
    let faults = cell.faults.iter().map(|fault| format!(" +{fault}"));
    format!("{}{}", cell.guard, label.chain(faults).join(""))
}

pub fn target(cell: &Cell) -> String {
    match &cell.server_version {
        Some(version) => {
            let name = cell.target.split_once('@').filter(|(_, asked)| version.starts_with(asked));
            format!("{} {version}", name.map_or(&*cell.target, |(name, _)| name))
        }
        None => cell.target.clone(),
    }
}

/// The workload with its place in a sweep.
pub fn load(cell: &Cell) -> String {
    let clients = cell.sweep.map(|sweep| count(sweep.clients as u64, "client"));
    let share = cell.sweep.and_then(|sweep| sweep.write_share).map(write_share);
    chain!([cell.workload.clone()], clients, share).join(", ")
}

/// A guard that was left out, named as its cells would be.
pub fn skipped_name(skipped: &Skipped) -> String {
    format!("{}{}", skipped.guard, skipped.label.iter().map(|label| format!(" ({label})")).join(""))
}

/// The guards that were left out, a sentence for each reason.
pub fn skipped(summary: &Summary) -> Vec<String> {
    let reasons = summary.skipped.iter().map(|skipped| &skipped.reason).unique();
    let sentence = |reason: &String| {
        let alike = summary.skipped.iter().filter(|skipped| skipped.reason == *reason);
        format!("Skipped {}: {}.", list(alike.map(skipped_name).unique()), reason.trim_end_matches('.'))
    };
    reasons.map(sentence).collect()
}

pub fn write_share(share: f64) -> String {
    format!("{}% writes", figure(share * 100.0).trim_end_matches(".0"))
}

/// A cell among others of its target.
pub fn name(cell: &Cell) -> String {
    format!("{} · {}", variant(cell), load(cell))
}

pub fn title(cell: &Cell) -> String {
    [variant(cell), load(cell), target(cell)].iter().filter(|part| !part.is_empty()).join(" · ")
}

/// The kinds that a cell's history and counterexamples show: those without an excuse first, and then the worst.
pub fn kinds(cell: &Cell) -> Vec<AnomalyKind> {
    let saved = cell.counterexamples.iter().map(|saved| saved.kind);
    let rank = |kind: &AnomalyKind| (excuses(cell, *kind), is_mild(*kind), *kind);
    cell.findings.anomalies.keys().copied().chain(saved).sorted_by_key(rank).dedup().collect()
}

/// Whether a kind is allowed in this cell, and whether the suite expects it by name.
pub fn excuses(cell: &Cell, kind: AnomalyKind) -> (bool, bool) {
    (cell.allowed.contains(&kind), cell.expected_kinds.contains(&kind))
}

/// Whether it can happen with no write lost.
pub fn is_mild(kind: AnomalyKind) -> bool {
    is_of_one_read(kind) || kind == AnomalyKind::MixedOrders
}

/// Whether it is only a read that is wrong, while the stored document may be right.
pub fn is_of_one_read(kind: AnomalyKind) -> bool {
    matches!(kind, AnomalyKind::StaleRead | AnomalyKind::TornRead)
}

/// How far one kind of anomaly reaches.
pub fn extent(cell: &Cell, kind: AnomalyKind) -> String {
    let allowed = if cell.allowed.contains(&kind) { " (allowed)" } else { "" };
    let extent = cell.extent(Some(kind));
    match cell.findings.anomalies.get(&kind) {
        _ if extent.wrong > 0 && extent.total > 1 => format!("{kind} in {}{allowed}", share(extent)),
        Some(&times) if times > 1 => format!("{kind} {} times{allowed}", number(times)),
        Some(_) => format!("{kind}{allowed}"),
        None => format!("{kind} in a counterexample{allowed}"),
    }
}

/// `2 of 60 documents`.
pub fn share(Extent { wrong, total, noun }: Extent) -> String {
    format!("{} of {}", number(wrong), count(total, noun))
}

/// Why a cell stands where it does, in a line.
pub fn gist(cell: &Cell) -> String {
    match cell.standing() {
        Standing::UnexpectedPass => "the suite expects a failure, and none was found".to_owned(),
        Standing::BadSetup | Standing::Unreachable => cell.error.clone().unwrap_or_default(),
        Standing::Inconclusive => cell.findings.inconclusive.join("; "),
        Standing::Passed if cell.findings.anomalies.is_empty() => {
            format!("no anomaly in {}", count(cell.findings.operations, "operation"))
        }
        Standing::Failed | Standing::ExpectedFailure | Standing::Passed => {
            // Only the first says out of how many documents.
            let Extent { total, noun, .. } = cell.extent(None);
            let of_all = format!(" of {}", count(total, noun));
            let mut extents = kinds(cell).into_iter().map(|kind| extent(cell, kind));
            chain!(extents.next(), extents.map(|extent| extent.replace(&of_all, ""))).join(", ")
        }
    }
}

/// By which rule the writes were judged, and why. Where rules differ, each sentence names its guards.
pub fn rules(summary: &Summary) -> Vec<String> {
    let judged = summary.cells.iter().filter_map(|cell| Some((cell.rule.as_ref()?.sentence(), &cell.guard)));
    let sentences = judged.clone().map(|(sentence, _)| sentence).unique().collect_vec();
    let is_of_all = sentences.len() == 1 && summary.cells.iter().all(|cell| cell.rule.is_some());
    let with_guards = |sentence: String| {
        let guards =
            judged.clone().filter(|(own, _)| *own == sentence).map(|(_, guard)| guard).unique().join(", ");
        if is_of_all { sentence } else { format!("{guards}: {sentence}") }
    };
    sentences.into_iter().map(with_guards).collect()
}

/// What the suite said of this cell.
pub fn expectation(cell: &Cell) -> Option<String> {
    if cell.expected != Verdict::Fail {
        return None;
    }
    let what = match cell.expected_kinds.as_slice() {
        [] => "a failure".to_owned(),
        kinds => format!("only {}", kinds.iter().join(" or ")),
    };
    let reason = cell.expected_reason.as_ref().map(|reason| format!(": {}", reason.trim_end_matches('.')));
    Some(format!("The suite expects {what}{}.", reason.unwrap_or_default()))
}

/// What the cells put to the test, as counts with their nouns.
pub fn evidence(cells: &[&Cell]) -> Vec<(u64, String)> {
    let sum = |field: fn(&Evidence) -> u64| {
        cells.iter().map(|cell| field(&cell.findings.evidence)).fold(0, u64::saturating_add)
    };
    let by_timestamp = cells.iter().flat_map(|cell| &cell.rule).any(|rule| rule.order == Order::Timestamp);
    let strikes =
        cells.iter().flat_map(|cell| cell.fault_effects.values().copied()).fold(0, u64::saturating_add);
    let has_faults = cells.iter().any(|cell| !cell.faults.is_empty());
    // The last field says whether a count of zero is worth telling.
    [
        (sum(|e| e.docs), "document(s)", true),
        (sum(|e| e.acknowledged_writes), "acknowledged write(s)", true),
        (sum(|e| e.writes_read_afterwards), "read afterwards", true),
        (sum(|e| e.late_arrivals), "late arrival(s)", by_timestamp),
        (sum(|e| e.overlaps), "overlap(s)", true),
        (sum(|e| e.reads), "read(s)", true),
        (strikes, "fault(s) that took effect", has_faults),
        (sum(|e| e.failed_writes), "failed write(s)", false),
        (sum(|e| e.unknown_writes), "write(s) of unknown outcome", false),
        (sum(|e| e.docs_without_acknowledged_write), "document(s) with no acknowledged write", false),
        (sum(|e| e.docs_without_final_read), "document(s) with no final read", false),
    ]
    .into_iter()
    .filter(|&(total, _, always)| always || total > 0)
    .map(|(total, noun, _)| (total, noun.replace("(s)", if total == 1 { "" } else { "s" })))
    .collect()
}

/// The same in a sentence.
pub fn tested(cells: &[&Cell]) -> String {
    let counts = evidence(cells).iter().map(|(total, noun)| format!("{} {noun}", number(*total))).join(", ");
    format!("Tested: {counts}.")
}

/// How much a verdict of the checker is worth.
pub fn exactness(cell: &Cell) -> Option<String> {
    match cell.findings.inexact.as_slice() {
        _ if cell.findings.operations == 0 => None,
        [] if !cell.findings.inconclusive.is_empty() || cell.actions.is_some() => None,
        [] => Some("The check was exact: it misses no anomaly in this history.".to_owned()),
        reasons => Some(format!(
            "The check was sound but not exact, so what it reports is real and a subtler anomaly could hide: {}.",
            reasons.iter().map(|reason| reason.trim_end_matches('.')).join("; ")
        )),
    }
}

pub fn replay_command(folder: Option<&Path>, file: &str) -> String {
    let path = folder.unwrap_or(Path::new("")).join(file);
    format!("lostwrite replay {}", shell_words::quote(&path.to_string_lossy()))
}
