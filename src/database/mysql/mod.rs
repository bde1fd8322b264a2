//! MySQL and MariaDB, in a database of our own.

use async_trait::async_trait;
use serde_json::Value;
use sqlx::error::DatabaseError;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlQueryResult, MySqlRow};
use sqlx::types::chrono::{NaiveDate, NaiveDateTime};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row, TypeInfo, ValueRef};
use tokio::sync::Mutex;

use super::sql::{self, Sort};
use super::{Backend, Connection, Param, Reply, Statement, StepError, wrong_statement};
use crate::client::{Failure, Settings};

pub struct Mysql {
    options: MySqlConnectOptions,
    database: Option<String>,
    version: String,
    /// For asking about locks, and for cleaning up.
    admin: Mutex<Session>,
}

impl Mysql {
    pub async fn open(url: &str, database: Option<String>, settings: &Settings) -> Result<Self, StepError> {
        sql::check_tls_options(url, &["sslca", "tls-sni-servername"])?;
        // Unlike sqlx's default, `||` keeps the meaning that it has for other drivers.
        let options = url.parse::<MySqlConnectOptions>().map_err(sort)?;
        let options =
            options.found_rows(settings.found_rows).pipes_as_concat(false).disable_statement_logging();
        let mut admin = Session::open(&options).await?;
        let version = admin.plain("SELECT VERSION()").await?;
        let version = sql::scalar(&version).as_str().unwrap_or_default();
        let number = version.split('-').next().unwrap_or_default();
        let version =
            if version.contains("MariaDB") { format!("MariaDB {number}") } else { number.to_owned() };
        if let Some(database) = &database {
            admin.plain(&format!("CREATE DATABASE {database} CHARACTER SET utf8mb4")).await?;
        }
        Ok(Self { options, database, version, admin: Mutex::new(admin) })
    }
}

#[async_trait]
impl Backend for Mysql {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError> {
        Ok(Box::new(match &self.database {
            Some(database) => Session::open(&self.options.clone().database(database)).await?,
            None => Session::open(&self.options).await?,
        }))
    }

    fn version(&self) -> Option<String> {
        Some(self.version.clone())
    }

    async fn is_blocked(&self, session: u64) -> Result<bool, StepError> {
        let mut admin = self.admin.lock().await;
        // On MySQL each source has a blind spot: the lock tables can miss a waiting SELECT ... FOR UPDATE, and
        // InnoDB's report can miss a wait for a shared lock. MariaDB has no such tables.
        let waits = format!(
            "SELECT 1 FROM performance_schema.data_lock_waits WHERE REQUESTING_THREAD_ID = PS_THREAD_ID({session})"
        );
        if !self.version.starts_with("MariaDB") && admin.plain(&waits).await?.matched > 0 {
            return Ok(true);
        }
        let reply = admin.plain("SHOW ENGINE INNODB STATUS").await?;
        let status = reply.rows.first().and_then(|row| row["Status"].as_str()).unwrap_or_default();
        let thread = format!("thread id {session},");
        let mut transactions = status.split("---TRANSACTION").skip(1);
        Ok(transactions
            .any(|transaction| transaction.contains("\nLOCK WAIT") && transaction.contains(&thread)))
    }

    async fn close(&self) -> Result<(), StepError> {
        let Some(database) = &self.database else { return Ok(()) };
        let drop = format!("DROP DATABASE IF EXISTS {database}");
        // A fault may have cut the connection that has waited since the start.
        if self.admin.lock().await.plain(&drop).await.is_err() {
            Session::open(&self.options).await?.plain(&drop).await?;
        }
        Ok(())
    }
}

struct Session(MySqlConnection);

impl Session {
    async fn open(options: &MySqlConnectOptions) -> Result<Self, StepError> {
        options.connect().await.map(Self).map_err(sort)
    }

    async fn plain(&mut self, text: &str) -> Result<Reply, StepError> {
        let results = self.0.fetch_many(sqlx::raw_sql(AssertSqlSafe(text)));
        sql::collect(results, MySqlQueryResult::rows_affected, decode).await.map_err(sort)
    }
}

#[async_trait]
impl Connection for Session {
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
        sql::collect(self.0.fetch_many(query), MySqlQueryResult::rows_affected, decode).await.map_err(sort)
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
        "BOOLEAN" => sql::flag(row.try_get_unchecked(column)?),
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

fn sort(error: sqlx::Error) -> StepError {
    sql::step_error(error, |cause: &dyn DatabaseError| {
        let number = cause.try_downcast_ref::<MySqlDatabaseError>().map_or(0, MySqlDatabaseError::number);
        let state = cause.code().unwrap_or_default();
        let class: Sort = match number {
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
