//! `summary.md` and `compare.md`, for a CI system's job page.

use itertools::{Itertools, chain};

use super::changes::{self, COST_HEADINGS, is_notable};
use super::matrix::{Matrix, matrices};
use super::pairs::{Entry, PairTable};
use super::sweep::{BEST, GIVEN_UP, GOODPUT, Policy, Sweep, sweeps};
use super::terminal;
use super::words::{self, count, figure, look, printable, shorten};
use crate::results::compare::Comparison;
use crate::results::summary::{Cell, Standing, Summary};

/// Job pages limit their size, and nobody reads further.
const LISTED: usize = 50;
const EXPLAINED: usize = 5;
const WHY_CHARS: usize = 2000;

pub fn run(summary: &Summary) -> String {
    let verdict = words::verdict(summary);
    let mut blocks =
        vec![format!("## {} lostwrite: {}", icon(verdict), look(verdict).name), words::headline(summary)];
    let surprises =
        words::worst_first(summary).into_iter().filter(|cell| words::is_surprise(cell)).collect_vec();
    if !surprises.is_empty() {
        let rows = surprises
            .iter()
            .take(LISTED)
            .map(|cell| (badge(cell.standing()), [text(&words::title(cell)), why(&words::gist(cell))]));
        blocks.push(table("Verdict", ["Cell", "Why"], rows));
    }
    if surprises.len() > LISTED {
        let others = count((surprises.len() - LISTED) as u64, "cell");
        blocks.push(format!("`report.html` has the other {others}."));
    }
    let failures = surprises.iter().filter(|cell| cell.standing() == Standing::Failed);
    let unlike = failures.unique_by(|cell| (&cell.guard, words::kinds(cell).first().copied()));
    for cell in unlike.take(EXPLAINED) {
        blocks.push(format!("### {}", text(&words::title(cell))));
        blocks.push(code(&terminal::cell(cell)));
    }
    let not_failed = summary.cells.iter().filter(|cell| cell.standing() != Standing::Failed);
    blocks.extend(not_failed.filter_map(pairs).take(LISTED).flatten());
    if summary.cells.len() > 1 {
        blocks.push("<details><summary>Every cell</summary>".to_owned());
        blocks.push(words::tally(summary).iter().map(|&(_, standing)| badge(standing)).join(" · "));
        blocks.extend(matrices(summary).iter().flat_map(matrix));
        blocks.extend(sweeps(summary).iter().flat_map(sweep));
        blocks.push("</details>".to_owned());
    }
    blocks.push(words::tested(&summary.cells.iter().collect_vec()));
    blocks.extend(chain!(words::rules(summary), words::skipped(summary)).map(|sentence| text(&sentence)));
    blocks.extend(summary.notes.iter().map(|note| format!("Note: {}", text(note))));
    if !summary.command.is_empty() {
        let seed =
            if summary.seed.is_empty() { String::new() } else { format!(" (seed {})", text(&summary.seed)) };
        blocks.push(format!("To run it again{seed}:"));
        blocks.push(code(&printable(&summary.command)));
    }
    blocks.join("\n\n") + "\n"
}

pub fn comparison(comparison: &Comparison) -> String {
    let (verdict, tone) = changes::verdict(comparison);
    let mut blocks =
        vec![format!("## {} lostwrite compare: {verdict}", icon(tone)), changes::headline(comparison)];
    for section in changes::sections(comparison).iter().filter(|section| section.is_news()) {
        let listed = section.pairs.iter().take(LISTED);
        let rows = listed.map(|pair| (text(&changes::title(pair)), [why(&changes::detail(pair))]));
        blocks.push(format!("### {} {}", icon(section.tone), section.title));
        blocks.push(table("Cell", ["What happened"], rows));
    }
    for (guard, lines) in changes::edits(comparison) {
        blocks.push(format!("### The edit to {}", text(guard)));
        blocks.push(code(&lines.iter().map(|line| printable(line)).join("\n")));
    }
    blocks.extend(changes::cost_sentence(comparison));
    let costs = changes::costs(comparison, is_notable);
    if !costs.is_empty() {
        let rows = costs.into_iter().map(|(pair, columns)| (text(&changes::title(pair)), columns));
        blocks.push(table("cell", COST_HEADINGS, rows.take(LISTED)));
    }
    blocks.extend(changes::notes(comparison).iter().map(|note| format!("Note: {}", text(note))));
    blocks.join("\n\n") + "\n"
}

