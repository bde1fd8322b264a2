//! Compiles a guard's actions and its invariants.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::{Compiler, Section};
use crate::client::Action;
use crate::guard::compiled::CompiledAction;
use crate::guard::file::{Code, StepFile};
use crate::guard::invariant::{Invariant, Invariants};
use crate::guard::scope::Scope;
use crate::guard::step::Request;
use crate::support::source::{OneOrMany, Source};

const ACTION_VARIABLES: &[&str] = &["op", "now", "racer"];

impl Compiler<'_> {
    pub(super) fn actions(&mut self) -> Result<Vec<CompiledAction>> {
        let declared = self.guard.actions();
        let compiled: Vec<_> =
            declared.iter().map(|(name, (source, files))| self.action(name, source, files)).try_collect()?;
        let all = compiled.iter().map(|compiled| compiled.action.clone()).collect_vec();
        for (action, (source, files)) in all.iter().zip(declared.values()) {
            if let Some(problem) = action.problem_among(&all) {
                let given = files.iter().find_map(|file| Some(file.given.as_ref()?.span()));
                return Err(source.error_at(given.unwrap_or_else(|| files[0].span()), &problem));
            }
        }
        Ok(compiled)
    }

    fn action(&mut self, name: &str, source: &Arc<Source>, files: &[StepFile]) -> Result<CompiledAction> {
        let steps = self.steps(Section::Action, ACTION_VARIABLES, source, files)?;
        let writes = steps.iter().enumerate().filter_map(|(index, step)| match &step.request {
            Request::Http(http) if !http.method.is_safe() => Some((index, &http.method)),
            Request::Http(_) | Request::Run(_) => None,
        });
        let writes = writes.collect_vec();
        let only_deletes =
            !writes.is_empty() && writes.iter().all(|(_, method)| *method == reqwest::Method::DELETE);
        let ends = writes.iter().map(|(index, _)| index + 1).take(writes.len().saturating_sub(1));
        let bounds = [0].into_iter().chain(ends).chain([steps.len()]);
        let parts = bounds.tuple_windows().map(|(start, end)| start..end).collect_vec();
        let given = files.iter().filter_map(|file| file.given.as_ref());
        let action = Action {
            name: name.to_owned(),
            given: given.flat_map(|given| given.get_ref().0.clone()).collect(),
            repeatable: files.iter().find_map(|file| file.repeatable).unwrap_or(only_deletes),
            parts: parts.len(),
        };
        Ok(CompiledAction { action, steps, parts })
    }

    /// They are worked out from a stored read, so they see the document and nothing of the steps.
    pub(super) fn invariants(&mut self, constants: &Arc<Scope>) -> Result<Invariants> {
        let mut all = Vec::new();
        let known =
            std::mem::replace(&mut self.known, ["document", "params", "env"].map(str::to_owned).into());
        if let Some((source, OneOrMany(files))) = self.guard.find(|file| file.read.as_ref()) {
            let lists =
                files.iter().flat_map(|file| [(&file.invariant, false), (&file.final_invariant, true)]);
            for (texts, is_final) in lists {
                let Some(texts) = texts else { continue };
                for text in &texts.get_ref().0 {
                    let expression = self.expression(source, Some(&Code::shared(text, texts.span())))?;
                    all.extend(expression.map(|expression| Invariant { expression, is_final }));
                }
            }
        }
        self.known = known;
        Ok(Invariants::new(all.into(), constants.clone()))
    }
}
