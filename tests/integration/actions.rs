//! The actions model on SQL and in Rust, and invariants in every model.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lostwrite::{Act, Action, AnomalyKind, Client, Failure, Harness, Model, Value, async_trait};

use crate::support::Folder;

/// `hold` takes the lock and `release` frees it. `edit` checks only that it is free, and not that it has stayed so.
const NEEDS_THREE: &str = r#"
[setup]
run = "CREATE TABLE t (id TEXT PRIMARY KEY, held INTEGER, n INTEGER)"
[create]
run = "INSERT INTO t VALUES ({{ id }}, 0, 0)"
[[action.edit]]
run = "SELECT n, held FROM t WHERE id = {{ id }}"
fail_if = "row.held"
[[action.edit]]
run = "UPDATE t SET n = {{ row.n + 1 }}, held = 2 WHERE id = {{ id }} AND held = 0"
fail_if = "matched == 0"
[action.hold]
run = "UPDATE t SET n = n + 10, held = 1 WHERE id = {{ id }} AND held = 0"
fail_if = "matched == 0"
[action.release]
run = "UPDATE t SET held = 0 WHERE id = {{ id }} AND held = 1"
[read]
run = "SELECT held, n FROM t WHERE id = {{ id }}"
document = "row"
"#;

fn wallet(guard: &str, line: &str) -> Folder {
    let folder = Folder::new();
    let read = "[read]\nrun = 'SELECT balance FROM wallet WHERE id = {{ id }}'\ndocument = 'row'";
    folder.write("wallet.toml", &format!("extends = 'field/{guard}'\n{read}\n{line}\n"));
    folder
}

