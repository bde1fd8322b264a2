//! PostgreSQL, in a schema of our own.

mod server;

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

use super::sql::{self, Class};
use super::{
    Backend, Connection, Descriptor, Opening, Param, Reply, Shell, SqlStatement, SqlSyntax, Statement,
    StepError, wrong_statement,
};
use crate::client::Failure;

pub static DESCRIPTOR: Descriptor = Descriptor {
    title: "PostgreSQL",
    names: &["postgres", "postgresql"],
    schemes: &["postgres", "postgresql"],
    open: |opening| Box::pin(async { Ok(Box::new(Postgres::open(opening).await?) as _) }),
    // SQLAlchemy refuses `postgres://`.
    make_empty: |url, name, _| {
        Box::pin(sql::make_database("postgresql", url, name, |server: &mut PgConnection, sql| {
            server.execute(sql)
        }))
    },
    // Go's lib/pq asks for TLS unless it is told not to, and asyncpg refuses `sslmode` in a URL.
    variables: &[("PGSSLMODE", "disable")],
    sql: Some(&SqlSyntax {
        numbers_placeholders: true,
        backslash_escapes: false,
        literal: |param| {
            type_name(param).map_or_else(|| param.literal(), |name| format!("{}::{name}", param.literal()))
        },
        set_isolation: Some("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL"),
    }),
    shell: Shell {
        extension: "sql",
        comment: "--",
        batch: "psql URL -f FILE",
        interactive: "psql URL",
        configure: Some("SET TIME ZONE 'UTC';"),
        create: Some("CREATE SCHEMA NAME;"),
        enter: Some("SET search_path TO NAME;"),
        drop: Some("DROP SCHEMA NAME CASCADE;"),
    },
    server: Some(&server::SERVER),
};

struct Postgres {
    options: PgConnectOptions,
    schema: Option<String>,
    version: String,
    admin: sql::Admin,
}

impl Postgres {
    async fn open(Opening { url, fresh: schema, .. }: Opening<'_>) -> Result<Self, StepError> {
        sql::check_tls_options(url, &["sslrootcert", "ssl-root-cert"])?;
        let options = url.parse::<PgConnectOptions>().map_err(step_error)?.disable_statement_logging();
        let mut admin = PostgresConnection::open(&options).await?;
        let version = admin.plain("SHOW server_version").await?;
        let version = sql::scalar(&version)
            .as_str()
            .and_then(|text| text.split(' ').next())
            .unwrap_or_default()
            .to_owned();
        if let Some(schema) = &schema {
            admin.plain(&format!("CREATE SCHEMA {schema}")).await?;
        }
        Ok(Self { options, schema, version, admin: sql::Admin::new(admin) })
    }
}

#[async_trait]
impl Backend for Postgres {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError> {
        let mut connection = PostgresConnection::open(&self.options).await?;
        if let Some(schema) = &self.schema {
            // Without `public`, a bare table name cannot reach the user's own tables.
            connection.plain(&format!("SET search_path TO {schema}")).await?;
        }
        Ok(Box::new(connection))
    }

    fn version(&self) -> Option<String> {
        Some(self.version.clone())
    }

    async fn is_blocked(&self, session: u64) -> Result<bool, StepError> {
        let reply = self.admin.run(&format!("SELECT cardinality(pg_blocking_pids({session})) > 0")).await?;
        Ok(*sql::scalar(&reply) == true)
    }

    async fn close(&self) -> Result<(), StepError> {
        let Some(schema) = &self.schema else { return Ok(()) };
        let drop = format!("DROP SCHEMA IF EXISTS {schema} CASCADE");
        self.admin.clean_up(&drop, PostgresConnection::open(&self.options)).await
    }
}

struct PostgresConnection(PgConnection);

impl PostgresConnection {
    async fn open(options: &PgConnectOptions) -> Result<Self, StepError> {
        options.connect().await.map(Self).map_err(step_error)
    }

    async fn plain(&mut self, text: &str) -> Result<Reply, StepError> {
        let results = self.0.fetch_many(sqlx::raw_sql(AssertSqlSafe(text)));
        sql::collect(results, PgQueryResult::rows_affected, decode).await.map_err(step_error)
    }
}

#[async_trait]
impl Connection for PostgresConnection {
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
        sql::collect(self.0.fetch_many(query), PgQueryResult::rows_affected, decode).await.map_err(step_error)
    }

    async fn session(&mut self) -> Result<u64, StepError> {
        Ok(sql::scalar(&self.plain("SELECT pg_backend_pid()").await?).as_u64().unwrap_or_default())
    }
}

fn type_name(param: &Param) -> Option<&'static str> {
    Some(match param {
        Param::Null => return None,
        Param::Bool(_) => "bool",
        Param::Int(_) => "int8",
        Param::Float(_) => "float8",
        Param::Text(_) => "text",
        Param::Json(_) => "jsonb",
        Param::Time(_) => "timestamptz",
        Param::Uuid(_) => "uuid",
    })
}

/// sqlx finds a prepared statement by its text alone, and would send a float's bytes to a
/// parameter that was prepared as an integer. A comment makes the types part of the text.
fn text_with_types(statement: &SqlStatement) -> String {
    let mut text = String::with_capacity(statement.text.len() + 8 * statement.params.len() + 4);
    text.push_str(&statement.text);
    text.push_str("\n--");
    for param in &statement.params {
        text.push(' ');
        text.push_str(type_name(param).unwrap_or("null"));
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

fn step_error(error: sqlx::Error) -> StepError {
    sql::step_error(error, |cause: &dyn DatabaseError| {
        let code = cause.code().unwrap_or_default().into_owned();
        let severity = cause.try_downcast_ref::<PgDatabaseError>().map(PgDatabaseError::severity);
        let is_in = |code: &str, classes: &[&str]| classes.iter().any(|class| code.starts_with(class));
        let class: Class = match code.as_str() {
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
