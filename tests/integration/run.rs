//! `lostwrite run` on embedded SQLite.

use std::collections::HashSet;
use std::process::Stdio;

use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Folder, Ran, cells, eventually, json_lines};

const ONE_CELL: &str = "run --guard per-key-timestamp --workload overlapping";

fn history(folder: &Folder) -> Vec<Value> {
    json_lines(&folder.read(folder.saved(&folder.cells()[0]["history"])))
}

#[test]
fn the_key_set_hash_loses_a_write_and_the_run_says_which() {
    let folder = Folder::new();
    folder
        .run("run --guard keyset-md5 --workload overlapping")
        .exits(1)
        .says("with a newer timestamp and was acknowledged")
        .says("lostwrite replay");
    let cell = &folder.cells()[0];
    assert_eq!((&cell["verdict"], &cell["expected"]), (&"fail".into(), &"pass".into()));
    assert_eq!(cell["counterexamples"][0]["writes"], 2);

    let checked = folder.run(&format!("check --json {}", folder.saved(&cell["history"]))).exits(1);
    assert_eq!(cells(&checked.stdout)[0]["violating_docs"], cell["violating_docs"]);
}

#[test]
fn a_pass_shows_its_evidence_and_its_cost() {
    let cell = &cells(&Folder::new().run(&format!("{ONE_CELL} --json")).exits(0).stdout)[0];
    assert_eq!(cell["evidence"]["acknowledged_writes"], 240);
    assert!(cell["evidence"]["late_arrivals"].as_u64() > Some(0));
    assert!(cell["cost"]["goodput"].as_f64() > Some(0.0));
}

#[test]
fn documents_of_a_thousand_keys_get_a_verdict() {
    let folder = Folder::new();
    folder.write("wide.toml", "documents = 16\nkeys = 1000\ndeletes = 0.1\nneeds = []");
    folder.run("run --guard per-key-timestamp --workload wide.toml --seed 1").exits(0);
    assert_eq!(folder.cells()[0]["evidence"]["acknowledged_writes"], 64);
    folder.run("run --guard keyset-md5 --workload wide.toml --seed 1").exits(1);
    assert_eq!(folder.cells()[0]["counterexamples"][0]["writes"], 2);
}

#[test]
fn too_little_is_inconclusive() {
    let folder = Folder::new();
    folder.write("refuses.toml", "extends = 'unguarded'\n[[write]]\nrun = 'SELECT 1'\nretry_if = 'true'");
    folder.run("run --guard refuses.toml --workload disjoint").exits(3).says("no acknowledged write");
    folder.run("explore --guard refuses.toml").exits(3);
    folder.run(&format!("{ONE_CELL} --clients 1")).exits(3).says("in flight together");
}

#[test]
fn slips_in_a_guard_file_are_shown_by_line() {
    let folder = Folder::new();
    for (step, hint) in [
        ("rn = 'SELECT 1'", "did you mean `run`"),
        ("run = 'SELECT {{ pacth }}'", "did you mean `patch`"),
        ("run = \"SELECT '{{ id }}'\"", "drop the quotes"),
        ("run = '{% set a %}{{ id }}{% endset %}SELECT {{ a }}'", "captured"),
        ("run = 'SELECT {{ id | jsno }}'", "jsno"),
        ("run = 'SELECT {% if id %}'", "syntax error"),
    ] {
        folder.write("mine.toml", &format!("extends = 'unguarded'\n\n[[write]]\n{step}\n"));
        folder.run("run --guard mine.toml").exits(2).says("mine.toml, line 4").says(hint);
    }
    folder.run("run --guard keyset-md6").exits(2).says("did you mean `keyset-md5`");
    folder.run("run --guard version-counter --param atempts=2").exits(2).says("did you mean `attempts`");
}

#[test]
fn a_closed_port_is_exit_4_and_its_password_is_nowhere() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for scheme in ["postgres", "mysql", "mongodb"] {
        let folder = Folder::new();
        let ran = folder
            .run(&format!("run --db {scheme}://app:s3cr%40t@127.0.0.1:{port}/app"))
            .exits(4)
            .says(&port.to_string());
        let files = ["summary.json", "report.html", "junit.xml", "summary.md"]
            .map(|name| folder.read(format!("reports/latest/{name}")));
        assert!(files.iter().chain([&ran.stdout, &ran.stderr]).all(|text| !text.contains("s3cr")));
    }
}

