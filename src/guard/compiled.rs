//! A guard that is compiled for one dialect.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use minijinja::Environment;

use super::invariant::Invariants;
use super::scope::Scope;
use super::step::Step;
use super::template::Template;
use crate::client::{Action, IdKind};
use crate::database::{Dialect, Statement};
use crate::service::Service;

pub struct CompiledGuard {
    pub dialect: Dialect,
    pub(super) environment: Environment<'static>,
    /// `params`, `env` and the unit of time.
    pub(super) constants: Arc<Scope>,
    /// Every variable that the guard mentions. The others are never built.
    pub(super) uses: HashSet<String>,
    pub(super) words: OnceLock<BTreeSet<String>>,
    pub(super) id_kind: IdKind,
    pub(super) micros_per_unit: i64,
    pub(super) in_existing_tables: bool,
    pub(super) begin: Option<Statement>,
    pub(super) retry_on: Vec<String>,
    pub(super) base_url: Option<Template>,
    pub(super) authorities: Vec<reqwest::Certificate>,
    pub(super) service: Option<Arc<Service>>,
    pub(super) setup: Vec<Step>,
    pub(super) session: Vec<Step>,
    pub(super) create: Vec<Step>,
    pub(super) write: Vec<Step>,
    pub(super) actions: Vec<CompiledAction>,
    pub(super) read: Vec<Step>,
    pub invariants: Invariants,
    pub(super) cleanup: Vec<Step>,
}

/// The name under which a step keeps its `reply`. No template can spell it.
pub(super) const NAMED_REPLY: &str = "named reply";

pub(super) struct CompiledAction {
    pub action: Action,
    pub steps: Vec<Step>,
    /// Each has one HTTP request that writes, and the reads before it. Statements are all one part.
    pub parts: Vec<Range<usize>>,
}

impl CompiledGuard {
    /// Whether the write, or some action, is one SQL statement with no transaction around it.
    pub fn is_single_statement(&self) -> bool {
        self.stands_alone(&self.write) || self.actions.iter().any(|action| self.stands_alone(&action.steps))
    }

    pub(super) fn stands_alone(&self, steps: &[Step]) -> bool {
        self.dialect.is_sql() && self.begin.is_none() && steps.len() == 1
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = &Step> {
        [&self.setup, &self.session, &self.create, &self.write, &self.read, &self.cleanup]
            .into_iter()
            .flatten()
            .chain(self.actions.iter().flat_map(|action| &action.steps))
    }

    pub fn works_in_existing_tables(&self) -> bool {
        self.in_existing_tables
    }

    pub fn mentions(&self, variable: &str) -> bool {
        self.uses.contains(variable)
    }
}
