//! MongoDB, in a database of our own.

mod command;
mod confine;
mod members;
mod server;
mod wire;
mod wire_commands;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bson::{Bson, Document, doc};
use futures_util::TryStreamExt;
use mongodb::error::{Error, ErrorKind};
use mongodb::options::{ClientOptions, ServerMonitoringMode};
use mongodb::{Client, Database};
use serde_json::Value;

pub(super) use self::command::effects;
use self::confine::CommandRules;
pub use self::members::{Members, member_port};
use super::confine::Rules;
use super::url::{is_pool_option, plain_name};
use super::{
    Backend, Connection, Descriptor, IdleConnections, Opening, Reply, Shell, Statement, StepError, excerpt,
    iso, wrong_statement,
};
use crate::client::Failure;

pub static DESCRIPTOR: Descriptor = Descriptor {
    title: "MongoDB",
    names: &["mongodb"],
    schemes: &["mongodb"],
    open: |opening| Box::pin(async { Ok(Box::new(Mongodb::open(opening).await?) as _) }),
    make_empty: |url, name, _| {
        Box::pin(async move { Ok(format!("mongodb://{}/{name}?{}", url.authority, url.query)) })
    },
    variables: &[],
    sql: None,
    shell: Shell {
        extension: "js",
        comment: "//",
        batch: "mongosh URL FILE",
        interactive: "mongosh URL",
        configure: None,
        create: None,
        enter: Some("db = db.getSiblingDB(\"NAME\");"),
        drop: Some("db.dropDatabase();"),
    },
    server: Some(&server::SERVER),
};

struct Mongodb {
    options: ClientOptions,
    admin: Database,
    is_ours: bool,
    rules: Option<Arc<dyn Rules>>,
    version: Option<String>,
    idle: Option<IdleConnections>,
}

impl Mongodb {
    async fn open(Opening { url, fresh, is_users, idle, .. }: Opening<'_>) -> Result<Self, StepError> {
        let mut options = ClientOptions::parse(without_pool_options(url)).await.map_err(step_error)?;
        // A hidden retry can turn an applied write into an error that means "no effect".
        options.retry_writes = Some(false);
        options.retry_reads = Some(false);
        options.max_adaptive_retries = Some(0);
        options.max_pool_size = Some(1);
        options.min_pool_size = None;
        options.server_monitoring_mode.get_or_insert(ServerMonitoringMode::Poll);
        options.server_selection_timeout.get_or_insert(Duration::from_secs(4));
        let is_ours = fresh.is_some();
        let rules = is_users.then(|| Arc::new(CommandRules { in_existing_collections: !is_ours }) as _);
        let name = fresh.or_else(|| options.default_database.clone());
        let name = name.ok_or_else(|| {
            Failure::Rejected("with `existing_tables`, the URL must name a database".to_owned())
        })?;
        let admin = Client::with_options(options.clone()).map_err(step_error)?.database(&name);
        let build = admin.run_command(doc! {"buildInfo": 1}).await.map_err(step_error)?;
        Ok(Self {
            options,
            admin,
            is_ours,
            rules,
            idle,
            version: build.get_str("version").ok().map(str::to_owned),
        })
    }
}

/// The driver refuses an option that it does not know. That includes some that are about pools and waits, or that only
/// offer the server something.
fn without_pool_options(url: &str) -> String {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let is_needed = |option: &&str| {
        let name = option.split('=').next().unwrap_or_default();
        !is_pool_option(name) && !["compressors", "zlibcompressionlevel"].contains(&plain_name(name).as_str())
    };
    let query = query.split_terminator('&').filter(is_needed).collect::<Vec<_>>().join("&");
    if query.is_empty() { base.to_owned() } else { format!("{base}?{query}") }
}

#[async_trait]
impl Backend for Mongodb {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError> {
        let kept = if let Some(idle) = &self.idle { idle.take().await } else { None };
        let client =
            kept.map_or_else(|| Client::with_options(self.options.clone()), Ok).map_err(step_error)?;
        let database = client.database(self.admin.name());
        database.run_command(doc! {"ping": 1}).await.map_err(step_error)?;
        Ok(Box::new(MongodbConnection { database, idle: self.idle.clone() }))
    }

    async fn now(&self) -> Result<Option<i64>, StepError> {
        let hello = self.admin.run_command(doc! {"isMaster": 1}).await.map_err(step_error)?;
        Ok(hello.get_datetime("localTime").ok().map(|time| time.timestamp_millis() * 1000))
    }

    fn rules(&self) -> Option<Arc<dyn Rules>> {
        self.rules.clone()
    }

    fn version(&self) -> Option<String> {
        self.version.clone()
    }

    /// A write to a document that a transaction has changed does not wait: the server tries it again and again.
    async fn is_blocked(&self, session: u64) -> Result<bool, StepError> {
        let waiting = doc! {"currentOp": 1, "connectionId": session as i64, "writeConflicts": {"$gt": 0}};
        let reply = self.admin.client().database("admin").run_command(waiting).await.map_err(step_error)?;
        Ok(reply.get_array("inprog").is_ok_and(|operations| !operations.is_empty()))
    }

    async fn close(&self) -> Result<(), StepError> {
        // The first try may only find out that a fault has cut the connection.
        if self.is_ours && self.admin.drop().await.is_err() {
            self.admin.drop().await.map_err(step_error)?;
        }
        Ok(())
    }
}

