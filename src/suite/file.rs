//! The suite file format. The comments on its fields become its JSON Schema.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use crate::check::{AnomalyKind, Model};
use crate::client::{Params, Span};
use crate::database::Dialect;
use crate::fault::Fault;
use crate::support::source::{FileKind, OneOrMany, Source};

const DEEPEST_INCLUDE: usize = 8;
const MOST_INCLUDES: usize = 256;

/// Which cells to run, and which of them are known to fail.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SuiteFile {
    /// The version of this format.
    #[serde(rename = "format")]
    pub _format: Option<u32>,
    pub description: String,
    /// Other suites whose cells run too.
    #[schemars(with = "Vec<String>")]
    pub include: Vec<Spanned<String>>,
    /// Targets, as `--db` takes them. `--db` replaces them.
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub db: Option<Spanned<OneOrMany<String>>>,
    /// The time to spread over the cells.
    pub duration: Option<Span>,
    /// Saved counterexamples, which are replayed first and must be gone.
    #[schemars(with = "Vec<String>")]
    pub replay: Vec<Spanned<String>>,
    /// For groups that do not set their own.
    #[schemars(with = "Option<OneOrMany<usize>>")]
    pub clients: Option<Spanned<OneOrMany<usize>>>,
    /// For groups that do not set their own.
    #[schemars(with = "Option<OneOrMany<f64>>")]
    pub write_share: Option<Spanned<OneOrMany<f64>>>,
    /// Anomalies to count and show, but not to fail on.
    pub allow: Vec<AnomalyKind>,
    /// Settings and parameters for every guard that knows them.
    #[schemars(with = "Option<Params>")]
    pub params: Option<Spanned<Params>>,
    #[schemars(with = "Vec<Group>")]
    pub cells: Vec<Spanned<Group>>,
    #[schemars(with = "Vec<Expectation>")]
    pub expect: Vec<Spanned<Expectation>>,
}

/// Each of some guards under each of some workloads.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    /// Built-in names or files. By default, every built-in guard.
    pub guards: OneOrMany<String>,
    /// A program to test, in place of guards. It runs in this file's folder.
    pub exec: Option<String>,
    /// What to call that program.
    pub name: Option<String>,
    /// That program's model.
    pub model: Option<Model>,
    /// Built-in names or files. By default, every built-in workload of the guard's model.
    pub workloads: OneOrMany<String>,
    /// Run only on these kinds of target.
    pub db: OneOrMany<Dialect>,
    /// Tells these cells from others with the same guard and workload.
    pub label: Option<String>,
    /// A list makes a cell for each number.
    pub clients: OneOrMany<usize>,
    /// The share of operations that are writes. A list makes a cell for each number.
    pub write_share: OneOrMany<f64>,
    pub allow: Vec<AnomalyKind>,
    pub params: Params,
    /// What goes wrong while these cells run, all in each cell.
    pub faults: OneOrMany<Fault>,
    /// The database server's own settings. MongoDB also takes `members`, `w`, `journal`,
    /// `wtimeoutMS`, `readConcernLevel` and `readPreference`.
    pub server: Params,
}

/// Cells that are known to fail. One that passes is reported, and fails the run.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// Why they fail.
    pub reason: String,
    /// By default, all.
    #[serde(default)]
    pub guards: OneOrMany<String>,
    /// By default, all.
    #[serde(default)]
    pub workloads: OneOrMany<String>,
    /// By default, all.
    #[serde(default)]
    pub db: OneOrMany<Dialect>,
    pub label: Option<String>,
    /// Any other kind of anomaly is a new failure. By default, all are expected.
    #[serde(default)]
    pub kinds: Vec<AnomalyKind>,
}

/// A suite, and then the suites that it includes.
pub struct Suite(pub Vec<(Source, SuiteFile)>);

impl Suite {
    pub fn open(reference: &str) -> Result<Self> {
        let mut suite = Self(Vec::new());
        suite.add(Source::open(FileKind::Suite, reference, Path::new(""))?, 0)?;
        Ok(suite)
    }

    fn add(&mut self, source: Source, depth: usize) -> Result<()> {
        let file: SuiteFile = source.parse()?;
        let includes = file.include.clone();
        self.0.push((source.clone(), file));
        for name in includes {
            let here = |problem: &str| source.error_at(name.span(), problem);
            if depth == DEEPEST_INCLUDE {
                return Err(here("`include` goes in a circle"));
            }
            if self.0.len() > MOST_INCLUDES {
                return Err(here(&format!("the suite includes over {MOST_INCLUDES} files")));
            }
            let included = Source::open(FileKind::Suite, name.get_ref(), source.folder());
            self.add(included.map_err(|error| here(&format!("{error:#}")))?, depth + 1)?;
        }
        Ok(())
    }

    /// One group that stands in no file.
    pub fn of(group: Group) -> Self {
        let source = Source { name: String::new(), text: String::new(), path: None };
        Self(vec![(source, SuiteFile { cells: vec![Spanned::new(0..0, group)], ..SuiteFile::default() })])
    }

    pub fn top(&self) -> &(Source, SuiteFile) {
        &self.0[0]
    }
}
