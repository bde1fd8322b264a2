//! `summary.json`: all that the reports and the release gate know about a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cost::{Cost, Timeline};
use crate::check::{AnomalyKind, AppliedRule, Findings, Model};
use crate::explore::{FailedTrial, TrialStep};
use crate::model::actions::account::Account;
use crate::support::exit::Exit;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    /// Text, because JSON readers round large numbers. Empty for `check`.
    pub seed: String,
    #[serde(default)]
    pub lostwrite: String,
    #[serde(default)]
    pub started: jiff::Timestamp,
    #[serde(default)]
    pub seconds: f64,
    /// The command that runs this again, without secrets.
    #[serde(default)]
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(default)]
    pub interrupted: bool,
    /// What was left out and why, and other things that the reader should know.
    #[serde(default)]
    pub notes: Vec<String>,
    /// What the suite has, but the chosen targets cannot run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// The text of each guard, by name.
    #[serde(default)]
    pub guards: BTreeMap<String, String>,
    pub cells: Vec<Cell>,
}

/// A guard of one group that has no cell in this run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Skipped {
    pub guard: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub reason: String,
}

/// Which part of a split run this is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Counts from 1.
    pub index: usize,
    pub count: usize,
    /// A digest of the whole run's cells, which all its shards share.
    pub plan: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Pass,
    Fail,
    Inconclusive,
}

/// One guard under one workload on one target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The cell's place in the whole run, from 1. Its files are in `cells/NUMBER`.
    #[serde(default)]
    pub number: usize,
    /// `sqlite`, `mysql@8.4`, `http`, `exec`, `history`, ...: unique within a run.
    pub target: String,
    /// The target's kind, without a version.
    #[serde(default)]
    pub database: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_version: Option<String>,
    pub guard: String,
    pub workload: String,
    #[serde(default)]
    pub faults: Vec<String>,
    /// How many times each fault took effect.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fault_effects: BTreeMap<String, u64>,
    /// Tells apart cells that differ only in their settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Set where a suite sweeps the load.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<Sweep>,
    #[serde(default)]
    pub model: Model,
    /// The order that a document's writes were judged by, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<AppliedRule>,
    #[serde(default)]
    pub clients: usize,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, Value>,
    /// What a fresh document holds. A history has `null` for each such value.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub defaults: Value,
    pub verdict: Verdict,
    #[serde(default)]
    pub expected: Verdict,
    /// Why the suite expects a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_reason: Option<String>,
    /// The only kinds that the expected failure covers. Empty means any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expected_kinds: Vec<AnomalyKind>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed: Vec<AnomalyKind>,
    /// Why the target could not be started, reached or set up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The error is in the guard or its settings, and the target may well be up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bad_setup: bool,
    /// The history that the examples come from.
    #[serde(default)]
    pub history: Option<String>,
    /// Every history that was kept, where the cell ran several rounds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histories: Vec<String>,
    #[serde(default)]
    pub rounds: u64,
    #[serde(flatten)]
    pub findings: Findings,
    #[serde(default)]
    pub counterexamples: Vec<CounterexampleEntry>,
    /// The pairs, causes and masks of the actions model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actions: Option<Account>,
    /// What a replay sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<TrialStep>,
    /// What `explore` covered, in sentences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub coverage: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub clients: usize,
    /// The share of operations that are writes, from 0 to 1.
    pub write_share: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterexampleEntry {
    pub file: String,
    pub kind: AnomalyKind,
    pub writes: usize,
    /// A plain script that shows the failure without lostwrite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub story: Option<FailedTrial>,
}

/// A cell's verdict, set against what its suite expects. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standing {
    Failed,
    UnexpectedPass,
    BadSetup,
    Unreachable,
    Inconclusive,
    ExpectedFailure,
    Passed,
}

impl Standing {
    /// Whether an error kept the cell from running.
    pub fn is_error(self) -> bool {
        matches!(self, Self::BadSetup | Self::Unreachable)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub wrong: u64,
    pub total: u64,
    /// What is counted.
    pub noun: &'static str,
}

impl Cell {
    /// The kinds of anomaly that count against this cell.
    pub fn violations(&self) -> impl Iterator<Item = AnomalyKind> {
        self.findings.anomalies.keys().copied().filter(|kind| !self.allowed.contains(kind))
    }

    /// How many documents went wrong, or show one kind, out of how many. Of actions it counts the cases that were raced.
    pub fn extent(&self, kind: Option<AnomalyKind>) -> Extent {
        let findings = &self.findings;
        let Some(account) = self.actions.as_ref().filter(|account| !account.pairs.is_empty()) else {
            let of_kind = |kind| findings.docs_by_kind.get(&kind).copied().unwrap_or(0);
            let wrong = kind.map_or(findings.violating_docs.len() as u64, of_kind);
            return Extent { wrong, total: findings.evidence.docs, noun: "document" };
        };
        let causes = account.pairs.iter().filter_map(|pair| account.causes.get(pair.cause?));
        let wrong = causes
            .filter(|cause| kind.map_or(!self.allowed.contains(&cause.kind), |kind| kind == cause.kind));
        Extent { wrong: wrong.count() as u64, total: account.pairs.len() as u64, noun: "case" }
    }

    /// Sets the verdict from the findings.
    pub fn judge(&mut self) {
        self.verdict = if self.violations().next().is_some() {
            Verdict::Fail
        } else if self.error.is_some() || !self.findings.inconclusive.is_empty() {
            Verdict::Inconclusive
        } else {
            Verdict::Pass
        };
    }

    pub fn standing(&self) -> Standing {
        let foreseen = |kind| self.expected_kinds.is_empty() || self.expected_kinds.contains(&kind);
        match (self.verdict, self.expected == Verdict::Fail) {
            (Verdict::Fail, expected) if !expected || !self.violations().all(foreseen) => Standing::Failed,
            _ if self.bad_setup => Standing::BadSetup,
            _ if self.error.is_some() => Standing::Unreachable,
            (Verdict::Fail, _) => Standing::ExpectedFailure,
            (Verdict::Inconclusive, _) => Standing::Inconclusive,
            (Verdict::Pass, true) => Standing::UnexpectedPass,
            (Verdict::Pass, false) => Standing::Passed,
        }
    }
}

impl Summary {
    pub fn new(seed: String, command: String) -> Self {
        let lostwrite = env!("CARGO_PKG_VERSION").to_owned();
        Self { format: FORMAT, seed, lostwrite, started: jiff::Timestamp::now(), command, ..Self::default() }
    }

    pub fn exit(&self) -> Exit {
        match self.cells.iter().map(Cell::standing).min() {
            Some(Standing::Failed | Standing::UnexpectedPass) => Exit::Violation,
            Some(Standing::BadSetup) => Exit::BadInput,
            Some(Standing::Unreachable) => Exit::Unreachable,
            Some(Standing::Inconclusive) => Exit::Inconclusive,
            _ if self.interrupted => Exit::Inconclusive,
            // A shard may rightly get no cell; a whole run that tested nothing is no pass.
            None if self.shard.is_none() => Exit::Inconclusive,
            _ => Exit::Success,
        }
    }
}
