//! A sweep of the load: a line for each policy, and the figures behind the lines.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::chart::{self, Chart, Scale};
use super::parts::badge;
use crate::report::sweep::{ATTEMPTS, BEST, GIVEN_UP, GOODPUT, Measure, P99_MS, Policy, Sweep};
use crate::report::words::figure;
use crate::results::summary::Standing;

pub fn view(sweep: &Sweep) -> Result<Value> {
    let policies = sweep.policies.iter().enumerate().map(|(line, policy)| {
        let cells = (0..sweep.clients.len()).map(|load| {
            let cell = policy.cells[load]?;
            Some(json!({
                "number": cell.number,
                "badge": (cell.standing() != Standing::Passed).then(|| badge(cell.standing())),
                "given_up": GIVEN_UP(cell).filter(|percent| *percent > 0.0).map(figure),
                "best": sweep.is_best(policy, load),
                "goodput": GOODPUT(cell).map(figure),
                "attempts": ATTEMPTS(cell).map(figure),
            }))
        });
        let numbers = policy.cells.iter().flatten().map(|cell| cell.number).join(" ");
        json!({ "name": policy.name, "numbers": numbers, "key": chart::key(line), "cells": cells.collect_vec() })
    });
    let chart = |title, scale, measure| against_clients(sweep, scale, measure).map(|layers| (title, layers));
    let mut charts = vec![
        chart("Acknowledged writes a second", Scale::Linear, GOODPUT)?,
        chart("Attempts for each success", Scale::Linear, ATTEMPTS)?,
        chart("99th percentile of latency, ms", Scale::Logarithmic, P99_MS)?,
    ];
    if sweep.gives_up() {
        charts.insert(1, chart("Writes given up, %", Scale::Linear, GIVEN_UP)?);
    }
    Ok(json!({
        "best": BEST,
        "title": sweep.title,
        "lessons": sweep.lessons(),
        "clients": sweep.clients,
        "policies": policies.collect_vec(),
        "charts": charts,
    }))
}

/// Loads are evenly spaced, since a sweep usually doubles them.
fn against_clients(sweep: &Sweep, scale: Scale, measure: Measure) -> Result<Vec<String>> {
    let loads = sweep.clients.len();
    let point = |policy: &Policy, load: usize| Some((load as f64, measure(policy.cells[load]?)?));
    let line = |policy: &Policy| (0..loads).filter_map(|load| point(policy, load)).collect();
    let label = |place: f64| {
        let clients =
            sweep.clients.get(place.round() as usize).filter(|_| (place - place.round()).abs() < 1e-6);
        clients.map(ToString::to_string).unwrap_or_default()
    };
    chart::layers(&Chart {
        size: (360, 240),
        x: -0.3..loads as f64 - 0.7,
        x_ticks: loads + 1,
        x_label: &label,
        scale,
        lines: sweep.policies.iter().map(line).collect(),
        shaded: &[],
        marked: true,
    })
}
