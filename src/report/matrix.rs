//! Cells laid out as guard-by-workload tables.

use indexmap::{IndexMap, IndexSet};

use super::words;
use crate::results::summary::{Cell, Summary};

/// One target's cells of one model.
pub struct Matrix<'a> {
    pub target: String,
    pub model: String,
    pub workloads: Vec<String>,
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub name: String,
    /// One for each workload.
    pub cells: Vec<Option<&'a Cell>>,
}

/// Every cell but those of a sweep, which have tables of their own.
pub fn matrices(summary: &Summary) -> Vec<Matrix<'_>> {
    let by_target = group(summary.cells.iter().filter(|cell| cell.sweep.is_none()), |cell| &cell.target);
    let by_model = |cells: Vec<_>| group(cells, |cell: &&Cell| cell.model.to_string());
    by_target.into_values().flat_map(by_model).map(|(model, cells)| matrix(model, &cells)).collect()
}

fn matrix<'a>(model: String, cells: &[&'a Cell]) -> Matrix<'a> {
    let workloads: IndexSet<&String> = cells.iter().map(|cell| &cell.workload).collect();
    let mut rows = Vec::new();
    for (name, cells) in group(cells.iter().copied(), |cell| words::variant(cell)) {
        let by_workload = group(cells, |cell| &cell.workload);
        // Merged runs may hold the same cell twice, and neither may hide the other.
        for repeat in 0..by_workload.values().map(Vec::len).max().unwrap_or(0) {
            let cells = workloads.iter().map(|workload| by_workload.get(workload)?.get(repeat).copied());
            rows.push(Row { name: name.clone(), cells: cells.collect() });
        }
    }
    Matrix { target: target_of(cells), model, workloads: workloads.into_iter().cloned().collect(), rows }
}

/// A cell that never reached its server knows no version, so ask one that did.
pub fn target_of(cells: &[&Cell]) -> String {
    let informed = cells.iter().find(|cell| cell.server_version.is_some()).or(cells.first());
    informed.map(|cell| words::target(cell)).unwrap_or_default()
}

/// Groups in order of first appearance.
pub fn group<T, K: std::hash::Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> IndexMap<K, Vec<T>> {
    let mut groups = IndexMap::<K, Vec<T>>::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups
}
