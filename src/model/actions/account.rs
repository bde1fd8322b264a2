//! What a cell of the actions model did, as data that the reports render.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::check::AnomalyKind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// Their names, as declared. The read races too, as `read`.
    pub actions: Vec<String>,
    pub pairs: Vec<Pair>,
    /// One for each finding, the gravest first.
    pub causes: Vec<Cause>,
    pub masks: Vec<Mask>,
    /// What a pass does not cover.
    pub warnings: Vec<String>,
    /// Creations, actions and reads.
    pub requests: u64,
}

/// Two or three actions that were raced from one state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub racers: Vec<String>,
    /// The actions that ran first, in turn.
    pub prior: Vec<String>,
    pub races: u32,
    /// Whether its steps were ordered. If not, bursts sampled them.
    pub ordered: bool,
    pub result: PairResult,
    /// An index into the causes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PairResult {
    Passed,
    Failed,
    /// It showed only an anomaly that is allowed.
    Allowed,
    /// The time ran out, or its races could not be judged.
    Untested,
}

/// One finding, with the race that shows it best.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// The document of that race, as in its anomaly.
    pub doc: String,
    pub kind: AnomalyKind,
    /// The labels of the action that is to blame, and of the one that was lost.
    pub culprit: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<String>,
    /// The culprit's last write, as an index into the steps of the counterexample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    pub raced: Row,
    /// One for each order.
    pub serial: Vec<Row>,
}

/// How one run went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub calls: Vec<Answered>,
    /// What the last read had at the anomaly's path.
    pub value: Value,
    pub document: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answered {
    pub label: String,
    /// In a few words: `200`, `409`, `ok`.
    pub answer: String,
}

/// A part of the read that varies by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mask {
    /// Dotted, with `*` for every position of a list.
    pub path: String,
    pub why: String,
}
