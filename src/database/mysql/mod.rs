//! MySQL and MariaDB, in a database of our own.

mod options;
mod server;
mod wire;
mod wire_values;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use sqlx::error::DatabaseError;
use sqlx::mysql::types::MySqlTime;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlQueryResult, MySqlRow};
use sqlx::types::chrono::{NaiveDate, NaiveDateTime};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row, TypeInfo, ValueRef};

use super::confine::{Rules, SqlRules};
use super::sql::{self, Class};
use super::{
    Backend, Connection, Descriptor, Opening, Param, Reply, Shell, SqlSyntax, Statement, StepError,
    wrong_statement,
};
use super::{CONNECT_TIMEOUT, Dialect, within};
use crate::client::Failure;

pub static DESCRIPTOR: Descriptor = Descriptor {
    title: "MySQL",
    names: &["mysql"],
    schemes: &["mysql", "mariadb", "mysql2", "trilogy"],
    open: |opening| Box::pin(async { Ok(Box::new(Mysql::open(opening).await?) as _) }),
    make_empty: |url, name, _| {
        Box::pin(sql::make_database("mysql", url, name, |server: &mut MySqlConnection, sql| {
            server.execute(sql)
        }))
    },
    variables: &[],
    sql: Some(&SqlSyntax {
        numbers_placeholders: false,
        has_modes: true,
        lexicon: &sqlparser::dialect::MySqlDialect {},
        literal: |param| match param {
            Param::Time(time) => format!("TIMESTAMP '{}'", time.strftime("%F %T%.6f")),
            _ => param.literal().replace('\\', "\\\\").replace('\r', "\\r"),
        },
        set_isolation: Some("SET SESSION TRANSACTION ISOLATION LEVEL"),
        quirks: super::descriptor::Quirks {
            do_is_a_query: true,
            writes_lock_their_reads: true,
            forbids_added_commits: |first, words| {
                first == "lock" || words.iter().any(|word| word == "row_count")
            },
        },
    }),
    shell: Shell {
        extension: "sql",
        comment: "--",
        batch: "mysql < FILE",
        interactive: "mysql",
        configure: Some("SET NAMES utf8mb4, autocommit = 1;"),
        create: Some("CREATE DATABASE NAME CHARACTER SET utf8mb4;"),
        enter: Some("USE NAME;"),
        drop: Some("DROP DATABASE NAME;"),
    },
    server: Some(&server::SERVER),
};

struct Mysql {
    options: MySqlConnectOptions,
    database: Option<String>,
    rules: Option<Arc<dyn Rules>>,
    version: String,
    admin: sql::Admin,
}

impl Mysql {
    async fn open(
        Opening { url, fresh: database, is_users, words, settings, .. }: Opening<'_>,
    ) -> Result<Self, StepError> {
        let options = options::parse(url)?.found_rows(settings.found_rows);
        let admin = sql::Admin::new(within(CONNECT_TIMEOUT, MysqlConnection::open(&options)).await?);
        let version = admin.run("SELECT VERSION()").await?;
        let version = sql::scalar(&version).as_str().unwrap_or_default();
        let number = version.split('-').next().unwrap_or_default();
        let version =
            if version.contains("MariaDB") { format!("MariaDB {number}") } else { number.to_owned() };
        let rules = match is_users {
            true => Some(Arc::new(rules(&admin, words, database.is_some()).await?) as _),
            false => None,
        };
        if let Some(database) = &database {
            admin.run(&format!("CREATE DATABASE {database} CHARACTER SET utf8mb4")).await?;
        }
        Ok(Self { options, database, rules, version, admin })
    }
}

async fn rules(admin: &sql::Admin, words: &BTreeSet<String>, is_fresh: bool) -> Result<SqlRules, StepError> {
    let query = |routines| include_str!("catalog.sql").replace("ROUTINES", routines);
    match SqlRules::open(admin, Dialect::Mysql, &query(include_str!("routines.sql")), words, is_fresh).await {
        // MariaDB can run without its system tables, and then has no routines.
        Err(error) if error.code.as_deref() == Some("1146") => {
            SqlRules::open(admin, Dialect::Mysql, &query(""), words, is_fresh).await
        }
        result => result,
    }
}

#[async_trait]
impl Backend for Mysql {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError> {
        Ok(Box::new(match &self.database {
            Some(database) => MysqlConnection::open(&self.options.clone().database(database)).await?,
            None => MysqlConnection::open(&self.options).await?,
        }))
    }

    async fn now(&self) -> Result<Option<i64>, StepError> {
        let reply =
            self.admin.run("SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))").await?;
        Ok(sql::scalar(&reply).as_i64())
    }

    fn rules(&self) -> Option<Arc<dyn Rules>> {
        self.rules.clone()
    }

    fn version(&self) -> Option<String> {
        Some(self.version.clone())
    }

    async fn is_blocked(&self, session: u64) -> Result<bool, StepError> {
        // On MySQL each source has a blind spot: the lock tables can miss a waiting SELECT ... FOR UPDATE, and
        // InnoDB's report can miss a wait for a shared lock. MariaDB has no such tables.
        let waits = format!(
            "SELECT 1 FROM performance_schema.data_lock_waits WHERE REQUESTING_THREAD_ID = PS_THREAD_ID({session})"
        );
        if !self.version.starts_with("MariaDB") && self.admin.run(&waits).await?.matched > 0 {
            return Ok(true);
        }
        let outside_innodb = format!(
            "SELECT 1 FROM information_schema.processlist WHERE id = {session} AND (state = 'User lock' OR state LIKE 'Waiting for table%lock')"
        );
        if self.admin.run(&outside_innodb).await?.matched > 0 {
            return Ok(true);
        }
        let reply = self.admin.run("SHOW ENGINE INNODB STATUS").await?;
        let status = reply.rows.first().and_then(|row| row["Status"].as_str()).unwrap_or_default();
        let thread = format!("thread id {session},");
        let mut transactions = status.split("---TRANSACTION").skip(1);
        Ok(transactions
            .any(|transaction| transaction.contains("\nLOCK WAIT") && transaction.contains(&thread)))
    }

