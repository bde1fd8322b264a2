//! The top of the report: the verdict, what broke, and every cell at a glance.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::parts::{badge, filters};
use super::{conflict, contention};
use crate::check::AnomalyKind;
use crate::report::explanation::Example;
use crate::report::matrix::{Matrix, Row, group, matrices, target_of};
use crate::report::sweep::sweeps;
use crate::report::words::{self, moment};
use crate::results::summary::{Cell, Extent, Standing, Summary};

pub fn view(summary: &Summary) -> Result<Value> {
    let cells = words::worst_first(summary);
    let tally = words::tally(summary).into_iter().map(|(cells, standing)| (badge(standing), cells));
    let targets = group(&summary.cells, |cell| &cell.target);
    let guards = summary.guards.iter().map(|(name, text)| (name, words::shorten(text, 40_000)));
    // The filter by anomaly shows findings of that kind in place of the usual ones.
    let kinds = cells.iter().flat_map(|cell| words::kinds(cell)).sorted().dedup();
    let findings_of = |kind: Option<AnomalyKind>| {
        let shown =
            cells.iter().copied().filter(|cell| kind.is_none_or(|kind| words::kinds(cell).contains(&kind)));
        let (surprises, others): (Vec<_>, Vec<_>) = shown.partition(|cell| words::is_surprise(cell));
        let known = others.into_iter().filter(|cell| cell.standing() == Standing::ExpectedFailure);
        json!({ "kind": kind, "surprises": findings(surprises, kind), "known": findings(known.collect(), kind) })
    };
    Ok(json!({
        "verdict": badge(words::verdict(summary)),
        "headline": words::headline(summary),
        "suite": summary.suite,
        "shard": summary.shard,
        "started": moment(summary.started),
        "took": (summary.seconds > 0.0).then(|| words::duration(summary.seconds * 1e9)),
        "operations": cells.iter().map(|cell| cell.findings.operations).fold(0, u64::saturating_add),
        "tally": tally.collect_vec(),
        "notes": summary.notes,
        "rules": words::rules(summary),
        "skipped": words::skipped(summary),
        "has_surprises": cells.iter().any(|cell| words::is_surprise(cell)),
        "findings": std::iter::once(None).chain(kinds.map(Some)).map(findings_of).collect_vec(),
        "matrices": matrices(summary).iter().map(matrix).collect_vec(),
        "sweeps": sweeps(summary).iter().map(contention::view).collect::<Result<Vec<_>>>()?,
        "filters": filters(summary.cells.iter()),
        "seed": summary.seed,
        "command": summary.command,
        "lostwrite": summary.lostwrite,
        "servers": targets.values().map(|cells| target_of(cells)).collect_vec(),
        "guards": guards.collect_vec(),
    }))
}

/// Cells that went wrong in the same way are one finding. It is told by `kind`, or else by what leads in each cell.
fn findings<'a>(cells: Vec<&'a Cell>, kind: Option<AnomalyKind>) -> Vec<Value> {
    let has_failed = |cell: &Cell| matches!(cell.standing(), Standing::Failed | Standing::ExpectedFailure);
    let example = |cell| match kind {
        Some(kind) => Example::of(cell, kind),
        None => Example::all(cell).into_iter().next().filter(|_| has_failed(cell)),
    };
    let kind_of = |cell| {
        let leading = || example(cell).map(|example| example.kind()).or(words::kinds(cell).first().copied());
        kind.or_else(|| leading().filter(|_| has_failed(cell)))
    };
    let alike = group(cells, |&cell| {
        let (subject, cause) = match cell.standing() {
            Standing::ExpectedFailure if cell.expected_reason.is_some() => {
                (words::variant(cell), cell.expected_reason.clone())
            }
            Standing::BadSetup | Standing::Unreachable => (cell.target.clone(), cell.error.clone()),
            _ => (words::variant(cell), kind_of(cell).map(|kind| kind.to_string())),
        };
        (cell.standing(), subject, cause)
    });
    let finding = |((_, subject, _), cells): ((Standing, String, _), Vec<&'a Cell>)| {
        let examples = cells.iter().filter_map(|cell| example(cell));
        let clearest = examples.min_by_key(|example| (words::is_mild(example.kind()), example.difficulty()));
        let cell = clearest.map_or(cells[0], |example| example.cell);
        // Each inconclusive cell has reasons of its own, with the error that it quotes.
        let inconclusive = cells.iter().filter(|cell| cell.standing() == Standing::Inconclusive);
        let reasons = group(inconclusive, |cell| words::gist(cell)).into_iter().map(|(reason, cells)| {
            json!({ "text": words::shorten(&reason, 2000), "numbers": cells.iter().map(|cell| cell.number).join(" "),
                    "loads": cells.iter().map(|cell| words::load(cell)).unique().join(", ") })
        });
        let places = group(cells.iter().copied(), |cell| &cell.target).into_values().map(|cells| {
            let links = cells.iter().map(|cell| {
                let name = if cell.standing().is_error() { words::name(cell) } else { words::load(cell) };
                json!({ "number": cell.number, "name": name })
            });
            json!({ "target": target_of(&cells), "cells": links.collect_vec() })
        });
        json!({
            "badge": badge(cell.standing()),
            "subject": subject,
            "kind": kind_of(cell),
            "gist": words::shorten(&words::gist(cell), 2000),
            "expectation": words::expectation(cell),
            "conflict": clearest.as_ref().map(conflict::brief),
            "reasons": reasons.collect_vec(),
            "count": cells.len(),
            "places": places.collect_vec(),
        })
    };
    alike.into_iter().map(finding).collect()
}

fn matrix(matrix: &Matrix) -> Value {
    let tiles = |row: &Row| row.cells.iter().map(|cell| cell.map(tile)).collect_vec();
    let rows = matrix.rows.iter().map(|row| json!({ "name": row.name, "cells": tiles(row) }));
    json!({ "target": matrix.target, "model": matrix.model, "workloads": matrix.workloads, "rows": rows.collect_vec() })
}

fn tile(cell: &Cell) -> Value {
    let share = |kind| {
        let Extent { wrong, total, .. } = cell.extent(kind);
        (wrong > 0 && total > 1).then(|| match 100.0 * wrong as f64 / total as f64 {
            ..1.0 => (kind, "<1%".to_owned()),
            share => (kind, format!("{}%", share.floor().min(100.0))),
        })
    };
    let shares = words::kinds(cell).into_iter().map(Some).chain([None]).filter_map(share);
    json!({
        "number": cell.number,
        "badge": badge(cell.standing()),
        "shares": shares.collect_vec(),
        "gist": words::shorten(&words::gist(cell), 600),
    })
}
