//! A few clients that take one document after another through its phases.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::try_join_all;

use super::member::Member;
use super::{Shared, Tally, in_task};
use crate::client::Failure;
use crate::support::secret::scrub;
use crate::workload::{DocPlan, Phase};

pub struct Team {
    /// They take turns, so that a document's writes come from different clients.
    pub members: VecDeque<Member>,
    pub docs: Vec<Arc<str>>,
    pub tally: Tally,
    shared: Arc<Shared>,
}

impl Team {
    pub fn new(members: Vec<Member>, shared: Arc<Shared>) -> Self {
        Self { members: members.into(), docs: Vec::new(), tally: Tally::default(), shared }
    }

    pub async fn work(mut self, plans: Vec<DocPlan>) -> Result<Self> {
        for plan in plans {
            if self.shared.stop.is_cancelled() {
                break;
            }
            match self.create().await {
                Ok(doc) => self.take_through(doc, plan).await?,
                Err(failure @ Failure::BadGuard(_)) => return Err(failure.into_error()),
                Err(failure) => {
                    self.tally.not_created += 1;
                    self.tally.create_error = Some(scrub(failure.message()));
                }
            }
        }
        Ok(self)
    }

    /// An outage does not use up the plan. A failed try may have left a document, so each has a new id.
    async fn create(&mut self) -> Result<Arc<str>, Failure> {
        loop {
            let doc: Arc<str> = self.shared.ids.next().into();
            match self.members[0].caller.create(&doc).await {
                Err(Failure::Unknown(_) | Failure::Rejected(_) | Failure::NoEffect(_))
                    if self.shared.is_disturbed() && !self.shared.stop.is_cancelled() => {}
                result => return result.map(|()| doc),
            }
        }
    }

    async fn take_through(&mut self, doc: Arc<str>, plan: DocPlan) -> Result<()> {
        let origin = self.shared.clock.origin();
        for phase in plan.phases {
            self.run_phase(&doc, origin, phase).await?;
        }
        self.docs.push(doc);
        self.tally.finished += usize::from(!self.shared.stop.is_cancelled());
        Ok(())
    }

    async fn run_phase(&mut self, doc: &Arc<str>, origin: i64, mut phase: Phase) -> Result<()> {
        if let [lane] = phase.as_mut_slice() {
            self.members[0].send(doc, origin, std::mem::take(lane)).await?;
            self.members.rotate_left(1);
            return Ok(());
        }
        let lanes = self.members.drain(..phase.len()).zip(phase).map(|(mut member, lane)| {
            let doc = doc.clone();
            in_task(async move { member.send(&doc, origin, lane).await.map(|()| member) })
        });
        let members = try_join_all(lanes).await?;
        self.members.extend(members);
        Ok(())
    }
}
