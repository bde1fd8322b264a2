//! What a race of actions left, beside what each order of them leaves.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use super::example::Example;
use crate::model::actions::account::Row;
use crate::model::actions::shown;
use crate::report::words::{count, shorten};
use crate::support::patch;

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
        let outcome = |row: &Row, separator| OutcomeRow {
            calls: row
                .calls
                .iter()
                .map(|call| format!("{} ({})", call.label, shorten(&call.answer, 60)))
                .join(separator),
            value: match (shown(&row.value), &row.value) {
                (cut, Value::Array(items)) if cut.ends_with('…') => {
                    format!("{}: {cut}", count(items.len() as u64, "item"))
                }
                (text, _) => text,
            },
        };
        let path = &example.anomaly.path;
        Some(Self {
            key: if path.is_empty() { "the document".to_owned() } else { shorten(&patch::dotted(path), 120) },
            raced: outcome(&cause.raced, " and "),
            serial: cause.serial.iter().map(|row| outcome(row, ", then ")).collect(),
        })
    }
}
