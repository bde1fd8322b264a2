//! Proxies that stand between clients and a server.

mod address;
mod link;
mod statements;

pub use address::Address;
pub use link::{Callers, Link, Proxy};
pub use statements::{Proxied, StatementProxies, StatementProxy};
