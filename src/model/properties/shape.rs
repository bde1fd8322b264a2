//! How writes relate, whatever their keys and values are called.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::check::{Anomaly, Role};
use crate::explore::{Case, stamp};
use crate::history::Change;
use crate::support::patch::leaves;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Relation {
    Equal,
    Disjoint,
    Overlapping,
    /// Other paths, made of the same names.
    SameNames,
}

pub type Paths<'a> = BTreeSet<Vec<&'a str>>;

pub fn paths(change: &Change) -> Paths<'_> {
    let Change::Patch { value, .. } = change else { return Paths::new() };
    leaves(value).into_iter().map(|leaf| leaf.parts).collect()
}

pub fn relation(a: &Paths<'_>, b: &Paths<'_>) -> Relation {
    let names =
        |paths: &Paths<'_>| paths.iter().flatten().map(|name| (*name).to_owned()).collect::<BTreeSet<_>>();
    match () {
        () if a == b => Relation::Equal,
        () if !a.is_disjoint(b) => Relation::Overlapping,
        () if names(a) == names(b) => Relation::SameNames,
        () => Relation::Disjoint,
    }
}

/// How the key sets and the timestamps at fault relate.
pub fn shape(case: &Case, anomaly: &Anomaly) -> String {
    let pairs = case.writes.iter().array_combinations();
    let relations = pairs.map(|[a, b]| relation(&paths(a), &paths(b))).sorted().collect_vec();
    let stamps_of = |wanted: fn(Role) -> bool| {
        anomaly.operations.iter().filter(|op| wanted(op.role)).filter_map(|op| op.ts).collect_vec()
    };
    let culprits = Some(stamps_of(|role| role != Role::Context))
        .filter(|stamps| stamps.len() > 1)
        .unwrap_or_else(|| stamps_of(|_| true));
    let timing = match culprits.iter().array_combinations().map(|[a, b]| a.abs_diff(*b)).min() {
        _ if case.writes.iter().any(|write| stamp(write) < Some(0)) => "before creation",
        Some(0) => "tied",
        Some(1..1_000) => "within a millisecond",
        _ => "apart",
    };
    format!("{relations:?} {timing}")
}
