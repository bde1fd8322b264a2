//! `explore`: hands every small case to one of the explorers, and has what fails shrunk.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use futures_util::future::{try_join, try_join_all};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::case::{Case, FEW_WRITES};
use super::exploration::Exploration;
use super::explorer::{Explorer, Trial};
use super::smallest::SmallestFailure;

/// Five writes have millions of schedules.
pub const MOST_WRITES: usize = 4;
/// Where steps do not decide the outcome, so many bursts are shared among the cases.
const BURSTS: usize = 1000;
const FEWEST_BURSTS_A_CASE: usize = 15;
/// So many orders of a service's statements are shared among the cases.
const ORDERS: usize = 1500;
const FEWEST_ORDERS_A_CASE: usize = 20;

/// Every trial's history is added to `history`. `helpers` take some of the cases: each on a copy of a guard that decides
/// its outcomes, or else on the one service.
pub async fn explore<'a>(
    explorer: &mut Explorer<'a>,
    helpers: Vec<Explorer<'a>>,
    most_writes: usize,
    history: &mut (dyn Write + Send),
    abandon: &CancellationToken,
) -> Result<Exploration> {
    let all = (1..=most_writes).flat_map(|writes| explorer.rules.cases(writes)).collect_vec();
    let queue = Queue {
        all: &all,
        waiting: Mutex::new((0..all.len()).collect()),
        under_way: Mutex::default(),
        unshrunk: Mutex::default(),
        history: Mutex::new(history),
        abandon,
    };
    let mut done = queue.blank_account();
    let shares_a_service = !explorer.scheduler.steps.decide_outcome;
    // Other documents' requests could hide a fault that needs the service to be quiet.
    queue.work_alone(explorer, if shares_a_service { FEW_WRITES } else { 1 }, &mut done).await?;
    if !helpers.is_empty() && (!shares_a_service || done.is_uneventful()) {
        // The service may refuse further logins once the helpers have theirs.
        abandon.run_until_cancelled(explorer.scheduler.connect(most_writes)).await.transpose()?;
        queue
            .work_together(explorer, helpers, shares_a_service.then(CancellationToken::new), &mut done)
            .await?;
    }
    queue.work_alone(explorer, most_writes, &mut done).await?;
    done.conclude(explorer, &all, most_writes);
    Ok(done)
}

/// The cases that one or several explorers work through. Each goes by its index in `all`.
struct Queue<'q> {
    all: &'q [Case],
    waiting: Mutex<BTreeSet<usize>>,
    under_way: Mutex<BTreeSet<usize>>,
    /// They are shrunk in the cases' order, so that the result does not depend on who was quicker.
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
    fn blank_account(&self) -> Exploration {
        Exploration::within((ORDERS / self.all.len().max(1)).max(FEWEST_ORDERS_A_CASE))
    }

    fn take(&self, explorer: &Explorer<'_>, most_writes: usize) -> Option<usize> {
        let mut waiting = self.waiting.lock();
        let is_due = self.all[*waiting.first()?].writes.len() <= most_writes && !explorer.is_out_of_time();
        if is_due { waiting.pop_first() } else { None }
    }

    async fn work_alone(
        &self,
        explorer: &mut Explorer<'_>,
        most_writes: usize,
        done: &mut Exploration,
    ) -> Result<()> {
        while let Some(index) = self.take(explorer, most_writes) {
            if let Some(trial) = self.search(explorer, index, done).await? {
                let shrinking = SmallestFailure::collect(explorer, trial, &mut done.failures);
                self.abandon.run_until_cancelled(shrinking).await.transpose()?;
            }
            // Larger cases could add nothing to a guard that acknowledges no write even alone.
            if done.findings.evidence.acknowledged_writes == 0 {
                self.waiting.lock().clear();
            }
        }
        Ok(())
    }

    /// If `sharing` is cancelled, every case that has not failed goes back to wait.
    async fn work_together<'a>(
        &self,
        explorer: &mut Explorer<'a>,
        mut helpers: Vec<Explorer<'a>>,
        sharing: Option<CancellationToken>,
        done: &mut Exploration,
    ) -> Result<()> {
        helpers.iter_mut().chain([&mut *explorer]).for_each(|each| each.sharing.clone_from(&sharing));
        let helping = helpers.iter_mut().map(|helper| self.work_beside_others(helper, None)).collect_vec();
        // A failure must be shrunk and counted with the service to itself.
        let shrunk = sharing.is_none().then_some(&mut done.failures);
        let (own, helped) =
            try_join(self.work_beside_others(explorer, shrunk), try_join_all(helping)).await?;
        drop(helpers);
        let was_disturbed = explorer.sharing.take().is_some_and(|sharing| sharing.is_cancelled());
        for (index, account) in helped.into_iter().flatten().chain(own).sorted_by_key(|(index, _)| *index) {
            if was_disturbed && account.failing_cases == 0 {
                self.waiting.lock().insert(index);
            } else {
                done.cases_on_a_shared_service += usize::from(sharing.is_some());
                done.absorb(account);
            }
        }
        self.shrink_in_order(explorer, &mut done.failures).await
    }

    /// Gives an account of each case that it took. Only the main explorer gets `shrunk`, since a script must fit its set-up.
    async fn work_beside_others(
        &self,
        explorer: &mut Explorer<'_>,
        mut shrunk: Option<&mut Vec<SmallestFailure>>,
    ) -> Result<Vec<(usize, Exploration)>> {
        let mut accounts = Vec::new();
        while let Some(index) = self.take(explorer, MOST_WRITES) {
            let mut account = self.blank_account();
            self.under_way.lock().insert(index);
            match self.search(explorer, index, &mut account).await {
                Ok(failure) => self.unshrunk.lock().extend(failure.map(|trial| (index, trial))),
                // An error that has another cause comes again when the case runs alone.
                Err(_) if explorer.sharing.is_some() => explorer.end_any_sharing(),
                Err(error) => return Err(error),
            }
            self.under_way.lock().remove(&index);
            accounts.push((index, account));
            if let Some(shrunk) = &mut shrunk {
                self.shrink_in_order(explorer, shrunk).await?;
            }
        }
        Ok(accounts)
    }

    /// Gives the case's first failing trial.
    async fn search(
        &self,
        explorer: &mut Explorer<'_>,
        index: usize,
        done: &mut Exploration,
    ) -> Result<Option<Trial>> {
        let (case, mut history) = (&self.all[index], self);
        let bursts = (BURSTS / self.all.len()).max(FEWEST_BURSTS_A_CASE);
        let searching = async {
            let failure = done.try_case(explorer, case, bursts, &mut history).await?;
            // A read's steps multiply the schedules, so they join only the smallest cases.
            let is_small = index == 0 || self.all[index - 1].writes.len() == 1;
            let may_race = explorer.scheduler.read_has_steps || !explorer.scheduler.steps.decide_outcome;
            if failure.is_some() || !is_small || !may_race {
                return Ok(failure);
            }
            done.racing_reads += 1;
            done.try_case(explorer, &Case { racing_read: true, ..case.clone() }, bursts, &mut history).await
        };
        let failure = self.abandon.run_until_cancelled(searching).await.transpose()?.flatten();
        done.failing_cases += usize::from(failure.is_some());
        done.cases += usize::from(failure.is_some() || !explorer.is_out_of_time());
        Ok(failure)
    }

    /// Once the time is up nothing gets smaller, so a failure is then kept only if it is the first.
    async fn shrink_in_order(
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
