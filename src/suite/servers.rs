//! Servers that stay up from one run to the next.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;

use super::destination::{Destination, Reached};
use crate::server::Notify;

#[derive(Clone, Default)]
pub struct KeptServers(Arc<Mutex<Vec<Kept>>>);

struct Kept {
    destination: Destination,
    clients: usize,
    reached: Arc<Reached>,
}

impl KeptServers {
    /// Starts a server only if none is up that has these settings, and room for so many clients.
    pub async fn reach(
        &self,
        destination: &Destination,
        clients: usize,
        notify: Notify<'_>,
    ) -> Result<Arc<Reached>> {
        let mut all = self.0.lock().await;
        let place = |one: &Destination| (one.name.clone(), one.url.clone(), one.conditions.setup.clone());
        if let Some(kept) =
            all.iter().find(|kept| place(&kept.destination) == place(destination) && kept.clients >= clients)
        {
            return Ok(kept.reached.clone());
        }
        let reached = Arc::new(destination.reach(destination.request(clients), notify).await?);
        all.push(Kept { destination: destination.clone(), clients, reached: reached.clone() });
        Ok(reached)
    }
}
