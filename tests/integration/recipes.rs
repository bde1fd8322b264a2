//! What the built-in guards do on each database: the same checks, on SQLite and on every server.

use std::io::Write;
use std::process::{Command, Stdio};

use itertools::Itertools;
use lostwrite::internal::{Database, Request, Server, Supervised, client_program};
use serde_json::Value;

use crate::support::{Folder, Ran, eventually};

/// The suite exits 0 only if every cell's verdict is the expected one.
fn the_default_suite_comes_out_as_expected(db: &str) {
    let folder = Folder::new();
    folder.run(&format!("run --db {db}")).exits(0);
    let cells = folder.cells();
    let failing = cells.iter().filter(|cell| cell["verdict"] == "fail").collect_vec();
    assert!(failing.len() >= 55 && cells.len() - failing.len() >= 40);
    for cell in failing {
        let writes = cell["counterexamples"][0]["writes"].as_u64();
        assert!(
            matches!(writes, Some(1..=3)),
            "{} under {} has a counterexample of {writes:?}",
            cell["guard"],
            cell["workload"]
        );
    }
}

/// Each counterexample's writes in the order that they arrived, as their keys and their rank by age.
fn explored(folder: &Folder, arguments: &str) -> Vec<String> {
    folder.run(&format!("explore {arguments}")).exits(1);
    let outline = |entry: &Value| {
        let operations = entry["story"]["anomaly"]["operations"].as_array().unwrap();
        let keys = |op: &Value| {
            lostwrite::internal::leaves(&op["value"])
                .iter()
                .map(|leaf| leaf.parts.join("."))
                .sorted()
                .join(",")
        };
        operations
            .iter()
            .filter(|op| op["f"] == "write")
            .map(|op| format!("{}{{{}}}", op["label"].as_str().unwrap(), keys(op)))
            .join(" ")
    };
    folder.cells()[0]["counterexamples"].as_array().unwrap().iter().map(outline).collect()
}

