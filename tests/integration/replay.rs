//! Counterexample files.

use lostwrite::internal::Counterexample;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::Folder;

const SAVED: &str = include_str!("../fixtures/format-1/counterexample.json");

#[test]
fn a_counterexample_needs_no_other_file_and_is_gone_with_the_fix() {
    let (first, elsewhere) = (Folder::new(), Folder::new());
    first
        .write("mine.toml", "extends = 'read-merge-write'")
        .run("run --guard mine.toml --workload disjoint")
        .exits(1);
    elsewhere.write("bug.json", &first.read(first.saved(&first.cells()[0]["counterexamples"][0]["file"])));
    drop(first);
    for _ in 0..5 {
        elsewhere
            .run("replay bug.json")
            .exits(1)
            .says("UPDATE status SET properties = ?")
            .says("=> 1 row")
            .says("lost-key");
    }
    elsewhere.run("replay bug.json --guard row-lock").exits(0);
    elsewhere.run("replay bug.json --guard version-counter").exits(2).says("model");
}

#[test]
fn a_replay_that_tests_nothing_is_no_pass() {
    let folder = Folder::new();
    folder
        .write("bug.json", SAVED)
        .write("refuses.toml", "extends = 'unguarded'\n[[write]]\nrun = 'SELECT 1'\nfail_if = 'true'");
    folder.run("replay bug.json --guard refuses.toml").exits(3);
}

#[test]
fn a_search_that_is_cut_short_is_inconclusive() {
    Folder::new().run("explore --guard version-merge --writes 4 --duration 1s").exits(3);
}

#[test]
fn a_file_is_read_as_saved_or_refused_with_the_cause() {
    let folder = Folder::new();
    folder
        .write("bug.json", &format!("\u{feff}{}", SAVED.trim_end().replace('\n', "\r\n\r\n")))
        .run("replay bug.json")
        .exits(1);
    for (right, wrong, cause) in [
        (r#""format": 1"#, r#""format": 9"#, "newer"),
        (r#""finish": 1"#, r#""finish": 9"#, "moves write 9"),
        (r#""kind""#, "kind", "line 3"),
    ] {
        folder
            .write("bug.json", &SAVED.replace(right, wrong))
            .run("replay bug.json")
            .exits(2)
            .says("bug.json")
            .says(cause);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_is_refused_or_reads_back_the_same(at in 0..600usize, cut in 0..20usize, noise in r#"[-0-9a-z\[\]{}",:]{0,8}"#) {
        let mut text = SAVED.to_owned();
        text.replace_range(at..at + cut, &noise);
        if let Ok(read) = Counterexample::parse(&text) {
            prop_assert_eq!(Counterexample::parse(&serde_json::to_string(&read).unwrap()).unwrap(), read);
        }
    }
}

#[test]
fn a_guard_that_takes_only_a_first_write_is_not_cleared() {
    let folder = Folder::new();
    let write = "run = \"UPDATE status SET properties = {{ patch }} WHERE statusId = {{ id }} AND properties = '{}'\"";
    folder.write("bug.json", SAVED);
    folder
        .write("once.toml", &format!("extends = 'unguarded'\n[[write]]\n{write}\nfail_if = 'matched == 0'"));
    folder.run("replay bug.json --guard once.toml").exits(3);
    folder.run("explore --guard once.toml --writes 2").exits(3).says("two acknowledged writes");
}

#[test]
fn writes_that_a_guard_cannot_hold_are_not_replayed_on_it() {
    let folder = Folder::new();
    folder.write("bug.json", SAVED);
    for (line, cause) in [("time_unit = 's'", "time_unit"), ("properties.x = 'integer'", "no property `y`")] {
        folder.write("mine.toml", &format!("extends = 'per-key-timestamp'\n{line}"));
        folder.run("replay bug.json --guard mine.toml").exits(2).says(cause);
    }
}

fn first_counterexample(folder: &Folder) -> String {
    folder.saved(&folder.cells()[0]["counterexamples"][0]["file"])
}

#[test]
fn a_listed_parameter_is_saved_and_a_secret_one_is_asked_for() {
    let folder = Folder::new();
    folder.write(
        "mine.toml",
        "extends = 'unguarded-counter'\nparams = { token = ['kept', 'other'], api_secret = '' }",
    );
    folder.run("run --guard mine.toml --param token=other").exits(1);
    assert!(folder.read(first_counterexample(&folder)).contains(r#""token": "other""#));
    folder.run("run --guard mine.toml --param api_secret=zq91madeup").exits(1);
    let file = first_counterexample(&folder);
    assert!(!folder.read(&file).contains("zq91madeup"));
    folder.run(&format!("replay {file}")).exits(2).says("api_secret").says("--param");
    folder.run(&format!("replay {file} --param api_secret=zq91madeup")).exits(1);
}

#[test]
fn a_workloads_own_properties_go_with_its_counterexample() {
    let folder = Folder::new();
    folder.write("mine.toml", "extends = 'read-merge-write'\nproperties = { left = 'text', right = 'text' }");
    folder.write("other.toml", "extends = 'disjoint'\nproperties = { up = 'integer', down = 'integer' }");
    folder.run("run --guard mine.toml --workload other.toml").exits(1);
    folder.run(&format!("replay {}", first_counterexample(&folder))).exits(1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replay_keeps_the_server_settings_that_the_failure_needs() {
    let folder = Folder::new();
    let write = "UPDATE product SET proNum = proNum + {{ amount }} WHERE proId = {{ id }} AND ({{ amount }} = 1 OR current_setting('work_mem') <> '5MB')";
    folder.write(
        "mine.toml",
        &format!("extends = 'unguarded-counter'\ndatabase = 'postgres'\nwrite.run = \"{write}\""),
    );
    folder.run("explore --guard mine.toml --writes 2 --server work_mem=5MB").exits(1);
    let file = first_counterexample(&folder);
    folder.run(&format!("replay {file}")).exits(1);
    folder.run(&format!("replay {file} --server work_mem=6MB")).exits(0);
}

#[test]
fn a_property_that_was_edited_to_have_no_value_is_refused() {
    let folder = Folder::new();
    folder.run("run --guard keyset-md5 --workload overlapping --out found").exits(1);
    let mut saved: serde_json::Value = folder.read("found/cells/1/counterexample-1.json").parse().unwrap();
    for kind in [r#"{"OneOf": []}"#, r#"{"Integer": {"start": 1, "end": 0}}"#] {
        saved["workload"]["properties"] = format!(r#"[{{"path": ["a"], "kind": {kind}}}]"#).parse().unwrap();
        folder
            .write("edited.json", &saved.to_string())
            .run("replay edited.json")
            .exits(2)
            .says("`a` can take no value");
    }
}
