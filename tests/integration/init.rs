//! `lostwrite init` and `lostwrite schema`.

use crate::support::{Folder, Ran};

/// Writes a starter, and runs the command that `init` prints.
fn start(kind: &str, options: &str) -> (Folder, String) {
    let folder = Folder::new();
    let printed = folder.run(&format!("init {kind}")).exits(0).stdout;
    let command = printed.lines().find_map(|line| line.strip_prefix("  lostwrite ")).unwrap().to_owned();
    folder.run(&format!("{command} {options}")).exits(0);
    (folder, command)
}

/// Makes the edit that a starter's comment suggests.
fn broken((folder, command): (Folder, String), file: &str, safeguard: &str, options: &str) -> Ran {
    folder.write(file, &folder.read(file).replacen(safeguard, "", 1));
    folder.run(&format!("{command} {options}")).exits(1)
}

#[test]
fn the_sql_starter_passes_and_fails_without_its_version() {
    let starter = start("sql", "--workload mixed");
    broken(starter, "json.toml", " AND version = {{ row.version }}", "--workload disjoint").says("lost-key");
}

#[test]
fn the_columns_workload_and_suite_starters_pass() {
    for (kind, options) in
        [("columns", "--workload mixed --workload values"), ("workload", ""), ("suite", "")]
    {
        start(kind, options);
    }
}

#[test]
#[ignore = "needs MongoDB, MySQL and PostgreSQL"]
fn the_starters_pass_on_servers() {
    start("mongodb", "--workload mixed");
    let (folder, command) = start("columns", "--workload disjoint");
    folder.run("init sql").exits(0);
    folder.run(&format!("{command} --guard json.toml --workload values --db mysql --db postgres")).exits(0);
}

#[test]
#[ignore = "needs python3"]
fn the_http_starter_passes_and_fails_without_its_token() {
    let starter = start("http", "--workload mixed");
    broken(starter, "http.toml", "headers.If-Match = \"{{ version }}\"", "--workload disjoint")
        .says("lost-key");
}

#[test]
#[ignore = "needs python3"]
fn the_program_starter_passes_and_fails_without_its_lock() {
    let starter = start("program", "");
    starter.0.run(&format!("{} --model counter", starter.1)).exits(0);
    broken(starter, "adapter.py", "db.execute(\"BEGIN IMMEDIATE\")", "");
}

#[test]
#[ignore = "needs python3"]
fn the_actions_starters_pass_and_fail_without_their_locks() {
    let starter = start("actions", "");
    broken(starter, "actions_service.py", "with lock:\n        ", "").says("got 200, and `note` undid it");
    let (folder, command) =
        (Folder::new(), "run --exec 'python3 actions_adapter.py wallets.db' --model actions");
    folder.run("init program").exits(0);
    folder.run(command).exits(0);
    let lock = "db.execute(\"BEGIN IMMEDIATE\")";
    let slow = folder
        .read("actions_adapter.py")
        .replace("if balance < 0:", "if __import__('time').sleep(0.003) or balance < 0:");
    folder.write("actions_adapter.py", &slow);
    broken((folder, command.to_owned()), "actions_adapter.py", lock, "").says("balance is");
}

#[test]
fn nothing_is_overwritten() {
    let folder = Folder::new();
    folder.write("json.toml", "mine");
    folder.run("init").exits(0).says("kept json.toml").says("wrote rust-client/tests/client.rs");
    folder.run("init sql").exits(2).says("overwrites nothing");
    assert_eq!(folder.read("json.toml"), "mine");
    let schema = folder.read("columns.toml").lines().next().unwrap().replace("#:schema ", "");
    assert_eq!(folder.read(schema), folder.run("schema guard").stdout);
    let manifest: toml::Table = folder.read("rust-client/Cargo.toml").parse().unwrap();
    assert_eq!(manifest["dev-dependencies"]["lostwrite"]["path"].as_str(), Some(env!("CARGO_MANIFEST_DIR")));
}

#[test]
fn the_published_schemas_are_current() {
    let folder = Folder::new();
    for kind in ["guard", "workload", "suite"] {
        let published = folder.read(format!("{}/schemas/{kind}.schema.json", env!("CARGO_MANIFEST_DIR")));
        let is_current = folder.run(&format!("schema {kind}")).exits(0).stdout == published;
        assert!(is_current, "run `cargo run -- schema {kind} > schemas/{kind}.schema.json`");
    }
}
