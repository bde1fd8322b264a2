//! Guards without timestamps, and guards that take only whole writes.

use serde_json::{Value, json};

use crate::support::Folder;

const TICKET: &str = r#"
properties = { stage = "text", owner = "text", urgent = "boolean" }
setup.run = "CREATE TABLE ticket (id TEXT PRIMARY KEY, stage TEXT, owner TEXT, urgent BOOLEAN)"
create.run = "INSERT INTO ticket (id) VALUES ({{ id }})"
read = { run = "SELECT stage, owner, urgent FROM ticket WHERE id = {{ id }}", document = "row" }
"#;

const SET: &str = r#"
[[write]]
run = """UPDATE ticket SET stage = COALESCE({{ t.stage }}, stage), owner = COALESCE({{ t.owner }}, owner),
  urgent = COALESCE({{ t.urgent }}, urgent) WHERE id = {{ id }}"""
"#;

/// Saves back only the values that it loaded, so it loses nothing while each key is written just once.
const LOAD: &str = r#"
[[write]]
run = "SELECT stage, owner, urgent FROM ticket WHERE id = {{ id }}"
let.t = "row | merge(patch)"
"#;

fn twins() -> Folder {
    let folder = Folder::new();
    folder.write("fixed.toml", &format!("{TICKET}{}", SET.replace("t.", "new.")));
    folder.write("broken.toml", &format!("deletes = false{TICKET}{LOAD}{SET}"));
    folder
}

#[test]
fn a_guard_that_never_uses_ts_is_judged_by_arrival_unless_it_says_otherwise() {
    let folder = twins();
    let ran = folder.run("run --guard fixed.toml --workload overlapping --workload values --workload ties");
    ran.exits(0).says("ties is left out");
    let cells = folder.cells();
    assert_eq!(cells[0]["rule"], json!({"order": "arrival", "why": "the guard never uses `ts`"}));
    let history = folder.saved(&cells[0]["history"]);
    assert!(!folder.read(&history).contains("\"ts\""));
    folder.run(&format!("check {history}")).exits(0);
    folder.run("explore --guard fixed.toml --writes 2").exits(0);
    folder.run("run --guard fixed.toml --workload same-keys --param order=timestamp").exits(1);
    folder.run("run --guard unguarded --workload same-keys").exits(1);
    folder.run("run --guard unguarded --workload same-keys --param order=arrival").exits(0);
}

#[test]
fn a_handler_that_saves_back_what_it_loaded_fails_with_no_word_of_timestamps() {
    let folder = twins();
    for command in ["run --guard broken.toml --workload disjoint", "explore --guard broken.toml --writes 2"] {
        let ran = folder.run(command).exits(1).says("stale-value");
        for text in [ran.stdout, folder.read("reports/latest/summary.json")] {
            assert!(!text.to_lowercase().contains("timestamp"), "{text}");
        }
        let saved = folder.saved(&folder.cells()[0]["counterexamples"][0]["file"]);
        assert_eq!(serde_json::from_str::<Value>(&folder.read(&saved)).unwrap()["format"], 2);
        folder.run(&format!("replay {saved}")).exits(1);
        folder.run(&format!("replay {saved} --guard fixed.toml --param order=timestamp")).exits(0);
    }
}

#[test]
fn saving_every_column_is_right_under_a_lock() {
    let save = "UPDATE ticket SET stage = {{ t.stage }}, owner = {{ t.owner }}, urgent = {{ t.urgent }} WHERE id = {{ id }}";
    let guard =
        format!("begin = 'BEGIN IMMEDIATE'\nattempts = 'unlimited'{TICKET}{LOAD}[[write]]\nrun = '{save}'");
    Folder::new().write("locked.toml", &guard).run("run --guard locked.toml --workload deletes").exits(0);
}

#[test]
fn a_counterexample_that_names_no_order_is_judged_by_timestamp() {
    let folder = twins();
    folder.run("explore --guard fixed.toml --writes 2 --param order=timestamp").exits(1);
    let saved = folder.read(folder.saved(&folder.cells()[0]["counterexamples"][0]["file"]));
    let mut saved: Value = serde_json::from_str(&saved).unwrap();
    assert_eq!((&saved["format"], &saved["order"]), (&json!(1), &Value::Null));
    saved["params"] = json!({});
    folder.write("old.json", &saved.to_string()).run("replay old.json").exits(1).says("stale-value");
}

#[test]
fn a_parameter_of_the_guards_own_may_be_called_order() {
    let folder = twins();
    folder.write("own.toml", "extends = 'fixed.toml'\nparams.order = ['asc', 'desc']");
    folder.run("run --guard own.toml --workload same-keys --param order=desc").exits(0);
}

#[test]
fn one_timestamp_is_enough_where_every_write_is_whole() {
    let folder = Folder::new();
    let run = "run --guard row-timestamp --workload overlapping";
    folder.run(run).exits(1);
    folder
        .run(&format!("{run} --workload disjoint --param writes=whole"))
        .exits(0)
        .says("disjoint is left out");
    folder.run("explore --guard per-key-timestamp --writes 2 --param writes=whole").exits(0);
    folder.run("run --guard unguarded --workload overlapping --param writes=whole").exits(1);
    let saved = folder.read(folder.saved(&folder.cells()[0]["counterexamples"][0]["file"]));
    let saved: Value = serde_json::from_str(&saved).unwrap();
    assert_eq!(lostwrite::internal::leaves(&saved["writes"][0]["value"]).len(), 12);
}
