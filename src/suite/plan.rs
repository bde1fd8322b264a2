//! The cells of a run, in order, before any has run.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use md5::{Digest, Md5};

use super::destination::Destination;
use super::file::Expectation;
use super::servers::KeptServers;
use super::subject::Subject;
use crate::check::AnomalyKind;
use crate::results::counterexample::Counterexample;
use crate::results::spec::CellSpec;
use crate::results::summary::{Cell, Shard, Skipped, Verdict};
use crate::support::secret::mask_params;
use crate::workload::Workload;

pub const DEFAULT_CLIENTS: usize = 16;

/// A cell's spec, and what cannot be stored: the URL, the secrets, and the compiled guard.
pub struct CellPlan {
    pub number: usize,
    pub spec: CellSpec,
    pub expectation: Option<Expectation>,
    pub destination: Destination,
    pub subject: Subject,
    pub work: Work,
}

pub enum Work {
    Load,
    /// Up to so many writes.
    Explore(usize),
    Replay(Box<Counterexample>),
}

impl CellPlan {
    pub fn new(destination: &Destination, subject: &Subject, workload: Workload, work: Work) -> Self {
        let spec = CellSpec {
            model: subject.model,
            order: subject.abilities.order,
            db: destination.name.clone(),
            server: mask_params(&destination.conditions.setup.shown()),
            faults: destination.conditions.faults.iter().map(|fault| fault.name.clone()).collect(),
            allow: subject.allow(),
            params: subject.shown_params(),
            tested: subject.tested(),
            workload,
            clients: match &work {
                Work::Load => DEFAULT_CLIENTS,
                Work::Explore(writes) => writes + 1,
                Work::Replay(counterexample) => counterexample.case.racers() + 1,
            },
            label: None,
            sweep: None,
        };
        let (destination, subject) = (destination.clone(), subject.clone());
        Self { number: 0, spec, expectation: None, destination, subject, work }
    }

    pub fn blank_cell(&self) -> Cell {
        let mut cell =
            Cell { number: self.number, rule: self.subject.rule.clone(), ..self.spec.blank_cell() };
        if let Some(Expectation { reason, kinds, .. }) = self.expectation.clone() {
            (cell.expected, cell.expected_reason, cell.expected_kinds) = (Verdict::Fail, Some(reason), kinds);
        }
        cell
    }
}

#[derive(Default)]
pub struct Matrix {
    pub cells: Vec<CellPlan>,
    pub skipped: Vec<Skipped>,
    /// Without these, each server is stopped after its last cell.
    pub kept_servers: Option<KeptServers>,
    /// What was left out, and why.
    pub notes: BTreeSet<String>,
}

impl Matrix {
    /// The notes, as further lines of an error.
    pub(super) fn why_left_out(&self) -> String {
        self.notes.iter().map(|note| format!("\n  {note}")).join("")
    }

    /// Puts the cells in their running order, and numbers them.
    pub(super) fn in_order(mut self, destinations: &[Destination], allowed: &[AnomalyKind]) -> Result<Self> {
        ensure!(!self.cells.is_empty(), "there is no cell to run{}", self.why_left_out());
        // A server is started once, for all its cells in a row.
        let targets =
            destinations.iter().map(|place| &place.name).chain(self.cells.iter().map(|plan| &plan.spec.db));
        let targets = targets.cloned().unique().collect_vec();
        self.cells.sort_by_key(|plan| {
            (targets.iter().position(|name| *name == plan.spec.db), !matches!(plan.work, Work::Replay(_)))
        });
        for (plan, number) in self.cells.iter_mut().zip(1..) {
            plan.number = number;
            plan.spec.allow = plan.spec.allow.iter().chain(allowed).copied().sorted().dedup().collect();
        }
        let specs = self.cells.iter().map(|plan| &plan.spec);
        if let Some(spec) = specs.duplicates_by(|spec| spec.identity()).next() {
            let (guard, workload, target) = (spec.guard(), &spec.workload.name, &spec.db);
            bail!(
                "two cells are both {guard} under {workload} on {target}; rename a file, or give one group a `label`"
            );
        }
        Ok(self)
    }

    /// Keeps every `count`th cell. The order depends only on the suite, so all machines split alike.
    pub fn keep_shard(&mut self, index: usize, count: usize) -> Shard {
        let plan = hex::encode(Md5::digest(self.cells.iter().map(|plan| plan.spec.identity()).join("\n")));
        self.cells.retain(|plan| (plan.number - 1) % count == index - 1);
        Shard { index, count, plan }
    }
}
