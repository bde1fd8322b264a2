//! What running a cell asks of its model.

use async_trait::async_trait;
use serde_json::Value;

use super::sampler::{Learnt, Sampler};
use crate::explore::{Case, CaseRules};
use crate::history::{Change, History};
use crate::workload::{Dealer, DocPlan, Need, Plan, Workload};

/// A model, fitted to what one target can be sent. Each cell has its own.
#[async_trait]
pub trait Rules: CaseRules {
    /// The workload without what the target cannot express. The error says why nothing of it is left.
    fn fit(&self, workload: &Workload, has_faults: bool) -> Result<Workload, String>;

    fn documents(&self, workload: &Workload, dealer: &mut Dealer) -> Vec<DocPlan>;

    fn plan(&self, workload: &Workload, seed: u64, round: u64, clients: usize) -> Plan {
        let mut dealer = Dealer::new(workload, seed, round, clients);
        Plan { docs: self.documents(workload, &mut dealer), team_size: dealer.team_size }
    }

    /// Whether this workload is meant to deliver some write after a newer one.
    fn reorders(&self, _workload: &Workload) -> bool {
        false
    }

    /// What must have happened for a pass.
    fn needs(&self, workload: &Workload) -> Vec<Need> {
        let has_several_writes = workload.writes.iter().any(|count| *count > 1);
        let implied =
            [(Need::Reordering, self.reorders(workload)), (Need::Overlap, workload.hot || workload.team > 1)];
        let implied =
            implied.into_iter().filter(|(_, applies)| has_several_writes && *applies).map(|(need, _)| need);
        workload.needs.clone().unwrap_or_else(|| implied.collect())
    }

    /// The write that is likeliest to work, for trying a target out. A timestamp counts from the driver's origin.
    fn plainest_change(&self, workload: &Workload) -> Change;

    /// Whether a fresh document shows the one write that it was sent.
    fn shows(&self, found: &Value, change: &Change) -> bool;

    /// Tries the target out before any race. Later plans and cases heed what is learnt.
    async fn learn(&self, _workload: &Workload, _sampler: &mut Sampler<'_>) -> anyhow::Result<Learnt> {
        Ok(Learnt::default())
    }

    /// Whether a sound target refuses many writes, as it does actions whose time has not come.
    fn expects_refusals(&self) -> bool {
        false
    }

    /// Names the kinds of write that the target refused every time, more often than chance explains.
    fn never_accepted(&self, _history: &History) -> Vec<String> {
        Vec::new()
    }

    /// Why a saved case could not be sent to this target as it is, if it could not.
    fn misfit(&self, case: &Case, workload: &Workload) -> Option<String>;
}
