//! Spreads one group of a suite out into cells.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, iproduct};

use super::destination::Destination;
use super::file::{Group, SuiteFile};
use super::matrix::{CellPlan, DEFAULT_CLIENTS, Matrix, Overrides, Work, given_file, is_selected};
use super::subject::{Form, Subject};
use crate::client::{Params, Settings};
use crate::driver::MOST_CLIENTS;
use crate::guard::Guard;
use crate::results::summary::Sweep;
use crate::support::source::{OneOrMany, Source, did_you_mean};
use crate::workload::Workload;

pub struct Builder<'a> {
    pub overrides: &'a Overrides,
    /// Empty if none was named.
    pub destinations: Vec<Destination>,
    pub matrix: Matrix,
    /// The names that some guard knows.
    pub known_params: BTreeSet<String>,
    /// Of the suite's guards and workloads, selected or not.
    pub names: BTreeSet<String>,
}

impl<'a> Builder<'a> {
    pub fn new(overrides: &'a Overrides, destinations: Vec<Destination>) -> Self {
        let known_params = Settings::NAMES.iter().map(|name| (*name).to_owned()).collect();
        Self { overrides, destinations, matrix: Matrix::default(), known_params, names: BTreeSet::new() }
    }

    /// Returns the names of the group's guards, selected or not.
    pub fn add_group(&mut self, source: &Source, file: &SuiteFile, group: &Group) -> Result<Vec<String>> {
        let (overrides, folder) = (self.overrides, source.folder());
        let shared = file.params.iter().flat_map(|params| params.get_ref());
        let params = shared.chain(&group.params).chain(&overrides.params);
        let params: Params = params.map(|(name, value)| (name.clone(), value.clone())).collect();
        let (mut workloads, are_named) =
            choose(&group.workloads.0, &overrides.workloads, folder, Workload::open, Workload::built_in)?;
        self.names.extend(workloads.iter().map(|workload| workload.name.clone()));
        workloads.retain(|workload| is_selected(&overrides.workloads, &workload.name));

        let (mut names, mut placed) = (Vec::new(), Vec::new());
        if let Some(command) = &group.exec {
            ensure!(group.guards.0.is_empty(), "a group has `guards` or `exec`, not both");
            let implied = workloads.first().filter(|_| are_named).map(|workload| workload.model);
            let model = group.model.or(overrides.model).or(implied).unwrap_or_default();
            let command = match folder.to_str().filter(|folder| !folder.is_empty()) {
                Some(folder) => format!("cd {} && {command}", shell_words::quote(folder)),
                None => command.clone(),
            };
            let name = group.name.as_deref().unwrap_or("exec");
            names.push(name.to_owned());
            placed =
                self.place_program(&Subject::opaque(name, Form::Exec(command), model, &params)?, &group.db.0);
        } else {
            for guard in choose(&group.guards.0, &overrides.guards, folder, Guard::open, Guard::built_in)?.0 {
                names.push(guard.name().to_owned());
                placed.extend(self.place_guard(&guard, &group.db.0, &params)?);
            }
        }
        self.check_params(&group.params)?;
        self.names.extend(names.iter().cloned());

        let loads = loads(file, group, overrides)?;
        for (destination, subject) in &placed {
            if !is_selected(&overrides.guards, &subject.name)
                || overrides.model.is_some_and(|model| model != subject.model)
            {
                continue;
            }
            let Some(destination) = self.under_faults(destination, group, folder)? else { continue };
            let first = self.matrix.cells.len();
            match overrides.explore {
                Some(writes) => self.matrix.cells.push(CellPlan::new(
                    &destination,
                    subject,
                    "explore",
                    Work::Explore(writes),
                )),
                None => self.add_loads(&destination, subject, &workloads, &loads),
            }
            let is_named = !group.guards.0.is_empty() || !overrides.guards.is_empty() || group.exec.is_some();
            if is_named
                && !workloads.is_empty()
                && workloads.iter().all(|workload| workload.model != subject.model)
            {
                let note = format!(
                    "{} is left out: none of the workloads has its model, {}",
                    subject.name, subject.model
                );
                self.matrix.notes.insert(note);
            }
            for CellPlan { cell, .. } in &mut self.matrix.cells[first..] {
                cell.label.clone_from(&group.label);
                cell.allowed =
                    [&subject.allow(), &file.allow, &group.allow].into_iter().flatten().copied().collect();
            }
        }
        Ok(names)
    }

    fn add_loads(
        &mut self,
        destination: &Destination,
        subject: &Subject,
        workloads: &[Workload],
        loads: &[Sweep],
    ) {
        for (workload, load) in
            iproduct!(workloads.iter().filter(|workload| workload.model == subject.model), loads)
        {
            match workload.fit(&subject.abilities) {
                Ok(mut fitted) => {
                    fitted.workload.write_share = load.write_share.unwrap_or(workload.write_share);
                    if !destination.conditions.faults.is_empty() {
                        fitted.keep_distinct_amounts();
                    }
                    let mut plan =
                        CellPlan::new(destination, subject, &workload.name, Work::Load(fitted.into()));
                    plan.cell.clients = load.clients;
                    plan.cell.sweep = (loads.len() > 1).then_some(*load);
                    self.matrix.cells.push(plan);
                }
                Err(reason) => {
                    self.matrix
                        .notes
                        .insert(format!("{} is left out for {}: {reason}", workload.name, subject.name));
                }
            }
        }
    }

    /// A misspelt `--guard` or `--workload` would silently select nothing.
    pub fn check_selection(&self) -> Result<()> {
        for given in self.overrides.guards.iter().chain(&self.overrides.workloads) {
            let is_known = self.names.iter().any(|name| is_selected(std::slice::from_ref(given), name));
            ensure!(
                is_known,
                "the suite has no `{given}`{}",
                did_you_mean(given, self.names.iter().map(String::as_str))
            );
        }
        Ok(())
    }

    pub fn check_params(&self, params: &Params) -> Result<()> {
        let known = self.known_params.iter().map(String::as_str);
        match params.keys().find(|name| !self.known_params.contains(*name)) {
            Some(name) => bail!(
                "`{name}` is neither a setting nor a parameter of these guards{}",
                did_you_mean(name, known)
            ),
            None => Ok(()),
        }
    }
}

/// Each number of clients with each share of writes.
fn loads(file: &SuiteFile, group: &Group, overrides: &Overrides) -> Result<Vec<Sweep>> {
    fn own_or_shared<T: Copy>(
        own: &OneOrMany<T>,
        shared: Option<&toml::Spanned<OneOrMany<T>>>,
    ) -> Vec<Option<T>> {
        let list = if own.0.is_empty() { shared.map_or(own, toml::Spanned::get_ref) } else { own };
        list.0.iter().copied().map(Some).pad_using(1, |_| None).collect()
    }
    let clients = overrides
        .clients
        .map_or_else(|| own_or_shared(&group.clients, file.clients.as_ref()), |count| vec![Some(count)]);
    let shares = own_or_shared(&group.write_share, file.write_share.as_ref());
    ensure!(
        clients.iter().flatten().all(|count| (1..=MOST_CLIENTS).contains(count)),
        "the number of clients must be from 1 to {MOST_CLIENTS}"
    );
    ensure!(
        shares.iter().flatten().all(|share| Workload::WRITE_SHARES.contains(share)),
        "`write_share` must be from 0.01 to 1"
    );
    let load = |(write_share, clients): (Option<f64>, Option<usize>)| Sweep {
        clients: clients.unwrap_or(DEFAULT_CLIENTS),
        write_share,
    };
    Ok(iproduct!(shares, clients).map(load).collect())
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
