//! Reads a summary without its bulky parts, for views across many cells or runs.

use std::collections::HashSet;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::cost::Cost;
use super::store::{complete, parse_known_format};
use super::summary::{Cell, CounterexampleEntry, Summary};
use crate::check::AnomalyKind;

#[derive(Deserialize)]
struct Outline {
    cells: Vec<BareCell>,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Deserialize)]
struct BareCell {
    #[serde(default, rename = "examples")]
    _examples: IgnoredAny,
    #[serde(default, rename = "timeline")]
    _timeline: IgnoredAny,
    #[serde(default)]
    counterexamples: Vec<BareCounterexample>,
    /// Its keys are numbers, which serde cannot read through `flatten`.
    cost: Option<Cost>,
    #[serde(flatten)]
    cell: Cell,
}

#[derive(Deserialize)]
struct BareCounterexample {
    file: String,
    kind: AnomalyKind,
    writes: usize,
}

pub(super) fn parse(text: &str) -> Result<Summary> {
    let Outline { cells, mut rest } = parse_known_format(text)?;
    let entry = |BareCounterexample { file, kind, writes }| CounterexampleEntry {
        file,
        kind,
        writes,
        script: None,
        story: None,
    };
    let cell = |BareCell { counterexamples, cost, cell, .. }| Cell {
        counterexamples: counterexamples.into_iter().map(entry).collect(),
        cost,
        ..cell
    };
    let mut cells = cells.into_iter().map(cell).collect_vec();
    complete(&mut cells)?;
    rest["cells"] = json!([]);
    Ok(Summary { cells, ..serde_json::from_str(&rest.to_string())? })
}

/// Gives the cells with these numbers all that the outline of this text left out.
pub(super) fn fill_in(mut outline: Summary, text: &str, numbers: &HashSet<usize>) -> Result<Summary> {
    #[derive(Deserialize)]
    struct Unparsed<'a> {
        #[serde(borrow)]
        cells: Vec<&'a RawValue>,
    }
    if numbers.is_empty() {
        return Ok(outline);
    }
    for (cell, whole) in outline.cells.iter_mut().zip(serde_json::from_str::<Unparsed>(text)?.cells) {
        if numbers.contains(&cell.number) {
            *cell = serde_json::from_str(whole.get()).with_context(|| format!("in cell {}", cell.number))?;
        }
    }
    complete(&mut outline.cells).map(|()| outline)
}
