//! Measures the driver, recording to disk, against pgbench and against bare loops on the same crates.
//!
//!     cargo bench --bench drive [-- postgres mysql mongodb sqlite http exec]
//!
//! Both sides send the same statement from 16 clients, each to a row of its own.

mod bare;
#[expect(dead_code, reason = "only the tests look at headers")]
#[path = "../../tests/integration/mock.rs"]
mod mock;
mod services;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use lostwrite::internal::{Database, Request, Server, client_program};
use serde_json::Value;

const CLIENTS: usize = 16;
const PAIRS: usize = 15;
const WRITES: usize = 6_000;

const TABLE: &str =
    "CREATE TABLE bench (id BIGINT PRIMARY KEY, v BIGINT, ts BIGINT NOT NULL, n BIGINT DEFAULT 0)";

/// Raising `n` changes the row every time. Otherwise lostwrite would gain from its late writes, which change nothing.
const UPDATE: &str = "UPDATE bench SET n = n + 1, v = CASE WHEN ts < :ts THEN :v ELSE v END, ts = CASE WHEN ts < :ts THEN :ts ELSE ts END WHERE id = :id";

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if words == [services::PROGRAM] {
        return services::act_as_program();
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let wants = |part: &str| words.is_empty() || words.iter().any(|word| word == part);
    tokio::runtime::Runtime::new()?.block_on(measure(wants, folder.path()))?;
    first_verdict(folder.path())
}

async fn measure(wants: impl Fn(&str) -> bool, folder: &Path) -> Result<()> {
    println!(
        "Writes a second, {CLIENTS} clients. The ratio is the median of {PAIRS} pairs of runs; the target is 0.9x for databases."
    );
    std::fs::write(folder.join("guard.toml"), guard()?)?;
    for database in Database::ALL.iter().copied().filter(|database| wants(&database.to_string())) {
        let server = match database {
            Database::Sqlite => None,
            _ => Some(Server::start(&Request::new(database, None), &|message| eprintln!("{message}")).await?),
        };
        let url = server.as_ref().map_or_else(|| "sqlite".to_owned(), Server::url);
        let writes = if database == Database::Mongodb { 1_500 } else { WRITES };
        let theirs = async || match database {
            Database::Postgres => pgbench(&url, writes, folder).await,
            Database::Mysql => bare::mysql(&url, writes).await,
            Database::Mongodb => bare::mongodb(&url, writes).await,
            Database::Sqlite => bare::sqlite(writes).await,
        };
        let ours = || lostwrite(&["--db", &url, "--guard", "guard.toml"], writes, folder);
        race(&database.to_string(), ours, theirs).await?;
    }
    if wants("http") {
        let url = services::serve_http();
        std::fs::write(folder.join("http.toml"), format!("{}http.base_url = '{url}'", services::HTTP_GUARD))?;
        let ours = || lostwrite(&["--guard", "http.toml"], WRITES, folder);
        race("http", ours, async || bare::http(&url, WRITES).await).await?;
    }
    if wants("exec") {
        let program = shell_words::join([&std::env::current_exe()?.to_string_lossy(), services::PROGRAM]);
        let ours = || lostwrite(&["--exec", &program], WRITES, folder);
        race("exec", ours, async || bare::program(WRITES).await).await?;
    }
    Ok(())
}

async fn race(
    name: &str,
    ours: impl Fn() -> Result<f64>,
    theirs: impl AsyncFn() -> Result<f64>,
) -> Result<()> {
    let mut pairs = Vec::new();
    for _ in 0..PAIRS {
        let theirs = theirs().await?;
        pairs.push((ours()?, theirs));
    }
    pairs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let ratio = |index: usize| pairs[index].0 / pairs[index].1;
    let (ours, theirs) = pairs[PAIRS / 2];
    let peer = if name == "postgres" { "pgbench" } else { "bare loop" };
    println!(
        "  {name:<9} lostwrite {ours:>7.0}   {peer:<9} {theirs:>7.0}   {:.2}x  (from {:.2}x to {:.2}x)",
        ours / theirs,
        ratio(0),
        ratio(PAIRS - 1)
    );
    Ok(())
}

fn guard() -> Result<String> {
    let update = UPDATE.replace(":ts", "{{ ts }}").replace(":v", "{{ patch.v }}").replace(":id", "{{ id }}");
    let command = bare::command("{{ id }}".into(), "{{ ts }}".into(), "{{ patch.v }}".into());
    let command = serde_json::to_string(&command)?.replace("\"{{", "{{").replace("}}\"", "}}");
    Ok(format!(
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
    ))
}

fn lostwrite(target: &[&str], writes: usize, folder: &Path) -> Result<f64> {
    let workload = format!(
        "documents = {CLIENTS}\nwrites = {writes}\nteam = 1\nkey_sets = 'all'\nwrite_share = 1.0\npauses = false\nproperties.v = 'integer'"
    );
    std::fs::write(folder.join("load.toml"), workload)?;
    let summary = run(folder, &[target, &["--workload", "load.toml"]].concat(), 0)?;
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
