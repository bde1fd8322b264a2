//! Carries a guard's statements to a database, and sorts the errors.

pub mod confine;
mod descriptor;
mod effects;
mod idle;
mod kind;
mod mongodb;
mod mysql;
mod postgres;
mod sql;
mod sqlite;
mod statement;
mod tokens;
mod url;
pub mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value};

pub use self::descriptor::{
    CrashSafe, Descriptor, Launch, PASSWORD_FILE, Pairs, Risk, ServerKind, Shell, SqlSyntax, UnsafeSetting,
};
pub use self::effects::Effects;
pub use self::idle::IdleConnections;
pub use self::kind::{Database, Dialect};
pub use self::mongodb::{Members, member_port};
pub use self::statement::{HttpRequest, Param, SqlStatement, Statement, iso};
pub use self::tokens::{Lexicon, Token, statements, tokens};
pub use self::url::{UrlParts, parse_url};
use crate::client::{Failure, Settings};
use crate::support::exit::Unreachable;
use crate::support::secret::{mask_url, scrub};

pub const LARGEST_REPLY: usize = 4 << 20;

/// For the first connection, and for all that it takes to open a backend.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Reply {
    pub rows: Vec<Value>,
    /// Rows matched or returned.
    pub matched: u64,
    /// MongoDB's whole reply, or an HTTP body.
    pub body: Value,
    pub http: Option<HttpHead>,
    /// Of the rows, in bytes.
    size: usize,
}

#[derive(Debug)]
pub struct HttpHead {
    pub status: u16,
    pub headers: Map<String, Value>,
}

impl Reply {
    fn add_row(&mut self, row: Value) -> Result<(), Failure> {
        self.size += size(&row);
        self.rows.push(row);
        if self.size > LARGEST_REPLY { Err(too_large()) } else { Ok(()) }
    }

    pub fn describe(&self) -> String {
        excerpt(&match (&self.http, self.rows.as_slice(), self.matched) {
            (Some(head), ..) if self.body == "" => head.status.to_string(),
            (Some(head), ..) => format!("{} {}", head.status, self.body),
            (None, [row], _) => row.to_string(),
            (None, [], 1) => "1 row".to_owned(),
            (None, [], count) => format!("{count} rows"),
            (None, rows, _) => Value::from(rows).to_string(),
        })
    }
}

#[derive(Debug)]
pub struct StepError {
    pub failure: Failure,
    /// The server's own code, if it answered.
    pub code: Option<String>,
    pub is_duplicate_key: bool,
}

impl StepError {
    /// A code that a guard names is one that it knows to have had no effect.
    pub fn is_among(&self, codes: &[String]) -> bool {
        codes
            .iter()
            .any(|code| self.code.as_ref() == Some(code) || self.is_duplicate_key && code == "duplicate-key")
    }
}

impl From<Failure> for StepError {
    fn from(failure: Failure) -> Self {
        Self { failure, code: None, is_duplicate_key: false }
    }
}

#[async_trait]
pub trait Connection: Send {
    async fn run(&mut self, statement: Statement) -> Result<Reply, StepError>;

    /// Ends its use, with no transaction open and no reply under way. It may be kept for another cell.
    fn release(self: Box<Self>) {}

    /// What `Backend::is_blocked` knows this connection by.
    async fn session(&mut self) -> Result<u64, StepError> {
        Ok(0)
    }

    /// What templates see as `cookies`.
    fn cookies(&self) -> Option<minijinja::Value> {
        None
    }

    /// How long the other side has asked it to wait before its next statement.
    fn pause(&self) -> Duration {
        Duration::ZERO
    }
}

/// One fresh schema or database on a server.
#[async_trait]
pub trait Backend: Send + Sync {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError>;

    fn version(&self) -> Option<String>;

    /// What may be sent. `None` only where nothing of the user's is within reach.
    fn rules(&self) -> Option<Arc<dyn confine::Rules>>;

    /// By the server's own clock, in microseconds since 1970, if it has one.
    async fn now(&self) -> Result<Option<i64>, StepError> {
        Ok(None)
    }

