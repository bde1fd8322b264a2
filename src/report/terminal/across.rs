//! Views across runs: a comparison, and a trend.

use std::path::Path;

use itertools::Itertools;

use super::explain::{explain, heading};
use super::screen::{Screen, bold, dim, plain, toned};
use crate::report::changes::{self, COST_HEADINGS, is_notable};
use crate::report::courses;
use crate::report::explanation::Example;
use crate::report::words::{self, count, look};
use crate::results::compare::Comparison;
use crate::results::trend::Trend;

/// Of cells that are no regression.
const LISTED: usize = 10;

/// `new_folder` holds the new run's counterexamples, and `page` is the comparison as HTML.
pub fn comparison(comparison: &Comparison, new_folder: &Path, page: Option<&Path>) -> String {
    let mut screen = Screen::default();
    for section in changes::sections(comparison).iter().filter(|section| section.is_news()) {
        screen.title(0, [toned(section.tone, &section.title)]);
        let listed = if section.change.is_regression() { usize::MAX } else { LISTED };
        for pair in section.pairs.iter().take(listed) {
            screen.spans(2, [bold(changes::title(pair))]);
            screen.paragraph(4, &changes::detail(pair));
        }
        more(&mut screen, section.pairs.len().saturating_sub(listed));
    }
    let examples = comparison.pairs.iter().filter_map(|pair| changes::examples(pair).into_iter().next());
    for example in examples.unique_by(Example::kind) {
        heading(&mut screen, example.cell, &words::extent(example.cell, example.kind()));
        explain(&mut screen, &example, Some(new_folder));
    }
    for (guard, lines) in changes::edits(comparison) {
        screen.title(0, [bold(format!("The edit to {guard}"))]);
        lines.into_iter().for_each(|line| screen.line(2, line));
    }
    if let Some(sentence) = changes::cost_sentence(comparison) {
        screen.gap();
        screen.paragraph(0, &sentence);
        let costs = changes::costs(comparison, is_notable);
        for (pair, columns) in costs.iter().take(LISTED) {
            screen.line(2, changes::title(pair));
            let shifts = COST_HEADINGS.iter().zip(columns);
            let spans =
                shifts.flat_map(|(name, shift)| [dim(format!("{name} ")), plain(format!("{shift}   "))]);
            screen.spans(4, spans);
        }
        more(&mut screen, costs.len().saturating_sub(LISTED));
    }
    screen.notes(&changes::notes(comparison));
    let (verdict, tone) = changes::verdict(comparison);
    screen.verdict(tone, verdict, &changes::headline(comparison));
    screen.facts([("report", page.map(|page| page.display().to_string()))]);
    screen.styled()
}

fn more(screen: &mut Screen, cells: usize) {
    if cells > 0 {
        screen.spans(2, [dim(format!("and {}", count(cells as u64, "more cell")))]);
    }
}

pub fn trend(trend: &Trend, page: &Path) -> String {
    const RUNS: usize = 16;
    let mut screen = Screen::default();
    for course in trend.courses.iter().filter(|course| !course.is_steady()) {
        let standings = course.results.values().tail(RUNS).map(|outcome| outcome.standing);
        screen.spans(0, [bold(words::title(&course.cell))]);
        screen.spans(2, standings.flat_map(|standing| [toned(standing, look(standing).mark), plain(" ")]));
        screen.paragraph(2, &courses::course(trend, course));
    }
    screen.notes(&trend.skipped);
    screen.paragraph(0, &courses::headline(trend));
    screen.facts([("report", Some(page.display().to_string()))]);
    screen.styled()
}
