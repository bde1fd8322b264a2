//! One step of a counterexample, be it SQL, a MongoDB command or an HTTP request: how to show it, and what it does.

use itertools::Itertools;
use serde_json::Value;
use sqlparser::keywords::Keyword;

use super::sql::Sql;
use crate::database::Database;
use crate::explore::TrialStep;
use crate::report::words::shorten;

/// A longer text loses its middle, since a statement's condition is at its end.
const WHOLE_CHARS: usize = 3000;
const BRIEF_CHARS: usize = 600;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    Sql,
    Command,
    Http,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// It only adds rows.
    Inserts,
    /// It may change or remove what is stored.
    Changes,
    /// BEGIN, COMMIT and whatever is not understood.
    #[default]
    Other,
}

#[derive(Default)]
pub struct Statement {
    /// With its values in place, and its line breaks.
    pub whole: String,
    /// On one line, unless that could change its meaning.
    pub brief: String,
    pub language: Language,
    pub effect: Effect,
    pub table: Option<String>,
    /// Each column that it sets, and whether the new value is worked out from the stored one.
    pub sets: Vec<(String, bool)>,
}

impl Statement {
    /// `key` is the name of the property at fault.
    pub fn of(step: &TrialStep, database: Option<Database>, key: Option<&str>) -> Self {
        let text = step.statement.trim();
        let with_values = |text: &str| match step.params.as_slice() {
            [] => text.to_owned(),
            params => format!("{text}\nwith {}", shorten(&params.iter().join(", "), 500)),
        };
        let sql = || {
            let sql = Sql::parse(text, &step.params, database)?;
            let shown = |text: String| if sql.holds_its_values { text } else { with_values(&text) };
            Some(Self { whole: shown(sql.whole()), brief: shown(sql.brief(key)), ..Self::sql(&sql) })
        };
        let statement = Self::http(text).or_else(|| Self::command(text)).or_else(sql);
        let statement = statement.unwrap_or_else(|| Self::plain(&with_values(text)));
        Self {
            whole: without_middle(&statement.whole, WHOLE_CHARS),
            brief: without_middle(&statement.brief, BRIEF_CHARS),
            ..statement
        }
    }

    pub fn writes(&self) -> bool {
        matches!(self.effect, Effect::Inserts | Effect::Changes)
    }

    /// Whether it has a column or a field of this name to itself.
    pub fn sets_column(&self, name: &str) -> bool {
        let plain = |name: &str| name.replace('_', "").to_lowercase();
        self.sets.iter().any(|(column, _)| plain(column) == plain(name))
    }

    fn plain(text: &str) -> Self {
        Self { whole: text.to_owned(), brief: text.to_owned(), ..Self::default() }
    }

    fn sql(sql: &Sql) -> Self {
        let Some((verb, table)) = sql.verb() else { return Self::default() };
        let effect = match verb {
            Keyword::SELECT => Effect::Reads,
            Keyword::INSERT if !sql.has(Keyword::UPDATE) && !sql.has(Keyword::REPLACE) => Effect::Inserts,
            _ => Effect::Changes,
        };
        Self { language: Language::Sql, effect, table, sets: sql.sets(), ..Self::default() }
    }

    fn http(text: &str) -> Option<Self> {
        let (method, _) =
            text.split_once(' ').filter(|(_, url)| url.starts_with('/') || url.starts_with("http"))?;
        let effect = match method {
            "GET" | "HEAD" => Effect::Reads,
            "POST" | "PUT" | "PATCH" | "DELETE" => Effect::Changes,
            _ => return None,
        };
        let brief =
            text.lines().map(str::trim).filter(|line| *line != "content-type: application/json").join("  ");
        Some(Self { brief, language: Language::Http, effect, ..Self::plain(text) })
    }

    /// A MongoDB command is an object whose first member names the verb and the collection.
    fn command(text: &str) -> Option<Self> {
        let command: serde_json::Map<String, Value> = serde_json::from_str(text).ok()?;
        let (verb, collection) = command.iter().next()?;
        let effect = match verb.as_str() {
            "find" | "aggregate" | "count" | "distinct" => Effect::Reads,
            "insert" => Effect::Inserts,
            "update" | "findAndModify" | "delete" => Effect::Changes,
            _ => return Some(Self::plain(text)),
        };
        let change = command.get("updates").map(|updates| &updates[0]["u"]).or(command.get("update"));
        let operators = change.and_then(Value::as_object).into_iter().flatten();
        let sets = operators.flat_map(|(operator, fields)| {
            let fields = fields.as_object().filter(|_| operator.starts_with('$')).into_iter().flatten();
            fields.map(move |(field, _)| (field.clone(), operator != "$set" && operator != "$unset"))
        });
        let table = collection.as_str().map(str::to_owned);
        Some(Self { language: Language::Command, effect, table, sets: sets.collect(), ..Self::plain(text) })
    }
}

fn without_middle(text: &str, limit: usize) -> String {
    let tail = text.char_indices().nth_back(limit / 2).filter(|_| text.chars().count() > limit);
    tail.map_or_else(|| text.to_owned(), |(at, _)| format!("{} {}", shorten(text, limit / 2), &text[at..]))
}
