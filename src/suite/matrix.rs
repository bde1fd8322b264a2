//! From a suite and the command line to the cells of a run.

use std::ops::Range;

use anyhow::Result;

use super::destination;
use super::file::Suite;
use super::overrides::Overrides;
use super::placement::Builder;
use super::plan::Matrix;
use super::{expectation, regression};
use crate::support::source::{Located, Source};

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
        builder.check_named_guards_run()?;
        builder.matrix.in_order(&builder.destinations, &overrides.allow)
    }
}

/// Points at the suite's line, unless there is no suite file or the error has a line of its own.
fn at(source: &Source, span: Range<usize>, error: anyhow::Error) -> anyhow::Error {
    let stays = source.text.is_empty() || error.is::<Located>();
    if stays { error } else { source.error_at(span, &format!("{error:#}")) }
}
