//! The least that a client can do: one connection each, a fixed statement, and no record.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result};
use bson::{Bson, Document, doc};
use futures_util::future::try_join_all;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::{CLIENTS, TABLE, UPDATE, services};

/// Writes a second, once every client is ready.
async fn rate(clients: Vec<impl Future<Output = Result<()>> + Send + 'static>, writes: usize) -> Result<f64> {
    let started = Instant::now();
    try_join_all(clients.into_iter().map(tokio::spawn)).await?.into_iter().collect::<Result<()>>()?;
    Ok((CLIENTS * writes) as f64 / started.elapsed().as_secs_f64())
}

/// sqlx's types differ for each database, and a macro is shorter than their bounds.
macro_rules! sql_loop {
    ($options:expr, $writes:expr) => {{
        let update: &'static str = UPDATE.replace(":ts", "?").replace(":v", "?").replace(":id", "?").leak();
        $options.connect().await?.execute(TABLE).await?;
        let mut clients = Vec::new();
        for id in 0..CLIENTS as i64 {
            let mut connection = $options.connect().await?;
            connection
                .execute(AssertSqlSafe(format!("INSERT INTO bench (id, v, ts) VALUES ({id}, NULL, 0)")))
                .await?;
            clients.push(async move {
                for ts in 1..=$writes as i64 {
                    sqlx::query(update)
                        .bind(ts)
                        .bind(ts)
                        .bind(ts)
                        .bind(ts)
                        .bind(id)
                        .execute(&mut connection)
                        .await?;
                }
                Ok(())
            });
        }
        rate(clients, $writes).await
    }};
}

pub async fn mysql(url: &str, writes: usize) -> Result<f64> {
    let options = url.parse::<MySqlConnectOptions>()?.disable_statement_logging();
    options.connect().await?.execute("CREATE DATABASE bare").await?;
    let options = options.database("bare");
    let rate = sql_loop!(options, writes);
    // At once, as lostwrite does, or the server would purge its old rows during the other side's turn.
    options.connect().await?.execute("DROP DATABASE bare").await?;
    rate
}

pub async fn sqlite(writes: usize) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let options = SqliteConnectOptions::new().filename(folder.path().join("bare.db")).create_if_missing(true);
    let options =
        options.vfs("unix-excl").journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Off);
    let options = options.busy_timeout(std::time::Duration::from_secs(60)).disable_statement_logging();
    sql_loop!(options, writes)
}

pub fn command(id: Bson, ts: Bson, v: Bson) -> Document {
    let set = doc! {"n": {"$sum": ["$n", 1]}, "v": {"$cond": [{"$lt": ["$ts", &ts]}, v, "$v"]}, "ts": {"$max": ["$ts", ts]}};
    doc! {"update": "bench", "updates": [{"q": {"_id": id}, "u": [{"$set": set}]}]}
}

pub async fn mongodb(url: &str, writes: usize) -> Result<f64> {
    let database = mongodb::Client::with_uri_str(url).await?.database("bare");
    let mut clients = Vec::new();
    for id in 0..CLIENTS as i64 {
        let database = mongodb::Client::with_uri_str(url).await?.database("bare");
        database.run_command(doc! {"insert": "bench", "documents": [{"_id": id}]}).await?;
        clients.push(async move {
            for ts in 1..=writes as i64 {
                database.run_command(command(id.into(), ts.into(), ts.into())).await?;
            }
            Ok(())
        });
    }
    let rate = rate(clients, writes).await;
    database.drop().await?;
    rate
}

pub async fn http(url: &str, writes: usize) -> Result<f64> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let looping = |id| {
        let (client, url) = (client.clone(), format!("{url}/{id}"));
        async move {
            for ts in 1..=writes {
                let body = format!(r#"{{"ts": {ts}, "value": {{"v":{ts}}}}}"#);
                client.put(&url).body(body).send().await?.error_for_status()?.bytes().await?;
            }
            Ok(())
        }
    };
    rate((0..CLIENTS).map(looping).collect(), writes).await
}

pub async fn program(writes: usize) -> Result<f64> {
    let mut clients = Vec::new();
    for id in 0..CLIENTS {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        let mut child =
            command.arg(services::PROGRAM).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
        let mut replies = BufReader::new(output).lines();
        let mut write = async move |ts: usize| {
            let request = format!(
                r#"{{"type":"invoke","process":{id},"f":"write","doc":"d{id}","ts":{ts},"value":{{"v":{ts}}}}}"#
            );
            input.write_all((request + "\n").as_bytes()).await?;
            replies.next_line().await?.context("the program ended")
        };
        // Its start is not timed.
        write(0).await?;
        clients.push(async move {
            for ts in 1..=writes {
                write(ts).await?;
            }
            Ok(())
        });
    }
    rate(clients, writes).await
}
