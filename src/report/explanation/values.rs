//! The value that was due beside the one that was found.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::check::{Anomaly, Role};
use crate::report::words::shorten;
use crate::support::patch;

const KEYS_SHOWN: usize = 12;

/// A history has `null` where a read gave a property's default. This puts the default back, so that views
/// show what the user would see.
pub fn restore_defaults(anomaly: &mut Anomaly, defaults: &Value) {
    for default in patch::leaves(defaults).iter().filter(|leaf| !leaf.parts.is_empty()) {
        let restore = |document: &mut Value| {
            let place = default.parts.iter().try_fold(document, |inner, key| inner.get_mut(key));
            place.filter(|place| place.is_null()).map(|place| place.clone_from(default.value)).is_some()
        };
        for read in anomaly.operations.iter_mut().filter(|operation| operation.is_read()) {
            restore(&mut read.value);
        }
        if restore(&mut anomaly.found_doc) {
            if patch::at(&anomaly.expected_doc, &default.parts).is_null() {
                patch::place(&mut anomaly.expected_doc, &default.parts).clone_from(default.value);
            }
            if anomaly.path == default.parts {
                anomaly.found.clone_from(default.value);
            }
        }
    }
}

/// What to call the place at this path. An empty one leads to the `whole`.
pub fn key_name(path: &[impl AsRef<str>], whole: &str) -> String {
    if path.is_empty() { whole.to_owned() } else { shorten(&patch::dotted(path), 120) }
}

pub fn is_default(path: &[impl AsRef<str>], value: &Value, defaults: &Value) -> bool {
    !path.is_empty() && !value.is_null() && patch::at(defaults, path) == value
}

/// Expected and found at the key at fault, each with the writes behind it.
pub fn contrast(anomaly: &Anomaly, defaults: &Value) -> Option<[String; 2]> {
    let side = |value: &Value, role| {
        let (path, text) = (patch::dotted(&anomaly.path), shorten(&value.to_string(), 200));
        let writers = anomaly.operations.iter().filter(|operation| operation.role == role);
        let labels = writers.map(|operation| &operation.label).join(", ");
        let source = match labels {
            _ if is_default(&anomaly.path, value, defaults) => " (its default)".to_owned(),
            labels if labels.is_empty() => labels,
            labels => format!(" ({labels})"),
        };
        match value {
            _ if anomaly.path.is_empty() => text,
            Value::Null => format!("{path} is absent{source}"),
            _ => format!("{path} = {text}{source}"),
        }
    };
    (anomaly.expected != anomaly.found)
        .then(|| [side(&anomaly.expected, Role::Expected), side(&anomaly.found, Role::Found)])
}

/// The keys at which the read is wrong. Nothing is said of the others, which the anomaly does not judge.
#[derive(Serialize)]
pub struct WrongKeys {
    rows: Vec<WrongKey>,
    more: usize,
}

#[derive(Serialize)]
struct WrongKey {
    key: String,
    /// Expected, then found.
    sides: [Side; 2],
}

#[derive(Serialize)]
struct Side {
    value: Option<String>,
    is_default: bool,
    /// The label of the write that the value came from.
    writer: Option<String>,
}

impl WrongKeys {
    pub fn of(anomaly: &Anomaly, defaults: &Value) -> Option<Self> {
        let (prefix, sides) = match anomaly.expected_doc != anomaly.found_doc {
            true => (&[][..], [&anomaly.expected_doc, &anomaly.found_doc]),
            false => (&anomaly.path[..], [&anomaly.expected, &anomaly.found]),
        };
        let [expected, found] = sides.map(|side| {
            let present = patch::leaves(side).into_iter().filter(|leaf| !leaf.value.is_null());
            present
                .map(|leaf| (prefix.iter().map(String::as_str).chain(leaf.parts).collect_vec(), leaf.value))
                .collect::<BTreeMap<_, _>>()
        });
        let differs =
            |path: &&Vec<&str>| !expected.get(*path).zip(found.get(*path)).is_some_and(|(a, b)| same(a, b));
        let paths = expected.keys().merge(found.keys()).dedup().filter(differs);
        let paths = paths.sorted_by_key(|path| **path != anomaly.path).collect_vec();
        let side = |path: &[&str], value: Option<&&Value>, role| Side {
            value: value.map(|value| shorten(&value.to_string(), 200)),
            is_default: value.is_some_and(|value| is_default(path, value, defaults)),
            writer: writer(anomaly, path, value.map_or(&Value::Null, |value| value), role),
        };
        let rows = paths.iter().take(KEYS_SHOWN).map(|&path| WrongKey {
            key: key_name(path, "value"),
            sides: [side(path, expected.get(path), Role::Expected), side(path, found.get(path), Role::Found)],
        });
        (!paths.is_empty())
            .then(|| Self { rows: rows.collect(), more: paths.len().saturating_sub(KEYS_SHOWN) })
    }
}

/// The write of this value. Of several, only the checker knows which is meant, and only at the key at fault.
fn writer(anomaly: &Anomaly, path: &[&str], value: &Value, role: Role) -> Option<String> {
    let writers = anomaly.operations.iter().filter(|write| {
        write.is_patch()
            && patch::leaves(&write.value).iter().any(|leaf| leaf.parts == path && same(leaf.value, value))
    });
    let writer = match path == anomaly.path {
        true => writers.into_iter().find(|write| write.role == role),
        false => writers.exactly_one().ok().filter(|_| !value.is_null()),
    };
    writer.map(|write| write.label.clone())
}

/// As the checker compares: `1` is `1.0`.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        _ => a == b,
    }
}
