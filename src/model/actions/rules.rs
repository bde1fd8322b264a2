//! How the explorer has a race judged.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use tokio::sync::Mutex;

use super::check::{Path, Run, Verdict};
use super::confirm::Confirmer;
use super::finding::{Finding, writers};
use super::played;
use super::runner::SerialRunner;
use crate::check::{AnomalyKind, Evidence, Findings, Operation};
use crate::client::{Action, StepKind};
use crate::explore::{Case, CaseRules, Played, Scheduler};
use crate::guard::Invariants;
use crate::history::{Change, Outcome};

pub struct ActionRules(pub(super) Mutex<Judge>);

/// What judging has learnt so far.
pub(super) struct Judge {
    pub runner: SerialRunner,
    proven: HashSet<Path>,
    /// By document.
    pub findings: HashMap<String, Vec<Finding>>,
}

impl ActionRules {
    pub fn new(actions: Vec<Action>, invariants: Arc<Invariants>) -> Self {
        let (proven, findings) = Default::default();
        Self(Mutex::new(Judge { runner: SerialRunner::new(actions, invariants), proven, findings }))
    }
}

#[async_trait]
impl CaseRules for ActionRules {
    async fn judge(
        &self,
        played: &Played,
        allow: &[AnomalyKind],
        scheduler: &mut Scheduler,
    ) -> Result<Findings> {
        let mut judge = self.0.lock().await;
        let run = played::race(played);
        let mut findings = Findings { evidence: evidence(&run, &played.case), ..Findings::default() };
        let broken = judge.runner.broken_by(&run).into_iter();
        let mut found =
            broken.map(|(name, read)| Finding::of_invariant(&name, read, &run, played)).collect_vec();
        match judge.race(run, played, scheduler).await? {
            Ok(finding) => found.extend(finding),
            Err(why) => findings.inconclusive.push(why),
        }
        found.iter().for_each(|finding| finding.count_in(&mut findings, allow));
        if !found.is_empty() {
            judge.findings.insert(played.doc.to_string(), found);
        }
        Ok(findings)
    }

    /// They depend on the states that the search finds.
    fn cases(&self, _: usize) -> Vec<Case> {
        Vec::new()
    }

    fn changes(&self, _: &[&Operation], _: i64) -> Vec<Change> {
        Vec::new()
    }
}

impl Judge {
    /// The inner error says why the race cannot be judged.
    async fn race(
        &mut self,
        run: Run,
        played: &Played,
        scheduler: &mut Scheduler,
    ) -> Result<Result<Option<Finding>, String>> {
        // A schedule that never interleaves is one more serial run.
        if !played.case.is_interleaved() {
            let doubt = run.read.clone().err().map(|why| format!("the last read failed: {why}"));
            if run.is_clear() {
                self.runner.keep(run);
            }
            return Ok(doubt.map_or(Ok(None), Err));
        }
        let mut confirmer = Confirmer { runner: &mut self.runner, scheduler, proven: &mut self.proven };
        Ok(match confirmer.verdict(&run, &played.case).await? {
            Verdict::Fits => Ok(None),
            Verdict::Unjudged(why) => Err(why),
            Verdict::FitsNoOrder => {
                let is_ordered = (played.case.by_statement || scheduler.steps.kind == StepKind::Statement)
                    && !played.case.has_burst();
                let writers = writers(played);
                let finding = self.runner.ask(scheduler, &run, |race| {
                    Ok(race.blame(&writers)?.map(|blame| Finding::of_race(race, &blame, played, is_ordered)))
                });
                finding.await?.map(Some).ok_or_else(|| "no serial run could be compared with it".to_owned())
            }
        })
    }
}

impl Finding {
    pub fn count_in(&self, findings: &mut Findings, allow: &[AnomalyKind]) {
        let anomaly = &self.anomaly;
        *findings.anomalies.entry(anomaly.kind).or_default() += 1;
        *findings.docs_by_kind.entry(anomaly.kind).or_default() += 1;
        if !anomaly.path.is_empty() {
            *findings.anomalies_by_key.entry(crate::support::patch::dotted(&anomaly.path)).or_default() += 1;
        }
        if !allow.contains(&anomaly.kind) && !findings.violating_docs.contains(&anomaly.doc) {
            findings.violating_docs.push(anomaly.doc.clone());
        }
        findings.examples.push(anomaly.clone());
    }
}

fn evidence(run: &Run, case: &Case) -> Evidence {
    let count = |outcome| {
        run.calls().filter(|(call, answer)| !call.is_read() && answer.outcome == outcome).count() as u64
    };
    let acknowledged = count(Outcome::Ok);
    Evidence {
        docs: 1,
        docs_without_acknowledged_write: (acknowledged == 0).into(),
        docs_without_final_read: run.read.is_err().into(),
        acknowledged_writes: acknowledged,
        failed_writes: count(Outcome::Fail),
        unknown_writes: count(Outcome::Info),
        writes_read_afterwards: if run.read.is_ok() { acknowledged } else { 0 },
        overlaps: if case.is_interleaved() { case.writes.len() as u64 } else { 0 },
        reads: run.reads().count() as u64,
        ..Evidence::default()
    }
}
