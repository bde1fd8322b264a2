//! Saved counterexamples as cells.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::destination::{self, Destination};
use super::group::Builder;
use super::matrix::{CellPlan, Matrix, Overrides, Work, given_file, is_selected};
use super::subject::{Form, Subject};
use crate::client::Params;
use crate::explore::{Counterexample, Tested};
use crate::guard::Guard;
use crate::support::secret::MASK;

/// Adds a suite's counterexample. It runs against the suite's own guard of that name, which is the
/// one that may have been fixed, and against the copy in the file only if there is none.
pub(super) fn add(builder: &mut Builder<'_>, path: &Path) -> Result<()> {
    let counterexample = Counterexample::load(path)?;
    let name = match &counterexample.tested {
        Tested::Guard(sources) => sources.first().map_or("", |source| &source.name),
        Tested::Exec { name, .. } | Tested::Rust(name) => name,
    };
    if !is_selected(&builder.overrides.guards, name) {
        return Ok(());
    }
    let own = builder
        .matrix
        .cells
        .iter()
        .filter(|plan| plan.subject.name == name && plan.subject.model == counterexample.model);
    let calm = |plan: &CellPlan| {
        (Destination { conditions: Default::default(), ..plan.destination.clone() }, plan.subject.clone())
    };
    let mut placed = own.unique_by(|plan| (&plan.cell.target, &plan.subject.params)).map(calm).collect_vec();
    if placed.is_empty() {
        let params = &counterexample.params;
        placed = match given_file(&builder.overrides.guards, name) {
            Some(file) => builder.place_guard(&Guard::open(file, Path::new(""))?, &[], params)?,
            None => as_saved(builder, &counterexample, params)?,
        };
    }
    ensure!(!placed.is_empty(), "{name} runs on none of the targets");
    builder.names.insert(name.to_owned());
    // The failure may be there with one group's parameters only.
    let settings = placed.iter().map(|(_, subject)| subject.params.clone()).unique().collect_vec();
    settings.iter().try_for_each(|params| {
        let alike = placed.iter().filter(|(_, subject)| subject.params == *params).cloned().collect_vec();
        add_cells(builder, &counterexample, path, &alike)
    })
}

/// The cells of `lostwrite replay`: the file's own subject and target, unless others are given.
pub fn alone(path: &Path, overrides: &Overrides, exec: Option<&str>) -> Result<Matrix> {
    let counterexample = Counterexample::load(path)?;
    let saved_db =
        Some(counterexample.db.clone()).filter(|db| !["exec", "http", "rust"].contains(&db.as_str()));
    let destinations =
        destination::parse_all(if overrides.db.is_empty() { saved_db.as_slice() } else { &overrides.db })?;
    let mut builder = Builder::new(overrides, destinations);
    let params: Params = counterexample.params.clone().into_iter().chain(overrides.params.clone()).collect();
    let mut placed = Vec::new();
    for guard in &overrides.guards {
        placed.extend(builder.place_guard(&Guard::open(guard, Path::new(""))?, &[], &params)?);
    }
    if let Some(command) = exec {
        placed = builder.place_program(
            &Subject::opaque("exec", Form::Exec(command.to_owned()), counterexample.model, &params)?,
            &[],
        );
    } else if overrides.guards.is_empty() {
        placed = as_saved(&mut builder, &counterexample, &params)?;
    }
    builder.check_params(&overrides.params)?;
    add_cells(&mut builder, &counterexample, path, &placed)?;
    builder.matrix.in_order(&builder.destinations, &overrides.allow)
}

fn as_saved(
    builder: &mut Builder<'_>,
    counterexample: &Counterexample,
    params: &Params,
) -> Result<Vec<(Destination, Subject)>> {
    match &counterexample.tested {
        Tested::Guard(sources) => builder.place_guard(&Guard::from_sources(sources)?, &[], params),
        Tested::Exec { command, .. } if command.contains(MASK) => {
            bail!("the command was saved without its secrets; give it with --exec")
        }
        Tested::Exec { name, command } => Ok(builder.place_program(
            &Subject::opaque(name, Form::Exec(command.clone()), counterexample.model, params)?,
            &[],
        )),
        Tested::Rust(name) => bail!(
            "this failure is of the Rust client `{name}`; replay it from its test, or give --guard or --exec"
        ),
    }
}

fn add_cells(
    builder: &mut Builder<'_>,
    counterexample: &Counterexample,
    path: &Path,
    placed: &[(Destination, Subject)],
) -> Result<()> {
    // Every cell's first counterexample has the same file name, so equal names are numbered.
    let stem = format!("replay:{}", path.file_stem().unwrap_or_default().display());
    let is_free = |name: &String| builder.matrix.cells.iter().all(|plan| plan.cell.workload != *name);
    let name = std::iter::once(stem.clone())
        .chain((2..usize::MAX).map(|number| format!("{stem}#{number}")))
        .find(is_free)
        .unwrap_or_default();
    for (destination, subject) in placed {
        if let Some(reason) = counterexample.misfit(subject) {
            bail!("{} cannot be replayed on {}: {reason}", path.display(), subject.name);
        }
        let mut plan =
            CellPlan::new(destination, subject, &name, Work::Replay(counterexample.clone().into()));
        plan.cell.allowed = [subject.allow(), counterexample.allow.clone()].concat();
        builder.matrix.cells.push(plan);
    }
    Ok(())
}
