//! A sweep of the load: a line for each policy, and the figures behind the lines.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::chart::{self, Chart, Scale};
use super::parts::badge;
use crate::report::sweep::{BEST, Policy, Sweep, sweeps};
use crate::report::words::figure;
use crate::results::summary::{Standing, Summary};

pub fn views(summary: &Summary) -> Result<Vec<Value>> {
    sweeps(summary).iter().map(view).collect()
}

fn view(sweep: &Sweep) -> Result<Value> {
    let loads = 0..sweep.clients.len();
    let policies = sweep.policies.iter().enumerate().map(|(line, policy)| {
        let cells = loads.clone().map(|load| {
            let cell = policy.cells[load]?;
            Some(json!({
                "number": cell.number,
                "badge": (cell.standing() != Standing::Passed).then(|| badge(cell.standing())),
                "given_up": policy.given_up(load).filter(|percent| *percent > 0.0).map(figure),
                "best": sweep.is_best(policy, load),
                "goodput": policy.cost(load).map(|cost| figure(cost.goodput)),
                "attempts": policy.cost(load).map(|cost| figure(cost.attempts_per_success)),
            }))
        });
        let numbers = policy.cells.iter().flatten().map(|cell| cell.number).join(" ");
        json!({ "name": policy.name, "numbers": numbers, "key": chart::key(line), "cells": cells.collect_vec() })
    });
    let chart = |title, scale, pick| against_clients(sweep, scale, pick).map(|layers| (title, layers));
    let mut charts = vec![
        chart("Acknowledged writes a second", Scale::Linear, |policy, load| {
            Some(policy.cost(load)?.goodput)
        })?,
        chart("Attempts for each success", Scale::Linear, |policy, load| {
            Some(policy.cost(load)?.attempts_per_success)
        })?,
        chart("99th percentile of latency, ms", Scale::Logarithmic, |policy, load| {
            Some(policy.cost(load)?.latency_ms.p99)
        })?,
    ];
    if sweep.gives_up() {
        charts.insert(1, chart("Writes given up, %", Scale::Linear, |policy, load| policy.given_up(load))?);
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
fn against_clients(
    sweep: &Sweep,
    scale: Scale,
    pick: fn(&Policy, usize) -> Option<f64>,
) -> Result<Vec<String>> {
    let loads = sweep.clients.len();
    let lines = sweep
        .policies
        .iter()
        .map(|policy| (0..loads).filter_map(|load| Some((load as f64, pick(policy, load)?))).collect());
    let label = |place: f64| {
        let clients =
            sweep.clients.get(place.round() as usize).filter(|_| (place - place.round()).abs() < 1e-6);
        clients.map(ToString::to_string).unwrap_or_default()
    };
    let x = -0.3..loads as f64 - 0.7;
    chart::layers(&Chart {
        size: (360, 240),
        x,
        x_ticks: loads + 1,
        x_label: &label,
        scale,
        lines: lines.collect(),
        shaded: &[],
        marked: true,
    })
}
