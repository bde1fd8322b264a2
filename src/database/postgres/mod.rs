//! PostgreSQL, in a schema of our own.

mod options;
mod server;
mod types;
mod wire;
mod wire_values;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::OptionFuture;
use futures_util::stream::BoxStream;
use jiff::tz::TimeZone;
use serde_json::Value;
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgDatabaseError, PgQueryResult, PgRow, PgSeverity};
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Executor, Row};

use self::options::Options;
use self::types::{Binary, Decoded, UNTYPED_NULL, decode, text_with_types, type_name};
use super::confine::{Place, Rules, SqlRules};
use super::sql::{self, Class};
use super::{
    Backend, Connection, Descriptor, Dialect, IdleConnections, Opening, Param, Reply, Shell, SqlSyntax,
    Statement, StepError, wrong_statement,
};
use super::{CONNECT_TIMEOUT, within};
use crate::client::Failure;

pub static DESCRIPTOR: Descriptor = Descriptor {
    title: "PostgreSQL",
    names: &["postgres", "postgresql"],
    schemes: &["postgres", "postgresql", "postgis", "pgsql", "psql"],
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
        has_modes: false,
        lexicon: &sqlparser::dialect::PostgreSqlDialect {},
        literal: |param| {
            type_name(param).map_or_else(|| param.literal(), |name| format!("{}::{name}", param.literal()))
        },
        set_isolation: Some("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL"),
        quirks: super::descriptor::Quirks::NONE,
    }),
    shell: Shell {
        extension: "sql",
        comment: "--",
        batch: "psql URL -f FILE",
        interactive: "psql URL",
        configure: None,
        create: Some("CREATE SCHEMA NAME;"),
        enter: Some("SET search_path TO NAME;"),
        drop: Some("DROP SCHEMA NAME CASCADE;"),
    },
    server: Some(&server::SERVER),
};

const QUERY_CANCELLED: &str = "57014";

struct Postgres {
    options: PgConnectOptions,
    /// Gives a new connection its settings.
    configure: String,
    zone: TimeZone,
    /// The statements that drop what was made.
    drops: Vec<String>,
    rules: Option<Arc<dyn Rules>>,
    version: String,
    admin: sql::Admin,
    idle: Option<IdleConnections>,
}

impl Postgres {
    async fn open(
        Opening { url, fresh: schema, is_users, words, idle, .. }: Opening<'_>,
    ) -> Result<Self, StepError> {
        let Options { connect: options, mut settings, requirement } = Options::parse(url)?;
        let mut admin = within(CONNECT_TIMEOUT, PostgresConnection::open(&options)).await?;
        if is_users {
            refuse_shared_sessions(&mut admin, &options).await?;
        }
        if let Some((condition, asked)) = requirement
            && admin.scalar(&format!("SELECT {condition}")).await? != true
        {
            return Err(
                Failure::Rejected(format!("the URL asks for a {asked} server, and this is none")).into()
            );
        }
        let version = admin.scalar("SHOW server_version").await?;
        let version = version.as_str().and_then(|text| text.split(' ').next()).unwrap_or_default().to_owned();
        let zone = match settings.iter().rfind(|(name, _)| *name == "TimeZone") {
            Some((_, zone)) => zone.clone(),
            None => own_time_zone(&mut admin).await?,
        };
        settings.push(("TimeZone", zone.clone()));
        // Without `public`, a bare table name cannot reach the user's own tables.
        settings.extend(schema.clone().map(|schema| ("search_path", schema)));
        let set =
            |(name, value)| format!("SELECT set_config('{name}', {}, false);", Param::Text(value).literal());
        let mut configure: String = settings.into_iter().map(set).collect();
        admin.plain(&configure).await?;
        // A zone that only the server knows is taken at its present offset.
        let offset =
            admin.scalar("SELECT extract(timezone FROM now())::int").await?.as_i64().unwrap_or_default();
        let offset = jiff::tz::Offset::from_seconds(offset as i32).map_err(Failure::from)?;
        let zone = TimeZone::get(&zone).unwrap_or(TimeZone::fixed(offset));
        let admin = sql::Admin::new(admin);
        let mut rules = match is_users {
            true => Some(
                SqlRules::open(
                    &admin,
                    Dialect::Postgres,
                    include_str!("catalog.sql"),
                    words,
                    schema.is_some(),
                )
                .await?,
            ),
            false => None,
        };
        let mut drops = Vec::new();
        if let Some(name) = &schema {
            drops.push(format!("DROP SCHEMA IF EXISTS {name} CASCADE"));
            // A role with no other rights could not read the user's schemas, nor do these things.
            let needs_login = ["extension", "temp", "temporary"].iter().any(|word| words.contains(*word));
            let fits_role = |rules: &&mut SqlRules| {
                !needs_login && !rules.catalog.needs_privileges && !rules.catalog.guard_names_a_schema()
            };
            // These succeed or fail together, and fail if the login may not create roles.
            let with_role = format!(
                "CREATE ROLE {name}; GRANT {name} TO CURRENT_USER; CREATE SCHEMA {name} AUTHORIZATION {name}"
            );
            if let Some(rules) = rules.as_mut().filter(fits_role)
                && admin.run(&with_role).await.is_ok()
            {
                rules.place = Place::FreshSchemaAndRole;
                configure += &format!("SET ROLE {name}");
                drops.push(format!("DROP OWNED BY {name}; DROP ROLE {name}"));
            } else {
                admin.run(&format!("CREATE SCHEMA {name}")).await?;
            }
        }
        Ok(Self {
            options,
            configure,
            zone,
            drops,
            rules: rules.map(|rules| Arc::new(rules) as _),
            version,
            admin,
            idle,
        })
    }
}

