//! What the terminal prints, held to snapshots. The runs are fixed, so nothing here depends on timing.

use std::path::Path;

use insta::assert_snapshot;
use lostwrite::internal::{
    Cell, Comparison, CounterexampleEntry, FailedTrial, Skipped, Summary, TrialStep, html, junit, markdown,
    terminal,
};
use serde_json::{Value, json};

use crate::saved::*;

fn plain(styled: &str) -> String {
    anstream::adapter::strip_str(styled).to_string()
}

fn printed(cells: impl IntoIterator<Item = Cell>) -> String {
    plain(&terminal::run(&summary(cells), Some(Path::new("my runs/1"))))
}

/// Each operation is its invoke line's own fields, the start and the end, and what it read.
fn cell_of(operations: &[(Value, (i64, i64), Value)], more_lines: &[Value]) -> Cell {
    let lines = operations.iter().zip(0..).flat_map(|((fields, (start, end), read), process)| {
        let mut invoke = json!({ "type": "invoke", "process": process, "doc": "7", "time": start });
        lostwrite::internal::merge(&mut invoke, fields);
        [invoke, json!({ "type": "ok", "process": process, "time": end, "value": read })]
    });
    checked(
        "orders",
        "disjoint",
        &lines.chain(more_lines.iter().cloned()).map(|line| format!("{line}\n")).collect::<String>(),
    )
}

fn write(patch: Value, span: (i64, i64)) -> (Value, (i64, i64), Value) {
    (json!({ "f": "write", "value": patch }), span, Value::Null)
}

fn read(document: Value, span: (i64, i64)) -> (Value, (i64, i64), Value) {
    (json!({ "f": "read" }), span, document)
}

/// A loads an order, B sets its note, and A saves all that it loaded.
fn saved_back(burst: Option<usize>, reproduced: Option<(u32, u32)>) -> Cell {
    let cell = cell_of(
        &[
            write(json!({ "quantity": 2 }), (0, 5)),
            write(json!({ "note": "n1" }), (1, 2)),
            read(json!({ "quantity": 2, "note": null }), (6, 7)),
        ],
        &[],
    );
    let load = "SELECT id, note, quantity, settings, created_at FROM shop_order WHERE id = $1";
    let save = "UPDATE shop_order -- all of it\nSET note = $2, quantity = $3\nWHERE id = $1";
    let steps = [
        ("A", load, json!([7])),
        ("B", "UPDATE shop_order SET note = $2 WHERE id = $1", json!([7, "n1"])),
        ("A", save, json!([7, "none", 2])),
        ("A", "INSERT INTO audit (what) VALUES ('saved')", json!([])),
        ("r1", load, json!([7])),
    ];
    let step = |(request, statement, params)| -> TrialStep {
        serde_json::from_value(
            json!({ "request": request, "statement": statement, "params": params, "result": "1 row" }),
        )
        .unwrap()
    };
    let anomaly = cell.findings.examples[0].clone();
    let saved = CounterexampleEntry {
        file: "cells/1/counterexample-1.json".into(),
        kind: anomaly.kind,
        writes: 2,
        script: None,
        story: Some(FailedTrial { anomaly, steps: steps.map(step).into(), burst, reproduced }),
    };
    on("postgres", "18", Cell { counterexamples: vec![saved], defaults: json!({ "note": "none" }), ..cell })
}

fn refused() -> Cell {
    let mut cell = passing("orders", "disjoint");
    cell.findings.inconclusive =
        vec!["40 of 60 writes failed".into(), "the commonest error was `503 pool exhausted`".into()];
    cell.judge();
    cell
}

/// The page, Markdown, JUnit and the terminal.
fn views(run: &Summary) -> [String; 4] {
    [html::run(run).unwrap(), markdown::run(run), junit::run(run).unwrap(), plain(&terminal::run(run, None))]
}

#[test]
fn a_late_write() {
    assert_snapshot!(printed([furnished(3, failing("keyset-md5", "overlapping"))]));
}

#[test]
fn a_write_that_is_saved_over() {
    assert_snapshot!(printed([saved_back(None, None)]));
}

#[test]
fn a_burst() {
    let run = summary([saved_back(Some(1), Some((7, 10)))]);
    for view in views(&run) {
        assert!(
            view.contains("sent at once") && !view.contains("undoes 2") && !view.contains("2. B"),
            "{view}"
        );
    }
    let steps = run.cells[0].counterexamples[0].story.clone().unwrap().steps;
    let replayed = terminal::replay(&summary([Cell { steps, ..run.cells[0].clone() }]));
    assert!(replayed.contains("their order below means nothing"), "{replayed}");
    assert_snapshot!(printed(run.cells));
}

