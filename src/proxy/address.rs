//! Where a target is, and the proxy that stands before it.

use super::Proxy;
use crate::database::{Database, IdleConnections};
use crate::support::secret::mask_url;

/// Where a target is. It is empty for embedded SQLite and for programs. It has no `Debug`,
/// because a URL may hold a password.
#[derive(Clone, Default)]
pub struct Address {
    pub url: String,
    /// For faults on the wire. The URL already leads through it, unless the URL is empty.
    pub proxy: Option<std::sync::Arc<Proxy>>,
    /// Set if the server is ours, and goes away with all that is in it.
    pub throwaway: Option<Database>,
    /// Set if nothing can happen to a connection between two cells.
    pub idle: Option<IdleConnections>,
}

impl Address {
    pub fn is_http(&self) -> bool {
        self.url.starts_with("http")
    }

    pub fn masked(&self) -> String {
        mask_url(&self.url)
    }
}
