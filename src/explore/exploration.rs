//! `explore`: every schedule of every small case, and an account of what that covered.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use futures_util::future::{try_join, try_join_all};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::case::Case;
use super::coverage::StatementCoverage;
use super::explorer::{Explorer, Trial};
use super::search::{Interleavings, bursts, sequences};
use super::smallest::SmallestFailure;
use crate::check::Findings;
use crate::client::{StepKind, Steps};
use crate::support::counts::count;

/// Five writes have millions of schedules.
pub const MOST_WRITES: usize = 4;
/// With up to so many writes, another client reads after each step that writes.
const MOST_WRITES_READ_BETWEEN: usize = 2;
/// Where steps do not decide the outcome, so many bursts are shared among the cases.
const BURSTS: usize = 1000;
const FEWEST_BURSTS_A_CASE: usize = 25;
/// Where statements are ordered, bursts are left only with races in the service's memory.
const MOST_BURSTS_BESIDE_ORDERS: usize = 75;
/// So many orders of a service's statements are shared among the cases.
const ORDERS: usize = 1500;
const FEWEST_ORDERS_A_CASE: usize = 20;

#[derive(Default)]
pub struct Exploration {
    pub findings: Findings,
    pub failures: Vec<SmallestFailure>,
    pub coverage: Vec<String>,
    pub statements: StatementCoverage,
    orders_a_case: usize,
    cases: usize,
    failing_cases: usize,
    schedules: usize,
    bursts: usize,
    racing_reads: usize,
    not_forced: usize,
    unclear: usize,
    most_acknowledged: u64,
}

/// The cases that one or several explorers work through.
struct Queue<'q> {
    all: &'q [Case],
    next: AtomicUsize,
    /// The indexes of the cases that are being searched.
    under_way: Mutex<BTreeSet<usize>>,
    has_helpers: bool,
    /// By the case's index. They are shrunk in that order, so that the result does not depend on who was quicker.
    unshrunk: Mutex<BTreeMap<usize, Trial>>,
    history: Mutex<&'q mut (dyn Write + Send)>,
    abandon: &'q CancellationToken,
}

/// A trial's history is written in one piece.
impl Write for &Queue<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.history.lock().write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.history.lock().flush()
    }
}

impl Queue<'_> {
    /// Only the main explorer shrinks, since a script must fit its set-up.
    async fn work(&self, explorer: &mut Explorer<'_>, is_main: bool) -> Result<Exploration> {
        let Self { all, next, abandon, .. } = self;
        let bursts = (BURSTS / all.len().max(1)).max(FEWEST_BURSTS_A_CASE);
        let mut done = Exploration::within((ORDERS / all.len().max(1)).max(FEWEST_ORDERS_A_CASE));
        let mut history = self;
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(case) = all.get(index) else { break };
            self.under_way.lock().insert(index);
            let searching = async {
                let mut failure = done.try_case(explorer, case, bursts, &mut history).await?;
                // A read's steps multiply the schedules, so they join only the smallest cases.
                let is_small = index == 0 || all[index - 1].writes.len() == 1;
                let Steps { decide_outcome, .. } = explorer.scheduler.steps;
                if failure.is_none() && is_small && (explorer.scheduler.read_has_steps || !decide_outcome) {
                    done.racing_reads += 1;
                    let with_read = Case { racing_read: true, ..case.clone() };
                    failure = done.try_case(explorer, &with_read, bursts, &mut history).await?;
                }
                let Some(trial) = failure else { return Ok(()) };
                done.failing_cases += 1;
                if !self.has_helpers {
                    return SmallestFailure::collect(explorer, trial, &mut done.failures).await;
                }
                self.unshrunk.lock().insert(index, trial);
                Ok(())
            };
            abandon.run_until_cancelled(searching).await.transpose()?;
            self.under_way.lock().remove(&index);
            if is_main {
                self.shrink_for_helpers(explorer, &mut done.failures).await?;
            }
            // Larger cases could add nothing to a guard that acknowledges no write even alone.
            if explorer.is_out_of_time() || done.findings.evidence.acknowledged_writes == 0 {
                break;
            }
            done.cases += 1;
        }
        Ok(done)
    }

    /// Once the time is up nothing gets smaller, so a failure is then kept only if it is the first.
    async fn shrink_for_helpers(
        &self,
        explorer: &mut Explorer<'_>,
        found: &mut Vec<SmallestFailure>,
    ) -> Result<()> {
        let first_open = self.under_way.lock().first().copied().unwrap_or(usize::MAX);
        let due = self.unshrunk.lock().extract_if(..first_open, |_, _| true).collect_vec();
        for (_, trial) in due {
            if explorer.is_out_of_time() && !found.is_empty() {
                break;
            }
            let shrinking = async {
                let own = Some(explorer.run(&trial.played.case).await?).filter(Trial::fails);
                SmallestFailure::collect(explorer, own.unwrap_or(trial), found).await
            };
            self.abandon.run_until_cancelled(shrinking).await.transpose()?;
        }
        Ok(())
    }
}

