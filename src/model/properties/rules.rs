//! What a run sends to a document of properties.

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::RwLock;
use serde_json::Value;

use super::learn::{Unsendable, learn};
use super::{cases, plan, refused, shape, simpler};
use crate::check::{Anomaly, AnomalyKind, Findings, Model, Operation};
use crate::client::Writes;
use crate::explore::{Case, CaseRules, Cases, Played, Scheduler, YEAR};
use crate::history::{Change, History, Order};
use crate::model::judge::check_played;
use crate::model::rules::Rules;
use crate::model::sampler::{Learnt, Sampler};
use crate::support::patch::{at, dotted, leaves};
use crate::support::spelling::is_spelling_of;
use crate::workload::{Abilities, Dealer, DocPlan, Properties, Property, Stamps, Workload, patch_of};

const SECOND: i64 = 1_000_000;

pub struct PropertiesRules {
    abilities: Abilities,
    unsendable: RwLock<Unsendable>,
    /// Those that the guard or the workload names, with the defaults that were learnt.
    properties: RwLock<Vec<Property>>,
}

impl PropertiesRules {
    pub fn new(abilities: &Abilities) -> Self {
        Self { abilities: abilities.clone(), unsendable: RwLock::default(), properties: RwLock::default() }
    }
}

#[async_trait]
impl CaseRules for PropertiesRules {
    async fn judge(&self, played: &Played, allow: &[AnomalyKind], _: &mut Scheduler) -> Result<Findings> {
        check_played(played, Model::Properties, allow)
    }

    fn cases(&self, writes: usize) -> Vec<Case> {
        cases::cases(&self.abilities, &self.unsendable.read().defaults, writes)
    }

    fn describe(&self, all: &[Case]) -> Vec<String> {
        cases::describe(&self.abilities, all)
    }

    fn changes(&self, writes: &[&Operation], began: i64) -> Vec<Change> {
        // A stamp from before the run was from before its document, and must stay so.
        let oldest = writes.iter().filter_map(|op| op.ts).min().unwrap_or_default();
        let origin = if oldest < began { began / SECOND + 2 } else { oldest / SECOND } * SECOND;
        let change = |(write, op): (usize, &&Operation)| {
            let ts = op.ts.map_or(cases::unused_stamp(write), |ts| ts - origin);
            Change::Patch { ts, value: op.value.clone() }
        };
        writes.iter().enumerate().map(change).collect()
    }

    fn simpler<'a>(&self, case: &'a Case) -> Cases<'a> {
        simpler::simpler(case, &self.abilities, &self.properties.read())
    }

    fn shape(&self, case: &Case, anomaly: &Anomaly) -> String {
        shape::shape(case, anomaly)
    }
}

#[async_trait]
impl Rules for PropertiesRules {
    fn fit(&self, workload: &Workload, _: bool) -> Result<Workload, String> {
        plan::fit(workload, &self.abilities)
    }

    fn documents(&self, workload: &Workload, dealer: &mut Dealer) -> Vec<DocPlan> {
        plan::documents(workload, &self.abilities, &self.unsendable.read(), dealer)
    }

    fn reorders(&self, workload: &Workload) -> bool {
        self.abilities.order == Order::Timestamp
            && workload.stamps.iter().any(|stamps| *stamps != Stamps::Tied)
    }

    fn plainest_change(&self, workload: &Workload) -> Change {
        let properties = workload.properties.clone().unwrap_or_else(Properties::device);
        let sent = match self.abilities.writes {
            Writes::Partial => std::slice::from_ref(properties.plainest()),
            Writes::Whole => &properties.0,
        };
        Change::Patch { ts: 0, value: patch_of(sent, |property| property.value(1)) }
    }

    fn shows(&self, found: &Value, change: &Change) -> bool {
        matches!(change, Change::Patch { value, .. } if leaves(value).iter().any(|leaf| is_spelling_of(leaf.value, at(found, &leaf.parts))))
    }

    async fn learn(&self, workload: &Workload, sampler: &mut Sampler<'_>) -> Result<Learnt> {
        let (learnt, unsendable) = learn(workload, self.abilities.writes == Writes::Whole, sampler).await?;
        let named = workload.properties.iter().flat_map(|named| named.0.iter().cloned());
        *self.properties.write() =
            named.map(|property| property.with_default(&unsendable.defaults)).collect();
        *self.unsendable.write() = unsendable;
        Ok(learnt)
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
            if ts % self.abilities.time_unit.micros() != 0 {
                return Some("its timestamps are finer than the guard's `time_unit`".to_owned());
            }
            let mut own = workload.properties.iter().flat_map(|own| &own.0);
            let sent = leaves(value);
            if self.abilities.writes == Writes::Whole
                && own.any(|property| sent.iter().all(|leaf| property.path != leaf.parts))
            {
                return Some(format!("the guard takes only whole writes, and write {index} is not one"));
            }
            sent.into_iter().find_map(|leaf| {
                let own = workload.properties.as_ref();
                if own.is_some_and(|own| own.0.iter().all(|property| property.path != leaf.parts)) {
                    return Some(format!("the guard has no property `{}`", dotted(&leaf.parts)));
                }
                (leaf.value.is_null() && !self.abilities.deletes)
                    .then(|| "the guard has no deletes".to_owned())
            })
        })
    }
}
