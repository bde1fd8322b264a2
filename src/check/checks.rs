//! What a model must say in order to judge a history.

use anyhow::Result;

use super::doc::Doc;
use super::tally::Tally;
use super::{AnomalyKind, Evidence};
use crate::history::{FirstLines, History};

/// The first line of some sort, if the history has one, and why the model refuses it.
pub type Refusal = (Option<u64>, &'static str);

/// A model's checker. One value judges many documents in turn, so it can keep its tables between them.
pub trait Checks {
    /// The sorts of line that do not fit the model.
    fn refusals(&self, first: FirstLines) -> Vec<Refusal>;

    /// An error means that the document does not fit the model.
    fn check(&mut self, doc: &Doc, tally: &mut Tally) -> Result<()>;

    /// Why a history with no violation is still no pass.
    fn too_little(&self, _history: &History, evidence: &Evidence, allow: &[AnomalyKind]) -> Option<String> {
        let excused = allow.contains(&AnomalyKind::StaleRead);
        let reason = if evidence.writes_read_afterwards == 0 {
            "no acknowledged write was read afterwards"
        } else if excused && evidence.docs_without_final_read == evidence.docs {
            "stale reads are allowed and no document has a final read, so a lost write could not show"
        } else {
            return None;
        };
        Some(reason.to_owned())
    }
}

/// What every model of named documents refuses.
pub fn register_lines(first: FirstLines) -> [Refusal; 3] {
    [
        (first.cas, "a cas needs --model cas-register"),
        (first.unstamped_write, "a write needs `ts`, unless this is a history for --model cas-register"),
        (first.without_doc, "an invoke needs `doc`, unless this is a history for --model cas-register"),
    ]
}
