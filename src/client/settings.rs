//! The settings that every target has: what it can be sent, and what a caller does about conflicts and silence.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{IdKind, ReadBack};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Writes {
    /// A request carries some properties, and leaves the others as they are.
    Partial,
    /// Every request carries every property, as a webhook's snapshot does.
    Whole,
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

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0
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

/// The one declaration of each setting: its name, its type as people write it, its type in `Settings`, and its default.
/// It hands the list to the macro `$then`. The comments become part of the guard file's JSON Schema.
macro_rules! each_setting {
    ($then:ident! { $($rest:tt)* }) => {
        $then! {
            [
                /// Which of two writes to one key must win. By default `timestamp`, unless the guard never uses `ts`.
                order: $crate::history::Order => Option<$crate::history::Order> = None,
                /// Whether a request carries some properties, or always all of them.
                writes: $crate::client::Writes => Writes = Writes::Partial,
                /// The unit of `ts`. Generated timestamps are exact in it.
                time_unit: TimeUnit => TimeUnit = TimeUnit::Microseconds,
                /// The type of `id`.
                id: IdKind => IdKind = IdKind::Text,
                /// Whether `null` in a patch deletes its key. By default it does, unless the guard uses `new`.
                deletes: bool => Option<bool> = None,
                /// What the caller does about a conflict. By default it retries if `attempts` is set, and reports if not.
                on_conflict: OnConflict => Option<OnConflict> = None,
                /// How often to try a write in all.
                attempts: Attempts => Option<Attempts> = None,
                /// The wait before the first retry. It doubles each time, up to 64 times itself.
                backoff: Span => Duration = Duration::ZERO,
                /// Wait a random part of the backoff.
                jitter: bool => bool = false,
                /// Also retry when the outcome is unknown.
                retry_unknown: bool => bool = false,
                /// How long one attempt may take.
                timeout: Span => Duration = Duration::from_secs(10),
                /// How long after its acknowledgement a write may take to be stored.
                settle: Span => Duration = Duration::ZERO,
                /// The session's isolation level on MySQL and PostgreSQL.
                isolation: Isolation => Option<Isolation> = None,
                /// Whether `matched` on MySQL counts the rows found, or only those changed.
                found_rows: bool => bool = true,
            ]
            $($rest)*
        }
    };
}
pub(crate) use each_setting;

macro_rules! define_settings {
    ([$($(#[$doc:meta])* $name:ident: $written:ty => $held:ty = $default:expr,)*]) => {
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($(#[$doc])* pub $name: $held,)*
            /// What is learnt about the target, which nobody sets.
            pub read_back: Arc<ReadBack>,
        }

        impl Default for Settings {
            fn default() -> Self { Self { $($name: $default,)* read_back: Arc::default() } }
        }

        impl Settings {
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// Takes the settings among `params`, and leaves the rest alone.
            pub fn apply(&mut self, params: &Params) -> Result<()> {
                $(if let Some(value) = params.get(stringify!($name)) {
                    self.$name = parse::<$written>(stringify!($name), value)?.into();
                })*
                Ok(())
            }
        }
    };
}
each_setting!(define_settings! {});

fn parse<T: DeserializeOwned>(name: &str, value: &Value) -> Result<T> {
    // A bare 0 needs no unit.
    let as_time =
        |error| if *value == 0 { T::deserialize(Value::from("0s")).or(Err(error)) } else { Err(error) };
    T::deserialize(value).or_else(as_time).with_context(|| format!("cannot set `{name}` to {value}"))
}

impl Settings {
    pub fn on_conflict(&self) -> OnConflict {
        let usual = if self.attempts.is_some() { OnConflict::Retry } else { OnConflict::Report };
        self.on_conflict.unwrap_or(usual)
    }

    /// Whether another attempt may follow this many.
    pub fn allows_another(&self, made: u32) -> bool {
        match self.attempts {
            Some(Attempts::AtMost(limit)) => made < limit,
            Some(Attempts::Unlimited) | None => true,
        }
    }
}

/// The finest timestamps that a guard can store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
pub enum TimeUnit {
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "ms")]
    Milliseconds,
    #[default]
    #[serde(rename = "us")]
    Microseconds,
}

impl TimeUnit {
    pub fn micros(self) -> i64 {
        match self {
            Self::Seconds => 1_000_000,
            Self::Milliseconds => 1_000,
            Self::Microseconds => 1,
        }
    }
}
