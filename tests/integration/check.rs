//! Histories and their checkers.

mod anomalies;
mod arrival;
mod blame;
mod command;
mod exhaustive;
mod reading;
mod recording;

use lostwrite::internal::{Findings, History, Model, Options, Outcome, check};
use serde_json::{Value, json};

/// One operation of a test's history.
#[derive(Clone, Debug)]
struct Call {
    f: &'static str,
    ts: Option<i64>,
    /// The argument, or what a read returned.
    value: Value,
    outcome: Outcome,
    start: i64,
    end: i64,
    saw: Option<i64>,
}

impl Call {
    fn new(f: &'static str, value: Value, (start, end): (i64, i64)) -> Self {
        Self { f, ts: None, value, outcome: Outcome::Ok, start, end, saw: None }
    }

    fn ended(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }
}

fn write(ts: i64, patch: Value, span: (i64, i64)) -> Call {
    Call { ts: Some(ts), ..Call::new("write", patch, span) }
}

fn add(amount: i64, span: (i64, i64)) -> Call {
    Call::new("add", amount.into(), span)
}

fn read(value: Value, span: (i64, i64)) -> Call {
    Call::new("read", value, span)
}

/// Each call gets a process of its own, and its two lines stand together, as in joined logs.
fn lines(doc: &str, calls: &[Call]) -> String {
    let mut text = String::new();
    for (process, call) in calls.iter().enumerate() {
        let mut invoke = json!({"type": "invoke", "process": process, "f": call.f, "doc": doc, "ts": call.ts, "time": call.start});
        let mut completion =
            json!({"type": call.outcome, "process": process, "saw": call.saw, "time": call.end});
        (if call.f == "read" { &mut completion } else { &mut invoke })["value"] = call.value.clone();
        text += &format!("{invoke}\n{completion}\n");
    }
    text
}

fn judge_text(text: &str) -> anyhow::Result<Findings> {
    let history = History::parse("test", text.as_bytes())?;
    check(&history, &Options { model: Model::of(&history), ..Options::default() })
}

fn judge_as(model: Model, calls: &[Call]) -> Findings {
    let history = History::parse("test", lines("d", calls).as_bytes()).unwrap();
    check(&history, &Options { model, ..Options::default() }).unwrap()
}

fn kinds(findings: &Findings) -> Vec<String> {
    findings.anomalies.keys().map(ToString::to_string).collect()
}
