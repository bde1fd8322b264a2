//! The runs from which a proxy learns which of a service's statements are steps.

use anyhow::Result;

use super::case::Case;
use super::play::Play;
use super::scheduler::Scheduler;

const MOST_REHEARSALS: usize = 4;

impl Scheduler {
    /// Lets the proxy watch the case's requests run in turn, with each going first once.
    /// Says whether their statements can be ordered.
    pub(super) async fn rehearse(&mut self, case: &Case) -> Result<bool> {
        let case = Case { holds_commit: false, ..case.with_schedule([]) };
        if self.rehearsal.as_ref().is_none_or(|(last, _)| *last != case) {
            self.rehearsal = None;
            self.target.begin_rehearsal().await;
            let racers = case.racers();
            for first in 0..racers.clamp(2, MOST_REHEARSALS) {
                let mut play = Play::open(self, case.clone()).await?;
                for racer in 0..racers {
                    play.run_alone((first + racer) % racers).await?;
                }
                play.end().await?;
            }
            let seen = self.target.end_rehearsal();
            self.read_has_steps |= seen.as_ref().is_ok_and(|seen| seen.read_has_steps);
            self.rehearsal = Some((case, seen));
        }
        Ok(matches!(self.rehearsed(), Some(Ok(_))))
    }
}
