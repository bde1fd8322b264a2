//! Measures the driver, recording to disk, against pgbench and against bare loops on the same crates.
//!
//!     cargo bench --bench drive [-- postgres mysql mongodb sqlite]
//!
//! Both sides send the same statement from 16 clients, each to a row of its own.

mod bare;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use lostwrite::database::Database;
use lostwrite::server::{Request, Server, client_program};
use serde_json::Value;

const CLIENTS: usize = 16;
const PAIRS: usize = 7;

const TABLE: &str =
    "CREATE TABLE bench (id BIGINT PRIMARY KEY, v BIGINT, ts BIGINT NOT NULL, n BIGINT DEFAULT 0)";

/// Raising `n` changes the row every time. Otherwise lostwrite would gain from its late writes, which change nothing.
const UPDATE: &str = "UPDATE bench SET n = n + 1, v = CASE WHEN ts < :ts THEN :v ELSE v END, ts = CASE WHEN ts < :ts THEN :ts ELSE ts END WHERE id = :id";

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    println!(
        "Writes a second, {CLIENTS} clients. The ratio is the median of {PAIRS} pairs of runs; the target is 0.9x."
    );
    for database in Database::ALL
        .into_iter()
        .filter(|database| wanted.is_empty() || wanted.contains(&database.to_string()))
    {
        let server = match database {
            Database::Sqlite => None,
            _ => Some(Server::start(&Request::new(database, None), &|message| eprintln!("{message}")).await?),
        };
        let url = server.as_ref().map_or_else(|| "sqlite".to_owned(), Server::url);
        let writes = if database == Database::Mongodb { 1_500 } else { 6_000 };
        let mut pairs = Vec::new();
        for _ in 0..PAIRS {
            let theirs = match database {
                Database::Postgres => pgbench(&url, writes, folder.path()).await?,
                Database::Mysql => bare::mysql(&url, writes).await?,
                Database::Mongodb => bare::mongodb(&url, writes).await?,
                Database::Sqlite => bare::sqlite(writes).await?,
            };
            pairs.push((lostwrite(&url, writes, folder.path())?, theirs));
        }
        pairs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let ratio = |index: usize| pairs[index].0 / pairs[index].1;
        let (ours, theirs) = pairs[PAIRS / 2];
        let peer = if database == Database::Postgres { "pgbench" } else { "bare loop" };
        println!(
            "  {:<9} lostwrite {ours:>7.0}   {peer:<9} {theirs:>7.0}   {:.2}x  (from {:.2}x to {:.2}x)",
            database.to_string(),
            ours / theirs,
            ratio(0),
            ratio(PAIRS - 1)
        );
    }
    first_verdict(folder.path())
}

fn lostwrite(db: &str, writes: usize, folder: &Path) -> Result<f64> {
    let update = UPDATE.replace(":ts", "{{ ts }}").replace(":v", "{{ patch.v }}").replace(":id", "{{ id }}");
    let command = bare::command("{{ id }}".into(), "{{ ts }}".into(), "{{ patch.v }}".into());
    let command = serde_json::to_string(&command)?.replace("\"{{", "{{").replace("}}\"", "}}");
    let guard = format!(
        r#"id = "integer"
        properties.v = "integer"
        setup.run.sql = "{TABLE}"
        create.run.sql = "INSERT INTO bench (id, v, ts) VALUES ({{{{ id }}}}, NULL, 0)"
        create.run.mongodb = '{{"insert": "bench", "documents": [{{"_id": {{{{ id }}}} }}]}}'
        write.run.sql = "{update}"
        write.run.mongodb = '{command}'
        read.run.sql = "SELECT v FROM bench WHERE id = {{{{ id }}}}"
        read.run.mongodb = '{{"find": "bench", "filter": {{"_id": {{{{ id }}}} }}, "projection": {{"_id": 0, "v": 1}} }}'
        read.document = 'row'"#
    );
    std::fs::write(folder.join("guard.toml"), guard)?;
    let workload = format!(
        "documents = {CLIENTS}\nwrites = {writes}\nteam = 1\nkey_sets = 'all'\nwrite_share = 1.0\npauses = false"
    );
    std::fs::write(folder.join("load.toml"), workload)?;
    let summary = run(folder, &["--db", db, "--guard", "guard.toml", "--workload", "load.toml"], 0)?;
    summary["cells"][0]["cost"]["goodput"].as_f64().context("the summary has no goodput")
}

fn run(folder: &Path, arguments: &[&str], exit: i32) -> Result<Value> {
    let output = Command::new(env!("CARGO_BIN_EXE_lostwrite"))
        .args(["run", "--json"])
        .args(arguments)
        .current_dir(folder)
        .output()?;
    ensure!(
        output.status.code() == Some(exit),
        "lostwrite: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

async fn pgbench(url: &str, writes: usize, folder: &Path) -> Result<f64> {
    let output = async |name: &str, arguments: &[&str]| {
        let output = Command::new(client_program(Database::Postgres, name, &|_| {}).await?)
            .args(arguments)
            .arg(url)
            .current_dir(folder)
            .output()?;
        ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    let setup = format!(
        "DROP TABLE IF EXISTS bench; {TABLE}; INSERT INTO bench (id, v, ts) SELECT n, NULL, 0 FROM generate_series(0, {CLIENTS} - 1) n"
    );
    output("psql", &["-X", "-c", &setup]).await?;
    std::fs::write(
        folder.join("update.sql"),
        format!("\\set ts :ts + 1\n\\set v :ts\n{};\n", UPDATE.replace(":id", ":client_id")),
    )?;
    let (clients, writes) = (CLIENTS.to_string(), writes.to_string());
    let printed = output(
        "pgbench",
        &[
            "-n",
            "-M",
            "prepared",
            "-c",
            &clients,
            "-j",
            &clients,
            "-t",
            &writes,
            "-D",
            "ts=0",
            "-f",
            "update.sql",
        ],
    )
    .await?;
    let rate = printed.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
    rate.context("pgbench printed no rate")
}

fn first_verdict(folder: &Path) -> Result<()> {
    let mut seconds = Vec::new();
    for _ in 0..PAIRS {
        let started = std::time::Instant::now();
        let summary = run(folder, &["--guard", "keyset-md5", "--workload", "overlapping"], 1)?;
        seconds.push(started.elapsed().as_secs_f64());
        ensure!(summary["cells"][0]["counterexamples"][0]["writes"] == 2, "there is no counterexample");
    }
    seconds.sort_by(f64::total_cmp);
    println!("From start to counterexample and report: {:.2} s; the target is 1 s.", seconds[PAIRS / 2]);
    Ok(())
}