/// A pooler in transaction mode lends each statement whichever session is free. Our settings would stay behind on the
/// application's sessions, and our statements would run without them. So this comes before anything is set.
async fn refuse_shared_sessions(
    first: &mut PostgresConnection,
    options: &PgConnectOptions,
) -> Result<(), StepError> {
    let mut second = PostgresConnection::open(options).await?;
    let own = [first.session().await?, second.session().await?];
    let mut is_stable = own[0] != own[1];
    // Out of turn, so that no way of lending gives each connection the same session by luck.
    for turn in [1, 0, 0, 0, 1, 1, 0, 1, 0, 0, 1, 1] {
        is_stable =
            is_stable && own[turn] == if turn == 0 { &mut *first } else { &mut second }.session().await?;
    }
    sqlx::Connection::close(second.connection).await.map_err(step_error)?;
    let reason = "connections here share their sessions, as behind PgBouncer in transaction mode, where lostwrite's \
        settings would reach your application; give the server's own address, or a pool in session mode";
    if is_stable { Ok(()) } else { Err(Failure::Rejected(reason.to_owned()).into()) }
}

/// The zone that an application's connection gets. sqlx always asks for UTC, which hides it.
async fn own_time_zone(admin: &mut PostgresConnection) -> Result<String, StepError> {
    const SOURCES: [&str; 3] = [
        "SELECT substr(setting, 10) FROM pg_db_role_setting, unnest(setconfig) AS setting
         WHERE setting ILIKE 'timezone=%' AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
           AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
         ORDER BY setrole = 0, setdatabase = 0",
        "SELECT setting FROM pg_file_settings WHERE lower(name) = 'timezone' ORDER BY seqno DESC",
        // Only a superuser may read the files. initdb gives this setting the same value.
        "SHOW log_timezone",
    ];
    for source in SOURCES {
        match admin.scalar(source).await {
            Ok(Value::String(zone)) => return Ok(zone),
            Err(error) if error.code.is_none() => return Err(error),
            _ => {}
        }
    }
    Ok("UTC".to_owned())
}

#[async_trait]
impl Backend for Postgres {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError> {
        let kept = if let Some(idle) = &self.idle { idle.take().await } else { None };
        let configured = async |mut it: PostgresConnection| it.plain(&self.configure).await.map(|_| it);
        // The server may have ended one that was idle.
        let connection = match OptionFuture::from(kept.map(PostgresConnection::new).map(configured)).await {
            Some(Ok(connection)) => connection,
            _ => configured(PostgresConnection::open(&self.options).await?).await?,
        };
        Ok(Box::new(PostgresConnection { zone: self.zone.clone(), idle: self.idle.clone(), ..connection }))
    }

    async fn now(&self) -> Result<Option<i64>, StepError> {
        let reply = self.admin.run("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8").await?;
        Ok(sql::scalar(&reply).as_i64())
    }

    fn rules(&self) -> Option<Arc<dyn Rules>> {
        self.rules.clone()
    }

    fn version(&self) -> Option<String> {
        Some(self.version.clone())
    }

    async fn is_blocked(&self, session: u64) -> Result<bool, StepError> {
        let reply = self.admin.run(&format!("SELECT cardinality(pg_blocking_pids({session})) > 0")).await?;
        Ok(*sql::scalar(&reply) == true)
    }

    async fn close(&self) -> Result<(), StepError> {
        for drop in &self.drops {
            self.admin.clean_up(drop, PostgresConnection::open(&self.options)).await?;
        }
        Ok(())
    }
}

struct PostgresConnection {
    connection: PgConnection,
    zone: TimeZone,
    is_in_transaction: bool,
    idle: Option<IdleConnections>,
}

/// A value that the server has yet to spell, with the number of its row and the name of its column.
type Unread = (usize, String, Binary);

impl PostgresConnection {
    fn new(connection: PgConnection) -> Self {
        Self { connection, zone: TimeZone::UTC, is_in_transaction: false, idle: None }
    }

