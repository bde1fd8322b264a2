//! Brings about one outage, and heals it.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::commands::Breakage;
use super::{Commands, Outage, Traffic};
use crate::database::ServerDown;
use crate::proxy::{Callers, Link, Proxy};
use crate::server::{ReplicaSet, Server};
use crate::support::exit::Unreachable;

/// An outage catches only the writes of one instant, and may outlast their retries. So it begins with
/// this many brief ones, each short enough that a client whose reply was lost can try again.
const BRIEF_OUTAGES: usize = 8;
const BRIEF: Duration = Duration::from_millis(10);

/// After a brief outage the clients get back to work: for this many writes, or at most this long.
const WRITES_PER_GAP: u64 = 32;
const LONGEST_GAP: Duration = Duration::from_millis(600);

/// A crash or a failover cannot be brief, and seldom falls between a commit and its reply. So this
/// many replies are held back just before it, and are lost in it.
const REPLIES_TO_HOLD: usize = 3;

/// What outages have to work with.
pub struct OutageTools<'a> {
    pub server: Option<&'a Server>,
    pub proxy: Option<&'a Proxy>,
    /// Where the output of break and heal commands goes.
    pub log: PathBuf,
}

/// One outage, from its cause to its healing.
pub(super) struct Episode<'a> {
    pub tools: &'a OutageTools<'a>,
    pub traffic: &'a Traffic,
    /// Cuts the outage short.
    pub stop: &'a CancellationToken,
    pub hold: Duration,
    pub by: Duration,
}

impl OutageTools<'_> {
    /// Heals every outage but the user's own, and tells how much traffic the proxies had held or cut.
    pub async fn restore(&self) -> Result<u64> {
        let hits = self.proxies().map(Proxy::clear).sum();
        for node in self.server.iter().flat_map(|server| server.nodes()) {
            node.revive().await.map_err(down)?;
        }
        self.settle().await?;
        Ok(hits)
    }

    /// Lets the members of a replica set catch up.
    pub async fn settle(&self) -> Result<()> {
        match self.replica_set() {
            Some(set) => set.members.settle().await.map_err(down),
            None => Ok(()),
        }
    }

    fn replica_set(&self) -> Option<&ReplicaSet> {
        self.server?.replica_set()
    }

    /// Clients reach a replica set through its members' own proxies.
    fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        self.replica_set().into_iter().flat_map(|set| &set.proxies).chain(self.proxy)
    }
}

