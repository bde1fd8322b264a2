//! The keys that writes carry, and the type of each.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toml::Spanned;

use crate::patch::leaves;
use crate::source::{Source, read_text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Property {
    pub path: Vec<String>,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    /// Text like this sample, or of any length if it is empty.
    Text(String),
    Integer(Option<RangeInclusive<i64>>),
    Number,
    Boolean,
    Uuid,
    /// ISO text with this many digits after the second.
    Time(usize),
    Array(Box<Kind>),
    OneOf(Vec<Value>),
}

/// A document like the user's, or the path of a JSON file that holds one.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a table, or the path of a JSON file")]
pub enum Sample {
    Inline(Map<String, Value>),
    File(String),
}

/// For each name: `text`, `integer`, `integer 0..100`, `number`, `boolean`, `uuid`, `time` or `array`;
/// a list of the allowed values; or a table of nested properties.
#[derive(Deserialize, JsonSchema)]
pub struct PropertiesSection(Map<String, Value>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Properties(pub Vec<Property>);

impl Properties {
    pub fn from_file(
        source: &Source,
        sample: Option<&Spanned<Sample>>,
        typed: Option<&Spanned<PropertiesSection>>,
    ) -> Result<Option<Self>> {
        let (span, properties) = match (sample, typed) {
            (None, None) => return Ok(None),
            (Some(sample), Some(_)) => {
                return Err(source.error_at(sample.span(), "give `sample` or `properties`, not both"));
            }
            (Some(sample), None) => (sample.span(), Self::from_sample(sample.get_ref(), source)),
            (None, Some(typed)) => {
                (typed.span(), Self::from_types(&Value::Object(typed.get_ref().0.clone())))
            }
        };
        match properties {
            Ok(properties) if properties.0.is_empty() => {
                Err(source.error_at(span, "there is no property here"))
            }
            Ok(properties) => Ok(Some(properties)),
            Err(error) => Err(source.error_at(span, &format!("{error:#}"))),
        }
    }

    fn from_sample(sample: &Sample, source: &Source) -> Result<Self> {
        let document = match sample {
            Sample::Inline(document) => document.clone(),
            Sample::File(path) => {
                let path = source.folder().join(path);
                serde_json::from_str(&read_text(&path)?)
                    .with_context(|| format!("{} is not a JSON object", path.display()))?
            }
        };
        Ok(Self::like(&Value::Object(document)))
    }

    fn like(document: &Value) -> Self {
        let leaves = leaves(document).into_iter().filter(|leaf| !leaf.value.is_null());
        Self(leaves.map(|leaf| Property::new(&leaf.parts, Kind::like(leaf.value))).collect())
    }

    fn from_types(types: &Value) -> Result<Self> {
        let typed = |leaf: crate::patch::Leaf| {
            let kind = Kind::named(leaf.value).with_context(|| {
                format!(
                    "`{}` has the type {}; expected text, integer, integer LOW..HIGH, number, boolean, uuid, time, array, or a list of values",
                    leaf.parts.join("."),
                    leaf.value
                )
            })?;
            Ok(Property::new(&leaf.parts, kind))
        };
        leaves(types).into_iter().map(typed).collect::<Result<_>>().map(Self)
    }

    /// A device's status, in which no two leaves share a name.
    pub fn device() -> Self {
        Self::like(&json!({
            "fanMode": "auto", "speedPercent": 0, "label": "hall",
            "thermostat": {"localTemp": 0.5, "setpoint": 0.5, "mode": "heat"},
            "battery": {"level": 0, "health": "good"},
            "network": {"wifi": {"ssid": "home", "rssi": 0}, "gateway": "hub"},
            "firmware": "v",
        }))
        .with_any_length()
    }

    /// Names that trip up paths, collations and prefix tests.
    pub(super) fn awkward() -> Self {
        Self::like(&json!({
            "温度": 0.5, "风扇": {"模式": "自动", "转速": 0}, "fan-speed": 0, "last seen": "at",
            "fan": "on", "fanMode": "auto", "FanMode": "AUTO", "tags": ["tag"],
            "zone": {"floor": {"room": {"lamp": {"level": 0}}}}, "value": 0,
        }))
        .with_any_length()
    }

    fn with_any_length(mut self) -> Self {
        for property in &mut self.0 {
            if let Kind::Text(sample) = &mut property.kind {
                // Room for the number, which would otherwise overwrite the word.
                sample.push_str("        ");
            }
        }
        self
    }

    /// A key for a first write: flat if there is one, and with values that are never falsy.
    pub fn plainest(&self) -> &Property {
        let rank = |property: &&Property| {
            (property.path.len(), !matches!(property.kind, Kind::Text(_) | Kind::Integer(_)))
        };
        self.0.iter().min_by_key(rank).unwrap_or(&self.0[0])
    }
}

impl Property {
    pub(super) fn new(path: &[impl AsRef<str>], kind: Kind) -> Self {
        Self { path: path.iter().map(|part| part.as_ref().to_owned()).collect(), kind }
    }

    /// A property that holds whole numbers.
    pub fn counting(path: &[impl AsRef<str>]) -> Self {
        Self::new(path, Kind::Integer(None))
    }
}

impl Kind {
    fn like(sample: &Value) -> Self {
        match sample {
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.is_f64() => Self::Number,
            Value::Number(_) | Value::Null => Self::Integer(None),
            Value::String(text) if text.len() == 36 && text.parse::<uuid::Uuid>().is_ok() => Self::Uuid,
            Value::String(text) if text.ends_with('Z') && text.parse::<jiff::Timestamp>().is_ok() => {
                Self::Time(text.split_once('.').map_or(0, |(_, fraction)| fraction.len() - 1))
            }
            Value::String(text) => Self::Text(text.clone()),
            Value::Array(items) => {
                Self::Array(Box::new(items.first().map_or(Self::Integer(None), Self::like)))
            }
            Value::Object(_) => Self::OneOf(vec![sample.clone()]),
        }
    }

    fn named(name: &Value) -> Option<Self> {
        if let Some(allowed) = name.as_array() {
            return (!allowed.is_empty()).then(|| Self::OneOf(allowed.clone()));
        }
        Some(match name.as_str()? {
            "text" | "string" => Self::Text(String::new()),
            "integer" => Self::Integer(None),
            "number" => Self::Number,
            "boolean" => Self::Boolean,
            "uuid" => Self::Uuid,
            "time" => Self::Time(6),
            "array" => Self::Array(Box::new(Self::Integer(None))),
            ranged => {
                let (low, high) = ranged.strip_prefix("integer ")?.split_once("..")?;
                Self::Integer(Some(
                    Some(low.trim().parse().ok()?..=high.trim().parse().ok()?)
                        .filter(|range| !range.is_empty())?,
                ))
            }
        })
    }
}