    async fn open(options: &PgConnectOptions) -> Result<Self, StepError> {
        Ok(Self::new(options.connect().await.map_err(step_error)?))
    }

    async fn plain(&mut self, text: &str) -> Result<Reply, StepError> {
        let results = self.connection.fetch_many(sqlx::raw_sql(AssertSqlSafe(text)));
        Ok(collect(results, &self.zone).await?.0)
    }

    async fn scalar(&mut self, text: &str) -> Result<Value, StepError> {
        Ok(sql::scalar(&self.plain(text).await?).clone())
    }

    async fn bound(&mut self, statement: &super::SqlStatement) -> Result<Reply, StepError> {
        let query = sql::query(text_with_types(statement), &statement.params, |query, param| match param {
            Param::Json(value) => query.bind(Json(value)),
            Param::Time(value) => query.bind(sql::chrono_time(*value)),
            Param::Uuid(value) => query.bind(value),
            _ => query.bind(UNTYPED_NULL),
        });
        let (mut reply, unread) = collect(self.connection.fetch_many(query), &self.zone).await?;
        for (row, column, value) in unread {
            let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT to_jsonb($1) -- {}", value.oid.0)));
            // The statement itself has succeeded, so no error here may say that it had no effect.
            reply.rows[row][&column] =
                query.bind(value).fetch_one(&mut self.connection).await.map_err(|error| {
                    Failure::Unknown(format!(
                        "cannot read the column `{column}`; select it with to_jsonb(): {error}"
                    ))
                })?;
        }
        Ok(reply)
    }
}

async fn collect(
    results: BoxStream<'_, sqlx::Result<sqlx::Either<PgQueryResult, PgRow>>>,
    zone: &TimeZone,
) -> Result<(Reply, Vec<Unread>), StepError> {
    let (mut rows, mut unread) = (0, Vec::new());
    let read = |row: &PgRow, column| {
        rows += usize::from(column == 0);
        Ok(match decode(row, column, zone)? {
            Decoded::Value(value) => value,
            Decoded::Binary(value) => {
                unread.push((rows - 1, row.column(column).name().to_owned(), value));
                Value::Null
            }
        })
    };
    let reply = sql::collect(results, PgQueryResult::rows_affected, read).await.map_err(step_error)?;
    Ok((reply, unread))
}

#[async_trait]
impl Connection for PostgresConnection {
    async fn run(&mut self, statement: Statement) -> Result<Reply, StepError> {
        let Statement::Sql(statement) = statement else { return Err(wrong_statement()) };
        let effects = Dialect::Postgres.sql_effects(&statement.text);
        self.is_in_transaction = (self.is_in_transaction || effects.begins) && !effects.ends;
        let result = match statement.params.is_empty() {
            true => self.plain(&statement.text).await,
            false => self.bound(&statement).await,
        };
        result.map_err(|error| match error.code.as_deref() {
            // The server can notice a cancellation just after it has committed.
            Some(QUERY_CANCELLED) if !self.is_in_transaction && !effects.only_reads => {
                StepError { failure: Failure::Unknown(error.failure.message().to_owned()), ..error }
            }
            _ => error,
        })
    }

    fn release(self: Box<Self>) {
        let Self { mut connection, idle: Some(idle), .. } = *self else { return };
        idle.keep(async {
            sqlx::Connection::clear_cached_statements(&mut connection).await.ok()?;
            connection.execute("DISCARD ALL").await.ok()?;
            Some(connection)
        });
    }

    async fn session(&mut self) -> Result<u64, StepError> {
        Ok(self.scalar("SELECT pg_backend_pid()").await?.as_u64().unwrap_or_default())
    }
}

fn step_error(error: sqlx::Error) -> StepError {
    sql::step_error(error, |cause: &dyn DatabaseError| {
        let code = cause.code().unwrap_or_default().into_owned();
        let severity = cause.try_downcast_ref::<PgDatabaseError>().map(PgDatabaseError::severity);
        let is_in = |code: &str, classes: &[&str]| classes.iter().any(|class| code.starts_with(class));
        let class: Class = match code.as_str() {
            _ if severity != Some(PgSeverity::Error) => Failure::Unknown,
            "40001" | "40P01" | "55P03" => Failure::Conflict,
            QUERY_CANCELLED | "25006" => Failure::NoEffect,
            // Constraints, a view's CHECK OPTION, a RAISE, and a transaction that an error has ended.
            code if is_in(code, &["23", "44", "P0", "25P02"]) => Failure::NoEffect,
            // No such feature or schema, cardinality, bad data, syntax or privileges, and limits.
            code if is_in(code, &["0A", "3F", "21", "22", "42", "54"]) => Failure::Rejected,
            _ => Failure::Unknown,
        };
        (code, class)
    })
}
