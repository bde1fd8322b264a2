//! Verdicts on the services in `tests/services/`, against plain requests to them and against frontrun.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use lostwrite::internal::{Address, Database, Handover, Request, Server, Supervised};
use regex::Regex;
use reqwest::Method;

use crate::{LOSTWRITE, ROOT, median, row};

const PAIRS: usize = 3;
const PLAIN_READS: usize = 5_000;
const FRONTRUN_PATIENCE: Duration = Duration::from_secs(20);

/// With the Python that has the services' packages, and the settings that they are measured under.
fn command(program: &str) -> Result<Command> {
    let mut command = Command::new(program);
    command.env("PATH", format!("{ROOT}/target/orms/bin:{}", std::env::var("PATH")?));
    command.envs([("PLAIN", "1"), ("TWIN", "fixed"), ("NO_COLOR", "1"), ("PYTHONDONTWRITEBYTECODE", "1")]);
    Ok(command)
}

/// Gives what it logged.
fn lostwrite(folder: &Path, arguments: &[&str], exit: i32) -> Result<String> {
    let output = command(LOSTWRITE)?.args(arguments).current_dir(folder).output()?;
    ensure!(
        output.status.code() == Some(exit),
        "{}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stdout)
    );
    Ok(String::from_utf8(output.stderr)?)
}

fn explore_django(folder: &Path, verbosity: &str, how: &str, exit: i32) -> Result<String> {
    let (guard, how) = (format!("{ROOT}/tests/services/orms/django.toml"), format!("how={how}"));
    lostwrite(folder, &[verbosity, "explore", "--writes", "2", "--guard", &guard, "--param", &how], exit)
}