    async fn is_blocked(&self, _session: u64) -> Result<bool, StepError> {
        Ok(false)
    }

    /// Drops the schema or database, if it was made for us.
    async fn close(&self) -> Result<(), StepError> {
        Ok(())
    }
}

/// What a database's [`Backend`] is opened with.
pub struct Opening<'a> {
    url: &'a str,
    /// The name of the schema or database to make, unless the guard works in existing tables.
    fresh: Option<String>,
    /// The server is the user's, so the backend must have [`Backend::rules`].
    is_users: bool,
    /// Every name in the guard's SQL, in lower case.
    words: &'a BTreeSet<String>,
    settings: &'a Settings,
    /// For a database whose connections are slow to open.
    idle: Option<IdleConnections>,
}

impl<'a> Opening<'a> {
    pub fn new(
        url: &'a str,
        is_users: bool,
        in_existing_tables: bool,
        words: &'a BTreeSet<String>,
        settings: &'a Settings,
    ) -> Self {
        let fresh = (!in_existing_tables).then(|| format!("lostwrite_{:016x}", rand::random::<u64>()));
        Self { url, fresh, is_users, words, settings, idle: None }
    }

    pub fn reusing(self, idle: Option<IdleConnections>) -> Self {
        Self { idle, ..self }
    }

    /// For a backend that only asks about locks. It makes nothing, and is sent no steps.
    pub fn to_watch(url: &'a str, settings: &'a Settings) -> Self {
        static NO_WORDS: BTreeSet<String> = BTreeSet::new();
        Self { url, fresh: None, is_users: false, words: &NO_WORDS, settings, idle: None }
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, StepError>>,
) -> Result<T, StepError> {
    let too_late = |_| Failure::Rejected(format!("no answer within {} seconds", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(too_late)?
}

pub async fn open(database: Database, opening: Opening<'_>) -> anyhow::Result<Box<dyn Backend>> {
    let (url, masked) = (opening.url, mask_url(opening.url));
    let reason = match within(OPEN_TIMEOUT, (database.descriptor().open)(opening)).await {
        Ok(backend) => return Ok(backend),
        Err(error) => error.failure.message().to_owned(),
    };
    let place = if url.is_empty() { database.to_string() } else { masked };
    Err(anyhow::Error::from(Unreachable(scrub(&reason))).context(ServerDown(place)))
}

/// Marks an error that every cell on the same server would meet.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {0}")]
pub struct ServerDown(pub String);

/// Enough of someone else's text to quote, without secrets.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 600;
    const START: usize = 8 << 10;
    // Of long JSON only the start is scrubbed, if the values that are shown all end within it.
    let start = (text.len() > START).then(|| scrub(&text[..text.floor_char_boundary(START)]));
    let has_later_member = |start: &String| start[start.floor_char_boundary(START / 2)..].contains(",\"");
    let text = start.filter(has_later_member).unwrap_or_else(|| scrub(text));
    if text.len() <= LONGEST { text } else { format!("{}…", &text[..text.floor_char_boundary(LONGEST)]) }
}

/// About how many bytes a value holds.
fn size(value: &Value) -> usize {
    8 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.iter().map(|(key, member)| key.len() + size(member)).sum(),
        _ => 0,
    }
}

pub fn too_large() -> Failure {
    Failure::Unknown(format!("the reply is over {LARGEST_REPLY} bytes"))
}

pub fn wrong_statement() -> StepError {
    Failure::BadGuard("this step is not in the target's language".to_owned()).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::excerpt;

    #[test]
    fn an_excerpt_of_a_long_reply_shows_no_secret() {
        for length in [12, 5_000, 20_000] {
            let secret = format!("{length}zq{}", "7madeup".repeat(length / 7));
            let reply = json!({"password": secret, "items": vec![json!({"a": 1, "b": 2}); 2_000]});
            assert!(excerpt(&reply.to_string()).starts_with(r#"{"password":"***","items":[{"#), "{length}");
        }
    }
}
