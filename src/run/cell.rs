//! What one running cell has at hand.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use tokio::time::timeout;

use super::budget::Limits;
use super::context::Run;
use super::probe::probe;
use crate::client::{DocIds, Target, Transcript};
use crate::driver::{Clock, shifted};
use crate::fault::OutageTools;
use crate::guard::Invariants;
use crate::history::Change;
use crate::model::Rules;
use crate::proxy::Proxied;
use crate::results::spec::CellSpec;
use crate::results::summary::Cell;
use crate::suite::destination::{Destination, Reached};
use crate::suite::subject::Subject;
use crate::support::secret::scrub;

/// For dropping a schema once the time is up.
const LAST_CHANCE: Duration = Duration::from_secs(1);

pub struct CellRun<'a> {
    pub run: &'a Run<'a>,
    pub spec: &'a CellSpec,
    pub subject: &'a Subject,
    pub rules: Box<dyn Rules>,
    pub destination: &'a Destination,
    pub reached: &'a Reached,
    pub number: usize,
    /// The cell's own folder.
    pub folder: PathBuf,
    pub limits: Limits,
    pub ids: Arc<DocIds>,
    /// What the last `open` ran.
    pub setup: Arc<Transcript>,
    pub invariants: Arc<Invariants>,
}

impl CellRun<'_> {
    /// A file in the cell's folder, as the summary names it.
    pub fn relative(&self, name: &str) -> String {
        format!("cells/{}/{name}", self.number)
    }

    pub fn outage_tools(&self) -> OutageTools<'_> {
        let Reached { address, server, .. } = self.reached;
        OutageTools {
            server: server.as_ref(),
            proxy: address.proxy.as_deref(),
            log: self.folder.join("faults.log"),
        }
    }

    /// Sets the subject up in a fresh place, unless the time runs out first.
    pub async fn open(&self, cell: &mut Cell) -> Result<Option<Arc<dyn Target>>> {
        if self.limits.stop.is_cancelled() {
            return Ok(None);
        }
        self.setup.take();
        self.subject.settings.read_back.forget_documents();
        let target = self.limits.abandon.run_until_cancelled(self.open_behind_proxy()).await.transpose()?;
        cell.server_version =
            target.as_ref().and_then(|target| target.server_version()).or(cell.server_version.take());
        Ok(target)
    }

    /// Sets a guard up in further fresh places. One that cannot be had only costs time.
    pub async fn open_copies(&self, count: usize) -> Vec<Arc<dyn Target>> {
        let open =
            |_| self.subject.open(&self.reached.address, &self.folder, Arc::new(Transcript::default()));
        let copies = self.limits.abandon.run_until_cancelled(join_all((0..count).map(open))).await;
        copies.into_iter().flatten().flatten().collect()
    }

    /// A service or program that gets its database from us gets it through the proxy, where one can stand.
    async fn open_behind_proxy(&self) -> Result<Arc<dyn Target>> {
        let Reached { address, proxies, .. } = self.reached;
        let mut address = address.clone();
        // A fault may end any connection, also one that is idle.
        if let Some(idle) = address.idle.take_if(|_| !self.destination.conditions.faults.is_empty()) {
            idle.close_all();
        }
        let address = &address;
        let open = async |address: &_| self.subject.open(address, &self.folder, self.setup.clone()).await;
        let port = self.subject.program().and_then(|guard| guard.proxy_port());
        // Nothing is ordered during outages, and the service should meet a dead server as it is.
        let is_wanted = port.is_some() || !self.destination.conditions.has_outages();
        if !is_wanted || !self.subject.is_given_a_database() || self.destination.database().is_none() {
            return open(address).await;
        }
        match proxies.before(address, port).await? {
            Ok(proxy) => Ok(Arc::new(Proxied::new(open(&proxy.address).await?, proxy.clone()))),
            Err(reason) => {
                let note = format!(
                    "the statements of {} were not ordered on {}, because {reason}; races were only sampled",
                    self.subject.name, self.destination.name
                );
                if !self.run.notes.lock().contains(&note) {
                    self.run.note(note);
                }
                open(address).await
            }
        }
    }

    pub async fn close(&self, target: &Arc<dyn Target>) {
        let given_up = async {
            timeout(self.subject.settings.timeout * 3, self.limits.abandon.cancelled()).await.ok();
            tokio::time::sleep(LAST_CHANCE).await;
        };
        let problem = tokio::select! {
            closed = target.close() => closed.err().map(|failure| scrub(failure.message())),
            () = given_up => Some("no reply".to_owned()),
        };
        // A server that we started goes away with all that is in it.
        if let (Some(problem), None) = (problem, &self.reached.server) {
            self.run.note(format!(
                "could not clean up on {}, so look there for what cell {} made: {problem}",
                self.destination.name, self.number
            ));
        }
    }

    /// The write that is likeliest to work, stamped now.
    pub fn plainest_change(&self, target: &dyn Target) -> Change {
        shifted(self.rules.plainest_change(&self.spec.workload), Clock::of(target).origin())
    }

    /// Tries the target out before any race. False if the time ran out first.
    pub async fn probe(&self, target: &Arc<dyn Target>, cell: &mut Cell) -> Result<bool> {
        let mut subject = self.subject.clone();
        if self.destination.conditions.setup.reads_may_lag {
            subject.settings.settle = subject.settings.settle.max(Duration::from_millis(300));
        }
        let probed = self
            .limits
            .stop
            .run_until_cancelled(probe(
                &subject,
                &*self.rules,
                &self.spec.workload,
                target,
                &self.ids,
                || self.plainest_change(&**target),
            ))
            .await;
        let Some(learnt) = probed.transpose()? else { return Ok(false) };
        learnt.notes.iter().for_each(|note| self.run.note(format!("{}: {}", subject.name, scrub(note))));
        self.invariants.defaults.lock().clone_from(&learnt.defaults);
        cell.defaults = learnt.defaults;
        Ok(true)
    }
}
