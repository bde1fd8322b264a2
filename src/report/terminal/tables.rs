//! The guard-by-workload tables, and the cost tables of a sweep.

use itertools::Itertools;

use super::screen::{BOLD, DIM, PLAIN, Screen, Span, WIDTH, plain, style, width};
use crate::report::matrix::{Matrix, matrices};
use crate::report::pairs::{LEGEND, PairTable};
use crate::report::sweep::{BEST, Policy, Sweep, sweeps};
use crate::report::words::{STANDINGS, figure, look};
use crate::results::summary::{Cell, Standing, Summary};

/// A mark and the space after it.
const COLUMN: usize = 5;

pub fn verdicts(screen: &mut Screen, summary: &Summary) {
    let matrices = matrices(summary);
    for matrix in &matrices {
        screen.gap();
        screen.spans(0, [(BOLD, matrix.target.clone()), (DIM, format!(" · {}", matrix.model))]);
        let names = matrix.rows.iter().map(|row| width(&row.name)).max().unwrap_or(0);
        let headings: usize = matrix.workloads.iter().map(|workload| width(workload).max(4) + 2).sum();
        if 2 + names + headings <= WIDTH { flat(screen, matrix) } else { stepped(screen, matrix, names) }
    }
    if !matrices.is_empty() {
        let present = STANDINGS
            .into_iter()
            .filter(|&standing| summary.cells.iter().any(|cell| cell.standing() == standing));
        screen.gap();
        screen.spans(
            2,
            present.flat_map(|standing| {
                [mark_of(standing), (DIM, format!(" {}", look(standing).name)), plain("  ")]
            }),
        );
    }
}

fn mark_of(standing: Standing) -> Span {
    (style(standing), look(standing).mark.to_owned())
}

fn mark(cell: &Option<&Cell>) -> Span {
    cell.map_or((DIM, "-".to_owned()), |cell| mark_of(cell.standing()))
}

fn flat(screen: &mut Screen, matrix: &Matrix) {
    let heading = [plain("")].into_iter().chain(matrix.workloads.iter().map(plain)).collect();
    let rows = matrix
        .rows
        .iter()
        .map(|row| [plain(&row.name)].into_iter().chain(row.cells.iter().map(mark)).collect());
    screen.table(2, usize::MAX, &[heading].into_iter().chain(rows).collect_vec());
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
            screen.spans(2, [plain(workload), (DIM, format!(" {rule}┐{later}"))]);
        }
        for row in &matrix.rows {
            let cells = &row.cells[part * each..][..workloads.len()];
            if cells.iter().any(Option::is_some) {
                let marks = cells
                    .iter()
                    .map(mark)
                    .flat_map(|mark| [mark.clone(), plain(" ".repeat(COLUMN - mark.1.len()))]);
                screen.spans(
                    2,
                    [(BOLD, row.name.clone()), plain(" ".repeat(margin - width(&row.name)))]
                        .into_iter()
                        .chain(marks),
                );
            }
        }
    }
}

/// Columns go by number, so that long names fit.
pub fn pairs(screen: &mut Screen, cell: &Cell) {
    let Some(table) = PairTable::of(cell) else { return };
    let numbers = (1..=table.columns().len()).map(|number| (DIM, format!("[{number}]")));
    let heading = [plain("")].into_iter().chain(numbers).collect();
    let rows = table.names.iter().zip(&table.rows).zip(1..).map(|((name, row), number)| {
        let marks = row.iter().take(table.columns().len()).map(|entry| {
            entry.as_ref().map_or((DIM, "-".to_owned()), |entry| (style(entry.tone), entry.mark.clone()))
        });
        [plain(format!("[{number}] {name}"))].into_iter().chain(marks).collect()
    });
    screen.gap();
    screen.table(4, usize::MAX, &[heading].into_iter().chain(rows).collect_vec());
    for entry in &table.others {
        screen.spans(
            4,
            [(style(entry.tone), entry.mark.clone()), plain(format!("  {}", entry.detail.join("; ")))],
        );
    }
    screen.gap();
    if table.rows.iter().flatten().flatten().any(|entry| entry.cause.is_some()) {
        screen.spans(4, [(DIM, LEGEND.to_owned())]);
        screen.gap();
    }
}

pub fn costs(screen: &mut Screen, summary: &Summary) {
    let sweeps = sweeps(summary);
    for sweep in &sweeps {
        screen.gap();
        screen.spans(0, [(BOLD, sweep.title.clone())]);
        let mut rows = measure(sweep, "writes a second, by clients", true, |policy, load| {
            Some(policy.cost(load)?.goodput)
        });
        rows.extend(measure(sweep, "attempts for each success", false, |policy, load| {
            Some(policy.cost(load)?.attempts_per_success)
        }));
        rows.extend(measure(sweep, "p99 latency, ms", false, |policy, load| {
            Some(policy.cost(load)?.latency_ms.p99)
        }));
        if sweep.gives_up() {
            rows.extend(measure(sweep, "writes given up, %", false, |policy, load| policy.given_up(load)));
        }
        screen.table(2, 1, &rows);
        for lesson in sweep.lessons() {
            screen.gap();
            screen.paragraph(2, &lesson);
        }
    }
    if sweeps.iter().any(|sweep| sweep.policies.len() > 1) {
        screen.gap();
        screen.spans(2, [(DIM, format!("* {BEST}"))]);
    }
}

fn measure(
    sweep: &Sweep,
    name: &str,
    leading: bool,
    pick: fn(&Policy, usize) -> Option<f64>,
) -> Vec<Vec<Span>> {
    let loads = sweep.clients.iter().map(|clients| (DIM, clients.to_string()));
    let mut rows = vec![[(DIM, name.to_owned())].into_iter().chain(loads).collect()];
    for policy in &sweep.policies {
        let entry = |load: usize| {
            let value = pick(policy, load).map(figure).unwrap_or_default();
            match policy.cells[load].map(Cell::standing) {
                None => mark(&None),
                Some(_) if leading && sweep.is_best(policy, load) => (BOLD, format!("*{value}")),
                Some(standing) if leading && standing != Standing::Passed => {
                    (style(standing), format!("{} {value}", look(standing).mark))
                }
                Some(_) => (PLAIN, value),
            }
        };
        rows.push(
            [plain(format!("  {}", policy.name))]
                .into_iter()
                .chain((0..sweep.clients.len()).map(entry))
                .collect(),
        );
    }
    rows
}
