//! The keys that writes carry, and the type of each.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toml::Spanned;

use crate::support::patch::{Leaf, leaves, nest, place};
use crate::support::source::{Source, read_small_text};

pub(super) const MOST_PROPERTIES: usize = 10_000;
const DEEPEST_PROPERTY: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Property {
    pub path: Vec<String>,
    pub(super) kind: Kind,
    /// What a fresh document holds here. No write carries it, so it can stand for absence.
    #[serde(default)]
    pub(super) default: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    /// Text like this sample, or of any length if it is empty.
    Text(String),
    Integer(Option<RangeInclusive<i64>>),
    Number,
    /// A number with so many digits, of which `scale` follow the point.
    Decimal {
        precision: u32,
        scale: u32,
        as_text: bool,
    },
    Boolean,
    Uuid,
    /// ISO text with this many digits after the second.
    Time(usize),
    Date,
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

impl Sample {
    /// Opens the JSON file that `owner` names.
    pub fn open(path: &str, owner: &Source) -> Result<Source> {
        let text = read_small_text(&owner.folder().join(path))?;
        Ok(Source { name: "sample".to_owned(), text, path: None })
    }

    /// Replaces a path by the document in that file, and returns the file.
    pub fn take_in(
        sample: Option<&mut Spanned<Self>>,
        owner: &Source,
        open: impl FnOnce(&str, &Source) -> Result<Source>,
    ) -> Result<Option<Source>> {
        let Some(sample) = sample else { return Ok(None) };
        let Self::File(path) = sample.get_ref() else { return Ok(None) };
        let here = |error: anyhow::Error| owner.error_at(sample.span(), &format!("{error:#}"));
        let file = open(path, owner).map_err(here)?;
        let document =
            serde_json::from_str(&file.text).with_context(|| format!("{path} is not a JSON object"));
        *sample.get_mut() = Self::Inline(document.map_err(here)?);
        Ok(Some(file))
    }

    fn properties(&self) -> Properties {
        match self {
            Self::Inline(document) => Properties::like(&document.clone().into()),
            Self::File(_) => Properties(Vec::new()),
        }
    }
}

/// For each name: `text`, `integer`, `integer 0..100`, `number`, `decimal(8,2)`, `boolean`, `uuid`, `time`, `date`, `array`,
/// or an array of one of these, such as `text[]`; a list of the allowed values; or a table of nested properties.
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
        let Some(span) = typed.map(Spanned::span).or(sample.map(Spanned::span)) else { return Ok(None) };
        let all = Self::of(sample.map(Spanned::get_ref), typed.map(Spanned::get_ref));
        all.map(Some).map_err(|error| source.error_at(span, &format!("{error:#}")))
    }

    fn of(sample: Option<&Sample>, typed: Option<&PropertiesSection>) -> Result<Self> {
        let mut all = sample.map_or(Vec::new(), |sample| sample.properties().0);
        let types = Value::Object(typed.map(|typed| typed.0.clone()).unwrap_or_default());
        let own: Vec<_> = leaves(&types).into_iter().map(Property::typed).collect::<Result<_>>()?;
        // One with a type replaces those of the sample that are at, in or around it.
        let meet = |a: &Property, b: &Property| a.path.starts_with(&b.path) || b.path.starts_with(&a.path);
        all.retain(|sampled| !own.iter().any(|own| meet(own, sampled)));
        all.extend(own);
        let all = Self(all);
        all.check().map(|()| all)
    }

    pub fn check(&self) -> Result<()> {
        let all = &self.0;
        if let Some(property) =
            all.iter().find(|property| property.path.is_empty() || !property.kind.has_values())
        {
            bail!("the property `{}` can take no value", property.path.join("."));
        }
        ensure!(!all.is_empty(), "there is no property here");
        ensure!(all.len() <= MOST_PROPERTIES, "there are over {MOST_PROPERTIES} properties");
        let is_shallow = all.iter().all(|property| property.path.len() <= DEEPEST_PROPERTY);
        ensure!(is_shallow, "a property is nested over {DEEPEST_PROPERTY} levels deep");
        Ok(())
    }

    fn like(document: &Value) -> Self {
        let leaves = leaves(document).into_iter().filter(|leaf| !leaf.value.is_null());
        Self(leaves.map(|leaf| Property::new(&leaf.parts, Kind::like(leaf.value))).collect())
    }

    pub fn set_defaults(&mut self, defaults: &Value) -> Result<()> {
        for leaf in leaves(defaults) {
            let name = leaf.parts.join(".");
            let property = self.0.iter_mut().find(|property| property.path == leaf.parts);
            let property =
                property.with_context(|| format!("`{name}` is not in `sample` or [properties]"))?;
            property.default = leaf.value.clone();
            ensure!(property.has_other_value(), "`{name}` has no other value than its default");
        }
        ensure!(!self.0.is_empty(), "`defaults` needs `sample` or [properties]");
        Ok(())
    }

    /// Takes the defaults that `other` has at the same paths.
    pub fn with_defaults_of(mut self, other: Option<&Self>) -> Self {
        for property in &mut self.0 {
            let same = other.and_then(|other| other.0.iter().find(|other| other.path == property.path));
            property.default = same.map(|same| same.default.clone()).unwrap_or_default();
        }
        self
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

    /// Families of names that paths, collations, prefix tests or limits mix up. No path is a prefix of another.
    pub fn awkward() -> Vec<Self> {
        let long = |end: &str| "aVeryLongName".repeat(6) + end;
        let deep = |levels: usize| nest(&vec!["zone"; levels], json!({"left": 0, "right": "on"}));
        let families = [
            json!({"温度": 0.5, "湿度": 0.5, "风扇": {"模式": "自动", "转速": 0}}),
            json!({"fanMode": "auto", "FanMode": "AUTO", "fanmode": "Auto"}),
            json!({"fan": "on", "fanSpeed": 0, "fans": {"front": "off"}}),
            json!({"pump": {"rate": 0}, "pump_rate": 0, "pump-rate": 0, "pumprate": 0, "pump rate": 0}),
            json!({"cafe": "open", "café": "shut"}),
            json!({"ports": {"0": "up", "1": "up", "10": "up", "01": "up"}}),
            json!({"value": 0, "tags": ["tag"], "meta": {"_hidden": 0, "type": "lamp"}}),
            json!({long("One"): 0, long("Two"): 0}),
            json!({"house": deep(3)}),
            json!({"campus": deep(10)}),
        ];
        families.iter().map(|family| Self::like(family).with_any_length()).collect()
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
        Self { path: path.iter().map(|part| part.as_ref().to_owned()).collect(), kind, default: Value::Null }
    }

    fn typed(Leaf { parts, value }: Leaf) -> Result<Self> {
        let Some(kind) = Kind::named(value) else {
            bail!(
                "`{}` has the type {value}; expected text, integer, integer LOW..HIGH, number, decimal(P,S), boolean, uuid, time, date, array, TYPE[], or a list of values",
                parts.join(".")
            );
        };
        Ok(Self::new(&parts, kind))
    }

    /// A property that holds whole numbers.
    pub fn counting(path: &[impl AsRef<str>]) -> Self {
        Self::new(path, Kind::Integer(None))
    }
}

