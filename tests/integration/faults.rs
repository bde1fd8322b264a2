//! Faults, from the command line and in suites.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use lostwrite::internal::{Database, Request, Server};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Folder, Ran, eventually, json_lines};

const SAFE_CELL: &str = "--guard per-key-timestamp --workload overlapping";
const REQUEST_FAULTS: &str = "--fault delay:by=2ms --fault duplicate --fault drop-reply --fault cut";

fn history(folder: &Folder) -> Vec<Value> {
    json_lines(&folder.read("reports/latest/cells/1/history.jsonl"))
}

fn anomalies(cell: &Value) -> Vec<&str> {
    cell["anomalies"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_retry_after_a_lost_reply_adds_twice_unless_the_guard_is_idempotent() {
    let folder = Folder::new();
    folder.run("run faults --db sqlite --seed 1").exits(0);
    let cells = folder.cells();
    assert_eq!(
        (&cells[0]["guard"], anomalies(&cells[0])),
        (&json!("version-counter"), vec!["duplicate-update"])
    );
    assert_eq!((&cells[1]["guard"], &cells[1]["verdict"]), (&json!("idempotent-counter"), &json!("pass")));
    for cell in cells {
        assert_eq!(cell["faults"], json!(["drop-reply"]));
        assert!(cell["fault_effects"]["drop-reply"].as_u64().unwrap() > 0);
        assert_eq!(cell["timeline"]["faults"][0]["kind"], "drop-reply");
    }
}

#[test]
fn without_retries_a_lost_reply_is_unknown_and_no_violation() {
    let folder = Folder::new();
    folder.run("run --guard version-counter --fault drop-reply --seed 1").exits(0);
    let lost: Vec<_> =
        history(&folder).into_iter().filter(|line| line["error"] == "fault: the reply was dropped").collect();
    assert_eq!(json!(lost.len()), folder.cells()[0]["fault_effects"]["drop-reply"]);
    assert!(lost.iter().all(|line| line["type"] == "info"));
}

#[test]
fn a_duplicate_delivery_doubles_an_add() {
    let folder = Folder::new();
    folder.run("run --guard version-counter --fault duplicate --seed 1").exits(1);
    assert_eq!(anomalies(&folder.cells()[0]), ["duplicate-update"]);
}

#[test]
fn an_add_lands_at_most_three_times() {
    // A fourth copy would read as a lost add and a phantom one.
    let folder = Folder::new();
    let all_at_once = "--fault duplicate:rate=1 --fault drop-reply:rate=0.7 --param retry_unknown=true";
    folder.run(&format!("run --guard version-counter --seed 1 {all_at_once}")).exits(1);
    assert_eq!(anomalies(&folder.cells()[0]), ["duplicate-update"]);
}

#[test]
fn the_correct_guards_survive_every_request_fault() {
    let folder = Folder::new();
    let guards = "--guard per-key-timestamp --guard row-lock --guard idempotent-counter";
    let workloads = "--workload overlapping --workload counter";
    folder
        .run(&format!("run {guards} {workloads} {REQUEST_FAULTS} --param retry_unknown=true --seed 1"))
        .exits(0);
    for cell in folder.cells() {
        let effects = cell["fault_effects"].as_object().unwrap();
        assert_eq!(effects.values().filter(|count| **count != 0).count(), 4, "{effects:?}");
    }
}

#[test]
fn a_cut_falls_between_steps_and_shows_a_missing_transaction() {
    let folder = Folder::new();
    folder.write("torn.toml", "extends = 'idempotent-counter'\nbegin.mysql = 'BEGIN'\n");
    folder.run("run --guard torn.toml --fault cut:rate=0.3 --seed 1").exits(1).says("duplicate-update");
}

#[test]
fn a_fault_that_never_took_effect_is_no_pass() {
    let folder = Folder::new();
    folder.run(&format!("run {SAFE_CELL} --fault cut:rate=1e-12")).exits(3).says("never took effect");
    folder.write(
        "suite.toml",
        &commands_suite("break = 'echo no such container; exit 1', heal = 'touch healed'"),
    );
    folder.run("run suite.toml").exits(3).says("never took effect").says("no such container");
    assert!(folder.join("healed").exists());
    folder.write("suite.toml", &commands_suite("break = 'true', heal = 'true', confirm = 'false'"));
    folder.run("run suite.toml").exits(3).says("the confirm command ended");
}

#[test]
fn a_fault_that_cannot_apply_is_an_error_or_a_note() {
    let folder = Folder::new();
    folder.run(&format!("run {SAFE_CELL} --fault reset")).exits(2).says("SQLite is embedded");
    folder
        .run(&format!("run {SAFE_CELL} --fault kill --db postgres://127.0.0.1:1/x"))
        .exits(2)
        .says("--break and --heal");
    folder.run(&format!("run {SAFE_CELL} --fault kil")).exits(2).says("did you mean `kill`?");
    let group = "[[cells]]\nguards = 'per-key-timestamp'\nworkloads = 'disjoint'\n";
    folder.write("suite.toml", &format!("{group}{group}faults = 'pause'\n"));
    folder.run("run suite.toml").exits(2).says("embedded");
    folder.run("run suite.toml --db sqlite").exits(0).says("the fault pause cannot apply");
    assert_eq!(folder.cells().len(), 1);
    folder.write("suite.toml", &format!("{group}faults = ['cut', 'pause:four=1s']\n"));
    folder.run("run suite.toml").exits(2).says("line 4").says("no option `four`");
}

fn commands_suite(commands: &str) -> String {
    let cell = "[[cells]]\nguards = 'per-key-timestamp'\nworkloads = 'overlapping'";
    format!("{cell}\nfaults = {{ name = 'outage', every = '10ms', times = 1, {commands} }}\n")
}

#[test]
fn commands_run_in_the_suites_folder_and_are_events_in_the_history() {
    let folder = Folder::new();
    let commands = "break = 'echo broken >> state', confirm = 'test -e state', heal = 'echo healed >> state', for = '10ms'";
    folder.write("stack/suite.toml", &commands_suite(commands));
    folder.run("run stack/suite.toml").exits(0);
    assert_eq!(folder.read("stack/state"), "broken\nhealed\n");
    let history = history(&folder);
    let events = history
        .iter()
        .filter(|line| line["type"] == "fault")
        .map(|line| json!([line["kind"], line["active"]]));
    assert_eq!(events.collect::<Value>(), json!([["outage", true], ["outage", false]]));
}

#[test]
fn a_heal_that_fails_is_reported() {
    let folder = Folder::new();
    folder.write(
        "suite.toml",
        &commands_suite("break = 'true', heal = 'echo still paused; false', for = '10ms'"),
    );
    folder.run("run suite.toml").exits(4).says("may still be broken").says("still paused");
}

#[test]
fn healing_runs_once_however_the_run_is_ended() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let folder = Folder::new();
        folder.write(
            "suite.toml",
            &commands_suite("break = 'touch broken', heal = 'echo healed >> state', for = '1h'"),
        );
        let mut command = folder.command("run suite.toml");
        let run = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually(|| folder.join("broken").exists());
        killpg(Pid::from_raw(run.id().cast_signed()), signal).unwrap();
        assert_ne!(Ran::from(run.wait_with_output().unwrap()).code, Some(0));
        eventually(|| std::fs::read_to_string(folder.join("state")).is_ok_and(|state| state == "healed\n"));
    }
}

