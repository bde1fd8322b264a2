//! Spreads a suite out into its cells.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, iproduct};
use md5::{Digest, Md5};

use super::destination::{self, Destination};
use super::expectation;
use super::file::{Group, Suite, SuiteFile};
use super::summary::{Cell, Shard, Sweep};
use crate::check::AnomalyKind;
use crate::driver::MOST_CLIENTS;
use crate::fault::{Conditions, Fault};
use crate::source::{Source, did_you_mean};
use crate::target::guard::Guard;
use crate::target::{Dialect, Form, Params, Settings, Subject};
use crate::workload::{Fitted, Workload};

pub const DEFAULT_CLIENTS: usize = 16;

/// What the command line adds to a suite.
#[derive(Default)]
pub struct Overrides {
    pub db: Vec<String>,
    /// They fill in for a group that names none, and otherwise select among its own.
    pub guards: Vec<String>,
    pub workloads: Vec<String>,
    pub model: Option<crate::check::Model>,
    pub clients: Option<usize>,
    pub allow: Vec<AnomalyKind>,
    pub params: Params,
    pub faults: Vec<Fault>,
    pub server: Params,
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
}

#[derive(Default)]
pub struct Matrix {
    pub cells: Vec<CellPlan>,
    /// What was left out, and why.
    pub notes: BTreeSet<String>,
}

struct Builder<'a> {
    overrides: &'a Overrides,
    /// Empty if none was named.
    destinations: Vec<Destination>,
    matrix: Matrix,
    /// The names that some guard knows.
    known_params: BTreeSet<String>,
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
        let known_params = Settings::NAMES.map(str::to_owned).into();
        let mut builder = Builder { overrides, destinations, matrix: Self::default(), known_params };
        for (source, file) in &suite.0 {
            let first = builder.matrix.cells.len();
            let mut guard_names = Vec::new();
            for group in &file.cells {
                guard_names.extend(
                    builder
                        .add_group(source, file, group.get_ref())
                        .map_err(|error| at(source, group.span(), error))?,
                );
            }
            if let Some(params) = file.params.as_ref().filter(|_| overrides.guards.is_empty()) {
                builder.check_params(params.get_ref()).map_err(|error| at(source, params.span(), error))?;
            }
            expectation::check_names(source, file, &guard_names)?;
            builder.matrix.cells[first..].iter_mut().for_each(|plan| expectation::apply(file, plan));
        }
        builder.check_params(&overrides.params)?;
        builder.finish(&file.allow)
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