/// The patch that gives each of these properties a value.
pub fn patch_of<'a>(
    keys: impl IntoIterator<Item = &'a Property>,
    value: impl Fn(&Property) -> Value,
) -> Value {
    let mut patch = json!({});
    keys.into_iter().for_each(|property| *place(&mut patch, &property.path) = value(property));
    patch
}

impl Kind {
    fn like(sample: &Value) -> Self {
        match sample {
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.is_f64() => Self::Number,
            Value::Number(_) | Value::Null => Self::Integer(None),
            Value::String(text) if text.len() == 36 && text.parse::<uuid::Uuid>().is_ok() => Self::Uuid,
            Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => {
                let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
                Self::Time(fraction.bytes().take_while(u8::is_ascii_digit).count())
            }
            Value::String(text) if text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok() => {
                Self::Date
            }
            Value::String(text) => Self::like_decimal(text).unwrap_or_else(|| Self::Text(text.clone())),
            Value::Array(items) => {
                Self::Array(Box::new(items.first().map_or(Self::Integer(None), Self::like)))
            }
            Value::Object(_) => Self::OneOf(vec![sample.clone()]),
        }
    }

    /// Text such as "19.99".
    fn like_decimal(text: &str) -> Option<Self> {
        let (whole, decimals) = text.split_once('.')?;
        let digits = |part: &str| {
            (!part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())).then_some(part.len() as u32)
        };
        let scale = digits(decimals)?;
        Some(Self::Decimal { precision: digits(whole)? + scale, scale, as_text: true })
    }

    fn named(name: &Value) -> Option<Self> {
        if let Some(allowed) = name.as_array() {
            return (!allowed.is_empty()).then(|| Self::OneOf(allowed.clone()));
        }
        let name = name.as_str()?;
        if let Some(item) = name.strip_suffix("[]") {
            let is_shallow = name.matches("[]").count() <= DEEPEST_PROPERTY;
            return Some(Self::Array(Box::new(Self::named(&is_shallow.then_some(item)?.into())?)));
        }
        if let Some(digits) = name.strip_prefix("decimal(") {
            let (precision, scale) = digits.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            let decimal = Self::Decimal { precision, scale, as_text: false };
            return (precision > 0 && scale <= precision).then_some(decimal);
        }
        Some(match name {
            "text" | "string" => Self::Text(String::new()),
            "integer" => Self::Integer(None),
            "number" => Self::Number,
            "boolean" => Self::Boolean,
            "uuid" => Self::Uuid,
            "time" => Self::Time(6),
            "date" => Self::Date,
            "array" => Self::Array(Box::new(Self::Integer(None))),
            ranged => {
                let (low, high) = ranged.strip_prefix("integer ")?.split_once("..")?;
                let (low, high) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
                return (low <= high).then_some(Self::Integer(Some(low..=high)));
            }
        })
    }
}
