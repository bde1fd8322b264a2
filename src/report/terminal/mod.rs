//! The view that a command prints.

mod across;
mod explain;
mod screen;
mod tables;

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;

pub use self::across::{comparison, trend};
use self::screen::{BOLD, Screen, WIDTH, plain, style, width};
use super::account::Account;
use super::matrix::group;
use super::words::{self, count, look};
use crate::results::summary::{Cell, Standing, Summary};

/// Up to this many cells, each has its own lines. Beyond, those that hold no surprise are summed up.
const FEW: usize = 4;

/// A whole run, with styles. `folder` is where its files are.
pub fn run(summary: &Summary, folder: Option<&Path>) -> String {
    let mut screen = Screen::default();
    if summary.cells.len() > 1 {
        tables::verdicts(&mut screen, summary);
    }
    tables::costs(&mut screen, summary);

    let (told, others): (Vec<&Cell>, Vec<&Cell>) =
        words::worst_first(summary).into_iter().partition(|cell| {
            words::is_surprise(cell) || !cell.coverage.is_empty() || summary.cells.len() <= FEW
        });
    // A server that is down has the same thing to say in every cell.
    let alike = group(told, |cell| match cell.standing() {
        Standing::Unreachable => Err((&cell.target, &cell.error)),
        _ => Ok(std::ptr::from_ref(*cell)),
    });
    let (mut kinds_told, mut causes_told) = (HashSet::new(), HashSet::new());
    for cells in alike.values() {
        let cell = cells[0];
        let mut accounts = accounts(cell);
        let leading = accounts.first().map(|account| account.anomaly.kind);
        accounts.retain(|account| {
            let (kind, has_story) = (account.anomaly.kind, account.story.is_some());
            let new_kind = kinds_told.insert(kind);
            // Another guard fails the same way for reasons of its own.
            let new_cause =
                (has_story || leading == Some(kind)) && causes_told.insert((&cell.guard, kind, has_story));
            new_kind || new_cause || !cell.coverage.is_empty()
        });
        tell(&mut screen, cell, &accounts, folder);
        if cells.len() > 1 {
            screen.line(
                2,
                format!("The same goes for {} on this target.", count(cells.len() as u64 - 1, "more cell")),
            );
        }
    }
    // Expected failures would only push a surprise off the screen.
    if !summary.cells.iter().any(words::is_surprise) {
        samples(&mut screen, &others, folder);
    }
    passes(&mut screen, &others);
    closing(&mut screen, summary, folder);
    screen.styled()
}

/// Every statement of a replay, with its parameters and its result, and then the verdict.
pub fn replay(summary: &Summary) -> String {
    let mut screen = Screen::default();
    for cell in summary.cells.iter().filter(|cell| !cell.steps.is_empty()) {
        screen.spans(0, [(BOLD, words::title(cell))]);
        screen.gap();
        for step in &cell.steps {
            for (number, line) in step.statement.lines().enumerate() {
                let sender = if number == 0 { step.request.as_str() } else { "" };
                screen.spans(2, [(BOLD, format!("{sender:6}")), plain(line)]);
            }
            if !step.params.is_empty() {
                screen.line(8, format!("with  {}", step.params.iter().join(", ")));
            }
            screen.line(8, format!("=>    {}", step.result));
            screen.gap();
        }
    }
    screen.styled() + &run(summary, None)
}

/// One cell in full, as plain text.
pub(super) fn cell(cell: &Cell) -> String {
    let mut screen = Screen::default();
    tell(&mut screen, cell, &accounts(cell), None);
    screen.unstyled()
}

/// Every counterexample that exploring found; otherwise one account of each kind that counts.
fn accounts(cell: &Cell) -> Vec<Account<'_>> {
    let explored = cell.counterexamples.iter().filter_map(Account::told_by).collect_vec();
    if !cell.coverage.is_empty() && !explored.is_empty() {
        return explored;
    }
    let kinds = words::kinds(cell).into_iter().filter(|kind| !cell.allowed.contains(kind));
    kinds.filter_map(|kind| Account::of(cell, kind)).collect()
}

