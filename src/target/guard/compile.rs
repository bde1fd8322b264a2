//! Turns a guard into a program for one dialect, and finds the slips that need no server.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use minijinja::{Environment, Value};
use serde_json::Value as Json;

use super::Guard;
use super::file::{Code, ErrorCode, GuardFile, StepFile};
use super::filters::{UNIT, from_json};
use super::quoting::{Language, quoted_placeholder};
use super::scope::{self, Name, Scope};
use super::service::Service;
use super::step::{Outcome, Request, Step};
use super::template::{self, Encoding, Expression, Origin, Template};
use crate::check::Model;
use crate::secret;
use crate::source::{OneOrMany, Source, did_you_mean};
use crate::target::backend::{SqlStatement, Statement};
use crate::target::{Dialect, Failure, IdKind, Params};

pub struct Program {
    pub dialect: Dialect,
    pub(super) environment: Environment<'static>,
    /// `params`, `env` and the unit of time.
    pub(super) constants: Arc<Scope>,
    /// Every variable that the guard mentions. The others are never built.
    pub(super) uses: HashSet<String>,
    pub(super) id_kind: IdKind,
    pub(super) micros_per_unit: i64,
    pub(super) existing_tables: bool,
    pub(super) begin: Option<Statement>,
    pub(super) retry_on: Vec<String>,
    pub(super) base_url: Option<Template>,
    pub(super) service: Option<Service>,
    pub(super) setup: Vec<Step>,
    pub(super) session: Vec<Step>,
    pub(super) create: Vec<Step>,
    pub(super) write: Vec<Step>,
    pub(super) read: Vec<Step>,
    pub(super) cleanup: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    /// Its names outlast it.
    Preparation,
    Write,
    Read,
    Cleanup,
}

struct Compiler<'a> {
    guard: &'a Guard,
    dialect: Dialect,
    params: Params,
    environment: Environment<'static>,
    known: Vec<String>,
    uses: HashSet<String>,
}

impl Program {
    pub fn compile(guard: &Guard, dialect: Dialect, overrides: &Params) -> Result<Self> {
        if !guard.dialects().contains(&dialect) {
            bail!(
                "the guard `{}` has no steps for {dialect}; it runs on {}",
                guard.name(),
                guard.dialects().iter().join(", ")
            );
        }
        let mut params = guard.params();
        for (name, declared) in &mut params {
            *declared = match (&*declared, overrides.get(name)) {
                (Json::Array(allowed), None) => allowed.first().cloned().unwrap_or_default(),
                (Json::Array(allowed), Some(value)) if !allowed.contains(value) => {
                    bail!(
                        "cannot set `{name}` to {value}: the guard `{}` takes {}",
                        guard.name(),
                        allowed.iter().join(", ")
                    )
                }
                // On the command line, `7` may well be meant as text.
                (Json::String(_), Some(value)) if !value.is_string() => value.to_string().into(),
                (default, value) => value.unwrap_or(default).clone(),
            };
        }
        let mut constants = Arc::new(Scope::default());
        constants.set(&"params".into(), from_json(&params.clone().into_iter().collect()));
        constants.set(&"env".into(), Value::from_object(scope::Environment { masked: false }));
        constants.set(&UNIT.into(), guard.time_unit().micros());

        let environment = template::environment();
        let mut compiler =
            Compiler { guard, dialect, params, environment, known: Vec::new(), uses: HashSet::new() };
        compiler.declare(&["params", "env", "port", "namespace"]);
        compiler.includes()?;
        let base_url = match guard.find(|file| file.http.as_ref()) {
            Some((source, http)) => compiler.base_url(source, &http.base_url)?,
            None => None,
        };
        let setup = compiler.section(Section::Preparation, &[], |file| file.setup.as_ref())?;
        let session = compiler.section(Section::Preparation, &[], |file| file.session.as_ref())?;
        compiler.declare(&["id"]);
        let create = compiler.section(Section::Preparation, &[], |file| file.create.as_ref())?;
        let request: &[&str] = match guard.model() {
            Model::Counter => &["op", "now", "amount"],
            _ => &["op", "now", "ts", "patch", "patches", "fields", "new"],
        };
        let write = compiler.section(Section::Write, request, |file| file.write.as_ref())?;
        let read = compiler.section(Section::Read, &[], |file| file.read.as_ref())?;
        let cleanup = compiler.section(Section::Cleanup, &[], |file| file.cleanup.as_ref())?;
        Ok(Self {
            dialect,
            constants,
            id_kind: guard.id_kind(),
            micros_per_unit: guard.time_unit().micros(),
            existing_tables: guard.get(|file| file.existing_tables).unwrap_or_default(),
            begin: compiler.begin()?,
            retry_on: guard.get(|file| file.retry_on.clone()).iter().flatten().map(ErrorCode::text).collect(),
            service: guard
                .find(|file| file.service.as_ref())
                .map(|(source, section)| Service::new(section, source.folder())),
            environment: compiler.environment,
            uses: compiler.uses,
            base_url,
            setup,
            session,
            create,
            write,
            read,
            cleanup,
        })
    }

