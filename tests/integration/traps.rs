//! The actions model against tests/services/traps.py: correct twins that invite an alarm, and broken ones that invite a pass.

use std::fmt::Write as _;

use serde_json::Value;

use crate::support::{Folder, Ran};

/// A resource, its actions, and the kind and the words of the one finding on its broken twin.
const TRAPS: [(&str, &[&str], &str, &str); 25] = [
    ("clock", &["add"], "lost-action", "total is 1, expected 2"),
    ("derived", &["add"], "lost-action", "`add#"),
    ("picked", &["add"], "lost-action", "total is 1, expected 2"),
    ("viewed", &["add"], "lost-action", "total is 1, expected 2"),
    ("feed", &["add"], "lost-action", "total is 1, expected 2"),
    ("children", &["add"], "lost-action", r#"rows lacks {"id":<a value>,"name":"r"#),
    ("keyed", &["add"], "lost-action", r#"files.* lacks {"name":"f"#),
    (
        "paid",
        &["note", "pay"],
        "lost-action",
        "paid_at is null, expected <a time>: `pay` got 200, and `note` undid it",
    ),
    ("token", &["note", "rotate"], "lost-action", "token is <the old value>, expected <a new value>"),
    ("email", &["note", "change"], "lost-action", r#"email is "old-<id>@example.com""#),
    ("sorted", &["note", "reverse"], "lost-action", r#"items is ["a","b","c"], expected ["c","b","a"]"#),
    ("revised", &["edit"], "lost-action", "version is 2, expected 3"),
    ("liked", &["like"], "no-serial-order", "likes is 2, expected 1"),
    ("refusing", &["add"], "failed-write-visible", "got 423, but its change is there"),
    ("crashing", &["add"], "no-serial-order", "no order of `add#"),
    ("flaky", &["add"], "lost-action", "total is 1, expected 2"),
    ("pin", &["guess"], "lost-action", "failures is 1, expected 2"),
    ("stock", &["take"], "both-won", "Two `take` both got 200; one at a time, the second gets 409"),
    ("quota", &["join"], "both-won", "After 3 × `join`, two `join` both got 200"),
    ("shipped", &["pay", "pack", "ship"], "both-won", "After `pay` and `pack`, two `ship` both got 200"),
    ("ticket", &["draw reply = 'body.ticket'"], "both-won", "`draw` replied"),
    ("audited", &["move"], "mixed-orders", "each value in it fits an order"),
    ("cart", &[], "", ""),
    ("versioned", &["finish"], "", ""),
    ("cancelled", &["cancel repeatable = true"], "", ""),
];

fn step(resource: &str, verb: &str) -> String {
    format!("method = 'POST'\nurl = '/{resource}/{{{{ key }}}}/{verb}?n={{{{ racer }}}}&word={{{{ id }}}}'\n")
}

/// An action's name may be followed by a line for its section.
fn guard(resource: &str, actions: &[&str], more_of_read: &str) -> String {
    let mut text = format!(
        "extends = 'service.toml'\n[create]\nmethod = 'POST'\nurl = '/{resource}?word={{{{ id }}}}'\nlet.key = 'body.id'\n\
         [read]\nurl = '/{resource}/{{{{ key }}}}'\ndocument = 'body'\n{more_of_read}\n"
    );
    for action in actions {
        let (name, more) = action.split_once(' ').unwrap_or((action, ""));
        writeln!(text, "[action.{name}]\n{}{more}", step(resource, name)).unwrap();
    }
    if resource == "cart" {
        write!(text, "[[action.order]]\n{}[[action.order]]\n{}", step("cart", "put"), step("cart", "buy"))
            .unwrap();
    }
    text
}

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("traps.py", include_str!("../services/traps.py"));
    folder.write("service.toml", "[service]\nstart = 'exec python3 traps.py'\nready = '/health'\n");
    folder
}

fn run(folder: &Folder, twin: &str, arguments: &str) -> Ran {
    folder.command(arguments).env("TWIN", twin).output().unwrap().into()
}

fn run_all(twin: &str, traps: &[(&str, &[&str], &str, &str)]) -> (Ran, Vec<Value>) {
    let folder = folder();
    for (resource, actions, ..) in traps {
        folder.write(&format!("{resource}.toml"), &guard(resource, actions, ""));
    }
    let files: Vec<_> = traps.iter().map(|(resource, ..)| format!("{resource}.toml")).collect();
    folder.write("suite.toml", &format!("[[cells]]\nguards = {files:?}\n"));
    (run(&folder, twin, "run suite.toml"), folder.cells())
}

fn run_one(twin: &str, resource: &str, actions: &[&str], more_of_read: &str, options: &str) -> (Ran, Folder) {
    let folder = folder();
    folder.write("guard.toml", &guard(resource, actions, more_of_read));
    (run(&folder, twin, &format!("run --guard guard.toml {options}")), folder)
}

#[test]
#[ignore = "needs python3"]
fn no_correct_twin_raises_an_alarm() {
    let (ran, cells) = run_all("correct", &TRAPS);
    ran.exits(0);
    assert_eq!(cells.len(), TRAPS.len());
    let masks = |name: &str| {
        let masks =
            cells.iter().find(|cell| cell["guard"] == name).unwrap()["actions"]["masks"].as_array().unwrap();
        masks.iter().map(|mask| mask["path"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(masks("children"), ["rows.*.id"]);
    assert_eq!(masks("viewed"), ["request", "views"]);
    assert!(masks("email").is_empty());
}

#[test]
#[ignore = "needs python3"]
fn each_broken_twin_gives_one_finding_that_names_its_fault() {
    let broken: Vec<_> = TRAPS.into_iter().filter(|(_, _, kind, _)| !kind.is_empty()).collect();
    let (ran, cells) = run_all("broken", &broken);
    let ran = ran.exits(1);
    for ((resource, _, kind, words), cell) in broken.iter().zip(&cells) {
        let [example] = &cell["examples"].as_array().unwrap()[..] else {
            panic!("{resource}: {}", ran.stdout)
        };
        assert!(
            example["kind"] == *kind && example["rule"].as_str().unwrap().contains(words),
            "{resource}: {example:#}"
        );
        assert_eq!(cell["counterexamples"].as_array().unwrap().len(), 1, "{resource}");
    }
}

#[test]
#[ignore = "needs python3"]
fn an_action_that_cannot_be_tested_is_named_with_its_reply() {
    run_one("correct", "unseen", &["add", "password"], "", "")
        .0
        .exits(3)
        .says("`password` never shows in the read");
    let (ran, _) = run_one("correct", "forbidden", &["add", "approve"], "", "");
    ran.exits(3).says("`approve` never succeeded").says(r#"403 {"error":"not now"}"#);
    run_one("correct", "queued", &["add"], "", "").0.exits(3).says("`settle`");
    run_one("correct", "shared", &["add", "buy"], "", "").0.exits(0).says("`buy` shows only in stock");
    run_one("correct", "shared", &["buy"], "", "")
        .0
        .exits(3)
        .says("no action shows in a part of the read that is compared");
}

#[test]
#[ignore = "needs python3"]
fn what_loses_no_write_can_be_let_through() {
    run_one("correct", "cancelled", &["cancel"], "", "").0.exits(1).says("mark `cancel` as `repeatable`");
    let (ran, folder) = run_one("broken", "audited", &["move"], "", "--allow mixed-orders");
    ran.exits(0);
    assert_eq!(folder.cells()[0]["anomalies"]["mixed-orders"], 1);
    run_one("broken", "clock", &["add"], "", "--allow mixed-orders").0.exits(1);
}

#[test]
#[ignore = "needs python3"]
fn an_invariant_catches_what_is_wrong_in_serial_runs_too() {
    let with = |line: &str| run_one("correct", "negative", &["spend"], line, "");
    with("").0.exits(0);
    with("invariant = ['document.balance <= 10', 'document.balance != 5']").0.exits(0);
    with("invariant = 'document.balanse >= 0'").0.exits(3).says("no read has a value for `document.balanse`");
    let (ran, folder) = with("invariant = 'document.balance >= 0'");
    ran.exits(1)
        .says("With no race at all, sending 2 × `spend` breaks the invariant `document.balance >= 0`");
    run(
        &folder,
        "correct",
        &format!("replay {}", folder.saved(&folder.cells()[0]["counterexamples"][0]["file"])),
    )
    .exits(1);
}

#[test]
#[ignore = "needs python3"]
fn a_failure_replays_until_it_is_fixed() {
    let (ran, folder) = run_one("broken", "quota", &["join"], "", "");
    ran.exits(1);
    let file = folder.saved(&folder.cells()[0]["counterexamples"][0]["file"]);
    assert!(folder.read(&file).contains(r#""format": 2"#));
    assert!(folder.read("reports/latest/junit.xml").contains("two `join` both got 200"));
    run(&folder, "broken", &format!("replay {file}")).exits(1).says("two `join` both got 200");
    run(&folder, "correct", &format!("replay {file}")).exits(0);
}
