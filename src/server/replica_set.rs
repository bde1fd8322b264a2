//! A replica set whose members know each other only through proxies, so that links can be cut.

use anyhow::Result;
use futures_util::future::try_join_all;
use itertools::Itertools;

use crate::database::Members;
use crate::proxy::{Callers, Link, Proxy};

pub struct ReplicaSet {
    pub members: Members,
    /// In the order of the server's nodes, as are the ports.
    pub proxies: Vec<Proxy>,
    ports: Vec<u16>,
}

impl ReplicaSet {
    pub(super) async fn initiate(ports: Vec<u16>) -> Result<Self> {
        let proxies = try_join_all(ports.iter().map(|_| Proxy::start())).await?;
        proxies.iter().zip(&ports).for_each(|(proxy, port)| proxy.aim("127.0.0.1", *port));
        let addresses = proxies.iter().map(|proxy| format!("127.0.0.1:{}", proxy.port())).collect_vec();
        Ok(Self { members: Members::initiate(&ports, &addresses).await?, proxies, ports })
    }

    /// Sets the links between one member and the rest. Clients still reach them all.
    pub fn isolate(&self, index: usize, link: Link) {
        let isolated = self.ports[index];
        let rest = self.ports.iter().copied().filter(|&port| port != isolated).collect_vec();
        for (proxy, port) in self.proxies.iter().zip(&self.ports) {
            proxy.set(link, Callers::Members(if *port == isolated { rest.clone() } else { vec![isolated] }));
        }
    }
}
