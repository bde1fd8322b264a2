//! The release gate: what changed between two runs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::cost::Cost;
use super::summary::{Cell, Extent, Standing, Summary, Verdict};
use crate::check::AnomalyKind;
use crate::support::exit::Exit;

/// In a shorter cell, goodput says more about the machine than about the guard.
const SECONDS_TO_MEASURE: f64 = 1.0;

/// How many times as large a cell's share of wrong documents must become to be a regression.
const MUCH_WORSE: f64 = 3.0;

/// What makes two cells the same test, whatever the server's version or the guard's text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    database: String,
    guard: String,
    workload: String,
    faults: BTreeSet<String>,
    label: Option<String>,
    sweep: Option<(usize, Option<u64>)>,
}

impl Cell {
    pub fn identity(&self) -> Identity {
        Identity {
            database: self.database.clone(),
            guard: self.guard.clone(),
            workload: self.workload.clone(),
            faults: self.faults.iter().cloned().collect(),
            label: self.label.clone(),
            sweep: self.sweep.map(|sweep| (sweep.clients, sweep.write_share.map(f64::to_bits))),
        }
    }

    /// Whether the cell reached a verdict that can be relied on.
    pub fn is_conclusive(&self) -> bool {
        !matches!(self.standing(), Standing::BadSetup | Standing::Unreachable | Standing::Inconclusive)
    }
}

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CellChange {
    NewFailure,
    NewAnomaly,
    /// It failed before, and now does in several times as many of its documents.
    Worse,
    Vanished,
    BecameInconclusive,
    Slower,
    Fixed,
    /// The anomaly is still there, but no longer counts.
    NowAllowed,
    BecameConclusive,
    Added,
    StillFailing,
    StillInconclusive,
    Unchanged,
}

impl CellChange {
    pub fn is_regression(self) -> bool {
        self <= Self::Slower
    }
}

/// A cell of either run, with its counterpart if it has one.
#[derive(Debug)]
pub struct Pair<'a> {
    pub change: CellChange,
    pub base: Option<&'a Cell>,
    pub new: Option<&'a Cell>,
    /// The new cell, or the old one if it vanished.
    pub cell: &'a Cell,
    /// Kinds that count against the new cell and did not count against the old.
    pub new_kinds: Vec<AnomalyKind>,
}

#[derive(Debug)]
pub struct Comparison<'a> {
    pub base: &'a Summary,
    pub new: &'a Summary,
    /// The worst change first.
    pub pairs: Vec<Pair<'a>>,
}

impl<'a> Comparison<'a> {
    /// `max_slowdown` is the percentage of its goodput that a cell may lose. Without it, cost is not judged.
    pub fn new(base: &'a Summary, new: &'a Summary, max_slowdown: Option<f64>) -> Result<Self> {
        let mut alike = BTreeMap::<Identity, [Vec<&Cell>; 2]>::new();
        for (side, run) in [base, new].into_iter().enumerate() {
            for cell in &run.cells {
                alike.entry(cell.identity()).or_default()[side].push(cell);
            }
        }
        let mut pairs = alike.into_values().flat_map(|[base, new]| pair_up(&base, new)).collect_vec();
        if let Some(limit) = max_slowdown {
            let matched = pairs.iter().any(|pair| pair.base.and(pair.new).is_some_and(Cell::is_conclusive));
            ensure!(
                !matched || pairs.iter().any(|pair| pair.goodput_change().is_some()),
                "--max-slowdown has nothing to judge: no cell was measured for a second or more in both runs; give both a --duration"
            );
            for pair in
                pairs.iter_mut().filter(|pair| pair.goodput_change().is_some_and(|change| change < -limit))
            {
                pair.change = pair.change.min(CellChange::Slower);
            }
        }
        pairs.sort_by_key(|pair| (pair.change, pair.cell.number));
        Ok(Self { base, new, pairs })
    }

    /// A run that was cut short or that decided nothing lets no release through.
    pub fn exit(&self) -> Exit {
        if self.pairs.iter().any(|pair| pair.change.is_regression()) {
            Exit::Violation
        } else if self.new.interrupted || !self.new.cells.iter().any(Cell::is_conclusive) {
            Exit::Inconclusive
        } else {
            Exit::Success
        }
    }
}

/// Pairs cells of one identity, of which a run has several if it tests several versions of a database.
///
/// Targets of one name go together, and the rest pair off from the newest version down. An old target left over has
/// vanished. A new one left over is set against the newest old one, so that a known failure is not called new.
fn pair_up<'a>(base: &[&'a Cell], new: Vec<&'a Cell>) -> Vec<Pair<'a>> {
    let mut unpaired = base.iter().copied().sorted_by_key(|cell| version(cell)).collect_vec();
    let newest = unpaired.last().copied();
    let (mut pairs, mut renamed) = (Vec::new(), Vec::new());
    for cell in new {
        match unpaired.iter().position(|old| old.target == cell.target) {
            Some(place) => pairs.push(Pair::new(Some(unpaired.remove(place)), cell)),
            None => renamed.push(cell),
        }
    }
    for cell in renamed.into_iter().sorted_by_key(|cell| version(cell)).rev() {
        pairs.push(Pair::new(unpaired.pop().or(newest), cell));
    }
    let vanished = |cell| Pair {
        change: CellChange::Vanished,
        base: Some(cell),
        new: None,
        cell,
        new_kinds: Vec::new(),
    };
    pairs.into_iter().chain(unpaired.into_iter().map(vanished)).collect()
}

