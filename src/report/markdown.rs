//! `summary.md` and `compare.md`, for a CI system's job page.

use itertools::Itertools;

use super::changes::{self, COST_HEADINGS, is_notable};
use super::matrix::{Matrix, matrices};
use super::pairs::PairTable;
use super::sweep::{BEST, Sweep, sweeps};
use super::terminal;
use super::words::{self, count, look, printable, shorten};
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
        let rows = surprises.iter().take(LISTED).map(|cell| {
            vec![
                badge(cell.standing()),
                text(&words::title(cell)),
                text(&shorten(&words::gist(cell), WHY_CHARS)),
            ]
        });
        blocks.push(table(["Verdict", "Cell", "Why"].map(String::from), rows));
    }
    if surprises.len() > LISTED {
        blocks.push(format!(
            "`report.html` has the other {}.",
            count((surprises.len() - LISTED) as u64, "cell")
        ));
    }
    let failures = surprises.iter().filter(|cell| cell.standing() == Standing::Failed);
    for cell in failures.unique_by(|cell| (&cell.guard, words::kinds(cell).first().copied())).take(EXPLAINED)
    {
        blocks.push(format!("### {}", text(&words::title(cell))));
        blocks.push(code(&terminal::cell(cell)));
    }
    blocks.extend(
        summary
            .cells
            .iter()
            .filter(|cell| cell.standing() != Standing::Failed)
            .take(LISTED)
            .filter_map(pairs)
            .flatten(),
    );
    let tables =
        matrices(summary).iter().flat_map(matrix).chain(sweeps(summary).iter().flat_map(sweep)).collect_vec();
    if summary.cells.len() > 1 {
        let present = summary.cells.iter().map(Cell::standing).sorted().dedup();
        blocks.push("<details><summary>Every cell</summary>".to_owned());
        blocks.push(present.map(badge).join(" · "));
        blocks.extend(tables);
        blocks.push("</details>".to_owned());
    }
    blocks.push(format!("Tested: {}.", words::evidence_line(&summary.cells.iter().collect_vec())));
    blocks.extend(
        [words::rules(summary), words::skipped(summary)].iter().flatten().map(|sentence| text(sentence)),
    );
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
        let rows =
            section.pairs.iter().take(LISTED).map(|pair| {
                vec![text(&changes::title(pair)), text(&shorten(&changes::detail(pair), WHY_CHARS))]
            });
        blocks.push(format!("### {} {}", icon(section.tone), section.title));
        blocks.push(table(["Cell", "What happened"].map(String::from), rows));
    }
    for (guard, lines) in changes::edits(comparison) {
        blocks.push(format!("### The edit to {}", text(guard)));
        blocks.push(code(&lines.iter().map(|line| printable(line)).join("\n")));
    }
    blocks.extend(changes::cost_sentence(comparison));
    let costs = changes::costs(comparison, is_notable);
    if !costs.is_empty() {
        let rows = costs
            .into_iter()
            .take(LISTED)
            .map(|(pair, columns)| [text(&changes::title(pair))].into_iter().chain(columns).collect());
        blocks.push(table(["cell"].into_iter().chain(COST_HEADINGS).map(String::from), rows));
    }
    blocks.extend(changes::notes(comparison).iter().map(|note| format!("Note: {}", text(note))));
    blocks.join("\n\n") + "\n"
}

fn matrix(matrix: &Matrix) -> [String; 2] {
    let heading = [String::new()].into_iter().chain(matrix.workloads.iter().map(|workload| text(workload)));
    let rows = matrix.rows.iter().map(|row| {
        let marks = row.cells.iter().map(|cell| cell.map_or("", |cell| icon(cell.standing())).to_owned());
        [text(&row.name)].into_iter().chain(marks).collect()
    });
    [format!("#### {} · {}", text(&matrix.target), matrix.model), table(heading, rows)]
}

/// A cell that failed has this table in its explanation.
fn pairs(cell: &Cell) -> Option<[String; 2]> {
    let pairs = PairTable::of(cell)?;
    let heading = [String::new()].into_iter().chain(pairs.columns().iter().map(|name| text(name)));
    let rows = pairs.names.iter().zip(&pairs.rows).map(|(name, row)| {
        let marks = row
            .iter()
            .take(pairs.columns().len())
            .map(|entry| entry.as_ref().map_or("", |entry| icon(entry.tone)).to_owned());
        [text(name)].into_iter().chain(marks).collect()
    });
    Some([format!("### Pairs of actions: {}", text(&words::title(cell))), table(heading, rows)])
}

fn sweep(sweep: &Sweep) -> Vec<String> {
    let loads = sweep.clients.iter().map(|&clients| count(clients as u64, "client"));
    let rows = sweep.policies.iter().map(|policy| {
        let entry = |load: usize| {
            let goodput = policy.cost(load).map(|cost| words::figure(cost.goodput)).unwrap_or_default();
            let given_up = policy.given_up(load).filter(|percent| *percent > 0.0);
            let goodput = goodput
                + &given_up
                    .map(|percent| format!(" ({}% given up)", words::figure(percent)))
                    .unwrap_or_default();
            match policy.cells[load].map(Cell::standing) {
                _ if sweep.is_best(policy, load) => {
                    format!("**{goodput}**")
                }
                None | Some(Standing::Passed) => goodput,
                Some(standing) => format!("{} {goodput}", icon(standing)),
            }
        };
        [text(&policy.name)].into_iter().chain((0..sweep.clients.len()).map(entry)).collect()
    });
    let table = table(["Writes a second".to_owned()].into_iter().chain(loads), rows);
    [format!("#### {}", text(&sweep.title)), table]
        .into_iter()
        .chain((sweep.policies.len() > 1).then(|| format!("In bold: {BEST}.")))
        .chain(sweep.lessons().iter().map(|lesson| text(lesson)))
        .collect()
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

fn table(heading: impl IntoIterator<Item = String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let heading = heading.into_iter().collect_vec();
    let rule = vec!["---".to_owned(); heading.len()];
    [heading, rule].into_iter().chain(rows).map(|row| format!("| {} |", row.join(" | "))).join("\n")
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
