//! Actions under load. No serial run explains so many at once, so only the guard's invariants judge them.

use std::sync::OnceLock;

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use rand::RngExt;
use serde::Deserialize;
use serde_json::Value;

use super::played;
use crate::check::doc::Doc;
use crate::check::tally::Tally;
use crate::check::{AnomalyKind, Checks, Evidence, Findings, Model, Operation, Refusal};
use crate::client::{Action, Call, Failure};
use crate::explore::{Case, CaseRules, MOST_WRITES, Played, Scheduler};
use crate::history::{Change, FirstLines, History};
use crate::model::judge::check_played;
use crate::model::rules::Rules;
use crate::model::sampler::{Learnt, Sampler};
use crate::workload::{Dealer, DocPlan, Workload, arrange};

/// Whether a workload sends more actions to a document than serial runs can judge.
pub fn is_load(workload: &Workload) -> bool {
    workload.writes.iter().any(|count| *count > MOST_WRITES)
}

#[derive(Default)]
pub struct LoadRules(OnceLock<Vec<Action>>);

#[async_trait]
impl CaseRules for LoadRules {
    async fn judge(&self, played: &Played, allow: &[AnomalyKind], _: &mut Scheduler) -> Result<Findings> {
        check_played(played, Model::Actions, allow)
    }

    fn cases(&self, _: usize) -> Vec<Case> {
        Vec::new()
    }

    fn changes(&self, writes: &[&Operation], _: i64) -> Vec<Change> {
        let calls = writes.iter().filter_map(|write| Call::deserialize(&write.value).ok());
        calls.map(|call| played::change(&call, None)).collect()
    }
}

#[async_trait]
impl Rules for LoadRules {
    fn fit(&self, workload: &Workload, has_faults: bool) -> Result<Workload, String> {
        match has_faults && !is_load(workload) {
            true => Err("under faults, only an `invariant` can judge actions".to_owned()),
            false => Ok(workload.clone()),
        }
    }

    async fn learn(&self, _: &Workload, sampler: &mut Sampler<'_>) -> Result<Learnt> {
        let actions = sampler.caller.actions().await.map_err(Failure::into_error)?;
        self.0.get_or_init(|| actions);
        Ok(Learnt::default())
    }

    fn documents(&self, workload: &Workload, dealer: &mut Dealer) -> Vec<DocPlan> {
        let Some(actions) = self.0.get() else { return Vec::new() };
        let (team, count) = (dealer.team_size, dealer.documents);
        let document = |_| {
            let writes = dealer.draw("writes", &workload.writes);
            // Half of the documents go without some action, since one that deletes would end them all early.
            let spared = dealer.random.random_range(0..2 * actions.len());
            let mut chosen = actions.iter().collect_vec();
            if actions.len() > 2 && spared < actions.len() {
                chosen.remove(spared);
            }
            let act = |_| {
                let action = chosen[dealer.random.random_range(0..chosen.len())];
                played::change(&Call::new(&action.name, dealer.random.random_range(1..=3)), None)
            };
            let changes = (0..writes).map(act).collect();
            arrange(workload, changes, team, 0.0, &mut dealer.random)
        };
        (0..count).map(document).collect()
    }

    /// No action is sure to work on a fresh document.
    fn plainest_change(&self, _: &Workload) -> Change {
        played::change(&Call::read(1), None)
    }

    fn shows(&self, _: &Value, _: &Change) -> bool {
        true
    }

    fn expects_refusals(&self) -> bool {
        true
    }

    fn misfit(&self, case: &Case, _: &Workload) -> Option<String> {
        let foreign = case.given.iter().chain(&case.writes).position(|write| played::call(write).is_none());
        foreign.map(|index| format!("request {index} is no action"))
    }
}

/// The checker of a history of actions, which has no rule of its own.
pub struct Checker;

impl Checks for Checker {
    fn refusals(&self, _: FirstLines) -> Vec<Refusal> {
        Vec::new()
    }

    fn check(&mut self, _: &Doc, _: &mut Tally) -> Result<()> {
        Ok(())
    }

    fn too_little(&self, _: &History, _: &Evidence, _: &[AnomalyKind]) -> Option<String> {
        Some("actions are judged by running them one at a time, which a history cannot do; use `run` or `replay`".to_owned())
    }
}
