//! What a run sends to a counter.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use crate::check::{AnomalyKind, Findings, Model, Operation};
use crate::explore::{Case, CaseRules, Played, Scheduler};
use crate::history::Change;
use crate::model::judge::check_played;
use crate::model::rules::Rules;
use crate::workload::{Amounts, Dealer, DocPlan, Workload, arrange, back_to_back};

/// The adds in a burst. A program cannot be paused between its steps, so a narrow race takes many tries.
const BURST: usize = 64;
/// The highest power of 4 that a 32-bit column holds with room to spare.
const HIGHEST_POWER: usize = 14;

pub struct CounterRules;

/// A sum of these shows which adds are in it, and how often.
fn powers_of_four(count: usize) -> Vec<Change> {
    (0..count).map(|power| Change::Add { value: 1 << (2 * power.min(HIGHEST_POWER)) }).collect()
}

fn ones(count: usize) -> Vec<Change> {
    vec![Change::Add { value: 1 }; count]
}

#[async_trait]
impl CaseRules for CounterRules {
    async fn judge(&self, played: &Played, allow: &[AnomalyKind], _: &mut Scheduler) -> Result<Findings> {
        check_played(played, Model::Counter, allow)
    }

    fn cases(&self, writes: usize) -> Vec<Case> {
        vec![Case::of(powers_of_four(writes))]
    }

    fn changes(&self, writes: &[&Operation], _: i64) -> Vec<Change> {
        powers_of_four(writes.len())
    }
}

impl Rules for CounterRules {
    fn fit(&self, workload: &Workload, has_faults: bool) -> Result<Workload, String> {
        let mut workload = workload.clone();
        // Among equal amounts, a copied add can hide a lost one.
        if has_faults && workload.amounts.contains(&Amounts::PowersOfFour) {
            (workload.amounts, workload.bursts) = (vec![Amounts::PowersOfFour], 0);
        }
        Ok(workload)
    }

    fn documents(&self, workload: &Workload, dealer: &mut Dealer) -> Vec<DocPlan> {
        let (team, count) = (dealer.team_size, dealer.documents);
        let counter = |_| {
            let writes =
                dealer.draw("writes", &workload.writes).max(if workload.hot { team.min(2) } else { 1 });
            let adds = match dealer.draw("amounts", &workload.amounts) {
                Amounts::Ones => ones(writes),
                Amounts::PowersOfFour => powers_of_four(writes),
            };
            // To the checker, a redelivered add would be a second add.
            arrange(workload, adds, team, 0.0, &mut dealer.random)
        };
        (0..count).map(counter).chain(vec![back_to_back(ones(BURST), team); workload.bursts]).collect()
    }

    fn plainest_change(&self, _: &Workload) -> Change {
        Change::Add { value: 1 }
    }

    fn shows(&self, found: &Value, _: &Change) -> bool {
        found.as_f64().is_some_and(|sum| sum != 0.0)
    }

    fn misfit(&self, case: &Case, _: &Workload) -> Option<String> {
        let foreign =
            case.given.iter().chain(&case.writes).position(|write| !matches!(write, Change::Add { .. }));
        foreign.map(|index| format!("write {index} does not fit the counter model"))
    }
}
