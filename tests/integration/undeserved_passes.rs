//! Runs that test too little, each beside a twin that deserves its pass.

use std::collections::HashMap;

use lostwrite::internal::merge;
use serde_json::{Value, json};

use crate::mock::{reply, serve};
use crate::support::{Folder, Ran};

/// What a store does with its `n`th write: `None` stores it, and a status answers without storing it.
type Fate = fn(usize, &Value) -> Option<u16>;

/// A folder with `store.toml`, for a store that merges patches one at a time.
fn store(fate: Fate) -> Folder {
    let (mut docs, mut writes) = (HashMap::<String, Value>::new(), 0);
    let url = serve(move |request| {
        let doc = docs.entry(request.path.clone()).or_insert(json!({}));
        if request.method == "GET" {
            return reply(200, doc);
        }
        writes += 1;
        let status = fate(writes, &request.json());
        if status.is_none() {
            merge(doc, &request.json());
        }
        reply(status.unwrap_or(200), json!({"error": format!("refused request {}", 1_000_000 + writes)}))
    });
    let folder = Folder::new();
    let guard = "write = { method = 'PATCH', url = '/{{ id }}', body = '{{ patch }}' }\nread = { url = '/{{ id }}', document = 'body' }";
    // By timestamp, `disjoint` writes each key once, so that no later write hides a loss.
    folder.write("store.toml", &format!("order = 'timestamp'\nhttp.base_url = '{url}'\n{guard}"));
    folder.write("own.toml", "extends = 'disjoint'\nneeds = []\ndocuments = 150");
    folder
}

fn run(fate: Fate) -> Ran {
    store(fate).run("run --guard store.toml --workload own.toml --seed 1")
}

#[test]
fn a_few_errors_pass_and_over_a_quarter_do_not() {
    run(|n, _| (n > 100 && n % 10 == 0).then_some(503)).exits(0);
    run(|n, _| (n > 100 && n % 2 == 0).then_some(503))
        .exits(3)
        .says("errors that are not conflicts")
        .says("the commonest error")
        .says("503");
}

#[test]
fn many_conflicts_are_no_errors() {
    run(|n, _| (n > 100 && n % 2 == 0).then_some(409)).exits(0);
}

#[test]
fn a_property_that_is_always_refused_is_named() {
    run(|n, patch| (n > 1 && patch.get("firmware").is_some()).then_some(409))
        .exits(3)
        .says("firmware")
        .says("409");
}

#[test]
fn a_target_that_dies_near_the_end_is_no_pass() {
    run(|n, _| (n > 540).then_some(500)).exits(3).says("no longer takes writes").says("500");
}

#[test]
fn a_rare_loss_is_replayed_often_enough_to_come_back() {
    let folder = store(|n, _| (n > 100 && n % 40 == 0).then_some(200));
    folder.run("run --guard store.toml --workload own.toml --seed 1").exits(1);
    let file = folder.saved(&folder.cells()[0]["counterexamples"][0]["file"]);
    for _ in 0..3 {
        folder.run(&format!("replay {file}")).exits(1);
    }
    let fixed = store(|_, _| None);
    fixed.run(&format!("replay {file} --guard store.toml")).exits(0);
}

#[test]
fn shrinking_says_when_it_gives_up() {
    run(|n, _| (n == 150).then_some(200)).exits(1).says("shrinking gave up");
}

#[test]
fn what_the_user_names_must_run_unless_db_deselects_it() {
    let folder = Folder::new();
    folder.run("run --guard row-lock --guard locked-counter --workload ties").exits(2).says("locked-counter");
    let suite = |group: &str| {
        format!("db = 'sqlite'\n[[cells]]\nguards = 'row-lock'\nworkloads = 'ties'\n[[cells]]\n{group}")
    };
    for group in [
        "guards = 'locked-counter'\nworkloads = 'ties'",
        "guards = 'locked-counter'\nfaults = 'latency'",
        "db = 'mysql'",
        "guards = 'locked-counter'\ndb = 'mysql'",
    ] {
        folder
            .write("suite.toml", &suite(group))
            .run("run suite.toml")
            .exits(2)
            .says("suite.toml, line 5")
            .says("no cell to run");
    }
    let summary: Value =
        serde_json::from_str(&folder.run("run suite.toml --db sqlite --json").exits(0).stdout).unwrap();
    assert_eq!(
        summary["skipped"],
        json!([{"guard": "locked-counter", "reason": "it does not run on sqlite"}])
    );
}

#[test]
fn an_error_in_one_guard_keeps_the_cells_of_the_others() {
    let folder = Folder::new();
    folder
        .write("late.toml", "extends = 'locked-counter'\n[[write]]\nrun = 'SELECT {{ amount | round(id) }}'");
    folder
        .run("run --guard unguarded-counter --guard late.toml --guard locked-counter")
        .exits(2)
        .says("late.toml, line 3");
    let verdicts: Vec<_> = folder.cells().iter().map(|cell| cell["verdict"].clone()).collect();
    assert_eq!(verdicts, ["fail", "inconclusive", "pass"]);
    assert!(folder.read("reports/latest/junit.xml").contains("locked-counter"));
}

#[test]
fn explore_finds_a_read_that_sees_half_of_each_of_two_states() {
    let guard = |second_read: &str| {
        format!(
            r#"model = "counter"
setup.run = "CREATE TABLE t (id TEXT PRIMARY KEY, debit INTEGER, credit INTEGER)"
create.run = "INSERT INTO t VALUES ({{{{ id }}}}, 0, 0)"
write.run = "UPDATE t SET debit = debit + {{{{ amount }}}}, credit = credit + 2 * {{{{ amount }}}} WHERE id = {{{{ id }}}}"
[[read]]
run = "SELECT debit FROM t WHERE id = {{{{ id }}}}"
let.first = "row.debit"
[[read]]
run = "SELECT debit, credit FROM t WHERE id = {{{{ id }}}}"
document = "{second_read}""#
        )
    };
    let folder = Folder::new();
    folder
        .write("right.toml", &guard("row.credit - row.debit"))
        .write("torn.toml", &guard("row.credit - first"));
    folder.run("explore --guard right.toml --writes 2").exits(0).says("a read also raced");
    folder.run("explore --guard torn.toml --writes 2").exits(1);
    let file = folder.saved(&folder.cells()[0]["counterexamples"][0]["file"]);
    assert!(folder.read(&file).contains(r#""format": 2"#));
    folder.run(&format!("replay {file}")).exits(1);
    folder.run(&format!("replay {file} --guard right.toml")).exits(0);
}
