//! Orders the statements of an unmodified service, from between it and its database.
//!
//! The `StatementProxy` forwards the service's connections. `Proxied` wraps the service's `Target`: while the
//! explorer has a request open, that request's statements wait at its gate, as a guard file's steps do.
//! Verdicts come from the service's answers alone, so a statement that is given to the wrong request can cost
//! coverage, but cannot raise an alarm.

mod attribution;
mod footprint;
mod held;
mod listener;
mod loops;
mod masking;
mod patterns;
mod relay;
mod request;
mod standing;
mod target;

pub use listener::StatementProxy;
pub use standing::StatementProxies;
pub use target::Proxied;