/// Every trial's history is added to `history`. `helpers` take some of the cases, each on a copy of the target.
pub async fn explore<'a>(
    explorer: &mut Explorer<'a>,
    helpers: &mut [Explorer<'a>],
    most_writes: usize,
    history: &mut (dyn Write + Send),
    abandon: &CancellationToken,
) -> Result<Exploration> {
    let all = (1..=most_writes).flat_map(|writes| explorer.rules.cases(writes)).collect_vec();
    let (next, under_way, unshrunk) = Default::default();
    let has_helpers = !helpers.is_empty();
    let queue =
        Queue { all: &all, next, under_way, has_helpers, unshrunk, history: Mutex::new(history), abandon };
    let helping = try_join_all(helpers.iter_mut().map(|helper| queue.work(helper, false)).collect_vec());
    let (mut done, helped) = try_join(queue.work(explorer, true), helping).await?;
    helped.into_iter().for_each(|theirs| done.absorb(theirs));
    queue.shrink_for_helpers(explorer, &mut done.failures).await?;
    let reasons = [
        (most_writes > 1 && done.most_acknowledged < 2, "no schedule had two acknowledged writes".to_owned()),
        (done.cases < all.len(), format!("the search ended after {} of {} cases", done.cases, all.len())),
        (
            done.unclear > 0,
            format!(
                "{} schedules ended with no acknowledged write, an unknown outcome or no final read",
                done.unclear
            ),
        ),
    ];
    done.findings.inconclusive =
        reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason).collect();
    done.coverage = done.describe(explorer, &all, most_writes);
    Ok(done)
}

impl Exploration {
    /// Each case gets about so many orders of a service's statements.
    pub fn within(orders_a_case: usize) -> Self {
        Self { orders_a_case, ..Self::default() }
    }

    /// Adds a helper's counts. A helper orders no service's statements, and shrinks nothing.
    fn absorb(&mut self, helped: Self) {
        self.findings.absorb(helped.findings);
        self.cases += helped.cases;
        self.failing_cases += helped.failing_cases;
        self.schedules += helped.schedules;
        self.bursts += helped.bursts;
        self.racing_reads += helped.racing_reads;
        self.not_forced += helped.not_forced;
        self.unclear += helped.unclear;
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
        let reads_between = case.writes.len() <= MOST_WRITES_READ_BETWEEN && !case.racing_read;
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
        self.statements.add_trial(&trial);
        self.bursts += usize::from(trial.played.case.has_burst());
        self.most_acknowledged = self.most_acknowledged.max(trial.findings.evidence.acknowledged_writes);
        self.unclear += usize::from(!trial.is_conclusive());
        self.findings.absorb(trial.findings.clone());
        Ok(Some(trial).filter(Trial::fails))
    }

    fn describe(&self, explorer: &Explorer<'_>, all: &[Case], most_writes: usize) -> Vec<String> {
        let Self { cases, schedules, failing_cases, not_forced, bursts, racing_reads, .. } = self;
        let Steps { kind, decide_outcome, can_hold_commit, .. } = explorer.scheduler.steps;
        let read = format!(
            "A read ends each schedule, and with up to {MOST_WRITES_READ_BETWEEN} writes one follows each step that writes."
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
