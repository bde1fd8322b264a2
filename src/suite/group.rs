//! Spreads one group of a suite out into cells.

use std::path::Path;
use std::vec::IntoIter;

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, iproduct};
use toml::Spanned;

use super::destination::Destination;
use super::file::{Group, SuiteFile};
use super::overrides::{Overrides, given_file, is_selected};
use super::placement::Builder;
use super::plan::{CellPlan, DEFAULT_CLIENTS, Work};
use super::subject::{Form, Subject};
use crate::check::Model;
use crate::client::Params;
use crate::driver::MOST_CLIENTS;
use crate::guard::Guard;
use crate::model::actions::is_load;
use crate::results::summary::{Skipped, Sweep};
use crate::support::source::{OneOrMany, Source};
use crate::workload::Workload;

impl Builder<'_> {
    /// Returns the names of the group's guards, selected or not.
    pub fn add_group(&mut self, source: &Source, file: &SuiteFile, group: &Group) -> Result<Vec<String>> {
        let (overrides, folder) = (self.overrides, source.folder());
        overrides.model.map(|model| crate::model::rules(model, &Default::default())).transpose()?;
        let shared = file.params.iter().flat_map(|params| params.get_ref());
        let params = shared.chain(&group.params).chain(&overrides.params);
        let params: Params = params.map(|(name, value)| (name.clone(), value.clone())).collect();
        let (mut workloads, are_named) =
            choose(&group.workloads.0, &overrides.workloads, folder, Workload::open, Workload::built_in)?;
        self.names.extend(workloads.iter().map(|workload| workload.name.clone()));
        workloads.retain(|workload| is_selected(&overrides.workloads, &workload.name));

        let mut subjects = Vec::new();
        if let Some(command) = &group.exec {
            ensure!(group.guards.0.is_empty(), "a group has `guards` or `exec`, not both");
            let implied = workloads.first().filter(|_| are_named).map(|workload| workload.model);
            let model = group.model.or(overrides.model).or(implied).unwrap_or_default();
            let command = match folder.to_str().filter(|folder| !folder.is_empty()) {
                Some(folder) => format!("cd {} && {command}", shell_words::quote(folder)),
                None => command.clone(),
            };
            let name = group.name.as_deref().unwrap_or("exec");
            let subject = Subject::opaque(name, Form::Exec(command), model, &params)?;
            subjects.push((name.to_owned(), model, self.place_program(&subject, &group.db.0)));
        } else {
            for guard in choose(&group.guards.0, &overrides.guards, folder, Guard::open, Guard::built_in)?.0 {
                let placed = self.place_guard(&guard, &group.db.0, &params)?;
                subjects.push((guard.name().to_owned(), guard.model(), placed));
            }
        }
        self.check_params(&group.params)?;
        let names = subjects.iter().map(|(name, ..)| name.clone()).collect_vec();
        self.names.extend(names.clone());
        subjects.retain(|(name, model, _)| {
            is_selected(&overrides.guards, name) && overrides.model.is_none_or(|wanted| wanted == *model)
        });

        let (loads, first) = (loads(file, group, overrides)?, self.matrix.cells.len());
        let is_named = !group.guards.0.is_empty() || group.exec.is_some();
        // What the user's own file asks for must run, unless the command line has chosen otherwise.
        let mut must_run = source.path.is_some() && overrides.workloads.is_empty() && !subjects.is_empty();
        for (name, _, placed) in subjects {
            let (before, mut has_target) = (self.matrix.cells.len(), false);
            for (destination, subject) in placed {
                let Some(destination) = self.under_faults(&destination, group, folder)? else { continue };
                has_target = true;
                let is_asked_for = is_named || !overrides.guards.is_empty();
                self.add_cells(&destination, &subject, &workloads, &loads, is_asked_for)?;
            }
            let is_deselected = !has_target && (!overrides.db.is_empty() || source.path.is_none());
            let targets = self.destinations.iter().map(|place| &place.name).join(" or ");
            let targets = if targets.is_empty() { "the default target" } else { &targets };
            let reason = format!("it does not run on {targets}");
            if is_deselected {
                self.matrix.skipped.push(Skipped { guard: name, label: group.label.clone(), reason });
                must_run &= is_named;
            } else if must_run && is_named && self.matrix.cells.len() == before {
                let reason = if has_target { "none of the workloads fits it" } else { &reason };
                bail!("there is no cell to run for {name}: {reason}{}", self.matrix.why_left_out());
            }
        }
        if must_run && !is_named && self.matrix.cells.len() == first {
            bail!("this group has no cell to run{}", self.matrix.why_left_out());
        }
        for CellPlan { spec, .. } in &mut self.matrix.cells[first..] {
            spec.label.clone_from(&group.label);
            spec.allow.extend(file.allow.iter().chain(&group.allow));
        }
        Ok(names)
    }

    fn add_cells(
        &mut self,
        destination: &Destination,
        subject: &Subject,
        workloads: &[Workload],
        loads: &[Sweep],
        is_named: bool,
    ) -> Result<()> {
        let Subject { name, model, .. } = subject;
        if let Some(writes) = self.overrides.explore {
            let workload = subject.plain_workload("explore", None)?;
            self.matrix.cells.push(CellPlan::new(destination, subject, workload, Work::Explore(writes)));
            return Ok(());
        }
        let of_model = workloads.iter().filter(|workload| workload.model == *model).collect_vec();
        if is_named && !workloads.is_empty() && of_model.is_empty() {
            let note = format!("{name} is left out: none of the workloads has its model, {model}");
            self.matrix.notes.insert(note);
        }
        let rules = subject.rules()?;
        for (workload, load) in iproduct!(of_model, loads) {
            let has_invariants = subject.program().is_some_and(|guard| !guard.invariants.is_empty());
            let has_no_judge = *model == Model::Actions && is_load(workload) && !has_invariants;
            let fitted = match has_no_judge {
                // Most guards with actions have none, and a note for each would be noise.
                true if self.overrides.workloads.is_empty() && workloads.len() > 1 => continue,
                true => Err("only an `invariant` in the read can judge so many actions at once".to_owned()),
                false => rules.fit(workload, !destination.conditions.faults.is_empty()),
            };
            match fitted {
                Ok(mut fitted) => {
                    fitted.write_share = load.write_share.unwrap_or(workload.write_share);
                    let mut plan = CellPlan::new(destination, subject, fitted, Work::Load);
                    (plan.spec.clients, plan.spec.sweep) = (load.clients, (loads.len() > 1).then_some(*load));
                    self.matrix.cells.push(plan);
                }
                Err(reason) => drop(
                    self.matrix.notes.insert(format!("{} is left out for {name}: {reason}", workload.name)),
                ),
            }
        }
        Ok(())
    }
}