fn exploring_finds_each_defect(db: &str) {
    let folder = Folder::new();
    let found = explored(&folder, &format!("--db {db} --guard keyset-md5"));
    for defect in ["B{x,y} A{x}", "B{x} C{y} A{x}", "B{in.hum,out.temp} A{in.temp,out.hum}"] {
        assert!(found.contains(&defect.to_owned()), "no {defect} in {found:?}");
    }
    explored(&folder, &format!("--db {db} --guard check-then-write --writes 2"));
    let entries = folder.cells()[0]["counterexamples"].clone();
    let race = entries.as_array().unwrap().iter().find(|entry| entry["kind"] == "stale-value");
    let file = folder.saved(&race.unwrap()["file"]);
    assert!(folder.read(&file).contains(r#""step""#));
    folder.run(&format!("replay {file} --db {db}")).exits(1);
    folder.run(&format!("replay {file} --db {db} --guard version-merge")).exits(0);
    folder.run(&format!("explore --db {db} --guard timestamp-counter")).exits(1).says("missed-conflict");
}

fn exploring_passes_the_fixes(db: &str) {
    let folder = Folder::new();
    // MongoDB has no row locks.
    let lock = |guard| if db == "mongodb" { String::new() } else { format!("--guard {guard}") };
    folder
        .run(&format!(
            "explore --db {db} --guard per-key-timestamp --guard version-merge {} --writes 2",
            lock("row-lock")
        ))
        .exits(0);
    folder
        .run(&format!("explore --db {db} --guard version-counter {}", lock("locked-counter")))
        .exits(0)
        .says("3 of 3 cases");
}

/// The script for a late write of text that is full of quotes.
fn script_of_a_late_write(folder: &Folder, db: &str) -> String {
    let values = r#"["old it's a \\ \"$b\" -- 温度;", "new ';\\"]"#;
    folder.write("quotes.toml", &format!("extends = 'same-keys'\nproperties.note = {values}"));
    folder.run(&format!("run --db {db} --guard unguarded --workload quotes.toml")).exits(1);
    folder.read(folder.saved(&folder.cells()[0]["counterexamples"][0]["script"]))
}

fn the_script_shows_the_wrong_value(db: &str, shell: &mut Command) {
    let folder = Folder::new();
    let script = script_of_a_late_write(&folder, db);
    let mut child = shell
        .current_dir(folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let printed = Ran::from(child.wait_with_output().unwrap()).exits(0).stdout;
    let anomaly = &folder.cells()[0]["counterexamples"][0]["story"]["anomaly"];
    let start = |value: &Value| value.as_str().unwrap()[..4].to_owned();
    let shown = printed.lines().rfind(|line| line.contains("note")).unwrap_or_default();
    assert!(
        shown.contains(&start(&anomaly["found"])) && !shown.contains(&start(&anomaly["expected"])),
        "{script}\n{printed}"
    );
    if db != "mongodb" {
        assert_eq!(serde_json::from_str::<Value>(shown).unwrap()["note"], anomaly["found"]);
    }
}

macro_rules! on_each_database {
    ($($check:ident),*) => {$(
        mod $check {
            #[test]
            fn sqlite() {
                super::$check("sqlite");
            }

            #[test]
            #[ignore = "needs a PostgreSQL server"]
            fn postgres() {
                super::$check("postgres");
            }

            #[test]
            #[ignore = "needs a MySQL server"]
            fn mysql() {
                super::$check("mysql");
            }

            #[test]
            #[ignore = "needs a MongoDB server"]
            fn mongodb() {
                super::$check("mongodb");
            }
        }
    )*};
}

on_each_database!(
    the_default_suite_comes_out_as_expected,
    exploring_finds_each_defect,
    exploring_passes_the_fixes
);

async fn start(database: Database, client: &str) -> (Server, Command) {
    let server = Server::start(&Request::new(database, None), &|_| {}).await.unwrap();
    (server, Command::new(client_program(database, client, &|_| {}).await.unwrap()))
}

#[test]
#[ignore = "needs the sqlite3 shell"]
fn a_script_runs_in_sqlite3() {
    the_script_shows_the_wrong_value("sqlite", Command::new("sqlite3").arg("-bail"));
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server"]
async fn a_script_runs_in_psql() {
    let (server, mut psql) = start(Database::Postgres, "psql").await;
    psql.args(["-X", "-A", "-t", "-v", "ON_ERROR_STOP=1", &server.url()]).env("PGCLIENTENCODING", "UTF8");
    the_script_shows_the_wrong_value("postgres", &mut psql);
}

#[tokio::test]
#[ignore = "needs a MySQL server"]
async fn a_script_runs_in_mysql() {
    let (server, mut mysql) = start(Database::Mysql, "mysql").await;
    let url = url::Url::parse(&server.url()).unwrap();
    mysql.args([
        "--no-defaults",
        "--raw",
        "-h",
        "127.0.0.1",
        "-u",
        url.username(),
        "-P",
        &url.port().unwrap().to_string(),
    ]);
    the_script_shows_the_wrong_value("mysql", mysql.env("MYSQL_PWD", url.password().unwrap_or_default()));
}

#[tokio::test]
#[ignore = "needs a MongoDB server and mongosh"]
async fn a_script_runs_in_mongosh() {
    let server = Server::start(&Request::new(Database::Mongodb, None), &|_| {}).await.unwrap();
    let run =
        r#"cat > script.js && HOME=$PWD mongosh --quiet "$0" --eval 'disableTelemetry()' --file script.js"#;
    the_script_shows_the_wrong_value("mongodb", Command::new("sh").args(["-c", run, &server.url()]));
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn holding_the_commit_finds_a_race_inside_one_statement() {
    let folder = Folder::new();
    folder.write("stale-subquery.toml", include_str!("../fixtures/stale-subquery.toml"));
    assert_eq!(explored(&folder, "--guard stale-subquery.toml --writes 2")[0], "B{x} A{x}");
    let entry = &folder.cells()[0]["counterexamples"][0];
    assert!(folder.read(folder.saved(&entry["script"])).contains("[connection 2]"));
    folder.run(&format!("replay {}", folder.saved(&entry["file"]))).exits(1).says("waits for a lock");
}

#[test]
#[ignore = "needs a MySQL server"]
fn deadlocks_are_explored_like_any_other_conflict() {
    // At this level both reads take a shared lock, so the two updates wait for each other.
    let folder = Folder::new();
    folder
        .run("explore --db mysql --guard version-counter --param isolation=serializable --writes 2")
        .exits(0);
    assert!(folder.read(folder.saved(&folder.cells()[0]["history"])).contains(r#""attempts":2"#));
}

#[test]
#[ignore = "needs MariaDB's server programs"]
fn the_built_in_guards_run_on_mariadb() {
    let folder = Folder::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let start = format!(
        r#"mkdir data && PATH=$PATH:/usr/sbin exec mariadbd --no-defaults --user="$(id -un)" --datadir="$PWD/data" --socket="$PWD/socket" \
           --bind-address=127.0.0.1 --port={port} --skip-grant-tables --innodb-flush-log-at-trx-commit=0"#
    );
    let mut server = Supervised::shell(&start, folder.path(), &folder.join("log")).unwrap();
    eventually(|| server.exited().is_some() || folder.read("log").contains("ready for connections"));
    assert!(server.exited().is_none(), "{}", folder.read("log"));
    let url = format!("mysql://root@127.0.0.1:{port}");
    the_default_suite_comes_out_as_expected(&url);
    exploring_passes_the_fixes(&url);
}
