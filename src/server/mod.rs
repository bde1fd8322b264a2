//! Starts, signals and stops local servers.

mod node;
mod programs;
mod replica_set;
mod saved_data;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub use self::node::Node;
pub use self::programs::client_program;
pub use self::replica_set::ReplicaSet;
use crate::database::{Database, Launch};
use crate::support::exit::Unreachable;

/// Tells the user of something slow, such as an install.
pub type Notify<'a> = &'a (dyn Fn(&str) + Sync);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Request {
    pub database: Database,
    /// The leading parts of a version, such as `8.4`.
    pub version: Option<String>,
    pub clients: usize,
    /// The server's own settings. With none it is tuned for speed; with any, the rest of
    /// its durability settings keep their makers' defaults.
    pub settings: BTreeMap<String, String>,
    /// 0 for a standalone server, or else the size of a MongoDB replica set.
    pub members: usize,
}

impl Request {
    pub fn new(database: Database, version: Option<String>) -> Self {
        Self { database, version, clients: 16, settings: BTreeMap::new(), members: 0 }
    }
}

/// A throw-away server on loopback. Its processes and data go when it is dropped, or when we die.
pub struct Server {
    replica_set: Option<ReplicaSet>,
    nodes: Vec<Node>,
}

impl Server {
    /// Returns once the server accepts queries.
    pub async fn start(request: &Request, notify: Notify<'_>) -> Result<Self> {
        let database = request.database;
        let kind = programs::kind(database)?;
        ensure!(request.members == 0 || kind.has_replica_sets, "only mongodb has replica sets");
        ensure!(request.members <= 7, "a replica set has at most 7 voting members");
        raise_open_file_limit();
        let launch = Launch {
            program: programs::server(database, request.version.as_deref(), notify).await?,
            password: format!("{:032x}", rand::random::<u128>()),
            // Several cells run at once, and a connection that was thrown away lingers on the server.
            connections: request.clients * 8 + 300,
            settings: request.settings.clone(),
            is_in_replica_set: request.members > 0,
        };
        let started = async {
            let nodes =
                try_join_all((0..request.members.max(1)).map(|_| Node::start(kind, launch.clone()))).await?;
            let replica_set = match request.members {
                0 => None,
                _ => Some(ReplicaSet::initiate(nodes.iter().map(Node::port).collect()).await?),
            };
            anyhow::Ok(Self { replica_set, nodes })
        };
        Ok(started.await.map_err(|error| Unreachable(format!("cannot start {database}: {error:#}")))?)
    }

    /// Connects as a superuser.
    pub fn url(&self) -> String {
        self.replica_set.as_ref().map_or_else(|| self.nodes[0].url(), |set| set.members.url.clone())
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn replica_set(&self) -> Option<&ReplicaSet> {
        self.replica_set.as_ref()
    }

    pub async fn stop(self) {
        // Dropping waits for processes to end. A runtime that is shutting down drops the closure.
        let _ = tokio::task::spawn_blocking(move || drop(self)).await;
    }
}

/// Each client needs a socket, and the usual soft limit is 1,024 or 256. Children inherit the new one.
pub fn raise_open_file_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // A refusal matters only to a run that needs more, which then fails with its own error.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(65_536).max(soft), hard);
    }
}
