//! What happened when a counterexample ran, as data that the reports render.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::check::Anomaly;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Story {
    /// The checker's account of the small history. Its labels name the requests below.
    pub anomaly: Anomaly,
    pub steps: Vec<StoryStep>,
    /// Where only whole requests can be ordered: it failed this many times, of that many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduced: Option<(u32, u32)>,
}

/// One statement or request, in the order that they ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoryStep {
    /// The label of the write or read that sent it.
    pub request: String,
    pub statement: String,
    pub params: Vec<Value>,
    /// In a few words: `1 row`, `waits for a lock`, an error.
    pub result: String,
}
