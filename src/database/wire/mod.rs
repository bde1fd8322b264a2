//! Reads the traffic between a service and its database: where each message ends, and what it says.
//!
//! A framer does no I/O. The proxy forwards the original bytes, and a framer only describes them.

mod bytes;
mod label;
mod sql;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use self::bytes::Bytes;
pub use self::label::{Effect, Label, Part};
pub(super) use self::sql::{label_sql, source_in};

/// Of one message, or of one batch that is answered as a whole. MySQL splits packets of this size.
pub const LARGEST_MESSAGE: usize = (1 << 24) - 1;

/// Prepared statements that are remembered for each connection. Forgetting them only costs their labels.
pub(super) const MOST_PREPARED: usize = 10_000;

/// Why the rest of a connection can only be forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("its connections use TLS")]
    Encrypted,
    #[error("its connections are compressed")]
    Compressed,
    #[error("it sends a message of 16 MB or more")]
    TooLarge,
    #[error("it uses a part of the protocol that the proxy does not know")]
    Unknown,
}

/// The message or batch at the front of the input, or nothing while some of it is missing.
pub type Framed<T> = Result<Option<T>, Unreadable>;

#[derive(Debug, Default)]
pub struct Request {
    pub length: usize,
    /// Only if one was asked for, the request runs a statement, and the next reply to end is its own.
    pub label: Option<Label>,
}

/// One message from the server.
#[derive(Debug, Default)]
pub struct Reply {
    pub length: usize,
    /// What the client gets instead, where a greeting would lead it round the proxy or make it unreadable.
    pub replacement: Option<Vec<u8>>,
    /// It belongs to no request, as a notification does.
    pub is_unasked: bool,
    /// Set on the last message that the client waits for.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Rows or documents that were returned or changed.
    pub rows: u64,
    /// The server's code. Its message is left out, because it may quote a value.
    pub error: Option<String>,
    /// The error says that another transaction is in the way.
    pub is_conflict: bool,
    /// A hash of the rows.
    pub digest: u64,
    pub in_transaction: bool,
}

impl Outcome {
    pub(super) fn absorb(&mut self, row: &[u8]) {
        self.digest = xxhash_rust::xxh3::xxh3_64_with_seed(row, self.digest);
    }
}

/// How a server's greeting is changed, to keep its clients on the proxy.
#[derive(Clone, Debug, Default)]
pub struct Greeting {
    /// The proxy's `HOST:PORT` for this server.
    pub own_address: String,
    /// The same for each member of a replica set, by the member's real address.
    pub members: Arc<HashMap<String, String>>,
}

/// The state of one connection. Each call is given all the bytes that earlier calls have not taken.
pub trait Framer: Send {
    fn request(&mut self, input: &[u8], wants_label: bool) -> Framed<Request>;

    fn reply(&mut self, input: &[u8]) -> Framed<Reply>;

    /// Whether the server owes a reply that needs nothing more from the client.
    fn is_waiting(&self) -> bool;

    /// What `Backend::is_blocked` knows this connection by.
    fn session(&self) -> u64;

    /// The bytes of a statement of the proxy's own. Its reply comes before any other that is expected.
    /// It is only called around a statement whose label allows an added COMMIT.
    fn own_statement(&mut self, sql: &str) -> Vec<u8>;

    /// Makes the reply to a statement that ran inside an added transaction look as it would have without.
    /// `failed_commit` is the server's reply to the COMMIT, if that was an error.
    fn as_autocommit(&self, reply: Vec<u8>, failed_commit: Option<&[u8]>) -> Vec<u8>;
}

/// The first `length` bytes, once they are all there.
pub(super) fn whole(input: &[u8], length: usize) -> Framed<&[u8]> {
    if length > LARGEST_MESSAGE { Err(Unreadable::TooLarge) } else { Ok(input.get(..length)) }
}