impl Episode<'_> {
    /// The outer error is a target that could not be healed. The inner one says why the outage had no effect.
    pub async fn run(&self, outage: &Outage) -> Result<Result<()>> {
        let caused = match outage {
            Outage::Commands(commands) => return self.break_and_heal(commands).await,
            Outage::Latency => self.on_the_wire(Link::Slow(self.by)).await,
            Outage::Reset => self.on_the_wire(Link::Reset).await,
            Outage::BlackHole => self.on_the_wire(Link::BlackHole).await,
            Outage::Kill | Outage::Pause | Outage::Partition | Outage::Lag => {
                self.on_the_server(outage).await
            }
        };
        let restored = self.tools.restore().await;
        self.traffic.replies_to_hold.send_replace(None);
        let had_effect = restored? > 0 || matches!(outage, Outage::Kill | Outage::Pause);
        Ok(caused.and_then(|()| had_effect.then_some(()).context("no traffic went through the proxy")))
    }

    async fn on_the_wire(&self, link: Link) -> Result<()> {
        let set = |link| self.tools.proxies().for_each(|proxy| proxy.set(link, Callers::Clients));
        let impair = async |length| {
            set(link);
            self.wait(length).await;
            if link == Link::BlackHole {
                self.time_out_open_writes().await;
            }
        };
        if !matches!(link, Link::Slow(_)) {
            for _ in self.brief_outages() {
                impair(BRIEF).await;
                set(Link::Clear);
                self.let_clients_work().await;
            }
        }
        impair(self.hold).await;
        Ok(())
    }

    async fn on_the_server(&self, outage: &Outage) -> Result<()> {
        let server = self.tools.server.context("lostwrite did not start this server")?;
        let (nodes, set) = (server.nodes(), server.replica_set());
        let primary = match set {
            Some(set) => set.members.primary().await?,
            None => 0,
        };
        if matches!(outage, Outage::Kill | Outage::Partition) {
            self.hold_replies().await;
        }
        match (outage, set) {
            (Outage::Partition, Some(set)) => set.isolate(primary, Link::BlackHole),
            (Outage::Lag, Some(set)) => set.isolate((primary + 1) % nodes.len(), Link::Slow(self.by)),
            (Outage::Pause, _) => {
                for _ in self.brief_outages() {
                    nodes[primary].pause().await?;
                    self.wait(BRIEF).await;
                    self.time_out_open_writes().await;
                    nodes[primary].revive().await?;
                    self.let_clients_work().await;
                }
                nodes[primary].pause().await?;
            }
            _ => nodes[primary].kill().await?,
        }
        if let Some(set) = set.filter(|_| nodes.len() >= 3 && *outage != Outage::Lag) {
            self.stop.run_until_cancelled(set.members.successor(primary)).await.transpose()?;
        }
        self.wait(self.hold).await;
        if *outage == Outage::Pause {
            self.time_out_open_writes().await;
        }
        Ok(())
    }

    async fn break_and_heal(&self, commands: &Commands) -> Result<Result<()>> {
        let breakage = Breakage::new(commands, &self.tools.log)?;
        let effect = async {
            let broken = self.traffic.broken.load(Relaxed);
            breakage.cause().await?;
            self.wait(self.hold / 2).await;
            let answered = self.traffic.answered.load(Relaxed);
            self.wait(self.hold / 2).await;
            let is_silent = self.traffic.answered.load(Relaxed) == answered && !self.stop.is_cancelled();
            if is_silent {
                self.time_out_open_writes().await;
            }
            if let Some(confirmed) = breakage.confirm().await {
                return confirmed;
            }
            let was_noticed = is_silent || self.traffic.broken.load(Relaxed) > broken;
            let advice = "if none should, give a `confirm` command";
            ensure!(was_noticed, "no client met an error or silence ({advice})");
            Ok(())
        };
        let effect = effect.await;
        breakage.heal().await.context("the target may still be broken").map_err(down)?;
        Ok(effect)
    }

    /// Returns soon after the first is held. Other clients may be waiting for it, and the outage must find them at work.
    async fn hold_replies(&self) {
        let mut left = self.traffic.replies_to_hold.subscribe();
        self.traffic.replies_to_hold.send_replace(Some(REPLIES_TO_HOLD));
        for (goal, limit) in [(REPLIES_TO_HOLD - 1, LONGEST_GAP * 5), (0, BRIEF * 2)] {
            self.stop.run_until_cancelled(timeout(limit, left.wait_for(|left| *left <= Some(goal)))).await;
        }
        self.traffic.replies_to_hold.send_replace(Some(0));
    }

    /// A silence matters when it outlasts the clients' timeout, since what they sent can then land
    /// after they have moved on. This brings that about without waiting for as long.
    async fn time_out_open_writes(&self) {
        self.traffic.give_up.notify_waiters();
        self.wait(Duration::from_millis(50)).await;
    }

    fn brief_outages(&self) -> impl Iterator<Item = usize> {
        (0..BRIEF_OUTAGES).take_while(|_| !self.stop.is_cancelled())
    }

    async fn let_clients_work(&self) {
        self.traffic.acknowledges(WRITES_PER_GAP, LONGEST_GAP, self.stop).await;
    }

    async fn wait(&self, time: Duration) {
        self.stop.run_until_cancelled(sleep(time)).await;
    }
}

fn down(error: anyhow::Error) -> anyhow::Error {
    anyhow::Error::new(Unreachable(format!("{error:#}")))
        .context(ServerDown("the target after a fault".to_owned()))
}
