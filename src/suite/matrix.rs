//! The cells of a run, in order.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;
use md5::{Digest, Md5};

use super::destination::{self, Destination};
use super::file::Suite;
use super::group::Builder;
use super::subject::Subject;
use super::{expectation, regression};
use crate::check::{AnomalyKind, Model};
use crate::client::Params;
use crate::explore::Counterexample;
use crate::fault::Fault;
use crate::results::summary::{Cell, Shard};
use crate::support::secret::mask_params;
use crate::support::source::Source;
use crate::workload::Fitted;

pub const DEFAULT_CLIENTS: usize = 16;

/// What the command line adds to a suite.
#[derive(Default)]
pub struct Overrides {
    pub db: Vec<String>,
    /// They fill in for a group that names none, and otherwise select among its own.
    pub guards: Vec<String>,
    pub workloads: Vec<String>,
    pub model: Option<Model>,
    pub clients: Option<usize>,
    pub allow: Vec<AnomalyKind>,
    pub params: Params,
    pub faults: Vec<Fault>,
    pub server: Params,
    /// Explore up to so many writes, in place of any workload.
    pub explore: Option<usize>,
}

/// A cell that has yet to run.
pub struct CellPlan {
    /// What is known of it beforehand.
    pub cell: Cell,
    pub destination: Destination,
    pub subject: Subject,
    pub work: Work,
}

pub enum Work {
    Load(Box<Fitted>),
    /// Up to so many writes.
    Explore(usize),
    Replay(Box<Counterexample>),
}

impl CellPlan {
    pub fn new(destination: &Destination, subject: &Subject, workload: &str, work: Work) -> Self {
        let cell = Cell {
            target: destination.name.clone(),
            database: destination.kind(),
            guard: subject.name.clone(),
            workload: workload.to_owned(),
            model: subject.model,
            clients: match &work {
                Work::Load(_) => DEFAULT_CLIENTS,
                Work::Explore(writes) => writes + 1,
                Work::Replay(counterexample) => counterexample.writes() + 1,
            },
            faults: destination.conditions.faults.iter().map(|fault| fault.name.clone()).collect(),
            params: mask_params(subject.params.iter().chain(&destination.conditions.setup.shown())),
            ..Cell::default()
        };
        Self { cell, destination: destination.clone(), subject: subject.clone(), work }
    }
}

#[derive(Default)]
pub struct Matrix {
    pub cells: Vec<CellPlan>,
    /// What was left out, and why.
    pub notes: BTreeSet<String>,
}

impl Matrix {
    pub fn of(suite: &Suite, overrides: &Overrides) -> Result<Self> {
        let (top, file) = suite.top();
        let destinations = match &file.db {
            Some(db) if overrides.db.is_empty() => {
                destination::parse_all(&db.get_ref().0).map_err(|error| at(top, db.span(), error))?
            }
            _ => destination::parse_all(&overrides.db)?,
        };
        let mut builder = Builder::new(overrides, destinations);
        for (source, file) in &suite.0 {
            let first = builder.matrix.cells.len();
            let mut guard_names = Vec::new();
            for group in &file.cells {
                let names = builder.add_group(source, file, group.get_ref());
                guard_names.extend(names.map_err(|error| at(source, group.span(), error))?);
            }
            if let Some(params) = file.params.as_ref().filter(|_| overrides.guards.is_empty()) {
                builder.check_params(params.get_ref()).map_err(|error| at(source, params.span(), error))?;
            }
            expectation::check_names(source, file, &guard_names)?;
            builder.matrix.cells[first..].iter_mut().for_each(|plan| expectation::apply(file, plan));
        }
        for (source, file) in &suite.0 {
            for path in &file.replay {
                let added = regression::add(&mut builder, &source.folder().join(path.get_ref()));
                added.map_err(|error| at(source, path.span(), error))?;
            }
        }
        builder.check_params(&overrides.params)?;
        builder.check_selection()?;
        builder.matrix.in_order(&builder.destinations, &overrides.allow)
    }

    /// Puts the cells in their running order, and numbers them.
    pub(super) fn in_order(mut self, destinations: &[Destination], allowed: &[AnomalyKind]) -> Result<Self> {
        if self.cells.is_empty() {
            bail!("there is no cell to run{}", self.notes.iter().map(|note| format!("\n  {note}")).join(""));
        }
        // A server is started once, for all its cells in a row.
        let targets = destinations
            .iter()
            .map(|place| &place.name)
            .chain(self.cells.iter().map(|plan| &plan.cell.target));
        let targets = targets.cloned().unique().collect_vec();
        self.cells.sort_by_key(|plan| {
            (targets.iter().position(|name| *name == plan.cell.target), !matches!(plan.work, Work::Replay(_)))
        });
        let mut seen = HashSet::new();
        for (index, CellPlan { cell, .. }) in self.cells.iter_mut().enumerate() {
            cell.number = index + 1;
            cell.allowed = cell.allowed.iter().chain(allowed).copied().sorted().dedup().collect();
            if !seen.insert(identity(cell)) {
                let Cell { guard, workload, target, .. } = cell;
                bail!(
                    "two cells are both {guard} under {workload} on {target}; rename a file, or give one group a `label`"
                );
            }
        }
        Ok(self)
    }

    /// Keeps every `count`th cell. The order depends only on the suite, so all machines split alike.
    pub fn keep_shard(&mut self, index: usize, count: usize) -> Shard {
        let plan = hex::encode(Md5::digest(self.cells.iter().map(|plan| identity(&plan.cell)).join("\n")));
        self.cells.retain(|plan| (plan.cell.number - 1) % count == index - 1);
        Shard { index, count, plan }
    }
}

fn identity(cell: &Cell) -> String {
    format!("{:?}", (&cell.target, &cell.guard, &cell.workload, &cell.faults, &cell.label, &cell.sweep))
}

/// Points at the suite's line, unless there is no suite file or the error has a line of its own.
fn at(source: &Source, span: Range<usize>, error: anyhow::Error) -> anyhow::Error {
    let message = format!("{error:#}");
    if source.text.is_empty() || message.contains(", line ") {
        error
    } else {
        source.error_at(span, &message)
    }
}

/// The file of this name among the command line's values, which then stands in for a suite's own.
pub fn given_file<'a>(references: &'a [String], name: &str) -> Option<&'a String> {
    let stem = Path::new(name).file_stem()?;
    references
        .iter()
        .find(|reference| reference.ends_with(".toml") && Path::new(reference).file_stem() == Some(stem))
}

/// Whether a list of names or paths is empty or holds this name.
pub fn is_selected(references: &[String], name: &str) -> bool {
    references.is_empty()
        || references.iter().any(|reference| {
            reference == name || Path::new(reference).file_stem().is_some_and(|stem| stem == name)
        })
}
