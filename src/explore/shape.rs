//! How writes relate, whatever their keys and values are called.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::case::Case;
use crate::check::{Anomaly, AnomalyKind, Role};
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
    match change {
        Change::Patch { value, .. } => leaves(value).into_iter().map(|leaf| leaf.parts).collect(),
        Change::Add { .. } => Paths::new(),
    }
}

pub fn stamp(change: &Change) -> i64 {
    match change {
        Change::Patch { ts, .. } => *ts,
        Change::Add { .. } => 0,
    }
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

/// What is left of a smallest failure once names and bystanders' stamps are set aside.
/// Failures of one shape are taken for one defect.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    kind: AnomalyKind,
    writes: usize,
    relations: Vec<Relation>,
    is_interleaved: bool,
    timing: Timing,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Timing {
    BeforeCreation,
    Tied,
    WithinAMillisecond,
    Apart,
}

impl Shape {
    pub fn of(case: &Case, anomaly: &Anomaly) -> Self {
        let pairs = case.writes.iter().array_combinations();
        let relations = pairs.map(|[a, b]| relation(&paths(a), &paths(b))).sorted().collect();
        let stamps_of = |wanted: fn(Role) -> bool| {
            anomaly.operations.iter().filter(|op| wanted(op.role)).filter_map(|op| op.ts).collect_vec()
        };
        let culprits = Some(stamps_of(|role| role != Role::Context))
            .filter(|stamps| stamps.len() > 1)
            .unwrap_or_else(|| stamps_of(|_| true));
        let timing = match culprits.iter().array_combinations().map(|[a, b]| a.abs_diff(*b)).min() {
            _ if case.writes.iter().any(|write| stamp(write) < 0) => Timing::BeforeCreation,
            Some(0) => Timing::Tied,
            Some(1..1_000) => Timing::WithinAMillisecond,
            _ => Timing::Apart,
        };
        Self {
            kind: anomaly.kind,
            writes: case.writes.len(),
            relations,
            is_interleaved: case.is_interleaved(),
            timing,
        }
    }
}