struct MongodbConnection {
    database: Database,
    idle: Option<IdleConnections>,
}

#[async_trait]
impl Connection for MongodbConnection {
    async fn run(&mut self, statement: Statement) -> Result<Reply, StepError> {
        let Statement::Command(command) = statement else { return Err(wrong_statement()) };
        let is_write = command::writes(&command);
        let is_query = !is_write && ["find", "aggregate"].contains(&command::name(&command).as_str());
        let Ok(Bson::Document(command)) = Bson::try_from(command) else {
            return Err(
                Failure::Rejected("a MongoDB command is an object in Extended JSON".to_owned()).into()
            );
        };
        // The driver's futures must run to their end, so a timeout drops only this handle.
        tokio::spawn(run(self.database.clone(), command, is_write, is_query)).await.map_err(Failure::from)?
    }

    fn release(self: Box<Self>) {
        if let Some(idle) = self.idle {
            idle.keep(std::future::ready(Some(self.database.client().clone())));
        }
    }
}

async fn run(
    database: Database,
    mut command: Document,
    is_write: bool,
    is_query: bool,
) -> Result<Reply, StepError> {
    // The driver leaves the URL's concerns and read preference out of raw commands.
    if let Some(concern) =
        database.write_concern().filter(|_| is_write && !command.contains_key("writeConcern"))
    {
        command.insert("writeConcern", bson::serialize_to_bson(concern).map_err(Failure::from)?);
    }
    let is_read = is_query || command.contains_key("count") || command.contains_key("distinct");
    if let Some(concern) = database.read_concern().filter(|_| is_read && !command.contains_key("readConcern"))
    {
        command.insert("readConcern", bson::serialize_to_bson(concern).map_err(Failure::from)?);
    }
    if is_query {
        let mut query = database.run_cursor_command(command);
        if let Some(preference) = database.selection_criteria() {
            query = query.selection_criteria(preference.clone());
        }
        let (mut cursor, mut reply) = (query.await.map_err(step_error)?, Reply::default());
        while let Some(row) = cursor.try_next().await.map_err(step_error)? {
            reply.add_row(to_json(Bson::Document(row)))?;
        }
        return Ok(Reply { matched: reply.rows.len() as u64, ..reply });
    }
    let concern = command.get_document("writeConcern").ok().and_then(|concern| concern.get("w"));
    let is_unacknowledged = concern.is_some_and(|w| to_json(w.clone()) == 0);
    let body = to_json(database.run_command(command).await.map_err(step_error)?.into());
    // A command can say `ok: 1` and still have failed.
    if let Some(error) = body.get("writeConcernError") {
        return Err(Failure::Unknown(format!("write concern error: {}", excerpt(&error.to_string()))).into());
    }
    let matched = body.get("lastErrorObject").unwrap_or(&body)["n"].as_u64().unwrap_or_default();
    if is_unacknowledged {
        return Err(Failure::Unknown(
            "with `w: 0` the server does not say what became of a write".to_owned(),
        )
        .into());
    }
    if let Some(error) = body["writeErrors"].get(0) {
        let error =
            coded(error["code"].as_i64().unwrap_or_default(), error["errmsg"].as_str().unwrap_or_default());
        return Err(if matched == 0 {
            error
        } else {
            Failure::Unknown(error.failure.message().to_owned()).into()
        });
    }
    let rows = body.get("value").filter(|value| value.is_object()).cloned().into_iter().collect();
    Ok(Reply { rows, matched, body, ..Reply::default() })
}

fn to_json(value: Bson) -> Value {
    match value {
        Bson::Document(fields) => fields.into_iter().map(|(name, value)| (name, to_json(value))).collect(),
        Bson::Array(items) => items.into_iter().map(to_json).collect(),
        Bson::DateTime(time) => {
            jiff::Timestamp::from_millisecond(time.timestamp_millis()).map(|time| iso(time, 6)).ok().into()
        }
        Bson::Decimal128(number) => super::sql::number(number),
        other => other.into_relaxed_extjson(),
    }
}

fn coded(code: i64, message: &str) -> StepError {
    let class = match code {
        // A write conflict.
        112 => Failure::Conflict,
        // Not the primary, a duplicate key, a failed validation.
        10107 | 11000 | 121 => Failure::NoEffect,
        // A command that does not parse, is not allowed, does not exist, or names a path that cannot be set.
        2 | 9 | 13 | 14 | 28 | 40 | 52 | 56 | 59 | 66 | 40414 | 40415 => Failure::Rejected,
        _ => Failure::Unknown,
    };
    StepError {
        failure: class(format!("error {code}: {}", excerpt(message))),
        code: Some(code.to_string()),
        is_duplicate_key: code == 11000,
    }
}

fn step_error(error: Error) -> StepError {
    let message = || excerpt(&error.kind.to_string());
    match &*error.kind {
        _ if error.contains_label("NoWritesPerformed") => Failure::NoEffect(message()).into(),
        ErrorKind::Command(cause) => coded(cause.code.into(), &cause.message),
        ErrorKind::ServerSelection { .. } | ErrorKind::Authentication { .. } => {
            Failure::Rejected(message()).into()
        }
        _ => Failure::Unknown(message()).into(),
    }
}
