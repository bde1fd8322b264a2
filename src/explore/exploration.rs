//! Searches one case after another, and keeps an account of what that covered.

use std::io::Write;

use anyhow::Result;

use super::case::{Case, FEW_WRITES};
use super::coverage::StatementCoverage;
use super::explorer::{Explorer, Trial};
use super::play::Played;
use super::search::{Interleavings, bursts, sequences};
use super::smallest::SmallestFailure;
use crate::check::Findings;
use crate::client::{StepKind, Steps};
use crate::support::counts::count;

/// Where statements are ordered, bursts are left only with races in the service's memory.
const MOST_BURSTS_BESIDE_ORDERS: usize = 75;
/// For one write and the read, which also races with the first pair.
const MOST_BURSTS_OF_ONE_WRITE: usize = 10;

#[derive(Default)]
pub struct Exploration {
    pub findings: Findings,
    pub failures: Vec<SmallestFailure>,
    pub coverage: Vec<String>,
    pub statements: StatementCoverage,
    orders_a_case: usize,
    pub(super) cases: usize,
    pub(super) failing_cases: usize,
    pub(super) cases_on_a_shared_service: usize,
    schedules: usize,
    bursts: usize,
    pub(super) racing_reads: usize,
    not_forced: usize,
    unclear: usize,
    most_acknowledged: u64,
    has_trusted_refusals: bool,
}

impl Exploration {
    /// Each case gets about so many orders of a service's statements.
    pub fn within(orders_a_case: usize) -> Self {
        Self { orders_a_case, ..Self::default() }
    }

    /// Whether every order could be forced, and ended in a clear pass.
    pub(super) fn is_uneventful(&self) -> bool {
        self.failing_cases + self.unclear + self.not_forced == 0
    }

    /// Adds a helper's counts. A helper orders no service's statements, and shrinks nothing.
    pub(super) fn absorb(&mut self, helped: Self) {
        self.findings.absorb(helped.findings);
        self.cases += helped.cases;
        self.failing_cases += helped.failing_cases;
        self.schedules += helped.schedules;
        self.bursts += helped.bursts;
        self.racing_reads += helped.racing_reads;
        self.not_forced += helped.not_forced;
        self.unclear += helped.unclear;
        self.has_trusted_refusals |= helped.has_trusted_refusals;
        self.most_acknowledged = self.most_acknowledged.max(helped.most_acknowledged);
    }

    /// Stops at the case's first failing schedule.
    pub async fn try_case(
        &mut self,
        explorer: &mut Explorer<'_>,
        case: &Case,
        burst_count: usize,
        history: &mut (dyn Write + Send),
    ) -> Result<Option<Trial>> {
        let Steps { kind, decide_outcome, .. } = explorer.scheduler.steps;
        let has_steps = explorer.scheduler.steps.can_interleave();
        let held = Case { holds_commit: true, ..case.clone() };
        // Reads in between would fill a cache before the racing read can.
        let reads_between = case.writes.len() <= FEW_WRITES && !case.racing_read;
        let bound = (case.racing_read && case.writes.len() > 1).then_some(2);
        let mut interleavings =
            Interleavings::of(&held, reads_between).bounded(bound).within(self.orders_a_case);
        let (mut failure, mut is_searching) = (None, has_steps);
        while is_searching && failure.is_none() && !explorer.is_out_of_time() {
            match interleavings.next(explorer).await? {
                Some(trial) => failure = self.add(trial, history)?,
                None => is_searching = false,
            }
        }
        self.statements.add_search(&interleavings, !is_searching, &explorer.scheduler);
        let is_ordered = interleavings.reach.is_some();
        self.not_forced += if is_ordered { 0 } else { interleavings.unreachable };
        let burst_count = match () {
            // Beside a failure that always comes back, one that comes by chance would only be noise.
            () if decide_outcome || is_ordered && !self.failures.is_empty() => 0,
            () if is_ordered && case.writes.len() == 1 => burst_count.min(MOST_BURSTS_OF_ONE_WRITE),
            () if is_ordered => burst_count.min(MOST_BURSTS_BESIDE_ORDERS),
            () => burst_count,
        };
        let in_turn = sequences(case, true).filter(|_| kind == StepKind::WholeRequest && !is_ordered);
        for case in in_turn.chain(bursts(case, kind).into_iter().cycle().take(burst_count)) {
            if failure.is_some() || explorer.is_out_of_time() {
                break;
            }
            failure = self.add(explorer.run(&case).await?, history)?;
        }
        Ok(failure)
    }

