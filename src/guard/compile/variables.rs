//! Checks the names that a guard's code uses.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;

use super::Compiler;
use crate::guard::template::Origin;
use crate::support::secret;
use crate::support::source::{did_you_mean, hint_or_list};

impl Compiler<'_> {
    pub(super) fn declare(&mut self, names: &[&str]) {
        self.known.extend(names.iter().map(|name| (*name).to_owned()));
    }

    pub(super) fn note_variables(
        &mut self,
        origin: &Origin,
        variables: HashSet<String>,
        must_be_known: bool,
    ) -> Result<()> {
        let properties = self.properties.iter().flat_map(|properties| &properties.0);
        let keys = properties.map(|property| property.path[0].as_str()).collect_vec();
        for variable in variables.iter().sorted() {
            let mut parts = variable.split('.');
            let (root, attribute) = (parts.next().unwrap_or_default(), parts.next());
            let is_known = self.known.iter().any(|name| name == root)
                || self.environment.globals().any(|(name, _)| name == root);
            let problem = match (root, attribute) {
                _ if must_be_known && !is_known => {
                    let known = self.known.iter().map(String::as_str);
                    format!("`{root}` is not known here{}", hint_or_list(root, known, "these are:"))
                }
                ("params", Some(name)) if !self.params.contains_key(name) => {
                    let hint = did_you_mean(name, self.params.keys().map(String::as_str));
                    format!("`{name}` is not in [params]{hint}")
                }
                ("new", Some(name)) if !keys.is_empty() && !keys.contains(&name) => {
                    let hint = did_you_mean(name, keys.iter().copied());
                    format!("`{name}` is not one of the properties{hint}")
                }
                ("env", Some(name)) if std::env::var(name).is_err() && !origin.text.contains("default") => {
                    format!("the environment variable {name} is not set")
                }
                _ => {
                    if let ("env", Some(name)) = (root, attribute) {
                        secret::register_named(name, &std::env::var(name).unwrap_or_default());
                    }
                    self.uses.insert(root.to_owned());
                    continue;
                }
            };
            return Err(origin.error_near(variable, &problem));
        }
        Ok(())
    }
}
