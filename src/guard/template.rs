//! Templates in which no value can become text of the statement, and expressions.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use super::filters::{self, Typed, invalid, to_json};
use super::scope::Scope;
use crate::client::Failure;
use crate::database::{Dialect, Param, SqlStatement};
use crate::support::source::Source;

/// Stands in the output for each `{{ }}`. Unicode keeps it for such private use.
const HOLE: char = '\u{fdd0}';

/// The work that one template may do. A unit is an instruction or 64 bytes, so this bounds memory too.
const FUEL: u64 = 1_000_000;

const URL_UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Default)]
struct Bound(Vec<Param>);

static BASE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.set_debug(false);
    environment.set_formatter(|output, state, value| {
        let param = to_param(value)?;
        state.consume_fuel(param.size() as u64 / 64)?;
        state.get_or_insert_extension_with(Bound::default).0.push(param);
        Ok(std::fmt::Write::write_char(output, HOLE)?)
    });
    filters::register(&mut environment);
    environment
});

pub fn environment() -> Environment<'static> {
    BASE.clone()
}

fn to_param(value: &Value) -> Result<Param, Error> {
    if let Some(Typed(param)) = value.downcast_object_ref() {
        return Ok(param.clone());
    }
    Ok(match value.kind() {
        ValueKind::None => Param::Null,
        ValueKind::Bool => Param::Bool(value.is_true()),
        ValueKind::Number if value.is_integer() => {
            Param::Int(value.as_i64().ok_or_else(|| invalid("the integer is too large"))?)
        }
        ValueKind::Number => Param::Float(f64::try_from(value.clone())?),
        ValueKind::String => Param::Text(value.as_str().unwrap_or_default().to_owned()),
        _ => Param::Json(to_json(value)?),
    })
}

/// Where a piece of code stands in its file.
#[derive(Clone)]
pub struct Origin {
    pub source: Arc<Source>,
    pub span: Range<usize>,
    pub text: String,
}

impl Origin {
    /// Points at the first place in the code that reads `fragment`, or else at its start.
    pub fn error_near(&self, fragment: &str, message: &str) -> anyhow::Error {
        let quoted = self.source.text.get(self.span.clone()).unwrap_or_default();
        let span = match quoted.find(fragment).filter(|_| !fragment.is_empty()) {
            Some(offset) => self.span.start + offset..self.span.start + offset + fragment.len(),
            None => self.span.clone(),
        };
        self.source.error_at(span, message)
    }

    pub fn explain(&self, error: &Error) -> anyhow::Error {
        self.explain_in(&Arc::default(), error)
    }

    fn explain_in(&self, scope: &Arc<Scope>, error: &Error) -> anyhow::Error {
        let line =
            error.line().and_then(|line| self.text.lines().nth(line.saturating_sub(1))).unwrap_or_default();
        let mut message = match (error.kind(), error.detail()) {
            (ErrorKind::UndefinedError, _) => {
                "a value here is undefined; `new.NAME` or `| default(none)` gives NULL for one that may be missing".to_owned()
            }
            (ErrorKind::OutOfFuel, _) => format!("this takes over {FUEL} steps or {} MB", FUEL * 64 / 1_000_000),
            (kind, Some(detail)) => format!("{kind}: {detail}"),
            (kind, None) => kind.to_string(),
        };
        if let Some(cause) = std::error::Error::source(error) {
            message = format!("{message}: {cause}");
        }
        self.error_near(line.trim(), &scope.with_delete_hint(error, message))
    }

    pub fn failure(&self, scope: &Arc<Scope>, error: &Error) -> Failure {
        Failure::BadGuard(self.explain_in(scope, error).to_string())
    }
}

/// How a value is written where it cannot be bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Json,
    ExtendedJson,
    Url,
    Header,
    /// Only for the base URL, which no generated value reaches.
    Verbatim,
}

