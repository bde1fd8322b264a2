//! Embedded SQLite, in a file of our own.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use sqlx::error::DatabaseError;
use sqlx::sqlite::{
    SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqliteQueryResult, SqliteRow,
    SqliteSynchronous,
};
use sqlx::{Column, ConnectOptions, Executor, Row, TypeInfo, ValueRef};
use tokio::sync::Notify;

use super::confine::{Rules, SqlRules};
use super::sql::{self, Class};
use super::{
    Backend, Connection, Descriptor, Dialect, Effects, Opening, Param, Reply, Shell, SqlStatement, SqlSyntax,
    Statement, StepError, wrong_statement,
};
use super::{Token, tokens};
use crate::client::Failure;
use crate::support::process::Scratch;

const BUSY: &str = "5";

pub static DESCRIPTOR: Descriptor = Descriptor {
    title: "SQLite",
    names: &["sqlite"],
    schemes: &["sqlite", "sqlite3"],
    open: |opening| Box::pin(async { Ok(Box::new(Sqlite::open(opening).await?) as _) }),
    make_empty: |_, _, folder| {
        Box::pin(async { Ok(format!("sqlite:///{}", folder.join("database.db").display())) })
    },
    variables: &[],
    sql: Some(&SqlSyntax {
        numbers_placeholders: false,
        has_modes: false,
        lexicon: &sqlparser::dialect::SQLiteDialect {},
        literal: Param::literal,
        set_isolation: None,
        quirks: super::descriptor::Quirks::NONE,
    }),
    shell: Shell {
        extension: "sql",
        comment: "--",
        batch: "sqlite3 < FILE",
        interactive: "sqlite3 -cmd '.timeout 600000' new.db",
        configure: None,
        create: Some("PRAGMA journal_mode = WAL;"),
        enter: None,
        drop: None,
    },
    server: None,
};

struct Sqlite {
    options: SqliteConnectOptions,
    rules: Arc<dyn Rules>,
    version: String,
    waits: Arc<Waits>,
    sessions: AtomicU64,
    /// Keeps the write-ahead log open between clients.
    _first: sql::Admin,
    folder: Option<Scratch>,
}

/// SQLite's own busy handler sleeps blindly, and cannot say who is waiting. This stands in for it.
#[derive(Default)]
struct Waits {
    /// Counts the statements that have ended, each of which may have freed the lock.
    ended: AtomicU64,
    woken: Notify,
    /// For each waiting session, the count when it was last refused.
    refused_at: Mutex<HashMap<u64, u64>>,
}

impl Waits {
    fn wake_stale(&self) {
        let ended = self.ended.load(Ordering::SeqCst);
        if self.refused_at.lock().values().any(|refused_at| *refused_at != ended) {
            self.woken.notify_one();
        }
    }
}

impl Sqlite {
    async fn open(Opening { url, fresh, words, .. }: Opening<'_>) -> Result<Self, StepError> {
        let (options, folder) = if fresh.is_none() && !url.is_empty() {
            let path = url.split_once(':').map_or(url, |(_, path)| path);
            (format!("sqlite:{path}").parse().map_err(step_error)?, None)
        } else {
            let folder = Scratch::new(&std::env::temp_dir(), "sqlite").map_err(Failure::from)?;
            let mut options = SqliteConnectOptions::new()
                .filename(folder.path.join("lostwrite.db"))
                .create_if_missing(true);
            if !words.contains("attach") {
                // No other process opens this file, so its locks need no system calls.
                options = options.vfs("unix-excl");
            }
            (options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Off), Some(folder))
        };
        let (options, waits) = (options.disable_statement_logging(), Arc::<Waits>::default());
        let mut first = FileConnection::open(&options, 0, waits.clone()).await?;
        let version = first.execute(&SqlStatement::plain("SELECT sqlite_version()")).await?;
        let version = sql::scalar(&version).as_str().unwrap_or_default().to_owned();
        // Even from a file of our own, ATTACH reaches the user's.
        let first = sql::Admin::new(first);
        let catalog = include_str!("catalog.sql");
        let rules =
            Arc::new(SqlRules::open(&first, Dialect::Sqlite, catalog, words, folder.is_some()).await?);
        Ok(Self { options, version, waits, sessions: AtomicU64::new(1), _first: first, rules, folder })
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError> {
        let id = self.sessions.fetch_add(1, Ordering::Relaxed);
        let connection = FileConnection::open(&self.options, id, self.waits.clone()).await?;
        Ok(Box::new(FileConnection { attaches_read_only: self.folder.is_some(), ..connection }))
    }

    fn rules(&self) -> Option<Arc<dyn Rules>> {
        Some(self.rules.clone())
    }

    fn version(&self) -> Option<String> {
        Some(self.version.clone())
    }

    async fn is_blocked(&self, session: u64) -> Result<bool, StepError> {
        let is_blocked =
            self.waits.refused_at.lock().get(&session) == Some(&self.waits.ended.load(Ordering::SeqCst));
        // A statement's end wakes only one waiter. Whoever asks needs each of them to have tried again.
        if !is_blocked {
            self.waits.wake_stale();
        }
        Ok(is_blocked)
    }
}

