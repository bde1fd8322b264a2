//! Proxies that stand between clients and a server.

mod link;

pub use link::{Callers, Link, Proxy};
