//! The `field-bugs` suite.

use crate::support::Folder;

fn every_cause_is_caught_and_every_fix_passes(db: &str, pairs: usize) {
    let folder = Folder::new();
    folder.run(&format!("run field-bugs --db {db}")).exits(0);
    let mut cells = folder.cells();
    cells.retain(|cell| cell["faults"].as_array().unwrap().is_empty());
    assert_eq!(cells.len(), 2 * pairs);
    for cell in cells {
        let is_fixed = cell["guard"].as_str().unwrap().ends_with("-fixed");
        assert_eq!(cell["verdict"], if is_fixed { "pass" } else { "fail" }, "{}", cell["guard"]);
    }
}

/// The fixes are made of these, so none of them holds only under the workload that shows its cause.
fn the_fixes_hold_under_mixed_requests(db: &str, guards: &[&str]) {
    let guards: String = guards.iter().map(|name| format!(" --guard field/{name}-fixed")).collect();
    Folder::new().run(&format!("run --workload mixed --db {db} {guards}")).exits(0);
}

#[test]
fn on_sqlite() {
    every_cause_is_caught_and_every_fix_passes("sqlite", 17);
    the_fixes_hold_under_mixed_requests("sqlite", &["duplicate-key-as-stale"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres() {
    every_cause_is_caught_and_every_fix_passes("postgres", 19);
    the_fixes_hold_under_mixed_requests("postgres", &["duplicate-key-as-stale", "rounded-timestamp"]);
}

#[test]
#[ignore = "needs MySQL"]
fn on_mysql() {
    every_cause_is_caught_and_every_fix_passes("mysql", 21);
    the_fixes_hold_under_mixed_requests(
        "mysql",
        &["duplicate-key-as-stale", "rounded-timestamp", "whole-row-written-back"],
    );
}

#[test]
#[ignore = "needs MongoDB"]
fn on_mongodb() {
    every_cause_is_caught_and_every_fix_passes("mongodb", 12);
    the_fixes_hold_under_mixed_requests("mongodb", &["duplicate-key-as-stale", "rounded-timestamp"]);
}