    /// Whether a write is one SQL statement with no transaction around it.
    pub fn is_single_statement(&self) -> bool {
        self.dialect.is_sql() && self.begin.is_none() && self.write.len() == 1
    }

    pub fn has_transaction(&self) -> bool {
        self.begin.is_some()
    }

    pub fn works_in_existing_tables(&self) -> bool {
        self.existing_tables
    }

    pub fn mentions(&self, variable: &str) -> bool {
        self.uses.contains(variable)
    }
}

impl Compiler<'_> {
    fn declare(&mut self, names: &[&str]) {
        self.known.extend(names.iter().map(|name| (*name).to_owned()));
    }

    fn origin(&self, source: &Arc<Source>, code: Option<&Code>) -> Option<Origin> {
        let (text, span) = code?.pick(self.dialect)?;
        Some(Origin { source: source.clone(), span, text: text.to_owned() })
    }

    fn language(&self) -> Language {
        match self.dialect {
            Dialect::Mongodb | Dialect::Http => Language::Json,
            sql => Language::Sql { backslash_escapes: sql == Dialect::Mysql },
        }
    }

    fn begin(&self) -> Result<Option<Statement>> {
        let Some((source, code)) = self.guard.find(|file| file.begin.as_ref()) else { return Ok(None) };
        match self.origin(source, Some(code)) {
            Some(origin) if origin.text.contains("{{") || origin.text.contains("{%") => {
                Err(origin
                    .error_near("{", "`begin` is plain SQL; to vary the isolation level, set `isolation`"))
            }
            Some(origin) if self.dialect.is_sql() => {
                Ok(Some(Statement::Sql(SqlStatement::plain(&origin.text))))
            }
            Some(origin) => {
                Err(origin.error_near("", "only SQL databases have `begin`; write `begin.sql = ...`"))
            }
            None => Ok(None),
        }
    }

    fn includes(&mut self) -> Result<()> {
        let pieces: BTreeMap<_, _> = self
            .guard
            .layers()
            .flat_map(|(source, file)| file.templates.iter().map(move |(name, code)| (name, (source, code))))
            .collect();
        for (name, (source, code)) in pieces {
            if let Some(origin) = self.origin(source, Some(code)) {
                // A piece also sees the variables of whatever includes it, so its names go unchecked.
                let variables = self.add(name, &origin, Some(self.language()))?;
                self.note_variables(&origin, variables, false)?;
            }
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

    fn note_variables(
        &mut self,
        origin: &Origin,
        variables: HashSet<String>,
        must_be_known: bool,
    ) -> Result<()> {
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
                ("env", Some(name)) if std::env::var(name).is_err() && !origin.text.contains("default") => {
                    format!("the environment variable {name} is not set")
                }
                _ => {
                    if let ("env", Some(name)) = (root, attribute) {
                        scope::protect(name, &std::env::var(name).unwrap_or_default());
                    }
                    self.uses.insert(root.to_owned());
                    continue;
                }
            };
            return Err(origin.error_near(variable, &problem));
        }
        Ok(())
    }

    fn base_url(&mut self, source: &Arc<Source>, code: &Code) -> Result<Option<Template>> {
        let Some(origin) = self.origin(source, Some(code)) else { return Ok(None) };
        if !origin.text.contains("{{") && secret::mask_url(&origin.text) != origin.text {
            bail!(written_secret(&origin, "base_url"));
        }
        self.template(origin, None).map(Some)
    }

    fn section(
        &mut self,
        section: Section,
        variables: &[&str],
        key: impl Fn(&GuardFile) -> Option<&OneOrMany<StepFile>>,
    ) -> Result<Vec<Step>> {
        let Some((source, files)) = self.guard.find(key) else { return Ok(Vec::new()) };
        let outer = self.known.len();
        self.declare(variables);
        let mut steps = Vec::new();
        for (number, file) in files.0.iter().enumerate() {
            if file.run.is_some() == file.url.is_some() {
                let span =
                    file.run.as_ref().map(Code::span).or_else(|| source.text.find("[[").map(|at| at..at));
                return Err(source.error_at(
                    span.unwrap_or_default(),
                    &format!("step {} needs either `run` or `url`", number + 1),
                ));
            }
            steps.extend(self.step(source, file, section)?);
        }
        self.known.truncate(outer);
        if section == Section::Preparation {
            self.known.extend(steps.iter().flat_map(|step| &step.lets).map(|(name, _)| name.to_string()));
        }
        if let (
            Section::Read,
            Some(Step {
                document: None, request: Request::Run(last) | Request::Http { url: last, .. }, ..
            }),
        ) = (section, steps.last())
        {
            return Err(last
                .origin
                .error_near("", "the last read step needs `document`, such as `document = \"row.props\"`"));
        }
        Ok(steps)
    }

    fn step(&mut self, source: &Arc<Source>, file: &StepFile, section: Section) -> Result<Option<Step>> {
        let when = self.expression(source, file.when.as_ref())?;
        let Some(request) = self.request(source, file, section)? else { return Ok(None) };
        let misplaced = [
            (&file.document, "document", Section::Read),
            (&file.saw, "saw", Section::Write),
            (&file.reject_if, "reject_if", Section::Write),
        ];
        for (code, key, home) in misplaced {
            if let Some(code) = code.as_ref().filter(|_| section != home) {
                let home = if home == Section::Read { "read" } else { "write" };
                return Err(source.error_at(code.span(), &format!("`{key}` belongs in a {home} step")));
            }
        }
        self.declare(match self.dialect {
            Dialect::Http => &["status", "headers", "body"],
            Dialect::Mongodb => &["row", "rows", "matched", "error", "reply"],
            _ => &["row", "rows", "matched", "error"],
        });
        let conditions: [(_, Option<fn(String) -> Failure>); 4] = [
            (&file.unknown_if, Some(Failure::Unknown)),
            (&file.retry_if, Some(Failure::Conflict)),
            (&file.fail_if, Some(Failure::NoEffect)),
            (&file.ok_if, None),
        ];
        let mut outcomes = Vec::new();
        for (code, failure) in conditions {
            if let Some(condition) = self.expression(source, code.as_ref())? {
                outcomes.push(Outcome {
                    reads_status: condition.variables().contains("status"),
                    condition,
                    failure,
                });
            }
        }
        let mut lets: Vec<(Name, Expression)> = Vec::new();
        for (name, code) in &file.lets {
            lets.extend(self.expression(source, Some(code))?.map(|value| (name.as_str().into(), value)));
            self.declare(&[name]);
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
            return self.http_request(source, file, url).map(Some);
        }
        let Some(origin) = self.origin(source, file.run.as_ref()) else { return Ok(None) };
        let first_word =
            origin.text.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default();
        if section == Section::Write
            && ["BEGIN", "START", "COMMIT", "ROLLBACK"].contains(&first_word.to_uppercase().as_str())
        {
            return Err(origin.error_near(
                first_word,
                "put `begin = \"BEGIN\"` at the top of the file; lostwrite commits and rolls back",
            ));
        }
        self.template(origin, Some(self.language())).map(Request::Run).map(Some)
    }

    fn http_request(&mut self, source: &Arc<Source>, file: &StepFile, url: Origin) -> Result<Request> {
        if !["/", "http://", "https://", "{%"].iter().any(|start| url.text.starts_with(start)) {
            return Err(url.error_near("", "`url` starts with `/`, and follows `base_url` in [http]"));
        }
        let method = match self.origin(source, file.method.as_ref()) {
            Some(name) => name
                .text
                .to_uppercase()
                .parse()
                .map_err(|_| name.error_near("", "this is not an HTTP method"))?,
            None => reqwest::Method::GET,
        };
        let shared = self.guard.find(|file| file.http.as_ref());
        let shared = shared
            .into_iter()
            .flat_map(|(source, http)| http.headers.iter().map(move |header| (source, header)));
        let named: BTreeMap<String, Option<Origin>> = shared
            .chain(file.headers.iter().map(|header| (source, header)))
            .map(|(source, (name, code))| (name.to_ascii_lowercase(), self.origin(source, Some(code))))
            .collect();
        let body = self.origin(source, file.body.as_ref());
        let content_type = named.get("content-type").and_then(Option::as_ref).map(|value| value.text.clone());
        let mut headers = Vec::new();
        for (name, origin) in named.into_iter().filter_map(|(name, origin)| Some((name, origin?))) {
            if name.parse::<reqwest::header::HeaderName>().is_err() {
                return Err(origin.error_near("", &format!("`{name}` is not a header name")));
            }
            if secret::is_sensitive(&name) && !origin.text.contains("{{") {
                bail!(written_secret(&origin, &name));
            }
            headers.push((name, self.template(origin, None)?));
        }
        let body = match (body, content_type) {
            (None, _) => None,
            (Some(body), Some(kind)) if kind.contains("form-urlencoded") => {
                Some((self.template(body, None)?, Encoding::Url))
            }
            (Some(body), Some(kind)) if !kind.contains("json") && body.text.contains("{{") => {
                return Err(body.error_near(
                    "{{",
                    &format!("values can go into a JSON body or a form, but not into {kind}"),
                ));
            }
            (Some(body), kind) => {
                if kind.is_none() {
                    let json = Origin { text: "application/json".to_owned(), ..body.clone() };
                    headers.push(("content-type".to_owned(), self.template(json, None)?));
                }
                Some((self.template(body, Some(Language::Json))?, Encoding::Json))
            }
        };
        Ok(Request::Http { method, url: self.template(url, None)?, headers, body })
    }
}

/// Names the line without quoting it.
fn written_secret(origin: &Origin, key: &str) -> anyhow::Error {
    anyhow!(
        "{}, line {}: `{key}` holds a secret, and a guard's text goes into reports; take it from the environment, as in `{{{{ env.TOKEN }}}}`",
        origin.source.origin(),
        origin.source.line_at(origin.span.start)
    )
}
