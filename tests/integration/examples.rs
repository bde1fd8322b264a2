//! What is in examples/, on the real services. `.ci/install-examples` installs them.

use std::process::Command;

use crate::support::{Folder, Ran};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn with_tools(command: &mut Command) -> Ran {
    let path = format!("{ROOT}/target/example-tools/bin:{}", std::env::var("PATH").unwrap());
    command.env("PATH", path).output().unwrap().into()
}

#[test]
#[ignore = "needs Kinto and PostgreSQL"]
fn kinto_loses_writes() {
    let folder = Folder::new();
    with_tools(&mut folder.command(&format!("run {ROOT}/examples/kinto/suite.toml"))).exits(1);
    let cells = folder.cells();
    assert!(cells[0]["anomalies"]["lost-key"].is_u64(), "{}", cells[0]);
    assert!(cells[1]["anomalies"]["lost-update"].is_u64(), "{}", cells[1]);
    let steps = cells[1]["counterexamples"][0]["story"]["steps"].to_string();
    assert!(steps.contains("INSERT INTO objects") && steps.contains(r#"{\"stock\":4}"#), "{steps}");
}

#[test]
#[ignore = "needs Kinto and PostgreSQL"]
fn kinto_loses_none_under_repeatable_read() {
    let run = format!(
        "run {ROOT}/examples/kinto/suite.toml --server 'default_transaction_isolation=repeatable read'"
    );
    let folder = Folder::new();
    with_tools(&mut folder.command(&run)).exits(0);
    assert!(folder.cells()[1]["coverage"].to_string().contains("statements were ordered"));
}

#[test]
#[ignore = "needs etcd"]
fn etcd_loses_none() {
    let run = format!("run {ROOT}/examples/etcd/suite.toml --workload mixed --workload counter");
    with_tools(&mut Folder::new().command(&run)).exits(0).says("2 cells");
}

#[test]
#[ignore = "needs Java, its PostgreSQL driver, Gson and PostgreSQL"]
fn the_java_adapter_passes_and_fails_without_its_lock() {
    const CLASSPATH: &str = "/usr/share/java/postgresql.jar:/usr/share/java/gson.jar:classes";
    let folder = Folder::new();
    let source = folder.read(format!("{ROOT}/examples/java/Adapter.java"));
    for (source, code) in [(source.clone(), 0), (source.replace("? FOR UPDATE", "?"), 1)] {
        folder.write("Adapter.java", &source);
        let mut javac = Command::new("javac");
        with_tools(
            javac.args(["-cp", CLASSPATH, "-d", "classes", "Adapter.java"]).current_dir(folder.path()),
        )
        .exits(0);
        let mut run = folder.command("run --exec 'java Adapter' --db postgres --workload mixed --clients 4");
        with_tools(run.env("CLASSPATH", CLASSPATH)).exits(code);
    }
}

#[test]
#[ignore = "needs python3 with jsonschema"]
fn every_toml_file_is_valid_under_its_schema() {
    const VALIDATE: &str = r#"
import json, jsonschema, pathlib, tomllib
def validator(kind):
    return jsonschema.Draft7Validator(json.loads(pathlib.Path(f"schemas/{kind}.schema.json").read_text()))
for path in [*pathlib.Path("workloads").rglob("*.toml"), *pathlib.Path("examples").rglob("*.toml")]:
    is_workload = path.stem == "workload" or path.parts[0] == "workloads" and path.parts[1] != "guards"
    kind = "suite" if "suite" in str(path) else "workload" if is_workload else "guard"
    file = tomllib.loads(path.read_text())
    validator(kind).validate(file)
    assert not validator(kind).is_valid(file | {"misspelt": 1})
    print(path)
"#;
    let ran = with_tools(Command::new("python3").args(["-c", VALIDATE]).current_dir(ROOT));
    ran.exits(0).says("workloads/suites/default.toml").says("examples/starters/http.toml");
}