#[test]
#[ignore = "needs PostgreSQL, MySQL and MongoDB, or micromamba"]
fn the_faults_suite_shows_both_sides_of_each_pair() {
    let folder = Folder::new();
    folder.run("run faults --db postgres --db mysql --db mongodb").exits(0);
    let count = |verdict: &str| folder.cells().iter().filter(|cell| cell["verdict"] == verdict).count();
    assert_eq!((count("fail"), count("pass")), (8, 8));
}

#[test]
#[ignore = "needs PostgreSQL, MySQL and MongoDB, or micromamba"]
fn with_no_settings_given_a_correct_guard_survives_every_fault() {
    let once =
        |kinds: &[&str]| kinds.iter().map(|kind| format!(" --fault {kind}:times=1")).collect::<String>();
    let outages = once(&["latency", "reset", "black-hole", "kill", "pause"]);
    let folder = Folder::new();
    folder.run(&format!("run --db postgres --db mysql {SAFE_CELL} {REQUEST_FAULTS} {outages}")).exits(0);
    folder
        .run(&format!(
            "run --db mongodb {SAFE_CELL} {REQUEST_FAULTS} {outages} {}",
            once(&["partition", "lag"])
        ))
        .exits(0);
}

/// The fault has its default options, under which one long outage would use up every retry.
fn doubles_only_a_plain_add(database: &str, fault: &str) {
    let folder = Folder::new();
    folder.write("few.toml", "extends = 'counter'\ndocuments = 24\nbursts = 0");
    let options = format!("--db '{database}' --fault {fault} --param retry_unknown=true");
    folder.run(&format!("run --guard version-counter --guard idempotent-counter {options}")).exits(1);
    let cells = folder.cells();
    assert_eq!(anomalies(&cells[0]), ["duplicate-update"], "{fault}");
    assert_eq!(cells[1]["verdict"], "pass", "{fault}");
}

#[test]
#[ignore = "needs MongoDB, or micromamba"]
fn a_paused_server_doubles_an_add() {
    doubles_only_a_plain_add("mongodb", "pause");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, or micromamba"]
async fn on_the_users_own_server_a_real_lost_reply_doubles_an_add() {
    let server = Server::start(&Request::new(Database::Postgres, None), &|_| {}).await.unwrap();
    for fault in ["reset", "black-hole"] {
        doubles_only_a_plain_add(&server.url(), fault);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, or micromamba"]
async fn a_password_that_a_command_echoes_is_not_kept() {
    let server = Server::start(&Request::new(Database::Postgres, None), &|_| {}).await.unwrap();
    let folder = Folder::new();
    let password = url::Url::parse(&server.url()).unwrap().password().unwrap().to_owned();
    let mut echoing = folder
        .command(&format!("run {SAFE_CELL} --db env:URL --break 'echo $URL' --heal true --confirm true"));
    Ran::from(echoing.env("URL", server.url()).output().unwrap()).exits(0);
    let log = folder.read("reports/latest/cells/1/faults.log");
    assert!(log.contains("postgres://") && !log.contains(&password), "{log}");
}

#[test]
#[ignore = "needs PostgreSQL and MongoDB, or micromamba"]
fn a_crash_or_a_failover_doubles_an_add() {
    doubles_only_a_plain_add("postgres", "kill:times=1 --workload few.toml");
    doubles_only_a_plain_add("mongodb", "partition:times=1 --workload few.toml");
}
