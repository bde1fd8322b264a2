//! What a guard says of every read, or of a document's last one.

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use serde_json::Value as Json;

use super::filters::from_json;
use super::scope::Scope;
use super::template::Expression;

pub(super) struct Invariant {
    pub expression: Expression,
    pub is_final: bool,
}

#[derive(Clone, Default)]
pub struct Invariants {
    all: Arc<[Invariant]>,
    constants: Arc<Scope>,
}

/// An invariant that a read does not satisfy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unmet {
    /// With its text.
    Broken(String),
    /// With a sentence that says why.
    Unknown(String),
}

impl Invariants {
    pub(super) fn new(all: Vec<Invariant>, constants: Arc<Scope>) -> Self {
        Self { all: all.into(), constants }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// A read that finds no document satisfies them all.
    pub fn unmet_by(&self, document: &Json, is_final: bool) -> Vec<Unmet> {
        if self.is_empty() || document.is_null() {
            return Vec::new();
        }
        let mut scope = Scope::below(&self.constants);
        scope.set(&"document".into(), from_json(document));
        let due = self.all.iter().filter(|invariant| is_final || !invariant.is_final);
        due.filter_map(|invariant| unmet(&invariant.expression, &scope)).collect()
    }
}

fn unmet(expression: &Expression, scope: &Arc<Scope>) -> Option<Unmet> {
    let text = expression.origin.text.trim();
    // Jinja finds a missing key unequal to everything, so a misspelt one would decide the verdict.
    let is_guarded = ["default", "defined"].iter().any(|word| text.contains(word));
    let missing = || expression.variables().into_iter().filter(|name| name.starts_with("document.") && !scope.has(name)).min();
    let cause = match (expression.value(scope), missing().filter(|_| !is_guarded)) {
        (Ok(value), None) if !Value::is_undefined(&value) => {
            return (!value.is_true()).then(|| Unmet::Broken(text.to_owned()));
        }
        (_, Some(name)) => format!("a read has no `{name}`; if it may be missing, write `{name} | default(...)`"),
        (Ok(_), None) => "its value is undefined".to_owned(),
        (Err(error), None) => error.detail().map_or_else(|| error.kind().to_string(), str::to_owned),
    };
    Some(Unmet::Unknown(format!("the invariant `{text}` could not be worked out: {cause}")))
}

impl fmt::Debug for Invariants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.all.iter().map(|invariant| &invariant.expression.origin.text)).finish()
    }
}
