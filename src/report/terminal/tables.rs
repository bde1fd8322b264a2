//! The guard-by-workload tables, and the cost tables of a sweep.

use itertools::{chain, izip};

use super::screen::{Screen, Span, WIDTH, bold, dim, plain, toned, width};
use crate::report::matrix::{Matrix, matrices};
use crate::report::pairs::{Entry, LEGEND, PairTable};
use crate::report::sweep::{ATTEMPTS, BEST, GIVEN_UP, GOODPUT, Measure, P99_MS, Sweep, sweeps};
use crate::report::words::{figure, look, tally};
use crate::results::summary::{Cell, Standing, Summary};

/// A mark and the space after it.
const COLUMN: usize = 5;

pub fn verdicts(screen: &mut Screen, summary: &Summary) {
    let matrices = matrices(summary);
    for matrix in &matrices {
        screen.title(0, [bold(&matrix.target), dim(format!(" · {}", matrix.model))]);
        let names = matrix.rows.iter().map(|row| width(&row.name)).max().unwrap_or(0);
        let headings: usize = matrix.workloads.iter().map(|workload| width(workload).max(4) + 2).sum();
        if 2 + names + headings <= WIDTH { flat(screen, matrix) } else { stepped(screen, matrix, names) }
    }
    if !matrices.is_empty() {
        let legend = |standing| [mark_of(standing), dim(format!(" {}", look(standing).name)), plain("  ")];
        screen.title(2, tally(summary).into_iter().flat_map(|(_, standing)| legend(standing)));
    }
}

fn mark_of(standing: Standing) -> Span {
    toned(standing, look(standing).mark)
}

fn mark(cell: &Option<&Cell>) -> Span {
    cell.map_or(dim("-"), |cell| mark_of(cell.standing()))
}

fn row(name: Span, entries: impl Iterator<Item = Span>) -> Vec<Span> {
    chain!([name], entries).collect()
}

fn flat(screen: &mut Screen, matrix: &Matrix) {
    let mut rows = vec![row(plain(""), matrix.workloads.iter().map(plain))];
    rows.extend(matrix.rows.iter().map(|guard| row(plain(&guard.name), guard.cells.iter().map(mark))));
    screen.table(2, usize::MAX, &rows);
}

/// Too many names to stand side by side: each gets a line, with a rule that leads to its column.
fn stepped(screen: &mut Screen, matrix: &Matrix, names: usize) {
    let margin = matrix.workloads.iter().map(|workload| width(workload)).fold(names, usize::max) + 2;
    let room = (WIDTH.saturating_sub(1 + margin) / COLUMN).max(1);
    let each = matrix.workloads.len().div_ceil(matrix.workloads.len().div_ceil(room));
    for (part, workloads) in matrix.workloads.chunks(each).enumerate() {
        if part > 0 {
            screen.gap();
        }
        for (column, workload) in workloads.iter().enumerate().rev() {
            let rule = "─".repeat(margin + column * COLUMN - width(workload) - 1);
            let later = "    │".repeat(workloads.len() - column - 1);
            screen.spans(2, [plain(workload), dim(format!(" {rule}┐{later}"))]);
        }
        for row in &matrix.rows {
            let cells = &row.cells[part * each..][..workloads.len()];
            if cells.iter().any(Option::is_some) {
                let name = [bold(&row.name), plain(" ".repeat(margin - width(&row.name)))];
                let padded = |mark: Span| [mark.clone(), plain(" ".repeat(COLUMN - mark.1.len()))];
                screen.spans(2, chain!(name, cells.iter().map(mark).flat_map(padded)));
            }
        }
    }
}

/// Columns go by number, so that long names fit.
pub fn pairs(screen: &mut Screen, cell: &Cell) {
    let Some(table) = PairTable::of(cell) else { return };
    let columns = table.columns().len();
    let mark =
        |entry: &Option<Entry>| entry.as_ref().map_or(dim("-"), |entry| toned(entry.tone, &entry.mark));
    let mut rows = vec![row(plain(""), (1..=columns).map(|number| dim(format!("[{number}]"))))];
    for (number, name, entries) in izip!(1.., &table.names, &table.rows) {
        rows.push(row(plain(format!("[{number}] {name}")), entries.iter().take(columns).map(mark)));
    }
    screen.gap();
    screen.table(4, usize::MAX, &rows);
    for entry in &table.others {
        screen.spans(4, [toned(entry.tone, &entry.mark), plain(format!("  {}", entry.detail.join("; ")))]);
    }
    screen.gap();
    if table.rows.iter().flatten().flatten().any(|entry| entry.cause.is_some()) {
        screen.spans(4, [dim(LEGEND)]);
        screen.gap();
    }
}

pub fn costs(screen: &mut Screen, summary: &Summary) {
    let sweeps = sweeps(summary);
    for sweep in &sweeps {
        screen.title(0, [bold(&sweep.title)]);
        let mut rows = figures(sweep, "writes a second, by clients", true, GOODPUT);
        rows.extend(figures(sweep, "attempts for each success", false, ATTEMPTS));
        rows.extend(figures(sweep, "p99 latency, ms", false, P99_MS));
        if sweep.gives_up() {
            rows.extend(figures(sweep, "writes given up, %", false, GIVEN_UP));
        }
        screen.table(2, 1, &rows);
        for lesson in sweep.lessons() {
            screen.gap();
            screen.paragraph(2, &lesson);
        }
    }
    if sweeps.iter().any(|sweep| sweep.policies.len() > 1) {
        screen.title(2, [dim(format!("* {BEST}"))]);
    }
}

/// Only the `leading` figures carry marks.
fn figures(sweep: &Sweep, name: &str, leading: bool, measure: Measure) -> Vec<Vec<Span>> {
    let mut rows = vec![row(dim(name), sweep.clients.iter().map(|clients| dim(clients.to_string())))];
    for policy in &sweep.policies {
        let entry = |load: usize| {
            let Some(cell) = policy.cells[load] else { return dim("-") };
            let value = measure(cell).map(figure).unwrap_or_default();
            match cell.standing() {
                _ if !leading => plain(value),
                _ if sweep.is_best(policy, load) => bold(format!("*{value}")),
                Standing::Passed => plain(value),
                standing => toned(standing, format!("{} {value}", look(standing).mark)),
            }
        };
        rows.push(row(plain(format!("  {}", policy.name)), (0..sweep.clients.len()).map(entry)));
    }
    rows
}
