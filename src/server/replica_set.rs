//! A MongoDB replica set whose members know each other only through proxies, so links can be cut.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bson::{Document, doc};
use futures_util::future::try_join_all;
use itertools::Itertools;
use tokio::time::{Instant, sleep, timeout_at};

use super::Node;
use super::launch::{REPLICA_SET, mongod_admin};
use crate::proxy::{Callers, Link, Proxy};

/// How long an election or a rollback may take, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct ReplicaSet {
    /// In the order of the server's nodes.
    members: Vec<Member>,
}

struct Member {
    port: u16,
    proxy: Proxy,
    /// Goes round the proxy.
    admin: mongodb::Database,
}

impl Member {
    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.proxy.port())
    }

    async fn hello(&self) -> Result<Document> {
        Ok(self.admin.run_command(doc! {"isMaster": 1}).await?)
    }
}

impl ReplicaSet {
    pub(super) async fn initiate(nodes: &[Node]) -> Result<Self> {
        let mut members = Vec::new();
        for port in nodes.iter().map(Node::port) {
            let proxy = Proxy::start().await?;
            proxy.aim("127.0.0.1", port);
            members.push(Member { port, proxy, admin: mongod_admin(port)? });
        }
        let hosts =
            (0..).zip(&members).map(|(id, member): (i32, _)| doc! {"_id": id, "host": member.address()});
        let settings = doc! {
            "electionTimeoutMillis": 1000,
            "heartbeatIntervalMillis": 200,
            "catchUpTimeoutMillis": 500,
            // One slow secondary must not hold back the other.
            "chainingAllowed": false,
        };
        let config = doc! {"_id": REPLICA_SET, "members": hosts.collect_vec(), "settings": settings};
        members[0].admin.run_command(doc! {"replSetInitiate": config}).await?;
        let set = Self { members };
        set.settle().await?;
        Ok(set)
    }

    pub(super) fn url(&self) -> String {
        let hosts = self.members.iter().map(Member::address).join(",");
        format!("mongodb://{hosts}/?replicaSet={REPLICA_SET}")
    }

    pub fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        self.members.iter().map(|member| &member.proxy)
    }

    /// Sets the links between one member and the rest. Clients still reach them all.
    pub fn isolate(&self, index: usize, link: Link) {
        let isolated = self.members[index].port;
        let rest =
            self.members.iter().map(|member| member.port).filter(|&port| port != isolated).collect_vec();
        for member in &self.members {
            let callers = if member.port == isolated { rest.clone() } else { vec![isolated] };
            member.proxy.set(link, Callers::Members(callers));
        }
    }

    /// Waits for a primary, and tells which node it is.
    pub async fn primary(&self) -> Result<usize> {
        persist(|| async { Ok(self.survey().await?.0) }).await.context("the replica set elected no primary")
    }

    /// Waits until a member other than `old` is primary.
    pub async fn successor(&self, old: usize) -> Result<()> {
        let elected = || async {
            let others = self.members.iter().enumerate().filter(|(index, _)| *index != old);
            let hellos = try_join_all(others.map(|(_, member)| member.hello())).await?;
            ensure!(hellos.iter().any(is_primary), "no member took over");
            Ok(())
        };
        persist(elected).await.context("the replica set elected no new primary")
    }

    /// Waits until every member has the primary's writes so far, and has rolled back any others.
    pub async fn settle(&self) -> Result<()> {
        let newest = persist(|| async {
            let (primary, hellos) = self.survey().await?;
            last_write(&hellos[primary], "opTime")
        });
        let newest = newest.await.context("the replica set elected no primary")?;
        let settled = || async {
            for hello in &self.survey().await?.1 {
                ensure!(is_primary(hello) || hello.get_bool("secondary")?, "a member is recovering");
                let reached = last_write(hello, "opTime")?.min(last_write(hello, "majorityOpTime")?);
                ensure!(reached >= newest, "a member is behind");
            }
            Ok(())
        };
        persist(settled).await.context("the replica set did not settle")
    }

    /// The only primary, and what each member says of itself.
    async fn survey(&self) -> Result<(usize, Vec<Document>)> {
        let hellos = try_join_all(self.members.iter().map(Member::hello)).await?;
        let primary = hellos.iter().positions(is_primary).exactly_one().ok().context("no single primary")?;
        Ok((primary, hellos))
    }
}

fn is_primary(hello: &Document) -> bool {
    hello.get_bool("ismaster").unwrap_or(false)
}

/// The term comes first: a deposed primary's later writes are about to be rolled back.
fn last_write(hello: &Document, field: &str) -> Result<(i64, bson::Timestamp)> {
    let time = hello.get_document("lastWrite")?.get_document(field)?;
    Ok((time.get_i64("t")?, time.get_timestamp("ts")?))
}

async fn persist<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match timeout_at(deadline + Duration::from_secs(10), attempt()).await? {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(100)).await,
            result => return result,
        }
    }
}
