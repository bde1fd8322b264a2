//! Saved runs for the tests of the views, with findings from the real checker.

use std::path::{Path, PathBuf};

use lostwrite::internal::{
    AnomalyKind, Cell, Cost, CounterexampleEntry, FailedTrial, FaultSpan, History, RunFolder, Summary,
    Timeline, TrialStep, Verdict, check,
};
use serde_json::{Value, json};

/// Two writes of `key` that arrive newest first, and a final read that returns `end`.
pub fn history(key: &str, end: Value) -> String {
    let write = |process, ts: i64, value| {
        let ts = 1_800_000_000_000_000 + ts;
        [
            json!({ "type": "invoke", "process": process, "f": "write", "doc": "d1", "ts": ts, "value": { key: value } }),
            json!({ "type": "ok", "process": process, "applied": true }),
        ]
    };
    let read = [
        json!({ "type": "invoke", "process": 0, "f": "read", "doc": "d1" }),
        json!({ "type": "ok", "process": 0, "value": { key: end } }),
    ];
    [write(0, 2000, "new"), write(1, 0, "old"), read]
        .concat()
        .iter()
        .map(|line| format!("{line}\n"))
        .collect()
}

pub fn checked(guard: &str, workload: &str, history: &str) -> Cell {
    let history = History::parse("history", history.as_bytes()).unwrap();
    let mut cell = Cell {
        target: "sqlite".into(),
        database: "sqlite".into(),
        guard: guard.into(),
        workload: workload.into(),
        findings: check(&history, &lostwrite::internal::Options::default()).unwrap(),
        ..Cell::default()
    };
    cell.judge();
    cell
}

pub fn passing(guard: &str, workload: &str) -> Cell {
    checked(guard, workload, &history("fanMode", json!("new")))
}

/// Fails with `stale-value`.
pub fn failing(guard: &str, workload: &str) -> Cell {
    checked(guard, workload, &history("fanMode", json!("old")))
}

/// Fails with `lost-key`.
pub fn losing(guard: &str, workload: &str) -> Cell {
    checked(guard, workload, &history("fanMode", Value::Null))
}

pub fn unreachable(guard: &str, workload: &str) -> Cell {
    let error = Some("connection refused".into());
    Cell { verdict: Verdict::Inconclusive, error, findings: Default::default(), ..passing(guard, workload) }
}

pub fn expected(cell: Cell, kinds: &[AnomalyKind]) -> Cell {
    Cell { expected: Verdict::Fail, expected_kinds: kinds.to_vec(), ..cell }
}

pub fn on(target: &str, version: &str, cell: Cell) -> Cell {
    let database = target.split('@').next().unwrap().into();
    Cell { target: target.into(), database, server_version: Some(version.into()), ..cell }
}

pub fn costing(goodput: f64, cell: Cell) -> Cell {
    Cell { cost: Some(Cost { goodput, seconds: 10.0, attempts_per_success: 1.0, ..Cost::default() }), ..cell }
}

/// Adds all that a real run's cell can have: files, a counterexample's story, a cost and a timeline.
pub fn furnished(number: usize, cell: Cell) -> Cell {
    let story = |anomaly: &lostwrite::internal::Anomaly| {
        let step = |request: &str| TrialStep {
            by_service: false,
            source: None,
            request: request.into(),
            statement: "UPDATE status SET doc = json_patch(doc, ?) WHERE id = ?".into(),
            params: vec![anomaly.found_doc.clone(), json!("d1")],
            result: "1 row".into(),
        };
        CounterexampleEntry {
            file: format!("cells/{number}/counterexample-1.json"),
            kind: anomaly.kind,
            writes: 2,
            script: Some(format!("cells/{number}/counterexample-1.sql")),
            story: Some(FailedTrial {
                burst: None,
                anomaly: anomaly.clone(),
                steps: vec![step("B"), step("A")],
                reproduced: None,
            }),
        }
    };
    let wave = (0..200).map(|slice| f64::from(100 + slice * 37 % 50)).collect::<Vec<_>>();
    let faults = vec![FaultSpan { kind: "pause".into(), start: 200_000_000, end: 500_000_000 }];
    Cell {
        number,
        history: Some(format!("cells/{number}/history.jsonl")),
        counterexamples: cell.findings.examples.iter().take(1).map(story).collect(),
        cost: Some(Cost { goodput: 900.0, attempts: [(1, 70), (2, 20), (9, 1)].into(), ..Cost::default() }),
        timeline: Some(Timeline {
            slice_ms: 10.0,
            throughput: wave.clone(),
            p50_ms: wave.clone(),
            p99_ms: wave,
            faults,
        }),
        ..cell
    }
}

/// A real run of a service behind the proxy, in which `describe` undoes `rename`.
pub fn raced_actions() -> Summary {
    Summary::parse(include_str!("../fixtures/actions-summary.json")).unwrap()
}

pub fn summary(cells: impl IntoIterator<Item = Cell>) -> Summary {
    let numbered = |(cell, place): (Cell, usize)| Cell {
        number: if cell.number == 0 { place } else { cell.number },
        ..cell
    };
    Summary {
        cells: cells.into_iter().zip(1..).map(numbered).collect(),
        ..Summary::new("42".into(), "lostwrite run --seed 42".into())
    }
}

/// Writes a run's folder. Each file that a cell names holds the cell's guard and workload.
pub fn save(folder: &Path, summary: &Summary) -> PathBuf {
    RunFolder::create(Some(folder)).unwrap();
    std::fs::write(folder.join("summary.json"), serde_json::to_string(summary).unwrap()).unwrap();
    for cell in &summary.cells {
        for path in cell.clone().paths_mut().map(|path| folder.join(path)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{} {}", cell.guard, cell.workload)).unwrap();
        }
    }
    folder.to_owned()
}
