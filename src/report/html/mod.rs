//! Pages that are one file each, work offline, and need no script to be read.

mod across;
mod advice;
mod cell;
mod chart;
mod conflict;
mod contention;
mod lanes;
mod overview;

use std::collections::HashMap;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

pub use self::across::{comparison, trend};
use self::conflict::Conflict;
use super::words;
use crate::results::summary::{Cell, Standing, Summary};

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/report/html/templates");

/// Conflicts and charts are added, the most telling first, until a page is this large.
const PAGE_BYTES: usize = 4_400_000;

struct Pages(Environment<'static>);

impl Pages {
    fn new() -> Result<Self> {
        let mut templates = Environment::new();
        templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        templates.set_loader(|name| Ok(TEMPLATES.get_file(name).and_then(|file| file.contents_utf8())));
        templates.set_formatter(|out, state, value| match value.as_str() {
            Some(text) if !value.is_safe() => {
                let shown = text.replace('\t', "    ").split('\n').map(words::printable).join("\n");
                minijinja::escape_formatter(out, state, &shown.into())
            }
            _ => minijinja::escape_formatter(out, state, value),
        });
        templates.add_filter("number", words::number);
        templates.add_filter("counted", |amount: u64, noun: &str| words::count(amount, noun));
        Ok(Self(templates))
    }

    fn render(&self, template: &str, context: &Value) -> Result<String> {
        Ok(self.0.get_template(template)?.render(Serde(context))?)
    }
}

/// The parts of a cell's view that a large run has no room for.
#[derive(Default)]
struct Extras {
    /// The counterexamples, and the first of each kind.
    conflicts: Vec<String>,
    further_conflicts: Vec<String>,
    charts: String,
}

enum Extra<'a> {
    Conflict(Conflict<'a>),
    Charts,
}

/// `report.html`.
pub fn run(summary: &Summary) -> Result<String> {
    let pages = Pages::new()?;
    let page = |extras: &HashMap<usize, Extras>| {
        let none = Extras::default();
        let cells = summary
            .cells
            .iter()
            .map(|cell| cell::view(summary, cell, extras.get(&cell.number).unwrap_or(&none)));
        pages.render("run.html", &json!({ "run": overview::view(summary)?, "cells": cells.collect_vec() }))
    };
    let mut extras = HashMap::<usize, Extras>::new();
    let mut size = page(&extras)?.len();
    for (cell, extra) in by_importance(summary) {
        let html = match &extra {
            Extra::Conflict(conflict) => pages.render("conflict.html", &conflict.view())?,
            Extra::Charts => pages.render("charts.html", &cell::charts(cell)?)?,
        };
        size += html.len();
        if size > PAGE_BYTES {
            break;
        }
        let kept = extras.entry(cell.number).or_default();
        match extra {
            Extra::Conflict(conflict) if conflict.leads() => kept.conflicts.push(html),
            Extra::Conflict(_) => kept.further_conflicts.push(html),
            Extra::Charts => kept.charts = html,
        }
    }
    page(&extras)
}

/// Every failing cell gets one conflict before any gets a second, and surprises come first throughout.
fn by_importance(summary: &Summary) -> impl Iterator<Item = (&Cell, Extra<'_>)> {
    let mut ranked = Vec::new();
    for cell in words::worst_first(summary) {
        let surprise = words::is_surprise(cell);
        for (place, conflict) in Conflict::all(cell).into_iter().enumerate() {
            let rank = match (place, conflict.leads(), surprise) {
                (0, ..) => 0,
                (_, true, true) => 1,
                (_, true, false) => 3,
                (.., true) => 4,
                _ => 6,
            };
            ranked.push(((rank, place), cell, Extra::Conflict(conflict)));
        }
        if cell.timeline.is_some() {
            ranked.push(((if surprise || !cell.faults.is_empty() { 2 } else { 5 }, 0), cell, Extra::Charts));
        }
    }
    ranked.into_iter().sorted_by_key(|(rank, ..)| *rank).map(|(_, cell, extra)| (cell, extra))
}

/// A standing's class, name and symbol.
fn badge(standing: Standing) -> Value {
    let (class, symbol) = match standing {
        Standing::Failed => ("fail", "✕"),
        Standing::UnexpectedPass => ("odd", "!"),
        Standing::Unreachable => ("down", "⊘"),
        Standing::Inconclusive => ("unsure", "?"),
        Standing::ExpectedFailure => ("known", "×"),
        Standing::Passed => ("pass", "✓"),
    };
    json!({ "class": class, "symbol": symbol, "name": words::look(standing).name })
}

/// A relative link to a file, whatever characters its name holds.
fn href(path: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    let parts = path.split('/').filter(|part| !part.is_empty());
    parts.map(|part| percent_encoding::utf8_percent_encode(part, RESERVED)).join("/")
}

/// What the filters know of a cell.
fn facts(cell: &Cell) -> Value {
    let anomaly = cell.findings.anomalies.keys().join(" ");
    json!({ "guard": cell.guard, "target": cell.target, "anomaly": anomaly, "surprise": words::is_surprise(cell) })
}

/// What the filters offer.
fn filters<'a>(cells: impl Iterator<Item = &'a Cell> + Clone) -> Value {
    json!({
        "guard": cells.clone().map(|cell| &cell.guard).unique().collect_vec(),
        "target": cells.clone().map(|cell| &cell.target).unique().collect_vec(),
        "anomaly": cells.flat_map(|cell| cell.findings.anomalies.keys()).sorted().dedup().collect_vec(),
    })
}