struct FileConnection {
    connection: SqliteConnection,
    id: u64,
    waits: Arc<Waits>,
    /// How many statements the open transaction has run, its BEGIN included.
    in_transaction: u32,
    /// Set in a file of our own, where the guard has not said that it works in the user's tables.
    attaches_read_only: bool,
}

impl FileConnection {
    async fn open(options: &SqliteConnectOptions, id: u64, waits: Arc<Waits>) -> Result<Self, StepError> {
        let connection = options.connect().await.map_err(step_error)?;
        let mut session = Self { connection, id, waits, in_transaction: 0, attaches_read_only: false };
        session.execute(&SqlStatement::plain("PRAGMA busy_timeout = 0")).await?;
        Ok(session)
    }

    async fn execute(&mut self, statement: &SqlStatement) -> Result<Reply, StepError> {
        let query = sql::query(statement.text.clone(), &statement.params, |query, param| {
            query.bind((*param != Param::Null).then(|| param.to_text()))
        });
        let results = self.connection.fetch_many(query);
        let mut reply =
            sql::collect(results, SqliteQueryResult::rows_affected, decode).await.map_err(step_error)?;
        // After anything but a write, SQLite still reports the last write's count.
        if !Dialect::Sqlite.sql_effects(&statement.text).changes_rows {
            reply.matched = reply.rows.len() as u64;
        }
        Ok(reply)
    }
}

#[async_trait]
impl Connection for FileConnection {
    async fn run(&mut self, statement: Statement) -> Result<Reply, StepError> {
        let Statement::Sql(statement) = statement else { return Err(wrong_statement()) };
        let Effects { begins, ends: is_last, attaches, .. } = Dialect::Sqlite.sql_effects(&statement.text);
        let statement = if attaches && self.attaches_read_only { read_only(&statement)? } else { statement };
        // As in SQLite itself, a transaction that has read does not wait to write: two such would wait for ever.
        let may_wait = self.in_transaction < 2 || is_last;
        let is_inside = !is_last && (self.in_transaction > 0 || begins);
        loop {
            let ended = self.waits.ended.load(Ordering::SeqCst);
            let result = self.execute(&statement).await;
            if !may_wait || !result.as_ref().is_err_and(|error| error.code.as_deref() == Some(BUSY)) {
                self.in_transaction = if is_inside { self.in_transaction + 1 } else { 0 };
                self.waits.ended.fetch_add(1, Ordering::SeqCst);
                self.waits.woken.notify_one();
                return result;
            }
            self.waits.refused_at.lock().insert(self.id, ended);
            // The timer is for locks that are freed by a closed connection or another process.
            tokio::time::timeout(Duration::from_millis(10), self.waits.woken.notified()).await.ok();
            self.waits.refused_at.lock().remove(&self.id);
        }
    }

    async fn session(&mut self) -> Result<u64, StepError> {
        Ok(self.id)
    }
}

/// The same ATTACH, but of a file that SQLite will refuse to write.
fn read_only(attach: &SqlStatement) -> Result<SqlStatement, Failure> {
    let all = tokens(&sqlparser::dialect::SQLiteDialect {}, &attach.text).map_err(Failure::Rejected)?;
    let all: Vec<_> = all.iter().filter(|token| !token.is_any(&["database", ";"])).collect();
    let (path, name) = match (&all[..], attach.params.first()) {
        ([_, Token::Text(path), _, name], _) => (path, name),
        ([_, Token::Param(_), _, name], Some(Param::Text(path))) => (path, name),
        _ => {
            let reason = "ATTACH needs a step to itself, with the file's name as one value";
            return Err(Failure::Rejected(reason.to_owned()));
        }
    };
    let uri = match path.strip_prefix("file:") {
        _ if path.is_empty() || path == ":memory:" => return Ok(attach.clone()),
        Some(uri) => uri.split(['?', '#']).next().unwrap_or_default().to_owned(),
        None => path.replace('%', "%25").replace('?', "%3f").replace('#', "%23"),
    };
    let [uri, name] = [format!("file:{uri}?mode=ro"), name.name().unwrap_or_default().to_owned()]
        .map(|text| Param::Text(text).literal());
    Ok(SqlStatement::plain(&format!("ATTACH {uri} AS {name}")))
}

fn decode(row: &SqliteRow, column: usize) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(column)?;
    if raw.is_null() {
        return Ok(Value::Null);
    }
    Ok(match raw.type_info().name() {
        "INTEGER" | "BOOLEAN" if row.column(column).type_info().name() == "BOOLEAN" => {
            sql::flag(row.try_get_unchecked(column)?)
        }
        "INTEGER" => row.try_get_unchecked::<i64, _>(column)?.into(),
        "REAL" => row.try_get_unchecked::<f64, _>(column)?.into(),
        "BLOB" => sql::bytes(row.try_get_unchecked(column)?),
        _ => sql::text(row.try_get_unchecked(column)?),
    })
}

fn step_error(error: sqlx::Error) -> StepError {
    sql::step_error(error, |cause: &dyn DatabaseError| {
        let code = cause.code().unwrap_or_default().into_owned();
        // An extended code keeps its primary code in the low byte.
        let class: Class = match code.parse::<u32>().unwrap_or_default() & 0xff {
            5 | 6 => Failure::Conflict,
            19 => Failure::NoEffect,
            1 | 8 | 18 | 20 | 25 => Failure::Rejected,
            _ => Failure::Unknown,
        };
        (code, class)
    })
}
