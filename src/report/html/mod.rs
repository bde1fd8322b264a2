//! Pages that are one file each, work offline, and need no script to be read.

mod across;
mod bars;
mod cell;
mod chart;
mod conflict;
mod contention;
mod lanes;
mod overview;
mod parts;

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

pub use self::across::{comparison, trend};
use self::cell::Extras;
use self::parts::render;
use super::explanation::Example;
use super::words;
use crate::results::summary::{Cell, Summary};

/// Conflicts and charts are added, the most telling first, until a page is this large.
const PAGE_BYTES: usize = 4_400_000;

enum Extra<'a> {
    Conflict { example: Example<'a>, is_first: bool },
    Charts,
}

/// `report.html`.
pub fn run(summary: &Summary) -> Result<String> {
    let overview = overview::view(summary)?;
    let page = |extras: &HashMap<usize, Extras>| {
        let none = Extras::default();
        let view = |cell: &Cell| cell::view(summary, cell, extras.get(&cell.number).unwrap_or(&none));
        let cells = summary.cells.iter().map(view);
        render("run.html", &json!({ "run": overview, "cells": cells.collect_vec() }))
    };
    let mut extras = HashMap::<usize, Extras>::new();
    let mut size = page(&extras)?.len();
    for (cell, extra) in by_importance(summary) {
        let html = match &extra {
            Extra::Conflict { example, is_first } => {
                render("conflict.html", &conflict::view(example, Path::new(""), *is_first))?
            }
            Extra::Charts => render("charts.html", &cell::charts(cell)?)?,
        };
        size += html.len();
        if size > PAGE_BYTES {
            break;
        }
        let kept = extras.entry(cell.number).or_default();
        match extra {
            Extra::Conflict { example, .. } if example.leads() => kept.conflicts.push(html),
            Extra::Conflict { .. } => kept.further_conflicts.push(html),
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
        for (place, example) in Example::all(cell).into_iter().enumerate() {
            let rank = match (place, example.leads(), surprise) {
                (0, ..) => 0,
                (_, true, true) => 1,
                (_, true, false) => 3,
                (.., true) => 4,
                _ => 6,
            };
            ranked.push(((rank, place), cell, Extra::Conflict { example, is_first: place == 0 }));
        }
        if cell.timeline.is_some() {
            ranked.push(((if surprise || !cell.faults.is_empty() { 2 } else { 5 }, 0), cell, Extra::Charts));
        }
    }
    ranked.into_iter().sorted_by_key(|(rank, ..)| *rank).map(|(_, cell, extra)| (cell, extra))
}
