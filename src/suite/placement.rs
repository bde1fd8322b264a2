//! Which of a run's targets a guard or a program runs on, and under which faults.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::destination::Destination;
use super::file::Group;
use super::overrides::{Overrides, is_selected, refers_to};
use super::plan::Matrix;
use super::subject::Subject;
use crate::client::{Params, Settings};
use crate::database::Dialect;
use crate::fault::Conditions;
use crate::guard::Guard;
use crate::support::source::did_you_mean;

/// Gathers the cells of a run.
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

    /// A misspelt `--guard` or `--workload` would silently select nothing.
    pub fn check_selection(&self) -> Result<()> {
        for given in self.overrides.guards.iter().chain(&self.overrides.workloads) {
            let hint = || did_you_mean(given, self.names.iter().map(String::as_str));
            ensure!(
                self.names.iter().any(|name| refers_to(given, name)),
                "the suite has no `{given}`{}",
                hint()
            );
        }
        Ok(())
    }

    pub fn check_params(&self, params: &Params) -> Result<()> {
        if let Some(name) = params.keys().find(|name| !self.known_params.contains(*name)) {
            let hint = did_you_mean(name, self.known_params.iter().map(String::as_str));
            bail!("`{name}` is neither a setting nor a parameter of these guards{hint}");
        }
        Ok(())
    }

    pub fn check_named_guards_run(&self) -> Result<()> {
        for given in &self.overrides.guards {
            let runs = self.matrix.cells.iter().any(|plan| refers_to(given, &plan.subject.name));
            ensure!(runs, "there is no cell to run for {given}{}", self.matrix.why_left_out());
        }
        Ok(())
    }

    /// The guard, compiled for each destination that it runs on. `only` limits their kinds, unless it is empty.
    pub fn place_guard(
        &mut self,
        guard: &Arc<Guard>,
        only: &[Dialect],
        params: &Params,
    ) -> Result<Vec<(Destination, Subject)>> {
        self.known_params.extend(guard.params().into_keys());
        let dialects = guard.dialects();
        let is_http = dialects == [Dialect::Http];
        let is_wanted = |dialect: &Dialect| only.is_empty() || only.contains(dialect);
        let of_service = guard.service_databases().into_iter().map(Dialect::from).collect_vec();
        let needed = if is_http && !of_service.is_empty() { of_service } else { dialects };
        // A service's URL stands for a copy that is already running, on whatever database.
        let fits = |dialect| needed.contains(&dialect) || is_http && dialect == Dialect::Http;
        let mut places = self.matching(|dialect| fits(dialect) && is_wanted(&dialect));
        if places.is_empty() {
            // With no `--db`, that is SQLite, unless the guard was written for something else.
            let own = needed.iter().copied().find(is_wanted);
            let own = own.filter(|dialect| *dialect == Dialect::Http || self.destinations.is_empty());
            places.extend(own.map(Destination::from));
        }
        if needed != [Dialect::Http] && is_selected(&self.overrides.guards, guard.name()) {
            for missed in self.matching(|dialect| is_wanted(&dialect) && !fits(dialect)) {
                let (name, kind, needed) = (guard.name(), missed.kind(), needed.iter().join(", "));
                self.matrix.notes.insert(format!("{name} is left out on {kind}: it runs on {needed}"));
            }
        }
        let compile = |place: Destination| {
            let dialect = place.dialect.filter(|_| !is_http).unwrap_or(Dialect::Http);
            Ok((place, Subject::guard(guard, dialect, params)?))
        };
        places.into_iter().map(compile).collect()
    }

    /// A program runs once for each server that it can be told of, or else once by itself.
    pub fn place_program(&self, subject: &Subject, only: &[Dialect]) -> Vec<(Destination, Subject)> {
        let is_server =
            |dialect: Dialect| dialect.database().is_some_and(|database| database.server().is_some());
        let mut places =
            self.matching(|dialect| is_server(dialect) && (only.is_empty() || only.contains(&dialect)));
        if places.is_empty() && only.is_empty() {
            places.push(Destination::own("exec"));
        }
        places.into_iter().map(|place| (place, subject.clone())).collect()
    }

    fn matching(&self, fits: impl Fn(Dialect) -> bool) -> Vec<Destination> {
        self.destinations.iter().filter(|place| place.dialect.is_some_and(&fits)).cloned().collect()
    }

    /// The destination with its faults and server settings. It is left out if the group's own cannot
    /// apply there, and it is an error if those of the command line cannot.
    pub fn under_faults(
        &mut self,
        destination: &Destination,
        group: &Group,
        folder: &Path,
    ) -> Result<Option<Destination>> {
        let mut faults = group.faults.0.iter().map(|fault| fault.clone().run_in(folder)).collect_vec();
        let mut server = group.server.clone();
        if let Err(reason) = Conditions::fit(&faults, &server, destination.target_kind()) {
            self.matrix.notes.insert(format!("cells are left out on {}: {reason:#}", destination.name));
            return Ok(None);
        }
        faults.extend(self.overrides.faults.clone());
        server.extend(self.overrides.server.clone());
        let conditions = Conditions::fit(&faults, &server, destination.target_kind());
        let conditions = conditions.with_context(|| format!("on {}", destination.name))?;
        Ok(Some(Destination { conditions, ..destination.clone() }))
    }
}
