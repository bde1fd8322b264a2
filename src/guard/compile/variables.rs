//! Checks the names that a guard's code uses.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;

use super::Compiler;
use crate::guard::template::Origin;
use crate::support::secret;
use crate::support::source::did_you_mean;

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
                    match did_you_mean(root, self.known.iter().map(String::as_str)) {
                        hint if hint.is_empty() => format!(
                            "`{root}` is not known here; these are: {}",
                            self.known.iter().unique().join(", ")
                        ),
                        hint => format!("`{root}` is not known here{hint}"),
                    }
                }
                ("params", Some(name)) if !self.params.contains_key(name) => {
                    format!(
                        "`{name}` is not in [params]{}",
                        did_you_mean(name, self.params.keys().map(String::as_str))
                    )
                }
                ("new", Some(name)) if !keys.is_empty() && !keys.contains(&name) => {
                    format!(
                        "`{name}` is not one of the properties{}",
                        did_you_mean(name, keys.iter().copied())
                    )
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