/// Each number of clients with each share of writes.
fn loads(file: &SuiteFile, group: &Group, overrides: &Overrides) -> Result<Vec<Sweep>> {
    let clients = match overrides.clients {
        Some(count) => vec![count],
        None => own_or_shared(&group.clients, &file.clients).pad_using(1, |_| DEFAULT_CLIENTS).collect(),
    };
    let are_in_range = clients.iter().all(|count| (1..=MOST_CLIENTS).contains(count));
    ensure!(are_in_range, "the number of clients must be from 1 to {MOST_CLIENTS}");
    let mut loads = Vec::new();
    for write_share in own_or_shared(&group.write_share, &file.write_share).map(Some).pad_using(1, |_| None) {
        let is_in_range = write_share.is_none_or(|share| Workload::WRITE_SHARES.contains(&share));
        ensure!(is_in_range, "`write_share` must be from 0.01 to 1");
        loads.extend(clients.iter().map(|&clients| Sweep { clients, write_share }));
    }
    Ok(loads)
}

fn own_or_shared<T: Clone>(own: &OneOrMany<T>, shared: &Option<Spanned<OneOrMany<T>>>) -> IntoIter<T> {
    shared.as_ref().filter(|_| own.0.is_empty()).map_or(own, Spanned::get_ref).0.clone().into_iter()
}

/// A group's own files, or else those of the command line, or else all that are built in.
/// The flag says whether any were named.
fn choose<T>(
    own: &[String],
    given: &[String],
    folder: &Path,
    open: fn(&str, &Path) -> Result<T>,
    built_in: fn() -> Result<Vec<T>>,
) -> Result<(Vec<T>, bool)> {
    let names = if own.is_empty() { given } else { own };
    if names.is_empty() {
        return Ok((built_in()?, false));
    }
    let open = |name: &String| match given_file(given, name) {
        Some(file) if !own.is_empty() => open(file, Path::new("")),
        _ => open(name, if own.is_empty() { Path::new("") } else { folder }),
    };
    Ok((names.iter().unique().map(open).collect::<Result<_>>()?, true))
}