    async fn close(&self) -> Result<(), StepError> {
        let Some(database) = &self.database else { return Ok(()) };
        let drop = format!("DROP DATABASE IF EXISTS {database}");
        self.admin.clean_up(&drop, MysqlConnection::open(&self.options)).await
    }
}

struct MysqlConnection(MySqlConnection);

impl MysqlConnection {
    async fn open(options: &MySqlConnectOptions) -> Result<Self, StepError> {
        let mut connection = Self(options.connect().await.map_err(step_error)?);
        // Otherwise a server's own defaults could leave a write uncommitted, or open a transaction after COMMIT.
        connection.plain("SET autocommit = 1, completion_type = 'NO_CHAIN'").await?;
        Ok(connection)
    }

    async fn plain(&mut self, text: &str) -> Result<Reply, StepError> {
        let results = self.0.fetch_many(sqlx::raw_sql(AssertSqlSafe(text)));
        sql::collect(results, MySqlQueryResult::rows_affected, decode).await.map_err(step_error)
    }
}

#[async_trait]
impl Connection for MysqlConnection {
    async fn run(&mut self, statement: Statement) -> Result<Reply, StepError> {
        let Statement::Sql(statement) = statement else { return Err(wrong_statement()) };
        if statement.params.is_empty() {
            return self.plain(&statement.text).await;
        }
        let query = sql::query(statement.text, &statement.params, |query, param| match param {
            Param::Null => query.bind(None::<&str>),
            Param::Time(value) => query.bind(sql::chrono_time(*value).naive_utc()),
            _ => query.bind(param.to_text()),
        });
        sql::collect(self.0.fetch_many(query), MySqlQueryResult::rows_affected, decode)
            .await
            .map_err(step_error)
    }

    async fn session(&mut self) -> Result<u64, StepError> {
        Ok(sql::scalar(&self.plain("SELECT CONNECTION_ID()").await?).as_u64().unwrap_or_default())
    }
}

fn decode(row: &MySqlRow, column: usize) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(column)?;
    if raw.is_null() {
        return Ok(Value::Null);
    }
    Ok(match raw.type_info().name() {
        "JSON" => row.try_get(column)?,
        // Any TINYINT(1) goes by this name, signed or not.
        "BOOLEAN" => sql::flag(match row.try_get::<u8, _>(column) {
            Ok(unsigned) => unsigned.into(),
            Err(_) => row.try_get_unchecked(column)?,
        }),
        "TIME" => {
            let time: MySqlTime = row.try_get(column)?;
            let sign = if time.sign().is_negative() { "-" } else { "" };
            let (hours, minutes, seconds) = (time.hours(), time.minutes(), time.seconds());
            let text = format!("{sign}{hours:02}:{minutes:02}:{seconds:02}.{:06}", time.microseconds());
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
        "BINARY" => match sql::bytes(row.try_get_unchecked(column)?) {
            Value::String(padded) => padded.trim_end_matches('\0').into(),
            other => other,
        },
        "FLOAT" => sql::number(row.try_get::<f32, _>(column)?),
        "DOUBLE" => row.try_get::<f64, _>(column)?.into(),
        "DECIMAL" => sql::number(row.try_get_unchecked::<&str, _>(column)?),
        "DATE" => row.try_get::<NaiveDate, _>(column)?.to_string().into(),
        "DATETIME" | "TIMESTAMP" => sql::time(row.try_get_unchecked::<NaiveDateTime, _>(column)?.and_utc()),
        name if name.ends_with("INT") => row.try_get::<i64, _>(column)?.into(),
        name if name.ends_with("INT UNSIGNED") || ["BIT", "YEAR"].contains(&name) => {
            row.try_get::<u64, _>(column)?.into()
        }
        _ => sql::text(row.try_get_unchecked(column)?),
    })
}

fn step_error(error: sqlx::Error) -> StepError {
    sql::step_error(error, |cause: &dyn DatabaseError| {
        let number = cause.try_downcast_ref::<MySqlDatabaseError>().map_or(0, MySqlDatabaseError::number);
        let state = cause.code().unwrap_or_default();
        let class: Class = match number {
            // A changed record under snapshot isolation, a lock timeout, a deadlock, NOWAIT, and a
            // conflict that group replication finds at COMMIT.
            1020 | 1205 | 1213 | 3572 | 3101 => Failure::Conflict,
            // A failed CHECK, and a read-only server.
            3819 | 1290 | 1792 | 1836 => Failure::NoEffect,
            // Values that do not fit, for which there is no SQLSTATE.
            1093 | 1265 | 1267 | 1364 | 1366 => Failure::Rejected,
            // An ambiguous column shares its SQLSTATE with the constraints.
            1052 => Failure::Rejected,
            // Constraints, and a trigger's SIGNAL.
            _ if state.starts_with("23") || state.starts_with("45") => Failure::NoEffect,
            // Cardinality, bad data, no database, and syntax or privileges.
            _ if ["21", "22", "3D", "42"].iter().any(|class| state.starts_with(class)) => Failure::Rejected,
            _ => Failure::Unknown,
        };
        (number.to_string(), class)
    })
}
