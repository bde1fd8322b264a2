//! Marks the cells that a suite expects to fail. This never touches a verdict.

use anyhow::Result;

use super::file::SuiteFile;
use super::overrides::{is_selected, refers_to};
use super::plan::CellPlan;
use crate::support::source::{FileKind, Source, did_you_mean};

pub fn apply(file: &SuiteFile, plan: &mut CellPlan) {
    let cell = plan.spec.blank_cell();
    let expectation = file.expect.iter().map(toml::Spanned::get_ref).find(|expectation| {
        is_selected(&expectation.guards.0, &cell.guard)
            && is_selected(&expectation.workloads.0, &cell.workload)
            && (expectation.db.0.is_empty()
                || plan.destination.dialect.is_some_and(|dialect| expectation.db.0.contains(&dialect)))
            && (expectation.label.is_none() || expectation.label == cell.label)
    });
    plan.expectation = expectation.cloned();
}

/// A misspelt name would silently expect nothing.
pub fn check_names(source: &Source, file: &SuiteFile, guards: &[String]) -> Result<()> {
    let groups = || file.cells.iter().map(toml::Spanned::get_ref);
    let guards = [guards, &FileKind::Guard.built_in_names()].concat();
    let mut workloads: Vec<_> = groups().flat_map(|group| group.workloads.0.clone()).collect();
    workloads.extend(FileKind::Workload.built_in_names());
    let labels = groups().filter_map(|group| group.label.clone()).collect::<Vec<_>>();
    for spanned in &file.expect {
        let expectation = spanned.get_ref();
        for (names, known) in [
            (&*expectation.guards.0, &guards),
            (&expectation.workloads.0, &workloads),
            (expectation.label.as_slice(), &labels),
        ] {
            let is_known =
                |name: &str| known.iter().any(|other| refers_to(name, other) || refers_to(other, name));
            if let Some(name) = names.iter().find(|name| !is_known(name)) {
                let hint = did_you_mean(name, known.iter().map(String::as_str));
                let problem = format!("no cell of this suite has `{name}`{hint}");
                return Err(source.error_at(spanned.span(), &problem));
            }
        }
    }
    Ok(())
}
