//! Real ORMs behind the database proxy. `.ci/install-orms` installs them.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Folder, Ran};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const APPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/services/orms");

fn with_orms(command: &mut Command) -> &mut Command {
    let path = format!("{ROOT}/target/orms/bin:{}", std::env::var("PATH").unwrap());
    command.env("PATH", path).env("NODE_PATH", format!("{ROOT}/target/orms/node_modules"))
}

fn run(folder: &Folder, arguments: &str) -> Ran {
    with_orms(&mut folder.command(arguments)).output().unwrap().into()
}

/// A cell for each way of adding, with so little traffic that it is the ordering that decides.
fn suite(guard: &str, ways: &[&str]) -> Folder {
    let folder = Folder::new();
    let cell = |how| {
        format!(
            "[[cells]]\nlabel = '{how}'\nguards = '{guard}'\nworkloads = 'two.toml'\nclients = 2\nparams.how = '{how}'\n"
        )
    };
    folder.write("suite.toml", &ways.iter().map(cell).collect::<String>());
    folder.write(
        "two.toml",
        "model = 'counter'\ndocuments = 6\nwrites = 2\namounts = 'powers-of-four'\nneeds = []\n",
    );
    folder
}

/// The service's own statements in a cell's counterexample, which must come back every time.
fn statements(cell: &Value) -> Vec<&Value> {
    let story = &cell["counterexamples"][0]["story"];
    assert_eq!(story["reproduced"], serde_json::json!([10, 10]), "{cell}");
    story["steps"].as_array().unwrap().iter().filter(|step| step["by_service"] == true).collect()
}

fn assert_has(steps: &[&Value], field: &str, part: &str) {
    assert!(
        steps.iter().any(|step| step[field].as_str().is_some_and(|text| text.contains(part))),
        "{part} in {steps:#?}"
    );
}

fn assert_passed_every_order(cell: &Value) {
    assert_eq!(cell["verdict"], "pass", "{cell}");
    assert!(cell["coverage"].to_string().contains("for 2 requests, every order"), "{cell}");
}

