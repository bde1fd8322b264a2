//! Why a cell without a violation is still no pass.

use super::cell::CellRun;
use crate::check::Evidence;
use crate::driver::Tally;
use crate::workload::Need;

#[derive(Default)]
pub struct InconclusiveReasons {
    /// The target did not do its part. No other round makes up for that.
    lasting: Vec<String>,
    /// Something was left to chance and did not happen. One round in which all of it did is enough.
    unlucky: Option<Vec<String>>,
}

impl InconclusiveReasons {
    pub fn add_round(&mut self, session: &CellRun<'_>, needs: &[Need], evidence: &Evidence, tally: &Tally) {
        let docs = evidence.docs + tally.not_created as u64;
        let unwritten = evidence.docs_without_acknowledged_write + tally.not_created as u64;
        let unread = evidence.docs_without_final_read;
        let create_error = tally.create_error.as_deref().unwrap_or_default();
        let is_cut_short = !tally.stalled && 2 * (tally.finished + tally.not_created) < tally.planned;
        self.lasting.extend(those_that_apply([
            (docs == 0, "no operation was recorded".to_owned()),
            (unread > 0, format!("{unread} of {docs} documents have no final read")),
            (tally.stalled, "the target stopped acknowledging writes".to_owned()),
            (is_cut_short, session.run.why_cut_short().to_owned()),
        ]));
        let refusals = those_that_apply([
            (2 * unwritten > docs, format!("{unwritten} of {docs} documents have no acknowledged write")),
            (
                2 * tally.not_created > tally.planned,
                format!("most documents could not be made: {create_error}"),
            ),
        ]);
        let mut unlucky = those_that_apply([
            (
                needs.contains(&Need::Reordering) && evidence.late_arrivals == 0,
                "no write arrived after a newer one".to_owned(),
            ),
            (
                needs.contains(&Need::Overlap) && evidence.overlaps == 0,
                "no two writes to a document were in flight together".to_owned(),
            ),
        ]);
        unlucky.extend(tally.fault_doubts.iter().cloned());
        // An outage that we brought about may well take up most of one round.
        let has_faults = !session.destination.conditions.faults.is_empty();
        if has_faults { &mut unlucky } else { &mut self.lasting }.extend(refusals);
        if self.unlucky.is_none() || unlucky.is_empty() {
            self.unlucky = Some(unlucky);
        }
    }

    pub fn are_final(&self) -> bool {
        !self.lasting.is_empty()
    }

    pub fn reasons(&self) -> Vec<String> {
        self.lasting.iter().chain(self.unlucky.iter().flatten()).cloned().collect()
    }
}

fn those_that_apply(doubts: impl IntoIterator<Item = (bool, String)>) -> Vec<String> {
    doubts.into_iter().filter(|(applies, _)| *applies).map(|(_, doubt)| doubt).collect()
}
