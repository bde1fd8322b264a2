//! The top of the report: the verdict, what broke, and every cell at a glance.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::conflict::Conflict;
use super::{badge, contention, filters};
use crate::report::matrix::{Matrix, group, matrices, target_of};
use crate::report::words::{self, STANDINGS, moment};
use crate::results::summary::{Cell, Standing, Summary};

pub fn view(summary: &Summary) -> Result<Value> {
    let cells = words::worst_first(summary);
    let tally = STANDINGS
        .map(|standing| (badge(standing), cells.iter().filter(|cell| cell.standing() == standing).count()));
    let targets = group(&summary.cells, |cell| &cell.target);
    let guards = summary
        .guards
        .iter()
        .map(|(name, text)| json!({ "name": name, "text": words::shorten(text, 40_000) }));
    Ok(json!({
        "verdict": badge(words::verdict(summary)),
        "headline": words::headline(summary),
        "suite": summary.suite,
        "shard": summary.shard,
        "started": moment(summary.started),
        "took": (summary.seconds > 0.0).then(|| words::duration(summary.seconds * 1e9)),
        "operations": cells.iter().map(|cell| cell.findings.operations).fold(0, u64::saturating_add),
        "tally": tally.iter().filter(|(_, cells)| *cells > 0).collect_vec(),
        "notes": summary.notes,
        "surprises": findings(cells.iter().copied().filter(|cell| words::is_surprise(cell))),
        "known": findings(cells.iter().copied().filter(|cell| cell.standing() == Standing::ExpectedFailure)),
        "matrices": matrices(summary).iter().map(matrix).collect_vec(),
        "sweeps": contention::views(summary)?,
        "filters": filters(summary.cells.iter()),
        "seed": summary.seed,
        "command": summary.command,
        "lostwrite": summary.lostwrite,
        "servers": targets.values().map(|cells| target_of(cells)).collect_vec(),
        "guards": guards.collect_vec(),
    }))
}

/// Cells that went wrong in the same way are one finding.
fn findings<'a>(cells: impl Iterator<Item = &'a Cell>) -> Vec<Value> {
    let alike = group(cells, |cell| {
        let (subject, cause) = match cell.standing() {
            Standing::ExpectedFailure if cell.expected_reason.is_some() => {
                (words::variant(cell), cell.expected_reason.clone())
            }
            Standing::Failed | Standing::ExpectedFailure => {
                (words::variant(cell), words::kinds(cell).first().map(ToString::to_string))
            }
            Standing::Unreachable => (cell.target.clone(), cell.error.clone()),
            _ => (words::variant(cell), None),
        };
        (cell.standing() as u8, subject, cause)
    });
    let finding = |((_, subject, _), cells): ((u8, String, _), Vec<&Cell>)| {
        let conflicts = cells.iter().filter_map(|cell| Conflict::all(cell).into_iter().next());
        let clearest = conflicts.min_by_key(|conflict| conflict.account.difficulty());
        let cell = clearest.as_ref().map_or(cells[0], |conflict| conflict.cell);
        let failed = matches!(cell.standing(), Standing::Failed | Standing::ExpectedFailure);
        let places = group(cells.iter().copied(), |cell| &cell.target).into_values().map(|cells| {
            let links = cells.iter().map(|cell| {
                let name = if cell.standing() == Standing::Unreachable {
                    format!("{} · {}", words::variant(cell), words::load(cell))
                } else {
                    words::load(cell)
                };
                json!({ "number": cell.number, "name": name })
            });
            json!({ "target": target_of(&cells), "cells": links.collect_vec() })
        });
        json!({
            "badge": badge(cell.standing()),
            "subject": subject,
            "kind": words::kinds(cell).first().filter(|_| failed),
            "gist": words::shorten(&words::gist(cell), 2000),
            "expectation": words::expectation(cell),
            "conflict": clearest.map(|conflict| conflict.brief()),
            "count": cells.len(),
            "places": places.collect_vec(),
        })
    };
    alike.into_iter().map(finding).collect()
}

fn matrix(matrix: &Matrix) -> Value {
    let rows = matrix.rows.iter().map(
        |row| json!({ "name": row.name, "cells": row.cells.iter().map(|cell| cell.map(tile)).collect_vec() }),
    );
    json!({ "target": matrix.target, "model": matrix.model, "workloads": matrix.workloads, "rows": rows.collect_vec() })
}

fn tile(cell: &Cell) -> Value {
    let (broken, docs) = (cell.findings.violating_docs.len() as f64, cell.findings.evidence.docs as f64);
    let share = (broken > 0.0 && docs > 1.0).then(|| match 100.0 * broken / docs {
        ..1.0 => "<1%".to_owned(),
        share => format!("{}%", share.floor().min(100.0)),
    });
    json!({ "number": cell.number, "badge": badge(cell.standing()), "share": share, "gist": words::shorten(&words::gist(cell), 120) })
}