impl Encoding {
    fn encode(self, param: &Param) -> String {
        match (self, param) {
            (Self::ExtendedJson, Param::Time(time)) => {
                format!(r#"{{"$date":{{"$numberLong":"{}"}}}}"#, time.as_microsecond().div_euclid(1000))
            }
            (Self::ExtendedJson, Param::Uuid(id)) => format!(r#"{{"$uuid":"{id}"}}"#),
            (Self::Json | Self::ExtendedJson, _) => param.to_json().to_string(),
            (Self::Url, _) => utf8_percent_encode(&param.to_text(), URL_UNSAFE).to_string(),
            (Self::Header, _) => utf8_percent_encode(&param.to_text(), CONTROLS).to_string(),
            (Self::Verbatim, _) => param.to_text(),
        }
    }
}

pub struct RenderError {
    pub failure: Failure,
    /// It met an undefined value, which may be the reply's fault and not the file's.
    pub lacks_value: bool,
}

pub struct Template {
    /// Its name in the program's environment.
    pub name: String,
    pub origin: Origin,
}

impl Template {
    /// Hands the text, with its holes, and the values that go in them to `fill`.
    fn render<T>(
        &self,
        environment: &Environment<'_>,
        scope: &Arc<Scope>,
        fill: impl FnOnce(&str, Vec<Param>) -> T,
    ) -> Result<T, RenderError> {
        let render = || {
            let mut rendered = environment
                .get_template(&self.name)?
                .render_captured(Value::from_dyn_object(scope.clone()))?;
            let Bound(params) = rendered
                .with_state_mut(|state| state.get_extension_mut().map(std::mem::take))
                .unwrap_or_default();
            if rendered.output().matches(HOLE).count() != params.len() {
                return Err(invalid(
                    "a `{% set %}` block or a macro captured a `{{ }}`; write `{% set name = value %}`, or use `{% include %}`",
                ));
            }
            Ok(fill(rendered.output(), params))
        };
        let has_undefined_variable = || {
            let variables = environment.get_template(&self.name).map(|code| code.undeclared_variables(true));
            variables.iter().flatten().any(|variable| variable.contains('.') && !scope.has(variable))
        };
        render().map_err(|error| RenderError {
            failure: self.origin.failure(scope, &error),
            // Arithmetic on an undefined value counts as an invalid operation.
            lacks_value: error.kind() == ErrorKind::UndefinedError
                || error.kind() == ErrorKind::InvalidOperation && has_undefined_variable(),
        })
    }

    pub fn sql(
        &self,
        environment: &Environment<'_>,
        scope: &Arc<Scope>,
        dialect: Dialect,
    ) -> Result<SqlStatement, RenderError> {
        self.render(environment, scope, |text, params| {
            SqlStatement::bind(dialect, text.split(HOLE), params, text.len())
        })
    }

    pub fn text(
        &self,
        environment: &Environment<'_>,
        scope: &Arc<Scope>,
        encoding: Encoding,
    ) -> Result<String, RenderError> {
        self.render(environment, scope, |text, params| {
            let mut values = params.iter().map(|param| encoding.encode(param));
            text.split(HOLE).fold(String::with_capacity(text.len()), |done, piece| {
                done + piece + &values.next().unwrap_or_default()
            })
        })
    }
}

pub struct Expression {
    compiled: minijinja::Expression<'static, 'static>,
    pub origin: Origin,
}

impl Expression {
    pub fn compile(origin: Origin) -> anyhow::Result<Self> {
        if origin.text.trim_start().starts_with("{{") {
            return Err(origin.error_near("{{", "this is an expression already: leave out the `{{ }}`"));
        }
        match BASE.compile_expression_owned(origin.text.clone()) {
            Ok(compiled) => Ok(Self { compiled, origin }),
            Err(error) => Err(origin.explain(&error)),
        }
    }

    /// With their attributes, as in `env.TOKEN`.
    pub fn variables(&self) -> std::collections::HashSet<String> {
        self.compiled.undeclared_variables(true)
    }

    pub fn value(&self, scope: &Arc<Scope>) -> Result<Value, Error> {
        self.compiled.eval(Value::from_dyn_object(scope.clone()))
    }
}
