//! Suite files, the time budget and shards.

use std::process::Stdio;

use itertools::Itertools;
use serde_json::Value;

use crate::support::{Folder, Ran, cells, eventually};

const KNOWN_BUG: &str = "
[[cells]]
guards = 'mine.toml'
workloads = ['disjoint', 'overlapping']

[[expect]]
guards = 'mine'
workloads = 'overlapping'
reason = 'Different key sets are never compared'
";

#[test]
fn an_expected_failure_must_fail_and_in_the_expected_way() {
    let folder = Folder::new();
    folder.write("ci/suite.toml", KNOWN_BUG).write("ci/mine.toml", "extends = 'keyset-md5'");
    folder.run("run ci/suite.toml").exits(0);
    assert_eq!(
        folder.cells().iter().map(|cell| cell["verdict"].as_str().unwrap().to_owned()).collect_vec(),
        ["pass", "fail"]
    );

    folder
        .write("ci/narrow.toml", &format!("{KNOWN_BUG}kinds = ['lost-key']"))
        .run("run ci/narrow.toml")
        .exits(1);
    folder
        .write("ci/mine.toml", "extends = 'per-key-timestamp'")
        .run("run ci/suite.toml")
        .exits(1)
        .says("should have failed");
}

#[test]
fn slips_in_a_suite_are_shown_by_line() {
    let folder = Folder::new();
    folder.write("mine.toml", "extends = 'keyset-md5'");
    for (right, wrong, line, hint) in [
        ("workloads = [", "worklods = [", 4, "did you mean `workloads`"),
        ("guards = 'mine'", "guards = 'mien'", 6, "did you mean `mine`"),
        ("'disjoint'", "'disjont'", 2, "did you mean `disjoint`"),
        ("[[cells]]", "format = 2\n[[cells]]", 2, "newer"),
    ] {
        folder.write("suite.toml", &KNOWN_BUG.replace(right, wrong));
        folder.run("run suite.toml").exits(2).says(&format!("suite.toml, line {line}")).says(hint);
    }
}

#[test]
fn a_saved_counterexample_is_replayed_first_against_the_suites_own_guard() {
    let folder = Folder::new();
    folder
        .write("mine.toml", "extends = 'keyset-md5'")
        .run("run --guard mine.toml --workload overlapping")
        .exits(1);
    folder.write("bug.json", &folder.read(folder.saved(&folder.cells()[0]["counterexamples"][0]["file"])));
    folder.write(
        "suite.toml",
        "replay = ['bug.json']\n[[cells]]\nguards = 'mine.toml'\nworkloads = 'disjoint'",
    );
    folder.run("run suite.toml").exits(1);
    assert_eq!(
        (&folder.cells()[0]["workload"], &folder.cells()[0]["verdict"]),
        (&"replay:bug".into(), &"fail".into())
    );
    folder.write("mine.toml", "extends = 'per-key-timestamp'").run("run suite.toml").exits(0);
}

#[test]
fn a_target_that_is_down_does_not_stop_the_others() {
    let folder = Folder::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    folder
        .run(&format!("run --guard row-lock --workload ties --db postgres://127.0.0.1:{port} --db sqlite"))
        .exits(4);
    let cells = folder.cells();
    assert_eq!((&cells[0]["verdict"], &cells[1]["verdict"]), (&"inconclusive".into(), &"pass".into()));
}

#[test]
fn the_time_budget_ends_a_run_on_a_hung_target() {
    // With this timeout, only the budget can end the run.
    Folder::new()
        .run("run --exec 'sleep 9999' --param timeout=1day --duration 1s")
        .exits(3)
        .says("time ran out");
}

#[test]
fn a_long_run_goes_in_rounds_and_keeps_few_histories() {
    let folder = Folder::new();
    folder.write("tiny.toml", "extends = 'same-keys'\ndocuments = 8");
    folder
        .run("run --guard unguarded --guard row-lock --workload tiny.toml --clients 4 --duration 10s")
        .exits(1);
    for (cell, most_kept) in folder.cells().iter().zip([4, 1]) {
        let rounds = cell["rounds"].as_u64().unwrap() as usize;
        assert!(rounds > 1);
        let files =
            std::fs::read_dir(folder.join(format!("reports/latest/cells/{}", cell["number"]))).unwrap();
        assert_eq!(
            files.filter(|file| file.as_ref().unwrap().path().extension().unwrap() == "jsonl").count(),
            rounds.min(most_kept)
        );
        assert!(std::path::Path::new(&folder.saved(&cell["history"])).exists());
    }
}

