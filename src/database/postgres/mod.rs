//! PostgreSQL, in a schema of our own.

use async_trait::async_trait;
use serde_json::Value;
use sqlx::encode::IsNull;
use sqlx::error::{BoxDynError, DatabaseError};
use sqlx::postgres::types::Oid;
use sqlx::postgres::{
    PgArgumentBuffer, PgConnectOptions, PgConnection, PgDatabaseError, PgQueryResult, PgRow, PgSeverity,
    PgTypeInfo,
};
use sqlx::types::chrono::{NaiveDate, NaiveDateTime};
use sqlx::types::{Decimal, Json, Uuid};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row, TypeInfo, ValueRef};
use tokio::sync::Mutex;

use super::sql::{self, Sort};
use super::{Backend, Connection, Param, Reply, SqlStatement, Statement, StepError, wrong_statement};
use crate::client::Failure;

pub struct Postgres {
    options: PgConnectOptions,
    schema: Option<String>,
    version: String,
    /// For asking about locks, and for cleaning up.
    admin: Mutex<Session>,
}

impl Postgres {
    pub async fn open(url: &str, schema: Option<String>) -> Result<Self, StepError> {
        sql::check_tls_options(url, &["sslrootcert", "ssl-root-cert"])?;
        let options = url.parse::<PgConnectOptions>().map_err(sort)?.disable_statement_logging();
        let mut admin = Session::open(&options).await?;
        let version = admin.plain("SHOW server_version").await?;
        let version = sql::scalar(&version)
            .as_str()
            .and_then(|text| text.split(' ').next())
            .unwrap_or_default()
            .to_owned();
        if let Some(schema) = &schema {
            admin.plain(&format!("CREATE SCHEMA {schema}")).await?;
        }
        Ok(Self { options, schema, version, admin: Mutex::new(admin) })
    }
}

#[async_trait]
impl Backend for Postgres {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError> {
        let mut session = Session::open(&self.options).await?;
        if let Some(schema) = &self.schema {
            // Without `public`, a bare table name cannot reach the user's own tables.
            session.plain(&format!("SET search_path TO {schema}")).await?;
        }
        Ok(Box::new(session))
    }

    fn version(&self) -> Option<String> {
        Some(self.version.clone())
    }

    async fn is_blocked(&self, session: u64) -> Result<bool, StepError> {
        let reply = self
            .admin
            .lock()
            .await
            .plain(&format!("SELECT cardinality(pg_blocking_pids({session})) > 0"))
            .await?;
        Ok(*sql::scalar(&reply) == true)
    }

    async fn close(&self) -> Result<(), StepError> {
        let Some(schema) = &self.schema else { return Ok(()) };
        let drop = format!("DROP SCHEMA IF EXISTS {schema} CASCADE");
        // A fault may have cut the connection that has waited since the start.
        if self.admin.lock().await.plain(&drop).await.is_err() {
            Session::open(&self.options).await?.plain(&drop).await?;
        }
        Ok(())
    }
}

struct Session(PgConnection);

impl Session {
    async fn open(options: &PgConnectOptions) -> Result<Self, StepError> {
        options.connect().await.map(Self).map_err(sort)
    }

    async fn plain(&mut self, text: &str) -> Result<Reply, StepError> {
        let results = self.0.fetch_many(sqlx::raw_sql(AssertSqlSafe(text)));
        sql::collect(results, PgQueryResult::rows_affected, decode).await.map_err(sort)
    }
}

#[async_trait]
impl Connection for Session {
    async fn run(&mut self, statement: Statement) -> Result<Reply, StepError> {
        let Statement::Sql(statement) = statement else { return Err(wrong_statement()) };
        if statement.params.is_empty() {
            return self.plain(&statement.text).await;
        }
        let query = sql::query(text_with_types(&statement), &statement.params, |query, param| match param {
            Param::Json(value) => query.bind(Json(value)),
            Param::Time(value) => query.bind(sql::chrono_time(*value)),
            Param::Uuid(value) => query.bind(value),
            _ => query.bind(UntypedNull),
        });
        sql::collect(self.0.fetch_many(query), PgQueryResult::rows_affected, decode).await.map_err(sort)
    }

