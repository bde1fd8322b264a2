//! What a race of actions left, beside what each order of them leaves.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use super::example::Example;
use super::values::key_name;
use crate::model::actions::account::Row;
use crate::model::actions::shown;
use crate::report::words::{count, shorten};

#[derive(Serialize)]
pub struct Outcomes {
    /// What the values are of.
    pub key: String,
    pub raced: OutcomeRow,
    pub serial: Vec<OutcomeRow>,
}

#[derive(Serialize)]
pub struct OutcomeRow {
    /// Each action with its answer.
    pub calls: String,
    pub value: String,
}

impl Outcomes {
    pub fn of(example: &Example) -> Option<Self> {
        let (_, cause) = example.cause().filter(|(_, cause)| !cause.serial.is_empty())?;
        Some(Self {
            key: key_name(&example.anomaly.path, "the document"),
            raced: outcome(&cause.raced, " and "),
            serial: cause.serial.iter().map(|row| outcome(row, ", then ")).collect(),
        })
    }
}

fn outcome(row: &Row, separator: &str) -> OutcomeRow {
    let mut calls = row.calls.iter().map(|call| format!("{} ({})", call.label, shorten(&call.answer, 60)));
    let value = match (shown(&row.value), &row.value) {
        (cut, Value::Array(items)) if cut.ends_with('…') => {
            format!("{}: {cut}", count(items.len() as u64, "item"))
        }
        (text, _) => text,
    };
    OutcomeRow { calls: calls.join(separator), value }
}
