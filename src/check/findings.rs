//! What a check found, as data that the reports render.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::AnomalyKind;
use crate::history::{FaultSpan, Outcome};

pub const EXAMPLES_PER_KIND: usize = 3;
const WORST_KEYS: usize = 20;

/// Why an operation is part of an anomaly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Its effect should have been seen.
    Expected,
    /// Its effect was seen instead.
    Found,
    /// The read that shows the anomaly.
    Witness,
    /// Another link in the proof.
    Link,
    /// A neighbour on the same document, shown for context.
    Context,
}

/// One operation, both its lines together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// What the proof calls it: A, B, ... for writes, in timestamp order, and r1, r2, ... for reads.
    pub label: String,
    pub role: Role,
    pub process: String,
    /// `write`, `read`, `add` or `cas`.
    pub f: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ts: Option<i64>,
    /// The patch, the amount, or what the read returned.
    pub value: Value,
    pub outcome: Outcome,
    pub invoked: i64,
    /// Absent if the operation never completed.
    pub completed: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saw: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Operation {
    pub fn is_read(&self) -> bool {
        self.f == "read"
    }

    /// Whether its value is a patch of keys, as opposed to an amount or a register's value.
    pub fn is_patch(&self) -> bool {
        self.f == "write" && (self.ts.is_some() || self.value.is_object())
    }

    /// Whether the two were in flight together. Equal times overlap.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_before = |a: &Self, b: &Self| a.completed.is_some_and(|completed| completed < b.invoked);
        !is_before(self, other) && !is_before(other, self)
    }
}

/// What the reads say of a write that is missing at the end. Operations go by their labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub write: String,
    /// What it did, in words that follow its label: `set it to 3`.
    pub effect: String,
    /// The last read that shows it.
    pub last_seen_by: Option<String>,
    /// The first read after that which lacks it.
    pub first_missed_by: String,
    /// The first few of the writes that can have undone it, and how many more there are.
    pub suspects: Vec<String>,
    pub other_suspects: u64,
    /// The write that undid it, if nothing else can explain the loss.
    pub culprit: Option<String>,
}

/// One broken rule on one document, with its proof.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anomaly {
    pub kind: AnomalyKind,
    pub doc: String,
    /// The key at fault. Empty for a whole document, a counter or a register.
    pub path: Vec<String>,
    /// The broken rule, in one sentence.
    pub rule: String,
    /// Sentences that name operations by label and end in the contradiction.
    pub proof: Vec<String>,
    /// The value due at `path`, and the one there. `null` is absence.
    pub expected: Value,
    pub found: Value,
    /// The whole document that was due, and the one that was read.
    pub expected_doc: Value,
    pub found_doc: Value,
    /// The operations that the proof names and a few neighbours, in order of invocation.
    pub operations: Vec<Operation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
    /// The faults that were in force while it came about, on the clock of the operations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<FaultSpan>,
}

/// How much a history put to the test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub docs: u64,
    pub docs_without_acknowledged_write: u64,
    pub docs_without_final_read: u64,
    pub acknowledged_writes: u64,
    pub failed_writes: u64,
    pub unknown_writes: u64,
    /// Acknowledged writes that some read began after.
    pub writes_read_afterwards: u64,
    /// Acknowledged writes sent after a newer one to their document had been acknowledged.
    pub late_arrivals: u64,
    /// Writes that were in flight together with another to their document.
    pub overlaps: u64,
    pub reads: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    pub operations: u64,
    /// Every anomaly by kind, allowed ones too.
    pub anomalies: BTreeMap<AnomalyKind, u64>,
    /// Every document with an anomaly that is not allowed.
    pub violating_docs: Vec<String>,
    /// How many documents show each kind.
    pub docs_by_kind: BTreeMap<AnomalyKind, u64>,
    /// Anomalies by dotted path, for the worst keys.
    pub anomalies_by_key: BTreeMap<String, u64>,
    /// The first few of each kind, each on a document of its own.
    pub examples: Vec<Anomaly>,
    pub evidence: Evidence,
    /// Why the check was only sound. Empty when it was exact.
    pub inexact: Vec<String>,
    /// Why too little was tested for a pass. Empty when there was enough.
    pub inconclusive: Vec<String>,
}

impl Evidence {
    pub fn add(&mut self, other: &Self) {
        self.docs += other.docs;
        self.docs_without_acknowledged_write += other.docs_without_acknowledged_write;
        self.docs_without_final_read += other.docs_without_final_read;
        self.acknowledged_writes += other.acknowledged_writes;
        self.failed_writes += other.failed_writes;
        self.unknown_writes += other.unknown_writes;
        self.writes_read_afterwards += other.writes_read_afterwards;
        self.late_arrivals += other.late_arrivals;
        self.overlaps += other.overlaps;
        self.reads += other.reads;
    }
}

impl Findings {
    /// Adds a round on other documents. The whole is inconclusive only if every round was.
    pub fn absorb(&mut self, later_round: Self) {
        if self.operations == 0 || later_round.inconclusive.is_empty() {
            self.inconclusive = later_round.inconclusive;
        }
        self.operations += later_round.operations;
        add_counts(&mut self.anomalies, later_round.anomalies);
        add_counts(&mut self.docs_by_kind, later_round.docs_by_kind);
        add_counts(&mut self.anomalies_by_key, later_round.anomalies_by_key);
        self.anomalies_by_key = worst_keys(std::mem::take(&mut self.anomalies_by_key)).collect();
        self.violating_docs.extend(later_round.violating_docs);
        self.evidence.add(&later_round.evidence);
        for example in later_round.examples {
            if self.examples.iter().filter(|kept| kept.kind == example.kind).count() < EXAMPLES_PER_KIND {
                self.examples.push(example);
            }
        }
        for reason in later_round.inexact {
            if !self.inexact.contains(&reason) {
                self.inexact.push(reason);
            }
        }
    }
}

pub fn add_counts<K: Ord>(total: &mut BTreeMap<K, u64>, more: BTreeMap<K, u64>) {
    for (key, count) in more {
        *total.entry(key).or_default() += count;
    }
}

pub fn worst_keys<K: Ord>(counts: BTreeMap<K, u64>) -> impl Iterator<Item = (K, u64)> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts.into_iter().take(WORST_KEYS)
}
