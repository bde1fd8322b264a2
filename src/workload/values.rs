//! The values that writes carry.

use std::sync::LazyLock;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::properties::{Kind, Property};
use crate::support::spelling::is_spelling_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Values {
    /// No value is written twice, where the type has enough.
    Unique,
    /// Zero, false, empty text, arrays, quotes, repeats and changes of type.
    Awkward,
}

/// Each group holds values that some service takes for the same, or for nothing.
static AWKWARD: LazyLock<Vec<Vec<Value>>> = LazyLock::new(|| {
    let groups = json!([
        [0, false],
        [0, "", "0", false],
        [1, true],
        [1, "1", true, "true"],
        [[], [1, 2, 3], [3]],
        [[{"id": 1}, {"id": 2, "on": false}], [{"id": 2, "off": null}], [{"id": 1, "on": true}]],
        [[1, 2], [2, 1], [2, 2, 1]],
        [[[1], null, "x"], "[1,2]", [1, 2], (0..130).collect::<Vec<_>>()],
        ["$5.00", "$properties", "100%", "a?b:c"],
        ["it's", "say \"hi\"", "back\\slash", "<b>&amp;"],
        ["自动", "手动", "née", "nee"],
        ["🌡️", "🔥", "two\nlines"],
        ["on", "ON"],
        ["on", "on ", " on"],
        ["null", "{}", "{\"a\":1}"],
        ["007", 7, "1e3", "2020-02-02T02:02:02.000+02:00"],
        [-1, 0, -0.25, 24.7],
        [24.701, 24.702, 0.00012345],
        [4_294_967_297_i64, 1, 16_777_217, 16_777_216],
        ["long ".repeat(220) + "a", "long ".repeat(220) + "b", ""],
    ]);
    serde_json::from_value(groups).unwrap_or_default()
});

pub fn awkward_groups() -> &'static [Vec<Value>] {
    &AWKWARD
}

impl Property {
    /// The `n`th value of this property's type. Different `n` differ, as far as the type allows.
    pub fn value(&self, n: u32) -> Value {
        // A list of allowed values may name the default more than once.
        let tries = if let Kind::OneOf(allowed) = &self.kind { allowed.len().max(2) as u32 } else { 2 };
        let values = (n..n + tries).map(|n| self.kind.value(n));
        values.find_or_last(|value| !self.is_default(value)).unwrap_or_default()
    }

    pub fn is_default(&self, value: &Value) -> bool {
        !self.default.is_null() && is_spelling_of(value, &self.default)
    }

    /// What a fresh document holds here, or `null`.
    pub fn default(&self) -> &Value {
        &self.default
    }

    /// Takes its default from this document, if that has one.
    pub fn with_default(self, defaults: &Value) -> Self {
        match crate::support::patch::at(defaults, &self.path) {
            Value::Null => self,
            default => Self { default: default.clone(), ..self },
        }
    }

    pub fn has_other_value(&self) -> bool {
        !self.is_default(&self.value(0))
    }

    /// A few values for one document to draw from, so that they repeat. A user's own property keeps
    /// its type and size, and gets its type's empty value.
    pub fn awkward_values(&self, is_users_own: bool, n: u32, group: usize) -> Vec<Value> {
        let sendable = |value: &Value| !self.is_default(value);
        if !is_users_own {
            return AWKWARD[group % AWKWARD.len()].iter().filter(|value| sendable(value)).cloned().collect();
        }
        let odd = match &self.kind {
            Kind::Text(sample) if !sample.contains('@') => {
                vec![json!(""), json!(["'", "\"", "$", "0"][group % 4])]
            }
            Kind::Integer(None) | Kind::Number | Kind::Decimal { as_text: false, .. } => vec![json!(0)],
            Kind::Integer(Some(range)) => vec![json!(range.start()), json!(range.end())],
            Kind::Array(_) => vec![json!([])],
            _ => Vec::new(),
        };
        [self.value(n), self.value(n + 1)].into_iter().chain(odd).filter(sendable).collect()
    }
}

impl Kind {
    /// False only for one that was edited by hand in a saved file.
    pub(super) fn has_values(&self) -> bool {
        match self {
            Self::Integer(Some(range)) => !range.is_empty(),
            Self::Decimal { precision, scale, .. } => scale <= precision,
            Self::Time(digits) => u16::try_from(*digits).is_ok(),
            Self::Array(item) => item.has_values(),
            Self::OneOf(allowed) => !allowed.is_empty(),
            Self::Text(_) | Self::Integer(None) | Self::Number | Self::Boolean | Self::Uuid | Self::Date => {
                true
            }
        }
    }

    fn value(&self, n: u32) -> Value {
        match self {
            Self::Text(sample) if sample.is_empty() => json!(format!("v{n}")),
            Self::Text(sample) if sample.contains('@') => json!(format!("{n}{sample}")),
            Self::Text(sample) => {
                // No longer than the sample, which is all that is known to fit.
                let number = n.to_string();
                let start: String =
                    sample.chars().take(sample.chars().count().saturating_sub(number.len())).collect();
                json!(start.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ').to_owned() + &number)
            }
            Self::Integer(None) => json!(n),
            Self::Integer(Some(range)) => {
                let (start, end) = (i128::from(*range.start()), i128::from(*range.end()));
                json!((start + i128::from(n) % (end - start + 1)) as i64)
            }
            // Halves are exact in every floating-point and decimal column.
            Self::Number => json!(f64::from(n) + 0.5),
            Self::Decimal { precision, scale, as_text } => {
                // 1.01, 2.02 and so on, wrapping round. Few enough digits for a double to hold them all.
                let (whole, decimals) = ((precision - scale).min(9), (*scale).min(6));
                let step = if decimals == 0 { 1 } else { 10_u64.pow(decimals) + 1 };
                let units = u64::from(n) * step % 10_u64.pow(whole + decimals);
                match units as f64 / 10_f64.powi(decimals as i32) {
                    number if *as_text => json!(format!("{number:.*}", decimals as usize)),
                    _ if decimals == 0 => json!(units),
                    number => json!(number),
                }
            }
            Self::Boolean => json!(n % 2 == 1),
            Self::Uuid => {
                json!(uuid::Builder::from_random_bytes(u128::from(n).to_be_bytes()).into_uuid().to_string())
            }
            Self::Time(digits) => {
                let time = jiff::Timestamp::from_second(1_700_000_000 + i64::from(n)).unwrap_or_default();
                json!(format!("{time:.digits$}"))
            }
            Self::Date => {
                let day = jiff::Timestamp::from_second(1_000_000_000 + i64::from(n % 8000) * 86_400);
                json!(day.unwrap_or_default().strftime("%F").to_string())
            }
            Self::Array(item) => json!([item.value(n)]),
            Self::OneOf(allowed) => allowed[n as usize % allowed.len()].clone(),
        }
    }
}
