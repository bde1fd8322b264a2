//! What the explorer asks of a model.

use anyhow::Result;
use async_trait::async_trait;

use super::case::Case;
use super::play::Played;
use super::scheduler::Scheduler;
use crate::check::{Anomaly, AnomalyKind, Findings, Operation};
use crate::history::Change;

pub type Cases<'a> = Box<dyn Iterator<Item = Case> + Send + 'a>;

#[async_trait]
pub trait CaseRules: Send + Sync {
    /// A model that needs more runs to decide plays them on `scheduler`.
    async fn judge(
        &self,
        played: &Played,
        allow: &[AnomalyKind],
        scheduler: &mut Scheduler,
    ) -> Result<Findings>;

    /// The cases with exactly so many writes, simplest first, with no schedule.
    fn cases(&self, writes: usize) -> Vec<Case>;

    /// Sentences that say how these cases vary.
    fn describe(&self, _cases: &[Case]) -> Vec<String> {
        Vec::new()
    }

    /// The writes of a long history, as a case would send them. It `began` so many microseconds after 1970.
    fn changes(&self, writes: &[&Operation], began: i64) -> Vec<Change>;

    /// The same case with plainer writes, the biggest step first. The explorer itself tries fewer writes.
    fn simpler<'a>(&self, _case: &'a Case) -> Cases<'a> {
        Box::new(std::iter::empty())
    }

    /// What is left of a smallest failure once names are set aside. Failures that agree in this, and in
    /// their kind, size and interleaving, are taken for one defect.
    fn shape(&self, _case: &Case, _anomaly: &Anomaly) -> String {
        String::new()
    }
}