#[test]
#[ignore = "needs Django and PostgreSQL"]
fn django_on_postgres() {
    let folder =
        suite(&format!("{APPS}/django.toml"), &["spaced", "subquery", "for-update", "mutex", "deadlock"]);
    run(&folder, "run suite.toml").exits(1);
    let cells = folder.cells();
    let spaced = statements(&cells[0]);
    assert_has(&spaced, "statement", r#"UPDATE "shop_item" SET "n" = 4, "token" = '***' WHERE"#);
    assert_has(&spaced, "source", "django_app.py:");
    assert!(
        spaced.iter().all(|step| !step["statement"].to_string().contains("= -1")),
        "the job's statement is a step"
    );
    assert_has(&statements(&cells[1]), "result", "waits for a lock");
    cells[2..].iter().for_each(assert_passed_every_order);
    assert!(cells[3]["coverage"].to_string().contains("stuck"), "{}", cells[3]);
    folder.assert_nowhere(&["known-only-to-the-service"]);

    let saved = folder.join("saved.json");
    std::fs::copy(folder.join("reports/latest/cells/1/counterexample-1.json"), &saved).unwrap();
    assert!(!folder.read(&saved).contains("shop_item"));
    run(&folder, "replay saved.json").exits(1);
    run(&folder, "replay saved.json --param how=for-update").exits(0);
}

#[test]
#[ignore = "needs Django and PostgreSQL"]
fn a_race_in_or_after_a_long_loop_is_found_and_a_pass_says_what_was_left_out() {
    let folder = suite(&format!("{APPS}/django.toml"), &["long-save", "long-f", "late-in-a-loop"]);
    run(&folder, "run suite.toml").exits(1).says("more of its loop").says("<- undoes");
    let cells = folder.cells();
    assert_has(&statements(&cells[0]), "statement", r#"SET "n" = "#);
    assert_has(&statements(&cells[2]), "statement", r#"SET "n" = 1,"#);
    assert_eq!(cells[1]["verdict"], "pass");
    assert!(cells[1]["coverage"].to_string().contains("too many statements"), "{}", cells[1]);
}

#[test]
#[ignore = "needs Sequelize and MySQL"]
fn sequelize_on_mysql() {
    let folder = suite(&format!("{APPS}/sequelize.toml"), &["save", "for-update"]);
    run(&folder, "run suite.toml").exits(1);
    let cells = folder.cells();
    assert_has(&statements(&cells[0]), "statement", "UPDATE `items` SET `n`=4,`updatedAt`='***'");
    assert_passed_every_order(&cells[1]);
}

#[test]
#[ignore = "needs Mongoose and MongoDB"]
fn mongoose_on_a_replica_set() {
    let folder = suite(&format!("{APPS}/mongoose.toml"), &["save", "transaction"]);
    run(&folder, "run suite.toml --server members=1").exits(1);
    let cells = folder.cells();
    assert_has(&statements(&cells[0]), "statement", r#"{"$set":{"n":4}}"#);
    assert_passed_every_order(&cells[1]);
}

#[test]
#[ignore = "needs Django and PostgreSQL"]
fn a_service_that_the_user_starts_is_told_where_the_proxy_is() {
    let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, proxy] = ports.map(|listener| listener.local_addr().unwrap().port());
    let folder = suite("own.toml", &["spaced"]);
    folder.write(
        "own.toml",
        &format!(
            "extends = '{APPS}/counter.toml'\nhttp.base_url = 'http://127.0.0.1:{port}'\n\
             [service]\nproxy_port = {proxy}\ndatabase = 'postgres'\nready = '/health'\n"
        ),
    );
    let mut lostwrite =
        folder.command("run suite.toml").stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(lostwrite.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = lines
        .find_map(|line| Some(line[line.find("postgresql://")?..].parse::<url::Url>().unwrap()))
        .unwrap();
    assert_eq!(url.port(), Some(proxy));
    let parts = [
        ("USER", url.username()),
        ("PASSWORD", url.password().unwrap()),
        ("NAME", &url.path()[1..]),
        ("HOST", "127.0.0.1"),
    ];
    let mut service = with_orms(&mut Command::new("python"))
        .arg(format!("{APPS}/django_app.py"))
        .envs(parts.map(|(name, value)| (format!("LOSTWRITE_DB_{name}"), value)))
        .envs([("LOSTWRITE_DB_PORT", proxy.to_string()), ("PORT", port.to_string())])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let said: Vec<String> = lines.collect();
    let status = lostwrite.wait().unwrap();
    service.kill().and_then(|()| service.wait()).unwrap();
    assert_eq!(status.code(), Some(1), "{said:?}");
    assert_has(&statements(&folder.cells()[0]), "statement", "UPDATE");
    folder.assert_nowhere(&[url.password().unwrap()]);
}

/// It keeps its counter in memory, and sends the database nothing.
const IN_MEMORY: &str = r#"
import http.server, os
totals = {}
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        id = self.path.split("/")[2:3]
        if "by=" in self.path:
            totals[id[0]] = totals.get(id[0], 0) + int(self.path.split("by=")[1])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"n": %d}' % totals.get("".join(id), 0))
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"#;

#[test]
#[ignore = "needs python3 and PostgreSQL"]
fn a_pass_claims_no_order_of_statements_that_the_proxy_did_not_see() {
    let folder = suite("memory.toml", &["save"]);
    let service = "[service]\nstart = 'exec python3 memory.py'\ndatabase = ['postgres', 'sqlite']\n";
    folder
        .write("memory.py", IN_MEMORY)
        .write("memory.toml", &format!("extends = '{APPS}/counter.toml'\n{service}"));
    for (database, reason) in [("postgres", "write nothing"), ("sqlite", "embedded")] {
        let said = folder.run(&format!("run suite.toml --json --db {database}")).exits(0).stdout;
        assert!(
            said.contains("not ordered") && said.contains(reason) && !said.contains("were ordered"),
            "{said}"
        );
    }
}
