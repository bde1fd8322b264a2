//! Holds a guard's steps to what the database's [`Confinement`] allows.

use std::collections::BTreeSet;
use std::sync::Arc;

use minijinja::value::Object;

use super::CompiledGuard;
use super::quoting::{HOLE, Outline};
use super::scope::Scope;
use super::step::{Request, Step};
use super::template::Template;
use crate::client::Failure;
use crate::database::confine::{Confinement, UNKNOWN_VALUE};
use crate::database::{Lexicon, Param, SqlStatement, Statement, Token, excerpt, tokens};

/// Stands for a value that is not known yet, and cannot be one of the run's own.
const UNRELATED: &str = "?";

/// The document's id as text. No template can name this variable.
pub const DOCUMENT: &str = "the document";

pub fn document(scope: &Arc<Scope>) -> minijinja::Value {
    scope.get_value_by_str(DOCUMENT).unwrap_or_default()
}

impl CompiledGuard {
    /// Every name in the guard's SQL. That includes those inside strings, which may be the bodies of functions.
    pub(super) fn words(&self) -> &BTreeSet<String> {
        self.words.get_or_init(|| {
            let mut words = BTreeSet::new();
            if let Some(sql) = self.dialect.sql() {
                for (_, template) in self.environment.templates() {
                    add_words(sql.lexicon, &Outline::of(template.source()).text, &mut words);
                }
            }
            words
        })
    }

    /// Whether it changes and sees nothing of the server but its fresh schema, going by its words. Two copies of such a
    /// guard cannot meet, and one can take over the other's connections.
    pub fn keeps_to_its_schema(&self) -> bool {
        const WIDER: &str = "alter attach current_setting database event extension get_lock global persist pg_locks \
            public search_path use";
        const WIDER_PARTS: [&str; 4] = ["advisory", "pg_stat", "schema", "snapshot"];
        let is_wider = |word: &String| {
            WIDER.split(' ').any(|wider| wider == word) || WIDER_PARTS.iter().any(|part| word.contains(part))
        };
        self.dialect.database().is_some() && !self.in_existing_tables && !self.words().iter().any(is_wider)
    }
}

fn add_words(lexicon: &Lexicon, text: &str, words: &mut BTreeSet<String>) {
    // A template's `if` can leave a quote open, and the statements that it makes may still be sound.
    let loosely = |_| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .map(|word| Token::Word(word.to_lowercase()))
            .collect()
    };
    for token in tokens(lexicon, text).unwrap_or_else(loosely) {
        match token {
            Token::Word(name) | Token::Quoted(name) => words.extend((name.len() <= 256).then_some(name)),
            Token::Text(inner) => add_words(lexicon, &inner, words),
            Token::Param(_) | Token::Symbol(_) => {}
        }
    }
}

pub fn refusal(step: &Step, reason: &str) -> Failure {
    let mut message = format!("this is not sent, because {reason}");
    let Request::Run(Template { origin, .. }) = &step.request else { return Failure::BadGuard(message) };
    let lines: Vec<_> = origin.text.trim().lines().map(str::trim).collect();
    // The error shows only one line of the file.
    if lines.len() > 1 {
        message += &format!(". The step is: {}", excerpt(&lines.join(" ")));
    }
    Failure::BadGuard(origin.error_near(lines.first().unwrap_or(&""), &message).to_string())
}

/// Checks, before any step is sent, each one whose text is known by then. All are checked again as they are sent.
pub fn check_ahead(
    guard: &CompiledGuard,
    confinement: &Confinement,
    scope: &Arc<Scope>,
) -> Result<(), Failure> {
    if let Some(Err(reason)) = guard.begin.as_ref().map(|begin| confinement.check(begin, "")) {
        return Err(Failure::BadGuard(format!("`begin` is not sent, because {reason}")));
    }
    let mut scope = Scope::below(scope);
    scope.set(&"id".into(), UNKNOWN_VALUE);
    for step in guard.steps().filter(|step| step.when.is_none()) {
        let Request::Run(template) = &step.request else { continue };
        let statement = match template.origin.text.contains("{%") {
            false => with_unknown_values(guard, &template.origin.text),
            // Otherwise a bad cleanup step would be found only when the run had made its rows.
            true if guard.cleanup.iter().any(|cleanup| std::ptr::eq(cleanup, step)) => {
                step.statement(&guard.environment, &scope, guard.dialect).ok().filter(is_complete)
            }
            true => None,
        };
        if let Some(Err(reason)) = statement.map(|statement| confinement.check(&statement, "")) {
            return Err(refusal(step, &reason));
        }
    }
    Ok(())
}

/// A NULL may be the default for a name that the create steps have yet to give, and a filter may have hidden the id.
fn is_complete(statement: &Statement) -> bool {
    match statement {
        Statement::Sql(sql) => sql
            .params
            .iter()
            .all(|param| !matches!(param, Param::Null | Param::Text(_)) || param.to_text() == UNKNOWN_VALUE),
        Statement::Command(_) | Statement::Http(_) => false,
    }
}

/// The statement of a template that has no tags but `{{ }}`, with the best that each value could turn out to be.
fn with_unknown_values(guard: &CompiledGuard, source: &str) -> Option<Statement> {
    let Outline { text, holes } = Outline::of(source);
    let value = |hole: &&str| {
        let names = guard
            .environment
            .template_from_str(hole)
            .map(|template| template.undeclared_variables(false))
            .unwrap_or_default();
        let is_never_own =
            |name: &String| ["ts", "now", "amount", "new", "params", "env"].contains(&name.as_str());
        if names.iter().all(is_never_own) { None } else { Some(UNKNOWN_VALUE) }
    };
    if guard.dialect.is_sql() {
        let params =
            holes.iter().map(|hole| Param::Text(value(hole).unwrap_or(UNRELATED).to_owned())).collect();
        return Some(Statement::Sql(SqlStatement::bind(guard.dialect, text.split(HOLE), params, 0)));
    }
    let mut values = holes.iter().map(|hole| format!("\"{}\"", value(hole).unwrap_or(UNRELATED)));
    let text: String =
        text.split(HOLE).map(|piece| piece.to_owned() + &values.next().unwrap_or_default()).collect();
    let command: serde_json::Value = serde_json::from_str(&text).ok()?;
    // A `{{ }}` may be the whole command, or its name.
    let name = command.as_object()?.keys().next()?;
    (name != UNKNOWN_VALUE && name != UNRELATED).then_some(Statement::Command(command))
}
