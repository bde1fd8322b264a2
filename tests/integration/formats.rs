//! Files as a release stored them. Every later release must open these, unchanged.

use crate::support::{Folder, cells};

fn with_format_1() -> Folder {
    let folder = Folder::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1")).unwrap() {
        let entry = entry.unwrap();
        std::fs::copy(entry.path(), folder.join(entry.file_name())).unwrap();
    }
    folder
}

#[test]
fn a_history_keeps_its_verdict() {
    let checked = with_format_1().run("check history.jsonl --json").exits(1);
    assert_eq!(cells(&checked.stdout)[0]["anomalies"], serde_json::json!({"stale-value": 1}));
}

#[test]
fn a_summary_opens_whole() {
    let folder = with_format_1();
    let stored = cells(&folder.read("summary.json"));
    assert_eq!(cells(&folder.run("report . --json").exits(1).stdout), stored);
}

#[test]
fn a_trend_takes_in_a_stored_summary_and_a_new_one() {
    let folder = with_format_1();
    std::fs::create_dir_all(folder.join("reports/stored")).unwrap();
    folder.write("reports/stored/summary.json", &folder.read("summary.json"));
    folder.run("run --guard keyset-md5 --workload overlapping").exits(1);
    folder.run("trend").exits(0).says("Over 2 runs");
}

#[test]
fn a_counterexample_still_fails() {
    with_format_1().run("replay counterexample.json").exits(1).says("stale-value");
}

#[test]
fn a_suite_with_its_guard_and_workload_still_runs() {
    let folder = with_format_1();
    folder.run("run suite.toml").exits(0);
    assert_eq!(
        (&folder.cells()[0]["verdict"], &folder.cells()[0]["evidence"]["docs"]),
        (&"fail".into(), &40.into())
    );
}