#[test]
fn a_bug_that_needs_three_actions_is_found_by_explore() {
    let folder = Folder::new();
    folder.write("lock.toml", NEEDS_THREE);
    folder.run("run --guard lock.toml").exits(0);
    folder.run("explore --guard lock.toml --writes 3").exits(1).says("`hold` succeeded, and `edit` undid it");
    let cell = &folder.cells()[0];
    assert_eq!(
        (&cell["counterexamples"][0]["writes"], cell["counterexamples"].as_array().unwrap().len()),
        (&3.into(), 1)
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_that_waited_for_a_lock_is_the_one_to_blame() {
    let folder = Folder::new();
    folder.write(
        "row.toml",
        r#"
        setup.run = "CREATE TABLE t (id TEXT PRIMARY KEY, note BIGINT, n BIGINT, version BIGINT)"
        create.run = "INSERT INTO t VALUES ({{ id }}, NULL, 0, 0)"
        read = { run = "SELECT note, n, version FROM t WHERE id = {{ id }}", document = "row" }
        action.note.run = "UPDATE t SET note = {{ racer }}, version = version + 1 WHERE id = {{ id }}"
        [[action.add]]
        run = "SELECT note, version FROM t WHERE id = {{ id }}"
        [[action.add]]
        run = "UPDATE t SET n = n + 1, note = {{ row.note }}::bigint, version = {{ row.version }} WHERE id = {{ id }}"
        "#,
    );
    folder
        .run("run --guard row.toml --db postgres")
        .exits(1)
        .says("note is null, expected 1: `note` succeeded, and `add` undid it");
}

#[test]
fn a_saved_failure_guards_its_fix_in_a_suite_and_in_compare() {
    let folder = wallet("limit-checked-first", "");
    folder
        .run("run --guard wallet.toml --out broken")
        .exits(1)
        .says("After `deposit`, two `withdraw` both succeeded");
    assert!(folder.read("broken/cells/1/counterexample-1.sql").contains("balance - 60"));
    folder.write(
        "suite.toml",
        "replay = ['broken/cells/1/counterexample-1.json']\n[[cells]]\nguards = 'wallet.toml'\n",
    );
    folder.run("run suite.toml --out before").exits(1);
    folder.run("run suite.toml --param fixed=true").exits(0);
    folder.write("wallet.toml", &folder.read("wallet.toml").replace("first", "first-fixed"));
    folder.run("run suite.toml --out after").exits(0);
    folder.run("compare before after").exits(0);
    folder.run("compare after before").exits(1).says("both-won");
    folder.run("check broken/cells/1/history.jsonl").exits(3).says("use `run` or `replay`");
}

#[test]
fn a_large_read_changes_no_verdict() {
    for (guard, exit) in [("limit-checked-first", 1), ("limit-checked-first-fixed", 0)] {
        let folder = wallet(guard, "");
        let large = folder
            .read("wallet.toml")
            .replace("SELECT balance", "SELECT hex(zeroblob(30000)) AS pad, balance");
        folder.write("wallet.toml", &large).run("run --guard wallet.toml").exits(exit);
    }
}

#[test]
fn invariants_judge_actions_under_load_and_faults() {
    let never_negative = "invariant = 'document.balance >= 0'";
    let fixed = wallet("limit-checked-first-fixed", never_negative);
    fixed.run("run --guard wallet.toml").exits(0);
    assert_eq!(
        fixed.cells().iter().map(|cell| cell["workload"].as_str().unwrap()).collect::<Vec<_>>(),
        ["actions", "actions-load"]
    );
    fixed.run("run --guard wallet.toml --fault drop-reply").exits(0).says("only an `invariant` can judge");

    let low = wallet("limit-checked-first-fixed", "final_invariant = 'document.balance <= 100'");
    low.run("run --guard wallet.toml --workload actions-load")
        .exits(1)
        .says("breaks the invariant `document.balance <= 100`");
    low.run(&format!("replay {}", low.saved(&low.cells()[0]["counterexamples"][0]["file"]))).exits(1);
    low.run("run --guard wallet.toml --fault drop-reply").exits(1).says("broken-invariant");

    wallet("limit-checked-first", "")
        .run("run --guard wallet.toml --fault drop-reply")
        .exits(2)
        .says("`invariant`");
}

#[test]
fn invariants_hold_counters_and_properties_too() {
    let run = |text: &str, command: &str| {
        let folder = Folder::new();
        folder.write("g.toml", text);
        folder.run(&format!("{command} --guard g.toml"))
    };
    let counter = |line: &str| {
        format!(
            "extends = 'version-counter'\n[read]\nrun = 'SELECT proNum AS n FROM product WHERE proId = {{{{ id }}}}'\ndocument = 'row.n'\n{line}"
        )
    };
    run(&counter("invariant = 'document >= 0'"), "explore --writes 2").exits(0);
    run(&counter("invariant = 'document != 1'"), "explore --writes 2")
        .exits(1)
        .says("breaks the invariant `document != 1`");
    run(&counter("final_invariant = 'document > 0'"), "explore --writes 2").exits(0);
    run(&counter("invariant = 'document < 4'"), "run --workload counter").exits(1).says("broken-invariant");

    let columns = |line: &str| {
        format!(
            "properties = {{ a = 'text', b = 'text', c = 'text' }}\ndefaults = {{ c = 'none yet' }}\n\
             setup.run = \"CREATE TABLE t (id TEXT, a TEXT, b TEXT, c TEXT DEFAULT 'none yet')\"\n\
             create.run = 'INSERT INTO t (id) VALUES ({{{{ id }}}})'\n\
             write.run = 'UPDATE t SET a = coalesce({{{{ new.a }}}}, a), b = coalesce({{{{ new.b }}}}, b), c = coalesce({{{{ new.c }}}}, c) WHERE id = {{{{ id }}}}'\n\
             [read]\nrun = 'SELECT a, b, c FROM t WHERE id = {{{{ id }}}}'\ndocument = 'row'\n{line}"
        )
    };
    run(&columns("invariant = ['document.a is string', 'document.c is not none']"), "explore --writes 2")
        .exits(0);
    run(&columns("invariant = 'document.a is none or document.b is none'"), "explore --writes 2").exits(1);
    for misspelt in ["document.z > 0", "document.z != \"none\"", "document.z != \"default\""] {
        run(&columns(&format!("invariant = '{misspelt}'")), "explore --writes 1")
            .exits(3)
            .says("no read has a value for `document.z`");
    }
}

#[test]
fn slips_in_actions_are_named_with_their_place() {
    let refuses = |old: &str, new: &str, words: &str| {
        let folder = Folder::new();
        folder.write("g.toml", &NEEDS_THREE.replacen(old, new, 1));
        folder.run("run --guard g.toml").exits(2).says("g.toml").says(words);
    };
    refuses(
        "[action.release]",
        "[action.release]\ngiven = 'hodl'",
        "`release` is given `hodl`, which is no action",
    );
    refuses("[action.release]", "[action.read]", "cannot be called `read`");
    refuses("[action.release]", "[write]", "a guard with actions has no `write`");
    refuses("[read]", "[read]\nrepeatable = true", "`repeatable` belongs in an `[action.NAME]`");
    refuses("[create]", "[create]\ninvariant = 'true'", "`invariant` belongs in the read");
    refuses("[read]", "[read]\ninvariant = 'row.n > 0'", "`row` is not known here");
    refuses("held = 2", "held = {{ patch }}", "`patch` is not known here");
}

#[derive(Clone)]
struct Tickets {
    drawn: Arc<Mutex<HashMap<String, u64>>>,
    replies_what_it_loaded: bool,
}

#[async_trait]
impl Client for Tickets {
    async fn actions(&mut self) -> Result<Vec<Action>, Failure> {
        Ok(vec![Action::new("draw")])
    }

    async fn act(&mut self, act: Act<'_>) -> Result<Value, Failure> {
        let loaded = self.drawn.lock().unwrap().get(act.doc).copied().unwrap_or(0);
        tokio::time::sleep(Duration::from_millis(3)).await;
        let mut drawn = self.drawn.lock().unwrap();
        let count = drawn.entry(act.doc.to_owned()).or_default();
        *count += 1;
        Ok(if self.replies_what_it_loaded { loaded + 1 } else { *count }.into())
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        Ok(self.drawn.lock().unwrap().get(doc).copied().into())
    }
}

#[tokio::test]
async fn rust_code_names_its_actions() {
    for replies_what_it_loaded in [false, true] {
        let (folder, tickets) = (Folder::new(), Tickets { drawn: Arc::default(), replies_what_it_loaded });
        let harness = Harness::new("tickets", move || std::future::ready(Ok(tickets.clone())));
        let report = harness.model(Model::Actions).out(folder.join("out")).run().await.unwrap();
        assert_eq!(
            (report.passed(), report.found(AnomalyKind::BothWon)),
            (!replies_what_it_loaded, replies_what_it_loaded),
            "{report}"
        );
    }
}
