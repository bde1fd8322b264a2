//! Proxies that stand between clients and a server.

mod address;
mod link;

pub use address::Address;
pub use link::{Callers, Link, Proxy};
