//! The fields of one line.

use std::borrow::Cow;

use anyhow::Result;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::flatten::{Flattener, Text, opens_object};
use super::names::{Names, ROOT};
use super::values::Payload;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LineType {
    Invoke,
    Ok,
    Fail,
    Info,
    Fault,
    Header,
}

/// A line's `value`. What any other value than an object means depends on fields that may come later.
pub enum Argument<'a> {
    Object(Result<Payload>),
    Raw(&'a str),
}

/// `null` is the same as a missing field, except in `value`.
#[derive(Default)]
pub struct Line<'a> {
    pub r#type: Option<LineType>,
    pub process: Option<Name<'a>>,
    pub f: Option<Text<'a>>,
    pub doc: Option<Name<'a>>,
    pub ts: Option<i64>,
    pub value: Option<Argument<'a>>,
    pub time: Option<i64>,
    pub applied: Option<bool>,
    pub saw: Option<i64>,
    pub attempts: Option<u32>,
    pub error: Option<&'a RawValue>,
}

impl<'a> Line<'a> {
    pub fn fill(&mut self, text: &'a str, flattener: &mut Flattener) -> serde_json::Result<()> {
        let mut json = serde_json::Deserializer::from_str(text);
        json.deserialize_map(Fields { line: self, text, flattener })?;
        json.end()
    }
}

struct Fields<'a, 'de> {
    line: &'a mut Line<'de>,
    text: &'de str,
    flattener: &'a mut Flattener,
}

impl<'de> Visitor<'de> for Fields<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let Self { line, text, flattener } = self;
        while let Some(Text(key)) = fields.next_key()? {
            match &*key {
                "type" => line.r#type = Some(fields.next_value()?),
                "process" => line.process = fields.next_value()?,
                "f" => line.f = fields.next_value()?,
                "doc" => line.doc = fields.next_value()?,
                "ts" => line.ts = fields.next_value()?,
                "value" if opens_object(text, &key) => {
                    line.value = Some(Argument::Object(flattener.flatten_next(&mut fields, text)?))
                }
                "value" => line.value = Some(Argument::Raw(fields.next_value::<&RawValue>()?.get())),
                "time" => line.time = fields.next_value()?,
                "applied" => line.applied = fields.next_value()?,
                "saw" => line.saw = fields.next_value()?,
                "attempts" => line.attempts = fields.next_value()?,
                "error" => line.error = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

#[inline]
pub fn unquoted(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => text.into(),
        Some(text) => serde_json::from_str::<String>(json).map_or(text.into(), Cow::Owned),
        None => json.into(),
    }
}

/// What a process or a document is called.
#[derive(PartialEq)]
pub enum Name<'a> {
    Integer(u64),
    Text(Cow<'a, str>),
}

impl Name<'_> {
    pub fn number_in(&self, names: &mut Names) -> u32 {
        match self {
            Self::Integer(integer) => names.number_of_integer(*integer),
            Self::Text(text) => names.number(ROOT, text),
        }
    }
}

impl<'de> Deserialize<'de> for Name<'de> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(NameVisitor)
    }
}

struct NameVisitor;

impl<'de> Visitor<'de> for NameVisitor {
    type Value = Name<'de>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string or an integer")
    }

    fn visit_u64<E>(self, integer: u64) -> Result<Name<'de>, E> {
        Ok(Name::Integer(integer))
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Name<'de>, E> {
        Ok(Name::Text(integer.to_string().into()))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Name<'de>, E> {
        Ok(Name::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Name<'de>, E> {
        Ok(Name::Text(text.to_owned().into()))
    }
}

/// Serde does not say which field has the wrong type.
pub fn wrong_field(line: &Value) -> Option<String> {
    if LineType::deserialize(&line["type"]).is_err() {
        return Some("`type` must be invoke, ok, fail or info".to_owned());
    }
    let wrong = |field: &str, fits: fn(&Value) -> bool, what: &str| {
        (!line[field].is_null() && !fits(&line[field])).then(|| format!("`{field}` must be {what}"))
    };
    let is_name = |value: &Value| Name::deserialize(value).is_ok();
    let mut names = ["process", "doc"].into_iter();
    let mut integers = ["ts", "time", "saw"].into_iter();
    (integers.find_map(|field| wrong(field, Value::is_i64, "an integer of at most 64 bits")))
        .or_else(|| {
            names.find_map(|field| wrong(field, is_name, "a string, or an integer of at most 64 bits"))
        })
        .or_else(|| wrong("attempts", Value::is_u64, "a count"))
        .or_else(|| wrong("applied", Value::is_boolean, "true or false"))
        .or_else(|| wrong("f", Value::is_string, "write, read, add or cas"))
}
