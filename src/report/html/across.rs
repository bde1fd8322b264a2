//! Pages across runs: a comparison, and a trend.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::conflict::Conflict;
use super::{Pages, badge, facts, filters, href};
use crate::report::changes::{self, COST_HEADINGS, is_notable};
use crate::report::words::{self, moment, shorten};
use crate::results::compare::{CellChange, Comparison};
use crate::results::summary::Summary;
use crate::results::trend::{Course, Trend};

/// The new run's own report has the rest.
const CONFLICTS_SHOWN: usize = 40;

/// `compare.html`.
pub fn comparison(comparison: &Comparison) -> Result<String> {
    let pages = Pages::new()?;
    let (mut sections, mut conflicts) = (Vec::new(), 0);
    for section in changes::sections(comparison) {
        let mut rows = Vec::new();
        for pair in &section.pairs {
            let explained = pair.change <= CellChange::NewAnomaly && conflicts < CONFLICTS_SHOWN;
            let conflict = Conflict::all(pair.cell)
                .into_iter()
                .find(|conflict| explained && pair.new_kinds.contains(&conflict.account.anomaly.kind));
            conflicts += usize::from(conflict.is_some());
            rows.push(json!({
                "facts": facts(pair.cell),
                "title": changes::title(pair),
                "sides": ([pair.base, pair.new].map(|cell| cell.map(|cell| badge(cell.standing())))),
                "detail": shorten(&changes::detail(pair), 600),
                "conflict": conflict.map(|conflict| pages.render("conflict.html", &conflict.view_apart(conflicts == 1))).transpose()?,
            }));
        }
        sections.push(json!({ "title": section.title, "badge": badge(section.tone), "open": section.change < CellChange::StillFailing, "rows": rows }));
    }
    let (name, tone) = changes::verdict(comparison);
    let mut verdict = badge(tone);
    verdict["name"] = name.into();
    let run = |run: &Summary| json!({ "started": moment(run.started), "seed": run.seed, "command": run.command, "lostwrite": run.lostwrite });
    pages.render(
        "compare.html",
        &json!({
            "verdict": verdict,
            "headline": changes::headline(comparison),
            "notes": changes::notes(comparison),
            "filters": filters(comparison.pairs.iter().map(|pair| pair.cell)),
            "sections": sections,
            "cost": changes::cost_sentence(comparison),
            "cost_headings": COST_HEADINGS,
            "costs": changes::costs(comparison, |_| true),
            "notable_costs": changes::costs(comparison, is_notable).len(),
            "runs": [("Base", run(comparison.base)), ("New", run(comparison.new))],
        }),
    )
}

/// `trend.html`, which links to the runs beside it. The newest `last` of them get a column.
pub fn trend(trend: &Trend, last: usize) -> Result<String> {
    let shown = trend.runs.len().saturating_sub(last)..trend.runs.len();
    let runs = trend.runs[shown.clone()]
        .iter()
        .rev()
        .map(|run| json!({ "href": href(&run.name), "name": words::run_name(run) }));
    let row = |course: &Course| {
        let results = shown
            .clone()
            .rev()
            .map(|run| course.results.get(&run).map(|outcome| (outcome.number, badge(outcome.standing))));
        json!({ "facts": facts(&course.cell), "title": words::title(&course.cell), "story": words::course(trend, course), "results": results.collect_vec() })
    };
    let (steady, changing): (Vec<_>, Vec<_>) = trend.courses.iter().partition(|course| course.is_steady());
    let standings =
        trend.courses.iter().flat_map(|course| course.results.values()).map(|outcome| outcome.standing);
    Pages::new()?.render(
        "trend.html",
        &json!({
            "headline": words::trend(trend),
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
