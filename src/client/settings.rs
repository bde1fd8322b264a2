//! The settings that every target has: what it can be sent, and what a caller does about conflicts and silence.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::IdKind;
use crate::workload::TimeUnit;

/// Settings and a guard's own parameters, by name, as the command line or a suite gives them.
pub type Params = BTreeMap<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnConflict {
    /// Tell the caller, and go on to the next write.
    Report,
    /// Tell the caller, who then sends no more writes to that document.
    Stop,
    /// Start again from the first step.
    Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Attempts {
    AtMost(u32),
    Unlimited,
}

impl TryFrom<Value> for Attempts {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_u64().map(u32::try_from) {
            Some(Ok(count @ 1..)) => Ok(Self::AtMost(count)),
            _ if value == "unlimited" => Ok(Self::Unlimited),
            _ => Err(format!("expected a count from 1, or \"unlimited\", but found {value}")),
        }
    }
}

impl JsonSchema for Attempts {
    fn schema_name() -> Cow<'static, str> {
        "Attempts".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "integer", "minimum": 1}, {"const": "unlimited"}]})
    }
}

/// A length of time, such as `250ms` or `2s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Span(pub Duration);

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(366 * 86_400);
        match humantime::parse_duration(text) {
            Ok(duration) if duration <= LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("`{text}` is longer than a year")),
            Err(error) => Err(format!("`{text}` is not a time such as 250ms or 30s: {error}")),
        }
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Isolation {
    #[serde(rename = "read uncommitted", alias = "read-uncommitted")]
    ReadUncommitted,
    #[serde(rename = "read committed", alias = "read-committed")]
    ReadCommitted,
    #[serde(rename = "repeatable read", alias = "repeatable-read")]
    RepeatableRead,
    #[serde(rename = "serializable")]
    Serializable,
}

impl Isolation {
    pub fn sql(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "READ UNCOMMITTED",
            Self::ReadCommitted => "READ COMMITTED",
            Self::RepeatableRead => "REPEATABLE READ",
            Self::Serializable => "SERIALIZABLE",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Where it is not set, giving `attempts` means `retry`.
    pub on_conflict: Option<OnConflict>,
    pub attempts: Option<Attempts>,
    /// The wait before the first retry. It doubles each time, up to 64 times itself.
    pub backoff: Duration,
    pub jitter: bool,
    pub retry_unknown: bool,
    pub timeout: Duration,
    pub settle: Duration,
    pub isolation: Option<Isolation>,
    pub found_rows: bool,
    pub time_unit: TimeUnit,
    pub id: IdKind,
    pub deletes: Option<bool>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            on_conflict: None,
            attempts: None,
            backoff: Duration::ZERO,
            jitter: false,
            retry_unknown: false,
            timeout: Duration::from_secs(10),
            settle: Duration::ZERO,
            isolation: None,
            found_rows: true,
            time_unit: TimeUnit::default(),
            id: IdKind::default(),
            deletes: None,
        }
    }
}

impl Settings {
    pub const NAMES: [&str; 12] = [
        "on_conflict",
        "attempts",
        "backoff",
        "jitter",
        "retry_unknown",
        "timeout",
        "settle",
        "isolation",
        "found_rows",
        "time_unit",
        "id",
        "deletes",
    ];

    /// Takes the settings among `params`, and leaves the rest alone.
    pub fn apply(&mut self, params: &Params) -> Result<()> {
        for (name, value) in params {
            self.set(name, value).with_context(|| format!("cannot set `{name}` to {value}"))?;
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &Value) -> serde_json::Result<()> {
        // A bare 0 needs no unit.
        let span =
            || if *value == 0 { Ok(Duration::ZERO) } else { Span::deserialize(value).map(|span| span.0) };
        match name {
            "on_conflict" => self.on_conflict = Some(Deserialize::deserialize(value)?),
            "attempts" => self.attempts = Some(Deserialize::deserialize(value)?),
            "backoff" => self.backoff = span()?,
            "jitter" => self.jitter = Deserialize::deserialize(value)?,
            "retry_unknown" => self.retry_unknown = Deserialize::deserialize(value)?,
            "timeout" => self.timeout = span()?,
            "settle" => self.settle = span()?,
            "isolation" => self.isolation = Some(Deserialize::deserialize(value)?),
            "found_rows" => self.found_rows = Deserialize::deserialize(value)?,
            "time_unit" => self.time_unit = Deserialize::deserialize(value)?,
            "id" => self.id = Deserialize::deserialize(value)?,
            "deletes" => self.deletes = Some(Deserialize::deserialize(value)?),
            _ => {}
        }
        Ok(())
    }

    pub fn on_conflict(&self) -> OnConflict {
        self.on_conflict.unwrap_or(if self.attempts.is_some() {
            OnConflict::Retry
        } else {
            OnConflict::Report
        })
    }

    /// Whether another attempt may follow this many.
    pub fn allows_another(&self, made: u32) -> bool {
        match self.attempts {
            Some(Attempts::AtMost(limit)) => made < limit,
            Some(Attempts::Unlimited) | None => true,
        }
    }
}