fn version(cell: &Cell) -> Vec<u64> {
    let text = cell.server_version.as_ref().unwrap_or(&cell.target);
    text.split(|character: char| !character.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

impl<'a> Pair<'a> {
    fn new(base: Option<&'a Cell>, new: &'a Cell) -> Self {
        let known = base.into_iter().flat_map(Cell::violations).collect_vec();
        let new_kinds = new.violations().filter(|kind| !known.contains(kind)).collect_vec();
        Self { change: change(base, new, &new_kinds), base, new: Some(new), cell: new, new_kinds }
    }

    /// The old cost and the new, if both cells ran long enough to show a change.
    pub fn costs(&self) -> Option<[&'a Cost; 2]> {
        let cost = |cell: Option<&'a Cell>| cell.filter(|cell| cell.is_conclusive())?.cost.as_ref();
        Some([cost(self.base)?, cost(self.new)?])
            .filter(|costs| costs.iter().all(|cost| cost.seconds >= SECONDS_TO_MEASURE))
    }

    /// In percent. Negative is slower.
    pub fn goodput_change(&self) -> Option<f64> {
        self.costs()
            .filter(|[base, _]| base.goodput > 0.0)
            .map(|[base, new]| 100.0 * (new.goodput - base.goodput) / base.goodput)
    }
}

fn change(base: Option<&Cell>, new: &Cell, new_kinds: &[AnomalyKind]) -> CellChange {
    let failed = |cell: &Cell| cell.verdict == Verdict::Fail;
    let Some(base) = base.filter(|base| base.is_conclusive() || (failed(base) && failed(new))) else {
        // With no verdict to go by, only the suite can say that a failure is known.
        return match (new.standing(), base) {
            (Standing::Failed, _) => CellChange::NewFailure,
            (_, None) => CellChange::Added,
            _ if new.is_conclusive() => CellChange::BecameConclusive,
            _ => CellChange::StillInconclusive,
        };
    };
    let foreseen = |kind| base.expected_kinds.contains(&kind) && new.expected_kinds.contains(&kind);
    let known = |&kind: &AnomalyKind| foreseen(kind) || is_stray_read(kind, base, new);
    match (failed(base), failed(new)) {
        (false, true) => CellChange::NewFailure,
        (true, true) if !new_kinds.iter().all(known) => CellChange::NewAnomaly,
        _ if base.is_conclusive() && !new.is_conclusive() => CellChange::BecameInconclusive,
        (true, true) if is_much_worse(base, new) => CellChange::Worse,
        (true, true) => CellChange::StillFailing,
        (true, false) if base.violations().any(|kind| new.findings.anomalies.contains_key(&kind)) => {
            CellChange::NowAllowed
        }
        (true, false) => CellChange::Fixed,
        (false, false) => CellChange::Unchanged,
    }
}

/// Whether the share of wrong documents grew several times, and by more than chance would move it.
fn is_much_worse(base: &Cell, new: &Cell) -> bool {
    let [(before, likely_before), (after, likely_after)] = [base, new].map(share_wrong);
    before > 0.0 && after >= MUCH_WORSE * before && likely_after.start > likely_before.end
}

/// The share of a cell's documents that went wrong, and its Wilson interval at three standard deviations.
fn share_wrong(cell: &Cell) -> (f64, Range<f64>) {
    const Z: f64 = 3.0;
    let Extent { wrong, total, .. } = cell.extent(None);
    let (docs, share) = (total as f64, wrong as f64 / total as f64);
    let margin = Z * (share * (1.0 - share) / docs + Z * Z / (4.0 * docs * docs)).sqrt();
    let (middle, scale) = (share + Z * Z / (2.0 * docs), 1.0 + Z * Z / docs);
    (share, (middle - margin) / scale..(middle + margin) / scale)
}

/// A guard that ends with wrong documents also shows them to the odd reader on the way, and whether a run
/// catches that is chance. It is news only once it makes up a twentieth of the cell's anomalies.
fn is_stray_read(kind: AnomalyKind, base: &Cell, new: &Cell) -> bool {
    use AnomalyKind::{LostKey, LostUpdate, ResurrectedKey, StaleRead, StaleValue, TornRead};
    let anomalies = &new.findings.anomalies;
    let total: f64 = anomalies.values().map(|&times| times as f64).sum();
    matches!(kind, StaleRead | TornRead)
        && base.violations().any(|kind| matches!(kind, LostKey | StaleValue | ResurrectedKey | LostUpdate))
        && (anomalies[&kind] as f64) < total / 20.0
}