#[test]
fn three_shards_merge_into_the_cells_of_one_whole_run() {
    let folder = Folder::new();
    let run = "run --workload ties --seed 3";
    let gist = |cells: Vec<Value>| {
        cells
            .iter()
            .map(|cell| format!("{} {} {}", cell["number"], cell["guard"], cell["verdict"]))
            .collect_vec()
    };
    for shard in 1..=3 {
        folder.run(&format!("{run} --shard {shard}/3 --out part{shard}")).exits(0);
    }
    folder.run("report part1 part3 --out short").exits(2);
    let merged = folder.run("report part3 part1 part2 --out merged --json").exits(0);
    assert_eq!(
        gist(cells(&merged.stdout)),
        gist(cells(&folder.run(&format!("{run} --json")).exits(0).stdout))
    );
}

#[test]
fn contention_measures_each_policy_at_each_load() {
    let folder = Folder::new();
    folder.write("few.toml", "extends = 'load/hot-counter'\nwrites = 100");
    let policy = |label: &str, params: &str| {
        format!(
            "[[cells]]\nlabel = '{label}'\nguards = 'version-counter'\nworkloads = 'few.toml'\nparams = {params}\n"
        )
    };
    let suite = format!(
        "clients = [1, 8]\nwrite_share = 1.0\n{}{}",
        policy("report", "{ attempts = 1 }"),
        policy("retry", "{ attempts = 'unlimited' }")
    );
    folder.write("sweep.toml", &suite).run("run sweep.toml").exits(0);
    let conflict_rates =
        folder.cells().iter().map(|cell| cell["cost"]["conflict_rate"].as_f64().unwrap() > 0.0).collect_vec();
    assert_eq!(conflict_rates, [false, true, false, true]);
}

#[test]
fn good_rounds_do_not_make_up_for_a_target_that_dies_or_hangs() {
    // It remembers one write until the next read, and goes bad once the file `bad` exists.
    let program = |then: &str| {
        format!(
            r#"writes=0; while read -r line; do case $line in
             *'"write"'*) writes=$((writes + 1)); value=${{line#*'"value":'}}; value=${{value%%\}}*}}'}}'; answer='{{"type":"ok"}}';;
             *) answer="{{\"type\":\"ok\",\"value\":${{value:-null}}}}"; value=;; esac
           [ -e bad ] && {then}; echo "$answer"; done"#
        )
    };
    for then in [r#"answer='{"type":"fail"}'"#, "sleep 9999"] {
        let folder = Folder::new();
        folder.write(
            "one.toml",
            "documents = 1\nwrites = 1\nwrite_share = 1.0\nkey_sets = 'all'\nproperties.x = 'integer'",
        );
        folder.write("program.sh", &program(then));
        let mut run = folder.command("run --exec 'sh program.sh' --workload one.toml --clients 1 --param timeout=2s --duration 20s --out out");
        let run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let is_later_round =
            |file: std::fs::DirEntry| file.file_name().to_string_lossy().starts_with("history-");
        eventually(|| {
            folder.join("out/cells/1").read_dir().is_ok_and(|files| files.flatten().any(is_later_round))
        });
        folder.write("bad", "");
        Ran::from(run.wait_with_output().unwrap()).exits(3);
    }
}

#[test]
fn the_command_line_selects_among_a_suites_cells_or_says_that_it_cannot() {
    let folder = Folder::new();
    folder.write("suite.toml", "[[cells]]\nguards = 'row-lock'\nworkloads = ['same-keys', 'ties']");
    folder.run("run suite.toml --guard row-lock --guard row-lokc").exits(2).says("did you mean `row-lock`");
    folder.write("mine/row-lock.toml", "extends = 'unguarded'");
    folder.run("run suite.toml --guard mine/row-lock.toml --workload same-keys").exits(1);
    folder
        .write("outer.toml", "include = ['suite.toml']\nallow = ['stale-value', 'stale-read', 'torn-read']");
    folder.run("run outer.toml --guard mine/row-lock.toml --workload same-keys").exits(1);
}