fn matrix(matrix: &Matrix) -> [String; 2] {
    let mark = |cell: &Option<&Cell>| cell.map_or("", |cell| icon(cell.standing()));
    let rows = matrix.rows.iter().map(|row| (text(&row.name), row.cells.iter().map(mark)));
    let table = table("", matrix.workloads.iter().map(|workload| text(workload)), rows);
    [format!("#### {} · {}", text(&matrix.target), matrix.model), table]
}

/// A cell that failed has this table in its explanation.
fn pairs(cell: &Cell) -> Option<[String; 2]> {
    let pairs = PairTable::of(cell)?;
    let mark = |entry: &Option<Entry>| entry.as_ref().map_or("", |entry| icon(entry.tone));
    let marks = pairs.rows.iter().map(|row| row.iter().take(pairs.columns().len()).map(mark));
    let rows = pairs.names.iter().map(|name| text(name)).zip(marks);
    let table = table("", pairs.columns().iter().map(|name| text(name)), rows);
    Some([format!("### Pairs of actions: {}", text(&words::title(cell))), table])
}

fn sweep(sweep: &Sweep) -> Vec<String> {
    let loads = sweep.clients.iter().map(|&clients| count(clients as u64, "client"));
    let rows = sweep.policies.iter().map(|policy| {
        (text(&policy.name), (0..sweep.clients.len()).map(move |load| goodput(sweep, policy, load)))
    });
    let mut blocks = vec![format!("#### {}", text(&sweep.title)), table("Writes a second", loads, rows)];
    blocks.extend((sweep.policies.len() > 1).then(|| format!("In bold: {BEST}.")));
    blocks.extend(sweep.lessons().iter().map(|lesson| text(lesson)));
    blocks
}

fn goodput(sweep: &Sweep, policy: &Policy, load: usize) -> String {
    let Some(cell) = policy.cells[load] else { return String::new() };
    let mut goodput = GOODPUT(cell).map(figure).unwrap_or_default();
    if let Some(percent) = GIVEN_UP(cell).filter(|percent| *percent > 0.0) {
        goodput += &format!(" ({}% given up)", figure(percent));
    }
    match cell.standing() {
        _ if sweep.is_best(policy, load) => format!("**{goodput}**"),
        Standing::Passed => goodput,
        standing => format!("{} {goodput}", icon(standing)),
    }
}

fn icon(standing: Standing) -> &'static str {
    match standing {
        Standing::Failed => "❌",
        Standing::UnexpectedPass => "❗",
        Standing::BadSetup | Standing::Unreachable => "🔌",
        Standing::Inconclusive => "❔",
        Standing::ExpectedFailure => "➖",
        Standing::Passed => "✅",
    }
}

fn badge(standing: Standing) -> String {
    format!("{} {}", icon(standing), look(standing).name)
}

/// Each row is its name, and then an entry for each column.
fn table(
    corner: &str,
    columns: impl IntoIterator<Item: ToString>,
    rows: impl Iterator<Item = (String, impl IntoIterator<Item: ToString>)>,
) -> String {
    let heading = row(corner, columns);
    let rule = vec!["---".to_owned(); heading.len()];
    let rows = rows.map(|(name, entries)| row(&name, entries));
    chain!([heading, rule], rows).map(|row| format!("| {} |", row.join(" | "))).join("\n")
}

fn row(name: &str, entries: impl IntoIterator<Item: ToString>) -> Vec<String> {
    chain!([name.to_owned()], entries.into_iter().map(|entry| entry.to_string())).collect()
}

fn why(reason: &str) -> String {
    text(&shorten(reason, WHY_CHARS))
}

/// Users' text, with everything that Markdown could act on escaped.
fn text(raw: &str) -> String {
    let mut escaped = String::new();
    for character in printable(&raw.split_whitespace().join(" ")).chars() {
        if "\\`*_[]<>|&#!~$@:".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// An indented block, which no text inside it can close.
fn code(block: &str) -> String {
    block.trim_end().lines().map(|line| format!("    {line}")).join("\n")
}
