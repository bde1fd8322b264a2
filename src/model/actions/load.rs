//! Actions under load. No serial run explains so many at once, so only invariants judge them.

use anyhow::Result;
use serde_json::Value;

use super::played;
use super::rules::ActionRules;
use crate::check::doc::Doc;
use crate::check::tally::Tally;
use crate::check::{AnomalyKind, Checks, Evidence, Refusal};
use crate::client::Call;
use crate::explore::Case;
use crate::history::{Change, FirstLines, History};
use crate::model::Rules;
use crate::workload::{Dealer, DocPlan, Workload};

impl Rules for ActionRules {
    fn fit(&self, workload: &Workload, has_faults: bool) -> Result<Workload, String> {
        match has_faults {
            true => Err("under faults only an `invariant` can judge actions, and it has none".to_owned()),
            false => Ok(workload.clone()),
        }
    }

    fn documents(&self, _: &Workload, _: &mut Dealer) -> Vec<DocPlan> {
        Vec::new()
    }

    fn plainest_change(&self, _: &Workload) -> Change {
        played::change(&Call::read(1), None)
    }

    fn shows(&self, _: &Value, _: &Change) -> bool {
        true
    }

    fn misfit(&self, case: &Case, _: &Workload) -> Option<String> {
        let racers = case.writes.iter().map(|write| Some(played::call(write)?.racer));
        let numbers = racers.collect::<Option<Vec<_>>>().filter(|_| case.given.iter().all(|change| played::call(change).is_some()));
        let fits = numbers.is_some_and(|numbers| {
            numbers.is_sorted_by(|one, next| one < next) && numbers.iter().all(|number| (1..=4).contains(number))
        });
        (!fits).then(|| "its requests must be actions, and its racers must have rising numbers from 1 to 4".to_owned())
    }
}

/// The checker of a history of actions.
pub struct Unjudged;

impl Checks for Unjudged {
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
