//! What the command line adds to a suite, and selects from it.

use std::path::Path;

use crate::check::{AnomalyKind, Model};
use crate::client::Params;
use crate::fault::Fault;

/// What the command line adds to a suite.
#[derive(Default)]
pub struct Overrides {
    pub db: Vec<String>,
    /// They fill in for a group that names none, and otherwise select among its own.
    pub guards: Vec<String>,
    pub workloads: Vec<String>,
    pub model: Option<Model>,
    pub clients: Option<usize>,
    pub allow: Vec<AnomalyKind>,
    pub params: Params,
    pub faults: Vec<Fault>,
    pub server: Params,
    /// Explore up to so many writes, in place of any workload.
    pub explore: Option<usize>,
}

/// The file of this name among the command line's values, which then stands in for a suite's own.
pub fn given_file<'a>(references: &'a [String], name: &str) -> Option<&'a String> {
    let stem = Path::new(name).file_stem()?;
    references
        .iter()
        .find(|reference| reference.ends_with(".toml") && Path::new(reference).file_stem() == Some(stem))
}

/// Whether a list of names or paths is empty or holds this name.
pub fn is_selected(references: &[String], name: &str) -> bool {
    references.is_empty() || references.iter().any(|reference| refers_to(reference, name))
}

/// Whether it is this name, or the path of a file of this name.
pub fn refers_to(reference: &str, name: &str) -> bool {
    reference == name || Path::new(reference).file_stem().is_some_and(|stem| stem == name)
}
