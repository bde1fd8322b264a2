//! The closed set of filters that guards have, besides Jinja's own.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use minijinja::value::{Object, Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use serde_json::Value as Json;

use super::keyset::key_names;
use crate::database::{Param, iso};
use crate::support::patch;

/// The variable that holds the microseconds in one unit of `ts`.
pub const UNIT: &str = "micros_per_unit";

const LARGEST_VALUE: usize = 32 << 20;
const DEEPEST_VALUE: usize = 100;

/// A value that binds as the database's own time or UUID type.
#[derive(Debug)]
pub struct Typed(pub Param);

impl Object for Typed {
    fn repr(self: &std::sync::Arc<Self>) -> minijinja::value::ObjectRepr {
        minijinja::value::ObjectRepr::Plain
    }

    fn render(self: &std::sync::Arc<Self>, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.to_text())
    }
}

pub fn register(environment: &mut Environment<'_>) {
    environment.add_filter("json", |value: &Value| Ok::<_, Error>(to_json(value)?.to_string()));
    environment.add_filter("from_json", |value: &Value| document(value).map(|json| from_json(&json)));
    environment.add_filter("merge", merge);
    environment.add_filter("newer_than", newer_than);
    environment.add_filter("stamp", stamp);
    environment.add_filter("pivot", pivot);
    environment.add_filter("pluck", pluck);
    environment.add_filter("key_names", |value: &Value| Ok::<_, Error>(key_names(&to_json(value)?)));
    environment.add_filter("md5", |text: &str| md5(text));
    environment.add_filter("base64", |value: &Value| to_text(value).map(|text| BASE64_STANDARD.encode(text)));
    environment.add_filter("from_base64", |text: &str| {
        String::from_utf8(BASE64_STANDARD.decode(text).map_err(invalid)?).map_err(invalid)
    });
    environment.add_filter("datetime", |state: &State, value: &Value| {
        Ok::<_, Error>(
            time(state, value)?.map_or(Value::from(()), |time| Value::from_object(Typed(Param::Time(time)))),
        )
    });
    environment.add_filter("iso", |state: &State, value: &Value, digits: Option<usize>| {
        Ok::<_, Error>(Value::from(time(state, value)?.map(|time| iso(time, digits.unwrap_or(6).min(9)))))
    });
    environment.add_filter("epoch", |state: &State, value: &Value| {
        Ok::<_, Error>(Value::from(
            time(state, value)?.map(|time| time.as_microsecond().div_euclid(unit(state))),
        ))
    });
}

pub fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

/// A template can build a value that is cheap to hold and endless to write out, so this counts as it goes.
pub fn to_json(value: &Value) -> Result<Json, Error> {
    fn convert(value: &Value, depth: usize, room: &mut usize) -> Result<Json, Error> {
        let size = size_of::<Json>() + value.as_str().map_or(0, str::len);
        *room = room.checked_sub(size).filter(|_| depth < DEEPEST_VALUE).ok_or_else(|| {
            invalid(format!(
                "a value takes over {LARGEST_VALUE} bytes, or is nested over {DEEPEST_VALUE} levels deep"
            ))
        })?;
        let mut inner = |value: &Value| convert(value, depth + 1, room);
        match value.kind() {
            ValueKind::Undefined if depth == 0 => Err(ErrorKind::UndefinedError.into()),
            ValueKind::Seq | ValueKind::Iterable => value.try_iter()?.map(|item| inner(&item)).collect(),
            ValueKind::Map => {
                let member = |key: Value| {
                    let name = Param::Json(inner(&key)?).to_text();
                    Ok((name, inner(&value.get_item(&key)?)?))
                };
                value.try_iter()?.map(member).collect()
            }
            _ => serde_json::to_value(value).map_err(invalid),
        }
    }
    convert(value, 0, &mut { LARGEST_VALUE })
}

/// A value as plain text: a string has no quotes.
pub fn to_text(value: &Value) -> Result<String, Error> {
    Ok(Param::Json(to_json(value)?).to_text())
}

pub fn from_json(json: &Json) -> Value {
    Value::from(Serde(json))
}

/// SQLite and MariaDB hand JSON back as text, and a missing row gives nothing at all.
pub fn document(value: &Value) -> Result<Json, Error> {
    match value.as_str() {
        Some(text) => serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| invalid(format!("the text is not JSON: {error}"))),
        None if value.is_undefined() => Ok(Json::Null),
        None => to_json(value),
    }
}

