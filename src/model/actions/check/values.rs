//! What a value or a key's name looks like, and where two reads differ.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::support::patch::same;
use crate::support::secret::scrub;

/// Stands for the document's id, which actions use to make names and emails unique.
pub const ID: &str = "<id>";

/// The keys that lead to a value. A list counts as one value.
pub type Path = Vec<String>;

/// Takes the document's id and any secret out of a value.
pub fn without_id(value: &Value, doc: &str) -> Value {
    // Keys, and many values, come again in each item of a long list.
    let (mut known, upper) = (FxHashMap::default(), doc.to_uppercase());
    let mut text =
        |text| known.entry(text).or_insert_with(|| scrub(text).replace(doc, ID).replace(&upper, ID)).clone();
    with_texts(value, doc.parse().ok(), &mut text)
}

fn with_texts<'v>(value: &'v Value, id: Option<u64>, text: &mut impl FnMut(&'v str) -> String) -> Value {
    match value {
        Value::String(string) => text(string).into(),
        Value::Number(number) if id.is_some() && number.as_u64() == id => ID.into(),
        Value::Array(items) => items.iter().map(|item| with_texts(item, id, text)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (text(key), with_texts(member, id, text))).collect()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
    }
}

/// The paths at which two reads differ.
pub fn differences(one: &Value, other: &Value) -> Vec<Path> {
    match (one, other) {
        (Value::Object(ours), Value::Object(theirs)) => (ours.keys().chain(theirs.keys()).unique())
            .flat_map(|key| {
                let inner = differences(&one[key], &other[key]);
                inner.into_iter().map(move |path| [vec![key.clone()], path].concat())
            })
            .collect(),
        _ if same(one, other) => Vec::new(),
        _ => vec![Path::new()],
    }
}

/// What stands for "not set": null, empty text, or the first moment of a calendar.
pub fn is_blank(value: &Value) -> bool {
    let is_first_moment =
        |text: &str| ["0000-00-00", "0001-01-01", "1970-01-01"].iter().any(|day| text.starts_with(day));
    value.is_null() || value.as_str().is_some_and(|text| text.is_empty() || is_first_moment(text))
}

pub fn is_time(key: &str, value: &Value) -> bool {
    static CLOCK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d\d:\d\d|^\d{4}-\d\d-\d\d$").expect("the pattern is fixed"));
    // From 2020 to 2096, in seconds or a smaller unit.
    let is_since_1970 =
        |number: f64| [1.0, 1e3, 1e6, 1e9].iter().any(|unit| (1.6e9..4e9).contains(&(number / unit)));
    has_word(key, &["at", "time", "timestamp", "date", "ts"])
        || is_update_time(key)
        || value.as_str().is_some_and(|text| CLOCK.is_match(text))
        || number(value).is_some_and(is_since_1970)
}

/// Named like the time of the last change, which says nothing about what was changed.
pub fn is_update_time(key: &str) -> bool {
    let words = words(key);
    let is_update = |word: &String| ["updated", "update", "modified", "mtime"].contains(&word.as_str());
    let is_filler =
        |word: &String| ["last", "at", "on", "time", "date", "timestamp"].contains(&word.as_str());
    words.iter().any(is_update) && words.iter().all(|word| is_update(word) || is_filler(word))
}

pub fn is_version(key: &str) -> bool {
    has_word(key, &["version", "revision", "rev", "etag"]) || key == "__v"
}

pub fn ends_in_version(path: &Path) -> bool {
    path.last().is_some_and(|key| is_version(key))
}

pub fn is_count_of_tries(key: &str) -> bool {
    has_word(key, &["retry", "retries", "attempt", "attempts", "tries", "conflicts"])
}

/// The count in a version: 3 in `3`, `"3"`, `W/"3"` or `3-af01`.
pub fn version_number(value: &Value) -> Option<f64> {
    let leading =
        || value.as_str()?.trim_start_matches(['W', '/', '"', 'v']).split(['"', '-']).next()?.parse().ok();
    value.as_f64().or_else(leading)
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn has_word(key: &str, wanted: &[&str]) -> bool {
    words(key).iter().any(|word| wanted.contains(&word.as_str()))
}

/// The words of a name in snake case or camel case.
fn words(key: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Z]+[a-z]*|[a-z]+").expect("the pattern is fixed"));
    WORD.find_iter(key).map(|word| word.as_str().to_lowercase()).collect()
}
