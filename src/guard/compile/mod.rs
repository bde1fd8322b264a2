//! Turns a guard into a program for one dialect, and finds the slips that need no server.

mod actions;
mod http;
mod steps;
mod variables;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use minijinja::{Environment, Value};
use serde_json::Value as Json;

use super::file::{Code, ErrorCode, GuardFile};
use super::filters::{UNIT, from_json};
use super::quoting::{Language, quoted_placeholder};
use super::scope::{self, Scope};
use super::template::{self, Expression, Origin, Template};
use super::{CompiledGuard, Guard};
use crate::check::Model;
use crate::client::{Params, Settings};
use crate::database::{Dialect, SqlStatement, Statement};
use crate::support::source::Source;
use crate::workload::Properties;

const ADD_VARIABLES: &[&str] = &["op", "now", "amount"];
const PATCH_VARIABLES: &[&str] = &["op", "now", "ts", "patch", "patches", "fields", "new"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    /// Its names outlast it.
    Preparation,
    Write,
    Action,
    Read,
    Cleanup,
}

struct Compiler<'a> {
    guard: &'a Guard,
    dialect: Dialect,
    params: Params,
    settings: &'a Settings,
    environment: Environment<'static>,
    properties: Option<Properties>,
    /// The variables that the next piece of code may use.
    known: Vec<String>,
    uses: HashSet<String>,
}

impl CompiledGuard {
    pub fn compile(guard: &Guard, dialect: Dialect, overrides: &Params, settings: &Settings) -> Result<Self> {
        let (name, dialects) = (guard.name(), guard.dialects());
        if !dialects.contains(&dialect) {
            bail!("the guard `{name}` has no steps for {dialect}; it runs on {}", dialects.iter().join(", "));
        }
        let params = choose_params(guard, overrides)?;
        let micros_per_unit = settings.time_unit.micros();
        let mut constants = Arc::new(Scope::default());
        constants.set(&"params".into(), from_json(&params.clone().into_iter().collect()));
        constants.set(&"env".into(), Value::from_object(scope::Environment { masked: false }));
        constants.set(&UNIT.into(), micros_per_unit);

        let mut compiler = Compiler {
            guard,
            dialect,
            params,
            settings,
            environment: template::environment(),
            properties: guard.properties()?,
            known: Vec::new(),
            uses: HashSet::new(),
        };
        compiler.declare(&["params", "env", "port", "namespace"]);
        compiler.declare(if dialect == Dialect::Http { &["cookies"] } else { &[] });
        compiler.includes()?;
        let base_url = compiler.find(|file| file.http.as_ref()?.base_url.as_ref());
        let base_url = base_url.map(|origin| compiler.template(origin, None)).transpose()?;
        let setup = compiler.section(Section::Preparation, &[], |file| file.setup.as_ref())?;
        let session = compiler.section(Section::Preparation, &[], |file| file.session.as_ref())?;
        compiler.declare(&["id"]);
        let create = compiler.section(Section::Preparation, &[], |file| file.create.as_ref())?;
        let request = match guard.model() {
            Model::Properties => PATCH_VARIABLES,
            Model::Counter => ADD_VARIABLES,
            Model::Actions | Model::CasRegister => &[],
        };
        let write = compiler.section(Section::Write, request, |file| {
            file.write.as_ref().filter(|_| guard.model() != Model::Actions)
        })?;
        let actions = compiler.actions()?;
        let read = compiler.section(Section::Read, &[], |file| file.read.as_ref())?;
        let cleanup = compiler.section(Section::Cleanup, &[], |file| file.cleanup.as_ref())?;
        let begin = compiler.begin()?;
        let invariants = compiler.invariants(&constants)?;
        Ok(Self {
            dialect,
            constants,
            id_kind: settings.id,
            micros_per_unit,
            in_existing_tables: guard.uses_existing_tables(),
            begin,
            retry_on: guard.get(|file| file.retry_on.clone()).iter().flatten().map(ErrorCode::text).collect(),
            authorities: http::authorities(guard)?,
            service: http::service(guard)?,
            environment: compiler.environment,
            uses: compiler.uses,
            words: Default::default(),
            base_url,
            setup,
            session,
            create,
            write,
            actions,
            invariants,
            read,
            cleanup,
        })
    }
}

