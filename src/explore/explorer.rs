//! Plays cases and has the model judge them, for as long as there is time.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::case::Case;
use super::play::Played;
use super::rules::CaseRules;
use super::scheduler::Scheduler;
use crate::check::{AnomalyKind, Findings};
use crate::history::History;

/// One case, run once and judged.
pub struct Trial {
    pub played: Played,
    pub findings: Findings,
}

impl Trial {
    pub fn fails(&self) -> bool {
        !self.findings.violating_docs.is_empty()
    }

    /// Whether the absence of a violation means anything.
    pub fn is_conclusive(&self) -> bool {
        let evidence = &self.findings.evidence;
        evidence.acknowledged_writes > 0
            && evidence.docs_without_final_read == 0
            && evidence.unknown_writes == 0
    }

    /// Whether it ended in a way that its own writes do not account for.
    fn looks_disturbed(&self) -> bool {
        let Played { case, exchanges, .. } = &self.played;
        let has_refusal =
            self.findings.evidence.failed_writes > 0 || exchanges.iter().any(|step| step.was_refused);
        !self.is_conclusive() || has_refusal && !case.is_interleaved()
    }
}

type FurtherCheck<'a> = Box<dyn Fn(&History, &[AnomalyKind], &mut Findings) + Send + Sync + 'a>;

pub struct Explorer<'a> {
    pub scheduler: Scheduler,
    pub rules: &'a dyn CaseRules,
    pub allow: Vec<AnomalyKind>,
    /// Adds to what the model's rules have found in a trial.
    pub further_check: Option<FurtherCheck<'a>>,
    /// How many it has judged.
    pub trials: usize,
    /// While it shares a service with others. The first sign that they disturb each other cancels this.
    pub(super) sharing: Option<CancellationToken>,
    deadline: Option<Instant>,
}

impl<'a> Explorer<'a> {
    pub fn new(
        scheduler: Scheduler,
        rules: &'a dyn CaseRules,
        allow: &[AnomalyKind],
        time: Option<Duration>,
    ) -> Self {
        Self {
            scheduler,
            rules,
            allow: allow.to_vec(),
            further_check: None,
            trials: 0,
            sharing: None,
            deadline: time.map(|time| Instant::now() + time),
        }
    }

    /// Searches end at the next trial once this holds.
    pub fn is_out_of_time(&self) -> bool {
        self.scheduler.stop.is_cancelled()
            || self.deadline.is_some_and(|deadline| Instant::now() > deadline)
            || self.sharing.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    pub(super) fn end_any_sharing(&self) {
        self.sharing.iter().for_each(CancellationToken::cancel);
    }

    pub async fn judge(&mut self, played: Played) -> Result<Trial> {
        self.trials += 1;
        let mut findings = self.rules.judge(&played, &self.allow, &mut self.scheduler).await?;
        if let Some(check) = &self.further_check {
            check(&History::parse("a schedule's history", &played.history)?, &self.allow, &mut findings);
        }
        let trial = Trial { played, findings };
        if trial.looks_disturbed() {
            self.end_any_sharing();
        }
        Ok(trial)
    }

    pub async fn run(&mut self, case: &Case) -> Result<Trial> {
        let played = self.scheduler.play(case).await?;
        self.judge(played).await
    }

    /// Runs a case until it fails, at most so often, and returns the last try.
    pub async fn run_until_failure(&mut self, case: &Case, tries: usize) -> Result<Trial> {
        let mut trial = self.run(case).await?;
        for _ in 1..tries {
            if trial.fails() || self.is_out_of_time() {
                break;
            }
            trial = self.run(case).await?;
        }
        Ok(trial)
    }

    /// Runs each case as often as `tries` says, until one fails.
    pub async fn first_failure(
        &mut self,
        cases: impl IntoIterator<Item = Case>,
        tries: impl Fn(&Case) -> usize,
    ) -> Result<Option<Trial>> {
        for case in cases {
            if self.is_out_of_time() {
                break;
            }
            let trial = self.run_until_failure(&case, tries(&case)).await?;
            if trial.fails() {
                return Ok(Some(trial));
            }
        }
        Ok(None)
    }
}