impl Builder<'_> {
    /// Returns the names of the group's guards, selected or not.
    fn add_group(&mut self, source: &Source, file: &SuiteFile, group: &Group) -> Result<Vec<String>> {
        let overrides = self.overrides;
        let folder = source.folder();
        let shared = file.params.iter().flat_map(|params| params.get_ref());
        let params: Params = shared
            .chain(&group.params)
            .chain(&overrides.params)
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let (mut workloads, are_named) =
            choose(&group.workloads.0, &overrides.workloads, folder, Workload::open, Workload::built_in)?;
        workloads.retain(|workload| is_selected(&overrides.workloads, &workload.name));
        let subjects = match &group.exec {
            Some(command) => {
                let model = group
                    .model
                    .or(overrides.model)
                    .or(workloads.first().filter(|_| are_named).map(|workload| workload.model));
                let command = match folder.to_str().filter(|folder| !folder.is_empty()) {
                    Some(folder) => format!("cd {} && {command}", shell_words::quote(folder)),
                    None => command.clone(),
                };
                let name = group.name.as_deref().unwrap_or("exec");
                let subject = Subject::opaque(name, Form::Exec(command), model.unwrap_or_default(), &params)?;
                let places = self.matching(
                    |dialect| !matches!(dialect, Dialect::Sqlite | Dialect::Http),
                    || Some(Destination::own("exec")),
                );
                vec![(name.to_owned(), places.into_iter().map(|place| (place, subject.clone())).collect())]
            }
            None => {
                let (guards, _) =
                    choose(&group.guards.0, &overrides.guards, folder, Guard::open, Guard::built_in)?;
                self.known_params.extend(guards.iter().flat_map(|guard| guard.params().into_keys()));
                guards
                    .iter()
                    .map(|guard| Ok((guard.name().to_owned(), self.subjects(guard, group, &params)?)))
                    .collect::<Result<_>>()?
            }
        };
        self.check_params(&group.params)?;
        let own_or_shared = |own: &[usize]| {
            if own.is_empty() {
                file.clients.iter().flat_map(|list| list.get_ref().0.clone()).collect()
            } else {
                own.to_vec()
            }
        };
        let clients =
            overrides.clients.map_or_else(|| own_or_shared(&group.clients.0), |clients| vec![clients]);
        let shares = match group.write_share.0.as_slice() {
            [] => file.write_share.iter().flat_map(|list| list.get_ref().0.clone()).collect(),
            own => own.to_vec(),
        };
        ensure!(
            clients.iter().all(|count| (1..=MOST_CLIENTS).contains(count)),
            "the number of clients must be from 1 to {MOST_CLIENTS}"
        );
        ensure!(
            shares.iter().all(|share| Workload::WRITE_SHARES.contains(share)),
            "`write_share` must be from 0.01 to 1"
        );
        let is_sweep = clients.len() > 1 || shares.len() > 1;
        let clients = if clients.is_empty() { vec![DEFAULT_CLIENTS] } else { clients };
        let shares = if shares.is_empty() { vec![None] } else { shares.into_iter().map(Some).collect() };

        for (destination, subject) in subjects.iter().flat_map(|(_, places): &(String, Vec<_>)| places) {
            if !is_selected(&overrides.guards, &subject.name) && group.exec.is_none()
                || overrides.model.is_some_and(|model| model != subject.model)
            {
                continue;
            }
            let fitting = workloads.iter().filter(|workload| workload.model == subject.model).collect_vec();
            if fitting.is_empty()
                && !workloads.is_empty()
                && (!group.guards.0.is_empty() || group.exec.is_some())
            {
                self.matrix.notes.insert(format!(
                    "{} is left out: none of the workloads has its model, {}",
                    subject.name, subject.model
                ));
            }
            let Some(destination) = &self.under_faults(destination, group, folder)? else { continue };
            let own_allowances =
                if let Form::Guard(guard, _) = &subject.form { guard.allow() } else { Vec::new() };
            let allowed = [&own_allowances, &file.allow, &group.allow, &overrides.allow]
                .into_iter()
                .flatten()
                .copied()
                .collect_vec();
            for (workload, write_share, &clients) in iproduct!(fitting, shares.iter().copied(), &clients) {
                let mut fitted = match workload.fit(&subject.abilities) {
                    Ok(fitted) => fitted,
                    Err(reason) => {
                        self.matrix
                            .notes
                            .insert(format!("{} is left out for {}: {reason}", workload.name, subject.name));
                        continue;
                    }
                };
                fitted.workload.write_share = write_share.unwrap_or(workload.write_share);
                let cell = Cell {
                    workload: workload.name.clone(),
                    label: group.label.clone(),
                    sweep: is_sweep.then_some(Sweep { clients, write_share }),
                    clients,
                    allowed: allowed.clone(),
                    ..blank_cell(destination, subject)
                };
                self.matrix.cells.push(CellPlan {
                    cell,
                    destination: destination.clone(),
                    subject: subject.clone(),
                    work: Work::Load(fitted.into()),
                });
            }
        }
        Ok(subjects.into_iter().map(|(name, _)| name).collect())
    }

    /// The destination with its faults and server settings. It is left out if the group's own cannot
    /// apply there, and it is an error if those of the command line cannot.
    fn under_faults(
        &mut self,
        destination: &Destination,
        group: &Group,
        folder: &Path,
    ) -> Result<Option<Destination>> {
        let mut faults = group.faults.0.iter().map(|fault| fault.clone().run_in(folder)).collect_vec();
        let mut server = group.server.clone();
        if let Err(reason) = Conditions::fit(&faults, &server, destination.venue()) {
            self.matrix.notes.insert(format!("cells are left out on {}: {reason:#}", destination.name));
            return Ok(None);
        }
        faults.extend(self.overrides.faults.clone());
        server.extend(self.overrides.server.clone());
        let conditions = Conditions::fit(&faults, &server, destination.venue());
        let conditions = conditions.with_context(|| format!("on {}", destination.name))?;
        Ok(Some(Destination { conditions, ..destination.clone() }))
    }

    /// The guard, compiled for each destination that it runs on.
    fn subjects(
        &mut self,
        guard: &Arc<Guard>,
        group: &Group,
        params: &Params,
    ) -> Result<Vec<(Destination, Subject)>> {
        let dialects = guard.dialects();
        let is_http = dialects == [Dialect::Http];
        let is_wanted = |dialect: &Dialect| group.db.0.is_empty() || group.db.0.contains(dialect);
        let needed =
            guard.service_database().filter(|_| is_http).map_or(dialects, |database| vec![database.into()]);
        // With no `--db`, that is SQLite, unless the guard was written for something else.
        let own = needed
            .iter()
            .copied()
            .find(is_wanted)
            .filter(|dialect| *dialect == Dialect::Http || self.destinations.is_empty());
        let places = self.matching(
            |dialect| needed.contains(&dialect) && is_wanted(&dialect),
            || own.map(Destination::from),
        );
        let missed = self
            .destinations
            .iter()
            .filter_map(|place| place.dialect)
            .filter(|dialect| is_wanted(dialect) && !needed.contains(dialect));
        for dialect in
            missed.filter(|_| needed != [Dialect::Http] && is_selected(&self.overrides.guards, guard.name()))
        {
            self.matrix.notes.insert(format!(
                "{} is left out on {dialect}: it runs on {}",
                guard.name(),
                needed.iter().join(", ")
            ));
        }
        let compile = |place: Destination| {
            let dialect = place.dialect.filter(|_| !is_http).unwrap_or(Dialect::Http);
            Ok((place, Subject::guard(guard, dialect, params)?))
        };
        places.into_iter().map(compile).collect()
    }

    fn matching(
        &self,
        fits: impl Fn(Dialect) -> bool,
        otherwise: impl FnOnce() -> Option<Destination>,
    ) -> Vec<Destination> {
        let fitting =
            self.destinations.iter().filter(|place| place.dialect.is_some_and(&fits)).cloned().collect_vec();
        if fitting.is_empty() { otherwise().into_iter().collect() } else { fitting }
    }

    fn check_params(&self, params: &Params) -> Result<()> {
        let known = self.known_params.iter().map(String::as_str);
        match params.keys().find(|name| !self.known_params.contains(*name)) {
            Some(name) => bail!(
                "`{name}` is neither a setting nor a parameter of these guards{}",
                did_you_mean(name, known)
            ),
            None => Ok(()),
        }
    }

    fn finish(self, allowed_everywhere: &[AnomalyKind]) -> Result<Matrix> {
        let mut matrix = self.matrix;
        if matrix.cells.is_empty() {
            bail!(
                "there is no cell to run{}",
                matrix.notes.iter().map(|note| format!("\n  {note}")).join("")
            );
        }
        // A server is started once, for all its cells in a row.
        let order = self
            .destinations
            .iter()
            .map(|place| &place.name)
            .chain(matrix.cells.iter().map(|plan| &plan.cell.target));
        let order = order.cloned().unique().collect_vec();
        matrix.cells.sort_by_key(|plan| order.iter().position(|name| *name == plan.cell.target));
        let mut seen = HashSet::new();
        for (index, CellPlan { cell, .. }) in matrix.cells.iter_mut().enumerate() {
            cell.number = index + 1;
            cell.allowed = cell.allowed.iter().chain(allowed_everywhere).copied().sorted().dedup().collect();
            if !seen.insert(identity(cell)) {
                bail!(
                    "two cells are both {} under {} on {}; rename a file, or give one group a `label`",
                    cell.guard,
                    cell.workload,
                    cell.target
                );
            }
        }
        Ok(matrix)
    }
}

