//! `explore`: every schedule of every small case, and an account of what that covered.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::case::Case;
use super::counterexample::SmallestFailure;
use super::enumerate::{FINE_WRITES, cases};
use super::scheduler::{Scheduler, Trial};
use super::search::{Interleavings, bursts, sequences};
use super::shape::{Relation, paths, relation};
use super::shrink::shrink;
use crate::check::{Findings, Model};
use crate::workload::TimeUnit;

/// How often each burst is sent, where steps cannot be ordered.
const BURSTS: usize = 5;

#[derive(Default)]
pub struct Exploration {
    pub findings: Findings,
    pub failures_found: Vec<SmallestFailure>,
    pub coverage: Vec<String>,
    cases: usize,
    failing_cases: usize,
    schedules: usize,
    unreachable: usize,
    doubtful: usize,
    most_acknowledged: u64,
}

/// Every trial's history is added to `history`.
pub async fn survey(
    scheduler: &mut Scheduler<'_>,
    most_writes: usize,
    history: &mut (dyn Write + Send),
    abandon: &CancellationToken,
) -> Result<Exploration> {
    let subject = scheduler.subject;
    let all =
        (1..=most_writes).flat_map(|writes| cases(subject.model, &subject.abilities, writes)).collect_vec();
    let mut survey = Exploration::default();
    for case in &all {
        let searching = async {
            let Some(trial) = survey.try_case(scheduler, case, history).await? else { return Ok(()) };
            survey.failing_cases += 1;
            let smallest = shrink(scheduler, trial).await?;
            SmallestFailure::collect(scheduler, smallest, &mut survey.failures_found).await
        };
        abandon.run_until_cancelled(searching).await.transpose()?;
        // Larger cases could add nothing to a guard that acknowledges no write even alone.
        if scheduler.stop.is_cancelled() || survey.findings.evidence.acknowledged_writes == 0 {
            break;
        }
        survey.cases += 1;
    }
    let doubts = [
        (
            most_writes > 1 && survey.most_acknowledged < 2,
            "no schedule had two acknowledged writes".to_owned(),
        ),
        (survey.cases < all.len(), format!("the search ended after {} of {} cases", survey.cases, all.len())),
        (
            survey.doubtful > 0,
            format!(
                "{} schedules ended with no acknowledged write, an unknown outcome or no final read",
                survey.doubtful
            ),
        ),
    ];
    survey.findings.inconclusive =
        doubts.into_iter().filter(|(applies, _)| *applies).map(|(_, doubt)| doubt).collect();
    survey.coverage = survey.describe(scheduler, &all, most_writes);
    Ok(survey)
}

impl Exploration {
    /// Stops at the case's first failing schedule.
    async fn try_case(
        &mut self,
        scheduler: &mut Scheduler<'_>,
        case: &Case,
        history: &mut (dyn Write + Send),
    ) -> Result<Option<Trial>> {
        let held = Case { holds_commit: true, ..case.clone() };
        let mut interleavings = Interleavings::of(&held, case.writes.len() <= FINE_WRITES);
        let has_steps = scheduler.subject.program().is_some();
        let mut whole_requests = Vec::new();
        if !has_steps {
            whole_requests.extend(sequences(case, true));
        }
        if !scheduler.sees_every_step() {
            whole_requests.extend(std::iter::repeat_n(bursts(case, has_steps), BURSTS).flatten());
        }
        let mut whole_requests = whole_requests.into_iter();
        let mut failure = None;
        while failure.is_none() && !scheduler.stop.is_cancelled() {
            let stepped = if has_steps { interleavings.next(scheduler).await? } else { None };
            let trial = match (stepped, whole_requests.as_slice().is_empty()) {
                (Some(trial), _) => trial,
                (None, true) => break,
                (None, false) => scheduler.run(&whole_requests.next().unwrap_or_default()).await?,
            };
            history.write_all(&trial.history)?;
            self.schedules += 1;
            self.most_acknowledged = self.most_acknowledged.max(trial.findings.evidence.acknowledged_writes);
            self.doubtful += usize::from(!trial.is_conclusive());
            self.findings.absorb(trial.findings.clone());
            failure = Some(trial).filter(Trial::fails);
        }
        self.unreachable += interleavings.unreachable;
        Ok(failure)
    }

    fn describe(&self, scheduler: &Scheduler<'_>, all: &[Case], most_writes: usize) -> Vec<String> {
        let abilities = &scheduler.subject.abilities;
        let Self { cases, schedules, failing_cases, unreachable, .. } = self;
        let mut lines = vec![format!(
            "{cases} of {} cases of 1 to {most_writes} writes to one document, in {schedules} schedules.",
            all.len()
        )];
        if scheduler.subject.model == Model::Properties {
            let pairs = all.iter().flat_map(|case| case.writes.iter().array_combinations());
            let relations =
                pairs.map(|[a, b]| relation(&paths(a), &paths(b))).sorted().dedup().map(|relation| {
                    match relation {
                        Relation::Equal => "equal",
                        Relation::Disjoint => "disjoint",
                        Relation::Overlapping => "overlapping",
                        Relation::SameNames => "the same names on other paths",
                    }
                });
            let finer = [
                (true, "subsets and siblings"),
                (abilities.deletes, "deletes"),
                (abilities.time_unit == TimeUnit::Microseconds, "stamps within one millisecond"),
            ];
            let finer = finer.iter().filter(|(applies, _)| *applies).map(|(_, words)| words).join(", ");
            if most_writes > 1 {
                lines.push(format!(
                    "Key sets, pair by pair: {}. Timestamps: every order, with ties.",
                    relations.format(", ")
                ));
                lines.push(format!("With {FINE_WRITES} writes, also: {finer}."));
            }
            lines.push("With 1 write, also a timestamp from before the document was made.".to_owned());
        }
        let watched = format!(
            "A read ends each schedule, and with up to {FINE_WRITES} writes one follows each step that writes."
        );
        lines.push(match scheduler.subject.program() {
            None => format!("Every order of whole requests with a read after each, and {BURSTS} rounds of bursts. Races inside the program are sampled, not enumerated."),
            Some(_) if !scheduler.sees_every_step() => {
                format!("Every order of the HTTP requests, and {BURSTS} rounds of bursts. Races inside the service are sampled, not enumerated. {watched}")
            }
            Some(_) if scheduler.can_hold_commit() => format!("Every order of the statements and their COMMITs. {watched}"),
            Some(_) => format!("Every order of the guard's steps, retries included; plain reads in a row count once. {watched}"),
        });
        if *unreachable > 0 {
            lines.push(format!("{unreachable} orders could not be forced, because the server chose which waiting write woke first."));
        }
        if *failing_cases > 0 {
            lines.push(format!("{failing_cases} cases failed. Each was left at its first failing schedule."));
        }
        lines
    }
}