#[test]
fn a_write_that_a_crash_undid() {
    let kill = |active, time| json!({ "type": "fault", "kind": "kill", "active": active, "time": time });
    let cell = cell_of(
        &[write(json!({ "x": 1 }), (0, 1)), read(json!({}), (4, 5))],
        &[kill(true, 2), kill(false, 3)],
    );
    let params = [("server.synchronous_commit".into(), json!("off"))].into();
    let run = summary([on("postgres", "18", Cell { faults: vec!["kill".into()], params, ..cell })]);
    assert!(html::run(&run).unwrap().contains("The fault kill, from when it struck"));
    assert_snapshot!(printed(run.cells));
}

#[test]
fn a_key_that_either_of_two_writes_erased() {
    assert_snapshot!(printed([cell_of(
        &[
            write(json!({ "x": 1 }), (1, 2)),
            read(json!({ "x": 1 }), (3, 4)),
            write(json!({ "y": 1 }), (5, 8)),
            write(json!({ "z": 1 }), (6, 7)),
            read(json!({ "y": 1, "z": 1 }), (9, 10)),
        ],
        &[],
    )]));
}

#[test]
fn under_arrival_every_view_says_so_and_none_speaks_of_timestamps() {
    let rule =
        serde_json::from_value(json!({ "order": "arrival", "why": "the guard never uses `ts`" })).unwrap();
    let replaced = cell_of(
        &[
            write(json!({ "x": 1 }), (0, 1)),
            write(json!({ "x": 2 }), (2, 3)),
            read(json!({ "x": 1 }), (4, 5)),
        ],
        &[],
    );
    for cell in [saved_back(None, None), replaced] {
        for view in views(&summary([Cell { rule: Option::clone(&rule), ..cell }])) {
            assert!(view.contains("Judged by arrival, because the guard never uses"), "{view}");
            assert!(!view.to_lowercase().contains("stamp") && !view.contains("late arrival"), "{view}");
        }
    }
}

#[test]
fn a_race_of_actions_through_a_service() {
    let run = raced_actions();
    for view in views(&run) {
        for part in ["FAIL 1", "describe (200), then rename (200)", "UPDATE profiles SET", "undoes 2"] {
            assert!(view.contains(part), "{part}\n{view}");
        }
    }
    assert_snapshot!(printed(run.cells));
}

#[test]
fn a_pass() {
    assert_snapshot!(printed([passing("per-key-timestamp", "overlapping")]));
}

#[test]
fn an_inconclusive_cell() {
    let run = summary([refused(), passing("orders", "ties")]);
    let again = Comparison::new(&run, &run, None).unwrap();
    let compared = [markdown::comparison(&again), terminal::comparison(&again, Path::new("."), None)];
    for view in views(&run).iter().chain(&compared) {
        assert!(view.contains("503 pool exhausted"), "{view}");
    }
    assert_snapshot!(printed(run.cells));
}

#[test]
fn an_unreachable_target() {
    assert_snapshot!(printed(["disjoint", "ties"].map(|workload| on(
        "mysql",
        "9.1",
        unreachable("orders", workload)
    ))));
}

#[test]
fn a_skipped_guard() {
    let skipped =
        vec![Skipped { guard: "carts".into(), label: None, reason: "it does not run on sqlite".into() }];
    let run = Summary { skipped, ..summary([passing("orders", "ties")]) };
    assert!(
        views(&run).iter().all(|view| view.contains("carts") && view.contains("it does not run on sqlite"))
    );
    assert!(junit::run(&run).unwrap().contains("<skipped "));
}

#[test]
fn an_exploration() {
    let coverage = vec!["12 of 12 cases of 1 to 2 writes to one document, in 96 schedules.".to_owned()];
    assert_snapshot!(printed([Cell { workload: "explore".into(), coverage, ..saved_back(None, None) }]));
}

#[test]
fn a_replay() {
    let cell = saved_back(None, Some((10, 10)));
    let steps = cell.counterexamples[0].story.clone().unwrap().steps;
    assert_snapshot!(plain(&terminal::replay(&summary([Cell { workload: "replay".into(), steps, ..cell }]))));
}

#[test]
fn a_comparison() {
    let run = |cells: [Cell; 3], guard: &str| Summary {
        guards: [("mine".into(), guard.into())].into(),
        ..summary(cells)
    };
    let (fast, slow) = (costing(1000.0, passing("mine", "ties")), costing(600.0, passing("mine", "ties")));
    let base =
        run([passing("mine", "overlapping"), losing("mine", "disjoint"), fast], "a = 1\nwrite = 'old'\n");
    let new = [furnished(1, failing("mine", "overlapping")), passing("mine", "disjoint"), slow];
    let new = run(new, "a = 1\nwrite = 'new'\n");
    let comparison = Comparison::new(&base, &new, None).unwrap();
    assert_snapshot!(plain(&terminal::comparison(
        &comparison,
        Path::new("new"),
        Some(Path::new("gate/compare.html"))
    )));
}