#[test]
fn a_seed_fixes_the_plan_and_ids_are_never_reused() {
    let folder = Folder::new();
    let sent = |seed: u32| {
        folder.run(&format!("{ONE_CELL} --seed {seed}")).exits(0);
        let writes = history(&folder)
            .into_iter()
            .filter(|line| line["type"] == "invoke" && line["f"] == "write")
            .collect_vec();
        let plan = writes.iter().map(|line| {
            format!("{} {} {}", line["process"], line["ts"].as_i64().unwrap() % 1_000_000, line["value"])
        });
        (
            plan.sorted().collect_vec(),
            writes.iter().map(|line| line["doc"].to_string()).collect::<HashSet<_>>(),
        )
    };
    let (first, again, other) = (sent(5), sent(5), sent(6));
    assert_eq!(first.0, again.0);
    assert_ne!(first.0, other.0);
    assert!(first.1.is_disjoint(&again.1));
}

#[test]
fn all_of_256_clients_take_part() {
    let folder = Folder::new();
    folder.run(&format!("{ONE_CELL} --clients 256")).exits(0);
    assert_eq!(history(&folder).iter().filter_map(|line| line["process"].as_u64()).unique().count(), 256);
}

#[test]
fn the_conflict_policy_decides_what_follows_a_conflict() {
    let folder = Folder::new();
    let writes = |params: &str| {
        folder.run(&format!("run --guard version-counter --seed 1 {params}")).exits(0);
        let cell = &folder.cells()[0];
        let count = |name: &str| cell["evidence"][name].as_u64().unwrap();
        let most_attempts =
            cell["cost"]["attempts"].as_object().unwrap().keys().map(|key| key.parse::<u32>().unwrap()).max();
        (count("acknowledged_writes"), count("failed_writes"), most_attempts.unwrap())
    };
    assert!(matches!(writes("--param on_conflict=report"), (ok, failed @ 1.., 1) if ok + failed == 794));
    assert!(matches!(writes("--param on_conflict=stop"), (ok, failed @ 1.., 1) if ok + failed < 794));
    assert!(matches!(writes("--param attempts=2"), (_, _, 2)));
    assert!(matches!(
        writes("--param attempts=unlimited --param backoff=1ms --param jitter=true"),
        (794, 0, 2..)
    ));
}

#[test]
fn an_allowed_anomaly_is_counted_but_does_not_fail() {
    let folder = Folder::new();
    folder.run("run --guard timestamp-counter --allow missed-conflict").exits(0);
    assert!(folder.cells()[0]["anomalies"]["missed-conflict"].as_u64() > Some(0));
    folder.run("run --guard unguarded --workload same-keys --allow stale-read --allow torn-read").exits(1);
}

/// Signals a long run once it has recorded some late writes.
fn signal_a_long_run(folder: &Folder, signal: Signal) -> Ran {
    folder.write("long.toml", "extends = 'same-keys'\ndocuments = 30000");
    let mut command = folder.command("run --guard read-merge-write --workload long.toml --out out");
    // A killed run cannot remove its SQLite file.
    let child =
        command.env("TMPDIR", folder.path()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| folder.join("out/cells/1/history.jsonl").metadata().is_ok_and(|file| file.len() > 100_000));
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn ctrl_c_still_checks_and_reports() {
    let folder = Folder::new();
    signal_a_long_run(&folder, Signal::SIGINT).exits(1).says("stale-value");
    assert!(folder.read("out/summary.json").contains(r#""interrupted":true"#));
}

#[test]
fn a_second_ctrl_c_does_not_wait_for_a_service_to_stop() {
    let guard = r#"write = { method = "PUT", url = "/{{ id }}", body = "{{ patch }}" }
        read = { url = "/{{ id }}", document = "body" }
        service.timeout = "2s"
        service.start = "trap 'touch stopping' TERM; touch up; while [ -e up ]; do sleep 0.1; done; touch ended""#;
    for command in ["run", "explore"] {
        let folder = Folder::new();
        let mut command = folder.write("guard.toml", guard).command(&format!("{command} --guard guard.toml"));
        command.env("TMPDIR", folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        for stage in ["up", "stopping"] {
            eventually(|| folder.join(stage).exists());
            kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
        }
        assert_eq!(child.wait().unwrap().code(), Some(130));
        // Had lostwrite waited, it would have killed the service by now.
        std::fs::remove_file(folder.join("up")).unwrap();
        eventually(|| folder.join("ended").exists());
    }
}

#[test]
fn a_killed_run_leaves_a_history_that_can_be_checked() {
    let folder = Folder::new();
    assert_eq!(signal_a_long_run(&folder, Signal::SIGKILL).code, None);
    folder.run("check out/cells/1/history.jsonl").exits(1);
}

#[test]
fn an_earlier_run_is_never_overwritten() {
    let folder = Folder::new();
    folder.run(&format!("{ONE_CELL} --out out")).exits(0);
    let before = folder.read("out/summary.json");
    folder.run(&format!("{ONE_CELL} --out out")).exits(2);
    assert_eq!(folder.read("out/summary.json"), before);
}