    /// Gives the trial back if it fails.
    fn add(&mut self, trial: Trial, history: &mut (dyn Write + Send)) -> Result<Option<Trial>> {
        history.write_all(&trial.played.history)?;
        self.schedules += 1;
        let Played { case, exchanges, .. } = &trial.played;
        self.has_trusted_refusals |= case.writes.len() > FEW_WRITES
            && !case.by_statement
            && !case.has_burst()
            && exchanges.iter().any(|exchange| exchange.was_refused);
        self.statements.add_trial(&trial);
        self.bursts += usize::from(case.has_burst());
        self.most_acknowledged = self.most_acknowledged.max(trial.findings.evidence.acknowledged_writes);
        self.unclear += usize::from(!trial.is_conclusive());
        self.findings.absorb(trial.findings.clone());
        Ok(Some(trial).filter(Trial::fails))
    }

    /// Says what was covered of `all`, and why that is no pass, if it is not.
    pub(super) fn conclude(&mut self, explorer: &Explorer<'_>, all: &[Case], most_writes: usize) {
        let reasons = [
            (
                most_writes > 1 && self.most_acknowledged < 2,
                "no schedule had two acknowledged writes".to_owned(),
            ),
            (self.cases < all.len(), format!("the search ended after {} of {} cases", self.cases, all.len())),
            (
                self.unclear > 0,
                format!(
                    "{} schedules ended with no acknowledged write, an unknown outcome or no final read",
                    self.unclear
                ),
            ),
        ];
        self.findings.inconclusive =
            reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason).collect();
        self.coverage = self.describe(explorer, all, most_writes);
    }

    fn describe(&self, explorer: &Explorer<'_>, all: &[Case], most_writes: usize) -> Vec<String> {
        let Self { cases, schedules, failing_cases, not_forced, bursts, racing_reads, .. } = self;
        let Steps { kind, decide_outcome, can_hold_commit, .. } = explorer.scheduler.steps;
        let read = format!(
            "A read ends each schedule, and with up to {FEW_WRITES} writes one follows each step that writes."
        );
        let orders = match kind {
            _ if self.statements.has_ordered() => read,
            StepKind::WholeRequest => "Every order of whole requests, with a read after each.".to_owned(),
            StepKind::HttpCall => format!("Every order of the HTTP requests. {read}"),
            StepKind::Statement if can_hold_commit => {
                format!("Every order of the statements and their COMMITs. {read}")
            }
            StepKind::Statement => {
                format!(
                    "Every order of the guard's steps, retries included; plain reads in a row count once. {read}"
                )
            }
        };
        let sampled = if self.statements.has_ordered() {
            "Races in the service's memory"
        } else {
            "Races inside a request"
        };
        let further = [
            (true, orders),
            (
                self.cases_on_a_shared_service > 0,
                format!(
                    "{} of over {FEW_WRITES} writes ran several at a time, on different documents.",
                    count(self.cases_on_a_shared_service as u64, "case")
                ),
            ),
            (
                self.has_trusted_refusals,
                format!(
                    "With over {FEW_WRITES} writes, a step that was refused with a conflict counts as a read."
                ),
            ),
            (
                *racing_reads > 0,
                format!("In the {racing_reads} smallest cases, a read also raced with the writes."),
            ),
            (!decide_outcome, format!("{sampled} were sampled with {bursts} bursts, not enumerated.")),
            (
                *not_forced > 0,
                format!(
                    "{not_forced} orders could not be forced, because the server chose which waiting write woke first."
                ),
            ),
            (
                *failing_cases > 0,
                format!(
                    "{} failed. A case is left at its first failing schedule.",
                    count(*failing_cases as u64, "case")
                ),
            ),
        ];
        let size = format!(
            "{cases} of {} cases of 1 to {most_writes} writes to one document, in {schedules} schedules.",
            all.len()
        );
        let further = further.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| line);
        std::iter::once(size)
            .chain(explorer.rules.describe(all))
            .chain(self.statements.sentences())
            .chain(further)
            .collect()
    }
}
