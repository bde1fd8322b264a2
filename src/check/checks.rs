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
        let (read, acknowledged) = (evidence.writes_read_afterwards, evidence.acknowledged_writes);
        if read == 0 {
            Some("no acknowledged write was read afterwards".to_owned())
        } else if excused && evidence.docs_without_final_read == evidence.docs {
            Some(
                "stale reads are allowed and no document has a final read, so a lost write could not show"
                    .to_owned(),
            )
        } else {
            mostly_unread(read, acknowledged)
        }
    }
}

/// What every model of named documents refuses.
pub fn document_refusals(first: FirstLines) -> [Refusal; 3] {
    [
        (first.cas, "a cas needs --model cas-register"),
        (first.stamped_write.and(first.unstamped_write), "a write needs `ts` if any other has one"),
        (first.without_doc, "an invoke needs `doc`, unless this is a history for --model cas-register"),
    ]
}

pub fn mostly_unread(read: u64, acknowledged: u64) -> Option<String> {
    let unread = acknowledged - read;
    (unread > read)
        .then(|| format!("{unread} of {acknowledged} acknowledged writes were never read afterwards"))
}
