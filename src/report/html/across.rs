//! Pages across runs: a comparison, and a trend.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::conflict;
use super::parts::{badge, facts, filters, href, render};
use crate::report::changes::{self, COST_HEADINGS, is_notable};
use crate::report::courses;
use crate::report::words::{self, moment, shorten};
use crate::results::compare::Comparison;
use crate::results::summary::{Cell, Summary};
use crate::results::trend::{Course, Trend};

/// The new run's own report has the rest.
const CONFLICTS_SHOWN: usize = 40;

/// `compare.html`. `folders` lead from the page to the base run and to the new one.
pub fn comparison(comparison: &Comparison, folders: [&Path; 2]) -> Result<String> {
    let reports = folders.map(|folder| href(&folder.join("report.html").to_string_lossy()));
    let (mut sections, mut shown) = (Vec::new(), 0);
    for section in changes::sections(comparison) {
        let mut rows = Vec::new();
        for pair in &section.pairs {
            let mut conflicts = Vec::new();
            for example in changes::examples(pair).iter().take(CONFLICTS_SHOWN - shown) {
                conflicts.push(render("conflict.html", &conflict::view(example, folders[1], shown == 0))?);
                shown += 1;
            }
            let side = |cell: Option<&Cell>, report: &str| {
                cell.map(|cell| json!({ "badge": badge(cell.standing()), "href": format!("{report}#cell-{}", cell.number) }))
            };
            rows.push(json!({
                "facts": facts(pair.cell),
                "number": pair.new.map(|cell| cell.number),
                "title": changes::title(pair),
                "sides": [side(pair.base, &reports[0]), side(pair.new, &reports[1])],
                "detail": shorten(&changes::detail(pair), 2000),
                "conflicts": conflicts,
            }));
        }
        sections.push(json!({ "title": section.title, "badge": badge(section.tone), "open": section.is_news(), "rows": rows }));
    }
    let (name, tone) = changes::verdict(comparison);
    let mut verdict = badge(tone);
    verdict["name"] = name.into();
    let run = |run: &Summary, report: &str| json!({ "report": report, "started": moment(run.started), "seed": run.seed, "command": run.command, "lostwrite": run.lostwrite });
    render(
        "compare.html",
        &json!({
            "verdict": verdict,
            "headline": changes::headline(comparison),
            "notes": changes::notes(comparison),
            "filters": filters(comparison.pairs.iter().map(|pair| pair.cell)),
            "sections": sections,
            "edits": changes::edits(comparison).iter().map(|(guard, lines)| json!({ "guard": guard, "lines": lines })).collect_vec(),
            "cost": changes::cost_sentence(comparison),
            "cost_headings": COST_HEADINGS,
            "costs": changes::costs(comparison, |_| true).into_iter().map(|(pair, columns)| (changes::title(pair), pair.cell.number, columns)).collect_vec(),
            "notable_costs": changes::costs(comparison, is_notable).len(),
            "runs": [("Base", run(comparison.base, &reports[0])), ("New", run(comparison.new, &reports[1]))],
        }),
    )
}

/// `trend.html`, which links to the runs beside it. The newest `last` of them get a column.
pub fn trend(trend: &Trend, last: usize) -> Result<String> {
    let shown = trend.runs.len().saturating_sub(last)..trend.runs.len();
    let runs = trend.runs[shown.clone()].iter().rev();
    let runs = runs.map(|run| json!({ "href": href(&run.name), "name": courses::run_name(trend, run) }));
    let row = |course: &Course| {
        let outcomes = shown.clone().rev().map(|run| course.results.get(&run));
        let results =
            outcomes.map(|outcome| outcome.map(|outcome| (outcome.number, badge(outcome.standing))));
        json!({ "facts": facts(&course.cell), "title": words::title(&course.cell), "story": courses::course(trend, course), "results": results.collect_vec() })
    };
    let (steady, changing): (Vec<_>, Vec<_>) = trend.courses.iter().partition(|course| course.is_steady());
    let standings =
        trend.courses.iter().flat_map(|course| course.results.values()).map(|outcome| outcome.standing);
    render(
        "trend.html",
        &json!({
            "headline": courses::headline(trend),
            "notes": trend.skipped,
            "filters": filters(trend.courses.iter().map(|course| &course.cell)),
            "legend": standings.sorted().dedup().map(badge).collect_vec(),
            "runs": runs.collect_vec(),
            "earlier": shown.start,
            "changing": changing.into_iter().map(row).collect_vec(),
            "steady": steady.into_iter().map(row).collect_vec(),
        }),
    )
}
