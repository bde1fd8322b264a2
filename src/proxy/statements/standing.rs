//! The proxies that stand before one server.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;

use super::listener::StatementProxy;
use crate::proxy::address::Address;

/// A service outlives a cell, so the proxy that it was told of must too. They go by the port that was asked for.
#[derive(Default)]
pub struct StatementProxies(Mutex<HashMap<Option<u16>, Arc<StatementProxy>>>);

impl StatementProxies {
    /// The inner error says why no proxy can stand there.
    pub async fn before(
        &self,
        server: &Address,
        port: Option<u16>,
    ) -> Result<Result<Arc<StatementProxy>, &'static str>> {
        let mut standing = self.0.lock().await;
        if let Some(proxy) = standing.get(&port) {
            return Ok(Ok(proxy.clone()));
        }
        let started = StatementProxy::start(server, port).await?;
        Ok(started.map(|proxy| standing.entry(port).or_insert(Arc::new(proxy)).clone()))
    }
}