    async fn session(&mut self) -> Result<u64, StepError> {
        Ok(sql::scalar(&self.plain("SELECT pg_backend_pid()").await?).as_u64().unwrap_or_default())
    }
}

/// sqlx finds a prepared statement by its text alone, and would send a float's bytes to a
/// parameter that was prepared as an integer. A comment makes the types part of the text.
fn text_with_types(statement: &SqlStatement) -> String {
    let mut text = String::with_capacity(statement.text.len() + 8 * statement.params.len() + 4);
    text.push_str(&statement.text);
    text.push_str("\n--");
    for param in &statement.params {
        text.push(' ');
        text.push_str(param.postgres_type().unwrap_or("null"));
    }
    text
}

/// A NULL whose type the server infers, so that it fits any column.
struct UntypedNull;

impl sqlx::Type<sqlx::Postgres> for UntypedNull {
    fn type_info() -> PgTypeInfo {
        const UNKNOWN: Oid = Oid(705);
        PgTypeInfo::with_oid(UNKNOWN)
    }
}

impl sqlx::Encode<'_, sqlx::Postgres> for UntypedNull {
    fn encode_by_ref(&self, _: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        Ok(IsNull::Yes)
    }
}

fn decode(row: &PgRow, column: usize) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(column)?;
    if raw.is_null() {
        return Ok(Value::Null);
    }
    Ok(match raw.type_info().name() {
        "JSON" | "JSONB" => row.try_get(column)?,
        "BOOL" => row.try_get::<bool, _>(column)?.into(),
        "INT2" => row.try_get::<i16, _>(column)?.into(),
        "INT4" => row.try_get::<i32, _>(column)?.into(),
        "INT8" => row.try_get::<i64, _>(column)?.into(),
        "FLOAT4" => sql::number(row.try_get::<f32, _>(column)?),
        "FLOAT8" => row.try_get::<f64, _>(column)?.into(),
        "NUMERIC" => sql::number(row.try_get::<Decimal, _>(column)?),
        "UUID" => row.try_get::<Uuid, _>(column)?.to_string().into(),
        "DATE" => row.try_get::<NaiveDate, _>(column)?.to_string().into(),
        "TIMESTAMP" => sql::time(row.try_get::<NaiveDateTime, _>(column)?.and_utc()),
        "TIMESTAMPTZ" => sql::time(row.try_get(column)?),
        "VOID" => Value::Null,
        name => row.try_get::<String, _>(column).map(Value::from).map_err(|_| {
            sqlx::Error::Decode(
                format!("cannot read a column of type {name}; select it with ::text or to_jsonb()").into(),
            )
        })?,
    })
}

fn sort(error: sqlx::Error) -> StepError {
    sql::step_error(error, |cause: &dyn DatabaseError| {
        let code = cause.code().unwrap_or_default().into_owned();
        let severity = cause.try_downcast_ref::<PgDatabaseError>().map(PgDatabaseError::severity);
        let is_in = |code: &str, classes: &[&str]| classes.iter().any(|class| code.starts_with(class));
        let class: Sort = match code.as_str() {
            _ if severity != Some(PgSeverity::Error) => Failure::Unknown,
            "40001" | "40P01" | "55P03" => Failure::Conflict,
            "57014" | "25006" => Failure::NoEffect,
            // Constraints, a view's CHECK OPTION, a RAISE, and a transaction that an error has ended.
            code if is_in(code, &["23", "44", "P0", "25P02"]) => Failure::NoEffect,
            // No such feature or schema, cardinality, bad data, syntax or privileges, and limits.
            code if is_in(code, &["0A", "3F", "21", "22", "42", "54"]) => Failure::Rejected,
            _ => Failure::Unknown,
        };
        (code, class)
    })
}