/// A cell that names its target and subject, and has not run.
pub fn blank_cell(destination: &Destination, subject: &Subject) -> Cell {
    let shown = |(name, value): (&String, &serde_json::Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let masked = crate::secret::mask_argument(&format!("{name}={text}"));
        (name.clone(), if masked.ends_with(&text) { value.clone() } else { crate::secret::MASK.into() })
    };
    Cell {
        target: destination.name.clone(),
        database: destination.kind(),
        guard: subject.name.clone(),
        model: subject.model,
        faults: destination.conditions.faults.iter().map(|fault| fault.name.clone()).collect(),
        params: subject.params.iter().chain(&destination.conditions.setup.shown()).map(shown).collect(),
        ..Cell::default()
    }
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
    let (names, folder) = if own.is_empty() { (given, Path::new("")) } else { (own, folder) };
    if names.is_empty() {
        return Ok((built_in()?, false));
    }
    Ok((names.iter().unique().map(|name| open(name, folder)).collect::<Result<_>>()?, true))
}

/// Whether a list of names or paths is empty or holds this name.
pub fn is_selected(references: &[String], name: &str) -> bool {
    references.is_empty()
        || references.iter().any(|reference| {
            reference == name || Path::new(reference).file_stem().is_some_and(|stem| stem == name)
        })
}