pub fn free_port() -> Result<u16> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub async fn until_listening(port: u16) -> Result<()> {
    for _ in 0..1_000 {
        if std::net::TcpStream::connect(("127.0.0.1", port)).is_ok() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    bail!("nothing listens on port {port}")
}

/// A service on a PostgreSQL of its own, with no proxy between them.
struct Direct {
    _process: Supervised,
    _server: Server,
    database: Handover,
    port: u16,
    client: reqwest::Client,
}

impl Direct {
    async fn start(script: &str, folder: &Path) -> Result<Self> {
        let server = Server::start(&Request::new(Database::Postgres, None), &|_| {}).await?;
        let address =
            Address { url: server.url(), throwaway: Some(Database::Postgres), ..Address::default() };
        let (database, port, mut python) = (Handover::new(&address).await?, free_port()?, command("python")?);
        python
            .arg(format!("{ROOT}/tests/services/{script}"))
            .envs(database.variables())
            .env("PORT", port.to_string());
        let process = Supervised::spawn(python, &folder.join("service.log"))?;
        until_listening(port).await?;
        let client = reqwest::Client::builder().no_proxy().build()?;
        Ok(Self { _process: process, _server: server, database, port, client })
    }

    async fn send(&self, method: Method, path: &str) -> Result<()> {
        let request = self.client.request(method, format!("http://127.0.0.1:{}{path}", self.port));
        request.send().await?.error_for_status()?.bytes().await?;
        Ok(())
    }
}

/// Each schedule is a new document, two adds and its reads. The baseline sends the same, one at a time.
pub async fn schedules(folder: &Path) -> Result<()> {
    println!("Ordered schedules of two requests to Django, against the same requests with no proxy");
    let direct = Direct::start("orms/django_app.py", folder).await?;
    let played = Regex::new(r"played a schedule writes=2 reads=(\d+) by_statement=true micros=(\d+)")?;
    for (how, exit) in [("save", 1), ("f", 0), ("for-update", 0)] {
        let mut pairs = Vec::new();
        for _ in 0..PAIRS {
            let (log, mut ours, mut count) = (explore_django(folder, "-vv", how, exit)?, 0.0, 0.0);
            let started = Instant::now();
            for (_, [reads, micros]) in played.captures_iter(&log).map(|found| found.extract()) {
                (ours, count) = (ours + micros.parse::<f64>()? / 1e3, count + 1.0);
                let item = format!("/items/{}", rand::random::<u64>());
                for path in [item.clone(), format!("{item}/{how}?by=1"), format!("{item}/{how}?by=4")] {
                    direct.send(Method::POST, &path).await?;
                }
                for _ in 0..reads.parse::<usize>()? {
                    direct.send(Method::GET, &item).await?;
                }
            }
            ensure!(count > 0.0, "no schedule was ordered");
            pairs.push((ours / count, started.elapsed().as_secs_f64() * 1e3 / count));
        }
        let (ours, plain) = median(pairs);
        row(
            &format!("{how}, {:.0} schedules a second", 1e3 / ours),
            ours,
            plain,
            "ms",
            "at most 1.5x, and 50 a second",
        );
    }
    Ok(())
}

pub async fn frontrun(folder: &Path) -> Result<()> {
    println!("A verdict on two requests to Django, start-up apart, against frontrun");
    let installed =
        command("pip")?.args(["install", "-q", "--disable-pip-version-check", "frontrun~=0.8.0"]).status()?;
    ensure!(installed.success(), "cannot install frontrun");
    let direct = Direct::start("orms/django_app.py", folder).await?;
    let span =
        Regex::new(r"(?s)([\d.]+)s +INFO the service is ready.*?([\d.]+)s +INFO cell 1 has its verdict")?;
    'ways: for (how, exit) in [("save", 1), ("f", 0), ("for-update", 0), ("mutex", 0)] {
        let mut pairs = Vec::new();
        for _ in 0..PAIRS {
            let log = explore_django(folder, "-v", how, exit)?;
            let (_, [ready, ended]) = span.captures(&log).context("the log has no verdict")?.extract();
            let ours = ended.parse::<f64>()? - ready.parse::<f64>()?;
            let (mut peer, said) = (command("frontrun")?, tempfile::NamedTempFile::new()?);
            peer.args(["python", &format!("{ROOT}/benches/verdicts/with_frontrun.py"), how]);
            peer.envs(direct.database.variables()).env("PYTHONPATH", format!("{ROOT}/tests/services/orms"));
            let mut peer = Supervised::spawn(peer, said.path())?;
            let ended = tokio::time::timeout(FRONTRUN_PATIENCE, peer.finish()).await;
            if !matches!(ended, Ok(Ok(()))) {
                let why = if ended.is_ok() { "ended in an error" } else { "did not finish in time" };
                println!("  {how}: {ours:.2} s; frontrun {why}");
                continue 'ways;
            }
            let said = std::fs::read_to_string(said.path())?;
            let (holds, theirs): (Option<bool>, f64) =
                serde_json::from_str(said.lines().last().unwrap_or_default())?;
            if holds != Some(exit == 0) {
                println!("  {how}: {ours:.2} s; frontrun did not give that verdict, in {theirs:.2} s");
                continue 'ways;
            }
            pairs.push((ours, theirs));
        }
        let (ours, theirs) = median(pairs);
        row(how, ours, theirs, "s", "at most 0.5x");
    }
    Ok(())
}

pub async fn shop(folder: &Path) -> Result<()> {
    println!("The fixed shop from start to report, against {PLAIN_READS} plain reads of it");
    let (direct, mut pairs) = (Direct::start("shop/shop.py", folder).await?, Vec::new());
    direct.send(Method::POST, "/profiles").await?;
    for _ in 0..PAIRS {
        let started = Instant::now();
        lostwrite(folder, &["run", &format!("{ROOT}/tests/services/shop/suite.toml")], 0)?;
        let (ours, started) = (started.elapsed().as_secs_f64(), Instant::now());
        for _ in 0..PLAIN_READS {
            direct.send(Method::GET, "/profiles/1").await?;
        }
        pairs.push((ours, started.elapsed().as_secs_f64()));
    }
    let (ours, plain) = median(pairs);
    row("15 resources", ours, plain, "s", "at most 1x");
    Ok(())
}
