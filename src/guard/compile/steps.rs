//! Compiles a guard's lists of steps.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::{Compiler, Section};
use crate::client::Failure;
use crate::database::Dialect;
use crate::guard::compiled::NAMED_REPLY;
use crate::guard::file::{Code, ErrorCode, GuardFile, StepFile};
use crate::guard::http::HttpStep;
use crate::guard::quoting::first_words;
use crate::guard::scope::Name;
use crate::guard::step::{Class, Outcome, Request, Step};
use crate::guard::template::{Expression, Origin};
use crate::support::source::{OneOrMany, Source};

impl Compiler<'_> {
    pub(super) fn section(
        &mut self,
        section: Section,
        variables: &[&str],
        key: impl Fn(&GuardFile) -> Option<&OneOrMany<StepFile>>,
    ) -> Result<Vec<Step>> {
        let Some((source, files)) = self.guard.find(key) else { return Ok(Vec::new()) };
        self.steps(section, variables, source, &files.0)
    }

    pub(super) fn steps(
        &mut self,
        section: Section,
        variables: &[&str],
        source: &Arc<Source>,
        files: &[StepFile],
    ) -> Result<Vec<Step>> {
        let outer = self.known.len();
        self.declare(variables);
        let mut steps = Vec::new();
        for file in files {
            if file.run.is_some() == file.url.is_some() {
                return Err(source.error_at(file.span(), "a step needs either `run` or `url`"));
            }
            steps.extend(self.step(source, file, section)?);
        }
        self.known.truncate(outer);
        if section == Section::Preparation {
            self.known.extend(steps.iter().flat_map(|step| &step.lets).map(|(name, _)| name.to_string()));
        }
        if section == Section::Read
            && let Some(last) = steps.last().filter(|last| last.document.is_none())
        {
            let (Request::Run(template) | Request::Http(HttpStep { url: template, .. })) = &last.request;
            let hint = "the last read step needs `document`, such as `document = \"row.props\"`";
            return Err(template.origin.error_near("", hint));
        }
        Ok(steps)
    }

    fn step(&mut self, source: &Arc<Source>, file: &StepFile, section: Section) -> Result<Option<Step>> {
        let when = self.expression(source, file.when.as_ref())?;
        let Some(request) = self.request(source, file, section)? else { return Ok(None) };
        check_place_of_keys(source, file, section)?;
        self.declare(match self.dialect.database().map(|database| database.descriptor().sql) {
            None => &["status", "headers", "body"],
            Some(None) => &["row", "rows", "matched", "error", "reply"],
            Some(Some(_)) => &["row", "rows", "matched", "error"],
        });
        let conditions: [(_, Option<Class>); 4] = [
            (&file.unknown_if, Some(Failure::Unknown)),
            (&file.retry_if, Some(Failure::Conflict)),
            (&file.fail_if, Some(Failure::NoEffect)),
            (&file.ok_if, None),
        ];
        let mut outcomes = Vec::new();
        for (code, failure) in conditions {
            if let Some(condition) = self.expression(source, code.as_ref())? {
                let reads_status = condition.variables().contains("status");
                outcomes.push(Outcome { condition, failure, reads_status });
            }
        }
        let mut lets: Vec<(Name, Expression)> = Vec::new();
        // The TOML reader hands keys over in alphabetical order.
        for (name, code) in file.lets.iter().sorted_by_key(|(_, code)| code.span().start) {
            lets.extend(self.expression(source, Some(code))?.map(|value| (name.as_str().into(), value)));
            self.declare(&[name]);
        }
        lets.extend(self.expression(source, file.reply.as_ref())?.map(|value| (NAMED_REPLY.into(), value)));
        let own = self.properties.iter().flat_map(|properties| &properties.0);
        let mut paths = own.map(|property| property.path.join("."));
        if let Some(path) = paths.find(|path| file.ignore.contains(path)) {
            let hint = format!(
                "`{path}` is a property, so it cannot be ignored; if it has a default, give that in [defaults]"
            );
            return Err(source.error_at(file.span(), &hint));
        }
        Ok(Some(Step {
            request,
            when,
            catch: file.catch.iter().map(ErrorCode::text).collect(),
            outcomes,
            lets,
            saw: self.expression(source, file.saw.as_ref())?,
            reject_if: self.expression(source, file.reject_if.as_ref())?,
            done_if: self.expression(source, file.done_if.as_ref())?,
            document: self.expression(source, file.document.as_ref())?,
            ignore: file.ignore.clone(),
        }))
    }

    fn request(
        &mut self,
        source: &Arc<Source>,
        file: &StepFile,
        section: Section,
    ) -> Result<Option<Request>> {
        if file.url.is_some() != (self.dialect == Dialect::Http) {
            let span = file.url.as_ref().or(file.run.as_ref()).map(Code::span).unwrap_or_default();
            return Err(source.error_at(span, "a guard's steps all have `run`, or all have `url`"));
        }
        if let Some(url) = self.origin(source, file.url.as_ref()) {
            return self.http_request(source, file, url, section).map(Some);
        }
        let Some(origin) = self.origin(source, file.run.as_ref()) else { return Ok(None) };
        if matches!(section, Section::Write | Section::Action) {
            self.check_is_one_statement(&origin)?;
        }
        Ok(Some(Request::Run(self.template(origin, Some(self.language()))?)))
    }

    fn check_is_one_statement(&self, origin: &Origin) -> Result<()> {
        let Some(sql) = self.dialect.sql() else { return Ok(()) };
        const TRANSACTION_WORDS: [&str; 4] = ["BEGIN", "START", "COMMIT", "ROLLBACK"];
        match first_words(&origin.text, sql.lexicon)[..] {
            [first, ..] if TRANSACTION_WORDS.contains(&first.to_uppercase().as_str()) => {
                let hint = "put `begin = \"BEGIN\"` at the top of the file; lostwrite commits and rolls back";
                Err(origin.error_near(first, hint))
            }
            // The two arms of an `if` are one statement.
            [_, second, ..] if !origin.text.contains("{% el") => Err(origin.error_near(
                second,
                "a second statement needs a `[[write]]` step of its own, or an `[[action.NAME]]` step",
            )),
            _ => Ok(()),
        }
    }
}

/// Refuses a key in a section where it would be passed over.
fn check_place_of_keys(source: &Source, file: &StepFile, section: Section) -> Result<()> {
    let whole_step = |is_set: bool| is_set.then(|| file.span());
    let keys = [
        ("given", whole_step(file.given.is_some()), Section::Action, "an `[action.NAME]`"),
        ("repeatable", whole_step(file.repeatable.is_some()), Section::Action, "an `[action.NAME]`"),
        ("reply", whole_step(file.reply.is_some()), Section::Action, "an `[action.NAME]`"),
        ("invariant", whole_step(file.invariant.is_some()), Section::Read, "the read"),
        ("final_invariant", whole_step(file.final_invariant.is_some()), Section::Read, "the read"),
        ("document", file.document.as_ref().map(Code::span), Section::Read, "a read step"),
        ("saw", file.saw.as_ref().map(Code::span), Section::Write, "a write step"),
        ("reject_if", file.reject_if.as_ref().map(Code::span), Section::Write, "a write step"),
    ];
    for (key, span, home, place) in keys {
        if let Some(span) = span.filter(|_| section != home) {
            return Err(source.error_at(span, &format!("`{key}` belongs in {place}")));
        }
    }
    Ok(())
}
