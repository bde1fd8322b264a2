//! What a run sends to a document of properties.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{cases, plan, refused, shape, simpler};
use crate::check::{Anomaly, AnomalyKind, Findings, Model, Operation};
use crate::explore::{Case, CaseRules, Cases, Played, Scheduler, YEAR};
use crate::history::{Change, History};
use crate::model::judge::check_played;
use crate::model::rules::Rules;
use crate::support::patch::{at, dotted, leaves, nest, same};
use crate::workload::{Abilities, Dealer, DocPlan, Properties, Stamps, Workload};

const SECOND: i64 = 1_000_000;

pub struct PropertiesRules(pub Abilities);

#[async_trait]
impl CaseRules for PropertiesRules {
    async fn judge(&self, played: &Played, allow: &[AnomalyKind], _: &mut Scheduler) -> Result<Findings> {
        check_played(played, Model::Properties, allow)
    }

    fn cases(&self, writes: usize) -> Vec<Case> {
        cases::cases(&self.0, writes)
    }

    fn describe(&self, all: &[Case]) -> Vec<String> {
        cases::describe(&self.0, all)
    }

    fn changes(&self, writes: &[&Operation], began: i64) -> Vec<Change> {
        // A stamp from before the run was from before its document, and must stay so.
        let oldest = writes.iter().filter_map(|op| op.ts).min().unwrap_or_default();
        let origin = if oldest < began { began / SECOND + 2 } else { oldest / SECOND } * SECOND;
        writes
            .iter()
            .map(|op| Change::Patch { ts: op.ts.map_or(0, |ts| ts - origin), value: op.value.clone() })
            .collect()
    }

    fn simpler<'a>(&self, case: &'a Case) -> Cases<'a> {
        simpler::simpler(case, self.0.time_unit)
    }

    fn shape(&self, case: &Case, anomaly: &Anomaly) -> String {
        shape::shape(case, anomaly)
    }
}

impl Rules for PropertiesRules {
    fn fit(&self, workload: &Workload, _: bool) -> Result<Workload, String> {
        plan::fit(workload, &self.0)
    }

    fn documents(&self, workload: &Workload, dealer: &mut Dealer) -> Vec<DocPlan> {
        plan::documents(workload, self.0.time_unit, dealer)
    }

    fn reorders(&self, workload: &Workload) -> bool {
        workload.stamps.iter().any(|stamps| *stamps != Stamps::Tied)
    }

    fn plainest_change(&self, workload: &Workload) -> Change {
        let properties = workload.properties.clone().unwrap_or_else(Properties::device);
        let property = properties.plainest();
        Change::Patch { ts: 0, value: nest(&property.path, property.value(1)) }
    }

    fn shows(&self, found: &Value, change: &Change) -> bool {
        matches!(change, Change::Patch { value, .. } if leaves(value).iter().all(|leaf| same(at(found, &leaf.parts), leaf.value)))
    }

    fn never_accepted(&self, history: &History) -> Vec<String> {
        refused::never_accepted(history)
    }

    fn misfit(&self, case: &Case, workload: &Workload) -> Option<String> {
        case.given.iter().chain(&case.writes).enumerate().find_map(|(index, write)| {
            let Change::Patch { ts, value: value @ Value::Object(_) } = write else {
                return Some(format!("write {index} does not fit the properties model"));
            };
            if ts.abs_diff(0) >= YEAR as u64 {
                return Some(format!("the `ts` of write {index} is over a year from 0"));
            }
            if ts % self.0.time_unit.micros() != 0 {
                return Some("its timestamps are finer than the guard's `time_unit`".to_owned());
            }
            leaves(value).into_iter().find_map(|leaf| {
                let own = workload.properties.as_ref();
                if own.is_some_and(|own| own.0.iter().all(|property| property.path != leaf.parts)) {
                    return Some(format!("the guard has no property `{}`", dotted(&leaf.parts)));
                }
                (leaf.value.is_null() && !self.0.deletes).then(|| "the guard has no deletes".to_owned())
            })
        })
    }
}