/// The value of each of a guard's own parameters.
fn choose_params(guard: &Guard, overrides: &Params) -> Result<Params> {
    let mut params = guard.params();
    for (name, declared) in &mut params {
        *declared = match (&*declared, overrides.get(name)) {
            (Json::Array(allowed), None) => allowed.first().cloned().unwrap_or_default(),
            (Json::Array(allowed), Some(value)) if !allowed.contains(value) => {
                let allowed = allowed.iter().join(", ");
                bail!("cannot set `{name}` to {value}: the guard `{}` takes {allowed}", guard.name())
            }
            // On the command line, `7` may well be meant as text.
            (Json::String(_), Some(value)) if !value.is_string() => value.to_string().into(),
            (default, value) => value.unwrap_or(default).clone(),
        };
    }
    Ok(params)
}

impl Compiler<'_> {
    fn origin(&self, source: &Arc<Source>, code: Option<&Code>) -> Option<Origin> {
        let (text, span) = code?.pick(self.dialect)?;
        Some(Origin { source: source.clone(), span, text: text.to_owned() })
    }

    /// The code that the nearest file has for a key.
    fn find(&self, key: fn(&GuardFile) -> Option<&Code>) -> Option<Origin> {
        let (source, code) = self.guard.find(key)?;
        self.origin(source, Some(code))
    }

    fn language(&self) -> Language {
        self.dialect.sql().map_or(Language::Json, |sql| Language::Sql(sql.lexicon))
    }

    fn begin(&self) -> Result<Option<Statement>> {
        let Some(origin) = self.find(|file| file.begin.as_ref()) else { return Ok(None) };
        if origin.text.contains("{{") || origin.text.contains("{%") {
            let hint = "`begin` is plain SQL; to vary the isolation level, set `isolation`";
            return Err(origin.error_near("{", hint));
        }
        if !self.dialect.is_sql() {
            return Err(origin.error_near("", "only SQL databases have `begin`; write `begin.sql = ...`"));
        }
        Ok(Some(Statement::Sql(SqlStatement::plain(&origin.text))))
    }

    fn includes(&mut self) -> Result<()> {
        let mut pieces = BTreeMap::new();
        for (source, file) in self.guard.layers() {
            pieces.extend(file.templates.iter().map(|(name, code)| (name, self.origin(source, Some(code)))));
        }
        for (name, origin) in pieces {
            let Some(origin) = origin else { continue };
            // A piece also sees the variables of whatever includes it, so its names go unchecked.
            let variables = self.add(name, &origin, Some(self.language()))?;
            self.note_variables(&origin, variables, false)?;
        }
        Ok(())
    }

    fn add(&mut self, name: &str, origin: &Origin, language: Option<Language>) -> Result<HashSet<String>> {
        self.environment
            .add_template_owned(name.to_owned(), origin.text.clone())
            .map_err(|error| origin.explain(&error))?;
        if let Some(placeholder) = language.and_then(|language| quoted_placeholder(&origin.text, language)) {
            let hint = "a `{{ }}` is a whole value and cannot stand inside quotes; drop the quotes, and join text as in `{{ \"a\" ~ b }}`";
            return Err(origin.error_near(placeholder, hint));
        }
        Ok(self.environment.get_template(name)?.undeclared_variables(true))
    }

    fn template(&mut self, origin: Origin, language: Option<Language>) -> Result<Template> {
        let name = format!("step {}", self.environment.templates().count());
        let variables = self.add(&name, &origin, language)?;
        self.note_variables(&origin, variables, true)?;
        Ok(Template { name, origin })
    }

    fn expression(&mut self, source: &Arc<Source>, code: Option<&Code>) -> Result<Option<Expression>> {
        let Some(origin) = self.origin(source, code) else { return Ok(None) };
        let expression = Expression::compile(origin)?;
        self.note_variables(&expression.origin, expression.variables(), true)?;
        Ok(Some(expression))
    }
}