fn heading(screen: &mut Screen, cell: &Cell, gist: &str) {
    let standing = cell.standing();
    let (name, title) = (look(standing).name.to_uppercase(), words::title(cell));
    let fits = name.len() + width(&title) + width(gist) + 6 <= WIDTH;
    screen.gap();
    screen.spans(
        0,
        [
            (style(standing), name),
            plain("  "),
            (BOLD, title),
            plain(if fits { format!("    {gist}") } else { String::new() }),
        ],
    );
    if !fits {
        screen.paragraph(2, gist);
    }
}

fn tell(screen: &mut Screen, cell: &Cell, accounts: &[Account], folder: Option<&Path>) {
    let standing = cell.standing();
    heading(screen, cell, &words::gist(cell));
    let cut_short = cell.error.as_ref().filter(|_| standing != Standing::Unreachable);
    for remark in words::expectation(cell).iter().chain(cut_short) {
        screen.paragraph(2, remark);
    }
    for account in accounts {
        if accounts.len() > 1 {
            screen.gap();
            screen.spans(2, [(BOLD, account.anomaly.kind.to_string())]);
        }
        explain::explain(screen, account, folder);
    }
    for saved in cell.counterexamples.iter().take(1).filter(|_| accounts.is_empty()) {
        screen.line(2, format!("replay: {}", words::replay_command(folder, &saved.file)));
    }
    if matches!(standing, Standing::Passed | Standing::UnexpectedPass | Standing::Inconclusive) {
        screen.paragraph(2, &format!("Tested: {}.", words::evidence_line(&[cell])));
    }
    // A recorded history is the user's own, so they can act on what made its check inexact.
    let exactness = words::exactness(cell).filter(|_| cell.target == "history");
    for sentence in cell.coverage.iter().chain(&exactness) {
        screen.paragraph(2, sentence);
    }
}

/// One expected failure of each kind, by a counterexample where any cell has one.
fn samples(screen: &mut Screen, cells: &[&Cell], folder: Option<&Path>) {
    let accounts =
        cells.iter().flat_map(|&cell| accounts(cell).into_iter().map(move |account| (cell, account)));
    let accounts = accounts.sorted_by_key(|(_, account)| (account.anomaly.kind, account.difficulty()));
    for (cell, account) in accounts.unique_by(|(_, account)| account.anomaly.kind) {
        heading(screen, cell, &words::extent(cell, account.anomaly.kind));
        explain::explain(screen, &account, folder);
    }
}

fn passes(screen: &mut Screen, cells: &[&Cell]) {
    let passed = cells.iter().copied().filter(|cell| cell.standing() == Standing::Passed).collect_vec();
    if passed.is_empty() {
        return;
    }
    screen.gap();
    screen.spans(
        0,
        [
            (style(Standing::Passed), "PASS".to_owned()),
            plain("  "),
            (BOLD, count(passed.len() as u64, "cell")),
        ],
    );
    screen.paragraph(2, &format!("Tested: {}.", words::evidence_line(&passed)));
    let allowed = passed.iter().flat_map(|cell| cell.findings.anomalies.keys()).counts();
    for (kind, cells) in allowed.into_iter().sorted() {
        screen.line(2, format!("Allowed: {kind} in {}.", count(cells as u64, "cell")));
    }
}

fn closing(screen: &mut Screen, summary: &Summary, folder: Option<&Path>) {
    screen.notes(&summary.notes);
    let verdict = words::verdict(summary);
    screen.verdict(verdict, look(verdict).name, &words::headline(summary));
    screen.facts([
        ("seed", Some(summary.seed.clone()).filter(|seed| !seed.is_empty())),
        ("shard", summary.shard.as_ref().map(|shard| format!("{} of {}", shard.index, shard.count))),
        ("report", folder.map(|folder| folder.join("report.html").display().to_string())),
    ]);
}
