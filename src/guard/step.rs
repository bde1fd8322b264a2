//! One compiled step: the statement that it sends, and what it makes of the reply.

use std::sync::Arc;

use minijinja::{Environment, Value};

use super::filters::{document, invalid};
use super::http::HttpStep;
use super::ignore;
use super::scope::{Name, Scope};
use super::template::{Encoding, Expression, RenderError, Template};
use crate::client::Failure;
use crate::database::{Dialect, Reply, Statement};
use crate::support::secret;

pub enum Request {
    Run(Template),
    Http(HttpStep),
}

/// Makes a failure from its reason.
pub type Class = fn(String) -> Failure;

/// A condition that is tested before anything is taken from the reply.
pub struct Outcome {
    pub condition: Expression,
    /// `None` accepts the reply.
    pub failure: Option<Class>,
    /// Only such a condition may judge an HTTP error: `not body.succeeded` also holds for a 500.
    pub reads_status: bool,
}

pub struct Step {
    pub request: Request,
    pub when: Option<Expression>,
    pub catch: Vec<String>,
    pub outcomes: Vec<Outcome>,
    pub lets: Vec<(Name, Expression)>,
    pub saw: Option<Expression>,
    pub reject_if: Option<Expression>,
    pub done_if: Option<Expression>,
    pub document: Option<Expression>,
    pub ignore: Vec<String>,
}

impl Step {
    pub fn statement(
        &self,
        environment: &Environment<'_>,
        scope: &Arc<Scope>,
        dialect: Dialect,
    ) -> Result<Statement, RenderError> {
        Ok(match &self.request {
            Request::Run(template) if dialect.is_sql() => {
                Statement::Sql(template.sql(environment, scope, dialect)?)
            }
            Request::Run(template) => {
                let text = template.text(environment, scope, Encoding::ExtendedJson)?;
                let not_json = |error| RenderError {
                    failure: template
                        .origin
                        .failure(scope, &invalid(format!("the command is not JSON ({error}): {text}"))),
                    lacks_value: false,
                };
                Statement::Command(serde_json::from_str(&text).map_err(not_json)?)
            }
            Request::Http(step) => Statement::Http(step.request(environment, scope)?),
        })
    }

    /// A proxy's own page can come with a 200, and would read as a reply in which every field is missing.
    pub fn check_is_readable(&self, reply: &Reply) -> Result<(), Failure> {
        let is_success = reply.http.as_ref().is_some_and(|head| (200..300).contains(&head.status));
        if !is_success || reply.body.as_str().is_none_or(|text| text.is_empty() && self.document.is_none()) {
            return Ok(());
        }
        let conditions = self.outcomes.iter().map(|outcome| &outcome.condition);
        let others = [&self.saw, &self.reject_if, &self.done_if, &self.document].into_iter().flatten();
        let expressions = conditions.chain(others).chain(self.lets.iter().map(|(_, expression)| expression));
        match expressions.flat_map(Expression::variables).any(|name| name.starts_with("body.")) {
            true => Err(Failure::Unknown(format!("the reply is not JSON: {}", reply.describe()))),
            false => Ok(()),
        }
    }

    /// A service may echo a header, in which a filter has given a secret another spelling.
    pub fn protect_credentials(&self, statement: &Statement) {
        let (Request::Http(step), Statement::Http(request)) = (&self.request, statement) else {
            return;
        };
        let from_outside = |name: &String| {
            step.headers.iter().any(|header| header.name == *name && header.value.origin.text.contains("env"))
        };
        for (_, value) in request.headers.iter().filter(|(name, _)| {
            name.ends_with("authorization") || secret::is_sensitive(name) && from_outside(name)
        }) {
            secret::register(value.rsplit(' ').next().unwrap_or_default());
        }
    }

    /// Whether the file's own conditions settle what the reply means.
    pub fn judge(&self, scope: &Arc<Scope>, reply: &Reply) -> Option<Result<(), Failure>> {
        let is_http_error = reply.http.as_ref().is_some_and(|head| !(200..300).contains(&head.status));
        self.outcomes.iter().filter(|outcome| outcome.reads_status || !is_http_error).find_map(|outcome| {
            match holds(&outcome.condition, scope) {
                Ok(false) => None,
                Ok(true) => {
                    Some(outcome.failure.map_or(Ok(()), |failure| Err(failure(outcome.reason(reply)))))
                }
                Err(failure) => Some(Err(failure)),
            }
        })
    }

    /// What an HTTP status means where the file does not say.
    pub fn judge_status(&self, reply: &Reply) -> Result<(), Failure> {
        if let Request::Http(step) = &self.request { step.judge(reply) } else { Ok(()) }
    }

    /// Why a write that ends with this reply is not known to be stored.
    pub fn deferral(&self, reply: &Reply) -> Option<Failure> {
        if let Request::Http(step) = &self.request { step.deferral(reply) } else { None }
    }

    /// What a read found, without the paths that the service adds.
    pub fn read_document(&self, scope: &Arc<Scope>) -> Result<serde_json::Value, Failure> {
        let Some(expression) = &self.document else { return Ok(serde_json::Value::Null) };
        let mut found =
            document(&evaluate(expression, scope)?).map_err(|error| unreadable(expression, scope, &error))?;
        self.ignore.iter().for_each(|path| ignore::remove(&mut found, path));
        Ok(found)
    }
}

impl Outcome {
    fn reason(&self, reply: &Reply) -> String {
        match reply.http {
            Some(_) => reply.describe(),
            None => self.condition.origin.text.clone(),
        }
    }
}

pub fn evaluate(expression: &Expression, scope: &Arc<Scope>) -> Result<Value, Failure> {
    expression.value(scope).map_err(|error| match error.kind() {
        minijinja::ErrorKind::UndefinedError | minijinja::ErrorKind::InvalidOperation => {
            unreadable(expression, scope, &error)
        }
        _ => expression.origin.failure(scope, &error),
    })
}

pub fn holds(condition: &Expression, scope: &Arc<Scope>) -> Result<bool, Failure> {
    Ok(evaluate(condition, scope)?.is_true())
}

/// A reply of another shape than the file expects says nothing about the write.
fn unreadable(expression: &Expression, scope: &Arc<Scope>, error: &minijinja::Error) -> Failure {
    let cause = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
    let cause = scope.with_delete_hint(error, cause);
    Failure::Unknown(format!("cannot work out `{}` from the reply: {cause}", expression.origin.text.trim()))
}
