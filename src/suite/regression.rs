//! Saved counterexamples as cells.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::destination::{self, Destination};
use super::overrides::{Overrides, given_file, is_selected};
use super::placement::Builder;
use super::plan::{CellPlan, Matrix, Work};
use super::subject::{Form, Subject};
use crate::check::AppliedRule;
use crate::client::Params;
use crate::fault::Conditions;
use crate::guard::Guard;
use crate::results::counterexample::Counterexample;
use crate::results::spec::{CellSpec, Tested};
use crate::support::secret::MASK;

/// Adds a suite's counterexample. It runs against the suite's own guard of that name, which is the
/// one that may have been fixed, and against the copy in the file only if there is none.
pub(super) fn add(builder: &mut Builder<'_>, path: &Path) -> Result<()> {
    let counterexample = Counterexample::load(path)?;
    let (spec, name) = (&counterexample.spec, counterexample.spec.guard());
    if !is_selected(&builder.overrides.guards, name) {
        return Ok(());
    }
    let own =
        builder.matrix.cells.iter().filter(|plan| plan.subject.name == name && plan.spec.model == spec.model);
    let own = own.unique_by(|plan| (&plan.spec.db, &plan.subject.params));
    let mut placed = own.map(|plan| (plan.destination.clone(), plan.subject.clone())).collect_vec();
    if placed.is_empty() {
        let params = with_overrides(spec, builder.overrides)?;
        placed = match given_file(&builder.overrides.guards, name) {
            Some(file) => builder.place_guard(&Guard::open(file, Path::new(""))?, &[], &params)?,
            None => as_saved(builder, spec, &params)?,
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
    let spec = &counterexample.spec;
    let saved_db = Some(spec.db.clone()).filter(|db| !["exec", "http", "rust"].contains(&db.as_str()));
    let destinations =
        destination::parse_all(if overrides.db.is_empty() { saved_db.as_slice() } else { &overrides.db })?;
    let mut builder = Builder::new(overrides, destinations);
    let params = with_overrides(spec, overrides)?;
    let mut placed = Vec::new();
    for guard in &overrides.guards {
        placed.extend(builder.place_guard(&Guard::open(guard, Path::new(""))?, &[], &params)?);
    }
    if let Some(command) = exec {
        let subject = Subject::opaque("exec", Form::Exec(command.to_owned()), spec.model, &params)?;
        placed = builder.place_program(&subject, &[]);
    } else if overrides.guards.is_empty() {
        placed = as_saved(&mut builder, spec, &params)?;
    }
    builder.check_params(&overrides.params)?;
    add_cells(&mut builder, &counterexample, path, &placed)?;
    builder.matrix.in_order(&builder.destinations, &overrides.allow)
}

/// A replay without one of its parameters would be another test.
fn with_overrides(spec: &CellSpec, overrides: &Overrides) -> Result<Params> {
    let params: Params = spec.params.clone().into_iter().chain(overrides.params.clone()).collect();
    if let Some((name, _)) = params.iter().find(|(_, value)| **value == MASK) {
        bail!("the parameter `{name}` was not saved, as it may be a secret; give it with --param");
    }
    Ok(params)
}

fn as_saved(
    builder: &mut Builder<'_>,
    spec: &CellSpec,
    params: &Params,
) -> Result<Vec<(Destination, Subject)>> {
    match &spec.tested {
        Tested::Guard(sources) => builder.place_guard(&Guard::from_sources(sources)?, &[], params),
        Tested::Exec { name, command } => {
            ensure!(
                !command.contains(MASK),
                "the command was saved without its secrets; give it with --exec"
            );
            let subject = Subject::opaque(name, Form::Exec(command.clone()), spec.model, params)?;
            Ok(builder.place_program(&subject, &[]))
        }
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
    let is_free = |name: &String| builder.matrix.cells.iter().all(|plan| plan.spec.workload.name != *name);
    let numbered = (2..usize::MAX).map(|number| format!("{stem}#{number}"));
    let name = std::iter::once(stem.clone()).chain(numbered).find(is_free).unwrap_or_default();
    let spec = &counterexample.spec;
    let rule = AppliedRule::new(spec.order, "the counterexample was found by that rule");
    for (destination, subject) in placed {
        let subject = &subject.clone().judged_by(rule.clone());
        let workload = subject.plain_workload(&name, spec.workload.properties.clone())?;
        let misfit = match subject.model == spec.model {
            true => subject.rules()?.misfit(&counterexample.case, &workload),
            false => Some(format!("it is for the {} model, not for {}", spec.model, subject.model)),
        };
        if let Some(reason) = misfit {
            bail!("{} cannot be replayed on {}: {reason}", path.display(), subject.name);
        }
        let conditions = server_settings(builder, spec, destination)?;
        let destination = Destination { conditions, ..destination.clone() };
        let mut plan =
            CellPlan::new(&destination, subject, workload, Work::Replay(counterexample.clone().into()));
        plan.spec.allow.extend(&spec.allow);
        builder.matrix.cells.push(plan);
    }
    Ok(())
}

/// The settings under which the failure was found, where they can be set, and then those of the command line.
fn server_settings(
    builder: &mut Builder<'_>,
    spec: &CellSpec,
    destination: &Destination,
) -> Result<Conditions> {
    let fit = |settings: &Params| Conditions::fit(&[], settings, destination.target_kind());
    let fits = |setting: &(String, _)| {
        destination.kind() == spec.database() && fit(&Params::from([setting.clone()])).is_ok()
    };
    let (mut settings, unset): (Params, Params) = spec.server.clone().into_iter().partition(fits);
    for (name, value) in unset {
        let target = &destination.name;
        let note =
            format!("the failure was found with {name} = {value}, which lostwrite cannot set on {target}");
        builder.matrix.notes.insert(note);
    }
    settings.extend(builder.overrides.server.clone());
    fit(&settings)
}
