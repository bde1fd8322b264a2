//! Why a cell without a violation is still no pass.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::cell::CellRun;
use super::probe::refusal_at_the_end;
use crate::check::Evidence;
use crate::client::Target;
use crate::driver::Tally;
use crate::history::History;
use crate::workload::Need;

#[derive(Default)]
pub struct InconclusiveReasons {
    /// The target did not do its part. No other round makes up for that.
    lasting: Vec<String>,
    /// Something was left to chance and did not happen. One round in which all of it did is enough.
    by_chance: Option<Vec<String>>,
}

impl InconclusiveReasons {
    pub async fn add_round(
        &mut self,
        running: &CellRun<'_>,
        target: &Arc<dyn Target>,
        history: &History,
        evidence: &Evidence,
        tally: &Tally,
    ) -> Result<()> {
        let docs = evidence.docs + tally.not_created as u64;
        let unwritten = evidence.docs_without_acknowledged_write + tally.not_created as u64;
        let unread = evidence.docs_without_final_read;
        let create_error = tally.create_error.as_deref().unwrap_or_default();
        let is_cut_short = !tally.stalled && 2 * (tally.finished + tally.not_created) < tally.planned;
        self.lasting.extend(those_that_apply([
            (docs == 0, "no operation was recorded".to_owned()),
            (unread > 0, format!("{unread} of {docs} documents have no final read")),
            (tally.stalled, "the target stopped acknowledging writes".to_owned()),
            (is_cut_short, running.run.why_cut_short().to_owned()),
        ]));
        let last_write = history.ops().iter().rfind(|op| !op.is_read());
        if self.lasting.is_empty()
            && (tally.not_created > 0 || last_write.is_some_and(|write| !write.is_ok()))
        {
            let asking = refusal_at_the_end(&running.subject.settings, target, &running.ids, || {
                running.plainest_change(&**target)
            });
            let refusal = running.limits.abandon.run_until_cancelled(asking).await.transpose()?.flatten();
            self.lasting.extend(
                refusal.map(|error| format!("the target no longer takes writes at the end: {error}")),
            );
        }
        let has_faults = !running.destination.conditions.faults.is_empty();
        let writes = evidence.acknowledged_writes + evidence.failed_writes + evidence.unknown_writes;
        let errors = if running.rules.expects_refusals() { evidence.unknown_writes } else { tally.errors };
        let never_accepted = running.rules.never_accepted(history);
        let needs = running.rules.needs(&running.spec.workload);
        let refusals = those_that_apply([
            (
                !has_faults && 4 * errors > writes,
                format!("{errors} of {writes} writes ended in errors that are not conflicts"),
            ),
            (
                !never_accepted.is_empty(),
                format!("no write with {} was accepted", never_accepted.iter().take(8).join(", or with ")),
            ),
            (2 * unwritten > docs, format!("{unwritten} of {docs} documents have no acknowledged write")),
            (
                2 * tally.not_created > tally.planned,
                format!("most documents could not be made: {create_error}"),
            ),
        ]);
        let mut by_chance = those_that_apply([
            (
                needs.contains(&Need::Reordering) && evidence.late_arrivals == 0,
                "no write arrived after a newer one".to_owned(),
            ),
            (
                needs.contains(&Need::Overlap) && evidence.overlaps == 0,
                "no two writes to a document were in flight together".to_owned(),
            ),
        ]);
        by_chance.extend(tally.fault_doubts.iter().cloned());
        // An outage that we brought about may well take up most of one round.
        if has_faults { &mut by_chance } else { &mut self.lasting }.extend(refusals);
        if self.by_chance.is_none() || by_chance.is_empty() {
            self.by_chance = Some(by_chance);
        }
        Ok(())
    }

    pub fn are_final(&self) -> bool {
        !self.lasting.is_empty()
    }

    pub fn reasons(&self) -> Vec<String> {
        self.lasting.iter().chain(self.by_chance.iter().flatten()).cloned().collect()
    }
}

fn those_that_apply(reasons: impl IntoIterator<Item = (bool, String)>) -> Vec<String> {
    reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason).collect()
}
