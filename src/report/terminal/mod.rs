//! The view that a command prints.

mod across;
mod explain;
mod screen;
mod tables;

use std::collections::HashSet;
use std::path::Path;

use itertools::{Itertools, chain};

pub use self::across::{comparison, trend};
use self::explain::{explain, heading};
use self::screen::{Screen, bold, plain, width};
use super::explanation::Example;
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

    let (told, others): (Vec<&Cell>, Vec<&Cell>) = words::worst_first(summary)
        .into_iter()
        .partition(|cell| words::is_surprise(cell) || is_explored(cell) || summary.cells.len() <= FEW);
    // A server that is down has the same thing to say in every cell.
    let alike = group(told, |cell| match cell.standing() {
        Standing::BadSetup | Standing::Unreachable => Err((&cell.target, &cell.error)),
        _ => Ok(std::ptr::from_ref(*cell)),
    });
    let (mut kinds_told, mut causes_told) = (HashSet::new(), HashSet::new());
    for cells in alike.values() {
        let cell = cells[0];
        let mut examples = examples(cell);
        let leading = examples.first().map(|example| example.kind());
        examples.retain(|example| {
            let (kind, has_trial) = (example.kind(), example.trial.is_some());
            let new_kind = kinds_told.insert(kind);
            // Another guard fails the same way for reasons of its own.
            let new_cause =
                (has_trial || leading == Some(kind)) && causes_told.insert((&cell.guard, kind, has_trial));
            new_kind || new_cause || is_explored(cell)
        });
        tell(&mut screen, cell, &examples, folder);
        if cells.len() > 1 {
            let others = count(cells.len() as u64 - 1, "more cell");
            screen.line(2, format!("The same goes for {others} on this target."));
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
        screen.spans(0, [bold(words::title(cell))]);
        screen.gap();
        let burst = Example::all(cell).first().and_then(Example::burst);
        let margin = cell.steps.iter().map(|step| width(&step.request) + 2).fold(6, usize::max);
        for (index, step) in cell.steps.iter().enumerate() {
            if burst == Some(index) {
                screen.line(
                    2,
                    "From here on the writes were sent at once, so their order below means nothing.",
                );
                screen.gap();
            }
            for (number, line) in step.statement.lines().enumerate() {
                let sender = if number == 0 { step.request.as_str() } else { "" };
                screen.spans(2, [bold(sender), plain(" ".repeat(margin - width(sender))), plain(line)]);
            }
            if !step.params.is_empty() {
                screen.line(2 + margin, format!("with  {}", step.params.iter().join(", ")));
            }
            screen.line(2 + margin, format!("=>    {}", step.result));
            screen.gap();
        }
    }
    screen.styled() + &run(summary, None)
}

/// One cell in full, as plain text.
pub(super) fn cell(cell: &Cell) -> String {
    let mut screen = Screen::default();
    tell(&mut screen, cell, &examples(cell), None);
    screen.gap();
    cell.rule.iter().for_each(|rule| screen.paragraph(2, &rule.sentence()));
    screen.unstyled()
}

/// Whether it tried small cases one by one, and ran no workload.
fn is_explored(cell: &Cell) -> bool {
    !cell.coverage.is_empty() && cell.rounds == 0
}

/// Every counterexample that exploring found; otherwise one example of each kind that counts. A wrong end state
/// also makes reads go wrong, so a wrong read from the history is told only if it comes first.
fn examples(cell: &Cell) -> Vec<Example<'_>> {
    let all = Example::all(cell).into_iter().filter(|example| !cell.allowed.contains(&example.kind()));
    let explored =
        all.clone().filter(|example| example.trial.is_some() || example.cause().is_some()).collect_vec();
    if is_explored(cell) && !explored.is_empty() {
        return explored;
    }
    let is_told = |(place, example): &(usize, Example)| {
        *place == 0 || example.trial.is_some() || !words::is_of_one_read(example.kind())
    };
    all.unique_by(Example::kind).enumerate().filter(is_told).map(|(_, example)| example).collect()
}

fn tell(screen: &mut Screen, cell: &Cell, examples: &[Example], folder: Option<&Path>) {
    let standing = cell.standing();
    heading(screen, cell, &words::gist(cell));
    let cut_short = cell.error.as_ref().filter(|_| !standing.is_error());
    for remark in words::expectation(cell).iter().chain(cut_short) {
        screen.paragraph(2, remark);
    }
    tables::pairs(screen, cell);
    for example in examples {
        let cause = example.cause().map(|(index, _)| format!("cause {}: ", index + 1));
        if examples.len() > 1 || cause.is_some() {
            screen.title(2, [bold(format!("{}{}", cause.unwrap_or_default(), example.kind()))]);
        }
        explain(screen, example, folder);
    }
    for saved in cell.counterexamples.iter().take(1).filter(|_| examples.is_empty()) {
        screen.line(2, format!("replay: {}", words::replay_command(folder, &saved.file)));
    }
    if matches!(standing, Standing::Passed | Standing::UnexpectedPass | Standing::Inconclusive) {
        screen.paragraph(2, &words::tested(&[cell]));
    }
    // A recorded history is the user's own, so they can act on what made its check inexact.
    let exactness = words::exactness(cell).filter(|_| cell.target == "history");
    for sentence in cell.coverage.iter().chain(&exactness) {
        screen.paragraph(2, sentence);
    }
}

/// One expected failure of each kind, by a counterexample where any cell has one.
fn samples(screen: &mut Screen, cells: &[&Cell], folder: Option<&Path>) {
    let all = cells.iter().flat_map(|&cell| examples(cell));
    let easiest_first = all.sorted_by_key(|example| (example.kind(), example.difficulty()));
    for example in easiest_first.unique_by(Example::kind) {
        heading(screen, example.cell, &words::extent(example.cell, example.kind()));
        explain(screen, &example, folder);
    }
}

fn passes(screen: &mut Screen, cells: &[&Cell]) {
    let passed = cells.iter().copied().filter(|cell| cell.standing() == Standing::Passed).collect_vec();
    if passed.is_empty() {
        return;
    }
    screen.gap();
    screen.verdict(Standing::Passed, "pass", &count(passed.len() as u64, "cell"));
    screen.paragraph(2, &words::tested(&passed));
    let allowed = passed.iter().flat_map(|cell| cell.findings.anomalies.keys()).counts();
    for (kind, cells) in allowed.into_iter().sorted() {
        screen.line(2, format!("Allowed: {kind} in {}.", count(cells as u64, "cell")));
    }
}

fn closing(screen: &mut Screen, summary: &Summary, folder: Option<&Path>) {
    screen.gap();
    chain!(words::rules(summary), words::skipped(summary))
        .for_each(|sentence| screen.paragraph(0, &sentence));
    screen.notes(&summary.notes);
    let verdict = words::verdict(summary);
    screen.verdict(verdict, look(verdict).name, &words::headline(summary));
    screen.facts([
        ("seed", Some(summary.seed.clone()).filter(|seed| !seed.is_empty())),
        ("shard", summary.shard.as_ref().map(|shard| format!("{} of {}", shard.index, shard.count))),
        ("report", folder.map(|folder| folder.join("report.html").display().to_string())),
    ]);
}
