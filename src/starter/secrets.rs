//! Moves the secrets of a draft to the environment, since a guard's text goes into reports.

use std::collections::BTreeMap;

use itertools::Itertools;
use regex::Regex;

use super::body::{Piece, plain_header, words};
use super::draft::numbered;
use crate::support::secret::{self, is_secret_pair, is_sensitive};

/// The variables that a draft reads, each with the secret that it stands for, if that is known.
#[derive(Default)]
pub struct Variables(BTreeMap<String, Option<String>>);

impl Variables {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Code that reads a variable which the user is to set.
    pub fn named(&mut self, name: &str) -> String {
        self.0.entry(name.to_owned()).or_default();
        format!("env.{name}")
    }

    /// Code that gives a secret. A variable that already holds it is used, so that the draft runs as it is.
    pub fn holding(&mut self, name: &str, value: &str) -> String {
        secret::register(value);
        let is_name = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let holders = std::env::vars_os().filter(|(_, held)| held == value);
        let holders = holders.filter_map(|(name, _)| name.into_string().ok()).filter(is_name);
        let holder = holders.filter(|name| is_sensitive(name) || secret::is_distinctive(value)).min();
        let stem = words(name).iter().filter(|word| !["x", "api"].contains(&word.as_str())).join("_");
        let stem = format!("API_{}", stem.to_uppercase());
        let is_free = |name: &String| self.0.get(name).is_none_or(|held| held.as_deref() == Some(value));
        let name = holder.or_else(|| numbered(&stem, '_').find(is_free)).unwrap_or_default();
        self.0.insert(name.clone(), Some(value.to_owned()));
        format!("env.{name}")
    }

    /// Code for a value that is a secret or a shell's `$VARIABLE`, and nothing for any other.
    pub fn code_for(&mut self, name: &str, value: &str) -> Option<String> {
        let variable =
            Regex::new(r"^\$\{?([A-Za-z_]\w*)\}?$|^\{\{ *env\.(\w+) *\}\}$").expect("it is a constant");
        if let Some(found) = variable.captures(value).and_then(|found| found.get(1).or(found.get(2))) {
            return Some(self.named(found.as_str()));
        }
        let is_secret =
            is_sensitive(name) || is_secret_pair(name, value) || !secret::spelled_out(value).is_empty();
        is_secret.then(|| self.holding(name, value))
    }

    /// A header's value as a template. A scheme, such as `Bearer`, stays in the text.
    pub fn header(&mut self, name: &str, value: &str) -> String {
        let is_scheme =
            |word: &str| !word.is_empty() && word.len() < 12 && word.chars().all(|c| c.is_ascii_alphabetic());
        match value.split_once(' ') {
            Some((scheme, rest)) if name.eq_ignore_ascii_case("authorization") && is_scheme(scheme) => {
                format!("{scheme} {}", self.header("token", rest.trim()))
            }
            _ => self.code_for(name, value).map_or(plain_header(value), |code| Piece::Code(code).json()),
        }
    }

    /// Which of them must be set before a run.
    pub fn note(&self) -> Option<String> {
        let is_unset = |(name, held): &(&String, &Option<String>)| {
            !std::env::var(name).is_ok_and(|value| held.as_ref().is_none_or(|held| *held == value))
        };
        let unset = self.0.iter().filter(is_unset).map(|(name, _)| name).join(", ");
        (!unset.is_empty())
            .then(|| format!("No secret was written to a file. Set these in the environment: {unset}"))
    }
}