pub fn md5(text: &str) -> String {
    hex::encode(Md5::digest(text))
}

/// Applies a patch, or a list of fields, to a document.
fn merge(state: &State, base: &Value, changes: &Value) -> Result<Value, Error> {
    let mut merged = Json::Object(document(base)?.as_object_mut().map(std::mem::take).unwrap_or_default());
    if changes.kind() == ValueKind::Map {
        patch::merge(&mut merged, &to_json(changes)?);
    } else {
        for field in changes.try_iter()? {
            patch::merge(&mut merged, &to_json(&field.get_attr("patch")?)?);
        }
    }
    let merged = from_json(&merged);
    let is_row = base.kind() == ValueKind::Map && state.lookup("row").is_some_and(|row| row == *base);
    Ok(if is_row { Value::from_object(MergedRow { row: base.clone(), merged }) } else { merged })
}

/// A row with a patch applied. A column that the patch deletes is not listed, but reads as NULL.
#[derive(Debug)]
struct MergedRow {
    row: Value,
    merged: Value,
}

impl Object for MergedRow {
    fn get_value(self: &std::sync::Arc<Self>, key: &Value) -> Option<Value> {
        let member = |of: &Value| of.get_item(key).ok().filter(|value| !value.is_undefined());
        member(&self.merged).or_else(|| member(&self.row).map(|_| Value::from(())))
    }

    fn enumerate(self: &std::sync::Arc<Self>) -> minijinja::value::Enumerator {
        minijinja::value::Enumerator::Values(self.merged.try_iter().into_iter().flatten().collect())
    }
}

/// The fields whose stored stamp is older than `ts`.
fn newer_than(fields: &Value, stamps: &Value, ts: i64) -> Result<Value, Error> {
    let stamps = document(stamps)?;
    let mut newer = Vec::new();
    for field in fields.try_iter()? {
        if stamps[to_text(&field.get_attr("path")?)?].as_i64().is_none_or(|stored| stored < ts) {
            newer.push(field);
        }
    }
    Ok(Value::from(newer))
}

fn stamp(stamps: &Value, fields: &Value, ts: i64) -> Result<Value, Error> {
    let mut stamps = document(stamps)?.as_object_mut().map(std::mem::take).unwrap_or_default();
    for field in fields.try_iter()? {
        stamps.insert(to_text(&field.get_attr("path")?)?, ts.into());
    }
    Ok(from_json(&stamps.into()))
}

/// A document from rows that each hold a dotted path and its value as JSON text.
fn pivot(rows: &Value, path_column: &str, value_column: &str) -> Result<Value, Error> {
    let mut whole = Json::Null;
    for row in rows.try_iter()? {
        let path = to_text(&row.get_attr(path_column)?)?;
        let parts: Vec<&str> = path.splitn(DEEPEST_VALUE, '.').collect();
        patch::merge(&mut whole, &patch::nest(&parts, document(&row.get_attr(value_column)?)?));
    }
    Ok(from_json(&whole))
}

/// Replaces each value of an object by what a JSON Pointer finds inside it.
fn pluck(object: &Value, pointer: &str) -> Result<Value, Error> {
    let object = document(object)?;
    let entries = object.as_object().into_iter().flatten();
    Ok(from_json(&entries.map(|(key, value)| (key.clone(), value.pointer(pointer).cloned())).collect()))
}

fn unit(state: &State) -> i64 {
    state.lookup(UNIT).and_then(|unit| unit.as_i64()).unwrap_or(1).max(1)
}

/// A number in the guard's unit, or ISO text, which is in UTC if it names no offset.
fn time(state: &State, value: &Value) -> Result<Option<jiff::Timestamp>, Error> {
    if value.is_none() || value.is_undefined() {
        return Ok(None);
    }
    let time = match value.as_i64() {
        Some(count) => jiff::Timestamp::from_microsecond(count.saturating_mul(unit(state))),
        None => {
            let text = to_text(value)?;
            text.parse().or_else(|_| jiff::tz::Offset::UTC.to_timestamp(text.parse()?))
        }
    };
    time.map(Some).map_err(invalid)
}
