//! The guard file format. The comments on its fields become its JSON Schema.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use toml::Spanned;

use crate::check::{AnomalyKind, Model};
use crate::client::settings::{Isolation, TimeUnit, each_setting};
use crate::client::{Attempts, IdKind, OnConflict, Settings, Span};
use crate::database::{Database, Dialect};
use crate::support::source::{OneOrMany, TextOrTable};
use crate::workload::{PropertiesSection, Sample};

/// Serde cannot both flatten a struct and refuse unknown keys, so the settings are written in as fields.
macro_rules! define_guard_file {
    ([$($(#[$doc:meta])* $name:ident: $written:ty => $held:ty = $default:expr,)*] $($fields:tt)*) => {
        /// How a service guards its updates.
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct GuardFile { $($fields)* $($(#[$doc])* pub $name: Option<$written>,)* }

        impl GuardFile {
            pub fn put_settings_in(&self, settings: &mut Settings) {
                $(if let Some(value) = self.$name { settings.$name = value.into(); })*
            }
        }
    };
}

each_setting!(define_guard_file! {
    /// The version of this format.
    #[serde(rename = "format")]
    pub _format: Option<u32>,
    /// One line, for `lostwrite list`.
    pub description: Option<String>,
    /// A built-in guard or a file. What this file leaves out comes from there.
    #[schemars(with = "Option<String>")]
    pub extends: Option<Spanned<String>>,
    /// The rules to judge by.
    pub model: Option<Model>,
    /// Where the guard runs. By default, wherever it has a write and a read.
    pub database: Option<OneOrMany<Dialect>>,
    /// Work in the tables that the URL points to, not in a fresh schema.
    pub existing_tables: Option<bool>,
    /// A document like yours, or the path of a JSON file that holds one. Workloads send only its keys.
    #[schemars(with = "Option<Sample>")]
    pub sample: Option<Spanned<Sample>>,
    /// Your properties by name and type. Workloads send only these.
    #[schemars(with = "Option<PropertiesSection>")]
    pub properties: Option<Spanned<PropertiesSection>>,
    /// What a property holds in a fresh document, such as a column's default. It reads as absent, and is never sent.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub defaults: Option<Spanned<Map<String, Value>>>,
    /// Anomalies to count and show, but not to fail on.
    pub allow: Option<Vec<AnomalyKind>>,
    /// The statement that opens a transaction around the write steps.
    pub begin: Option<Code>,
    /// Error codes that mean a conflict, besides deadlocks and serialization failures.
    pub retry_on: Option<Vec<ErrorCode>>,


    /// Values that templates see as `params.NAME`, and that `--param` can set.
    /// A list gives the allowed values, the default first.
    #[serde(default)]
    pub params: BTreeMap<String, Value>,
    /// Pieces that statements take in with `{% include "NAME" %}`.
    #[serde(default)]
    pub templates: BTreeMap<String, Code>,
    /// What all HTTP steps share.
    pub http: Option<HttpSection>,
    /// How to start the HTTP service.
    pub service: Option<ServiceSection>,

    /// Runs once, before any client.
    pub setup: Option<OneOrMany<StepFile>>,
    /// Runs on each new connection.
    pub session: Option<OneOrMany<StepFile>>,
    /// Makes one empty document.
    pub create: Option<OneOrMany<StepFile>>,
    /// The guard itself.
    pub write: Option<OneOrMany<StepFile>>,
    /// In place of `write`: requests by name. They are raced, and judged by what they give one at a time.
    #[serde(default)]
    pub action: BTreeMap<String, OneOrMany<StepFile>>,
    /// Reads one document.
    pub read: Option<OneOrMany<StepFile>>,
    /// Runs at the end for each document that the run made.
    pub cleanup: Option<OneOrMany<StepFile>>,
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSection {
    /// What the steps' paths follow. `--db URL` replaces it. With a service, it is that service's port.
    pub base_url: Option<Code>,
    /// A PEM file with the certificate authorities to trust, in place of the system's.
    #[schemars(with = "Option<String>")]
    pub ca: Option<Spanned<String>>,
    /// Sent with every request. One that uses a name or a cookie which is not set yet is left off.
    #[serde(default)]
    pub headers: BTreeMap<String, Code>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceSection {
    /// A shell command, run in this file's folder with a free port in `$PORT` and an empty folder in `$LOSTWRITE_SCRATCH`.
    pub start: Option<String>,
    /// The port on which the database proxy listens. Without `start`, lostwrite says which URL to give the service, and waits for it.
    pub proxy_port: Option<std::num::NonZeroU16>,
    /// A path that answers 2xx once the service is ready. By default, any answer to `/` will do.
    pub ready: Option<String>,
    /// The servers that the service can use. `--db` picks one, and the first is the default. Its URL is in `$LOSTWRITE_DB_URL`.
    #[serde(default)]
    pub database: OneOrMany<Database>,
    /// How long to wait for the service to be ready.
    pub timeout: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepFile {
    /// SQL, or a MongoDB command as JSON. Every `{{ }}` becomes a bound value.
    pub run: Option<Code>,
    /// The HTTP method. GET by default.
    pub method: Option<Code>,
    /// A path below `base_url`, or a whole URL.
    pub url: Option<Code>,
    /// A header that comes out empty is left off.
    #[serde(default)]
    pub headers: BTreeMap<String, Code>,
    /// JSON, or a form if the Content-Type header says so.
    pub body: Option<Code>,
    /// Skip the step unless this holds.
    pub when: Option<Code>,
    /// Error codes to go on after, with the code in `error`.
    #[serde(default)]
    pub catch: Vec<ErrorCode>,
    /// The outcome is unknown.
    pub unknown_if: Option<Code>,
    /// A conflict: the write had no effect, and the conflict policy decides what follows.
    pub retry_if: Option<Code>,
    /// The write had no effect, and is not tried again.
    pub fail_if: Option<Code>,
    /// Go on, although the HTTP status is not 2xx.
    pub ok_if: Option<Code>,
    /// Names for later expressions and steps.
    #[serde(default, rename = "let")]
    pub lets: BTreeMap<String, Code>,
    /// The counter value that this attempt has read.
    pub saw: Option<Code>,
    /// The guard dismisses the write as stale, and acknowledges it.
    pub reject_if: Option<Code>,
    /// Acknowledge, and skip the remaining steps.
    pub done_if: Option<Code>,
    /// In the last read step: the document's properties, or the counter's value.
    pub document: Option<Code>,
    /// In the last read step: dotted paths that the service adds by itself. A part may be a list position or `*`.
    #[serde(default)]
    pub ignore: Vec<String>,
    /// In the read: expressions over `document` that every read must satisfy.
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub invariant: Option<Spanned<OneOrMany<String>>>,
    /// The same, for a document's last read only.
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub final_invariant: Option<Spanned<OneOrMany<String>>>,
    /// In an action: also race it after these actions, run in turn.
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub given: Option<Spanned<OneOrMany<String>>>,
    /// In an action: a second success is harmless. The default for HTTP DELETE.
    pub repeatable: Option<bool>,
    /// In an action: a part of this step's reply that must fit a serial order too.
    pub reply: Option<Code>,
}

impl StepFile {
    /// A place in the file at which to point to the whole step.
    pub fn span(&self) -> Range<usize> {
        let codes = [&self.run, &self.url, &self.method, &self.body, &self.when, &self.document];
        let conditions = [&self.retry_if, &self.fail_if, &self.reject_if, &self.done_if, &self.saw];
        let mut all = codes.into_iter().chain(conditions).flatten().chain(self.lets.values());
        all.next().map(Code::span).unwrap_or_default()
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "an error code, as a number or as text")]
pub enum ErrorCode {
    Number(i64),
    Text(String),
}

impl ErrorCode {
    pub fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.clone(),
        }
    }
}

/// A template or an expression: one for all databases, or one for each.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Code(Spanned<Variants>);

enum Variants {
    Shared(String),
    Each(Box<PerDatabase>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PerDatabase {
    sql: Option<Spanned<String>>,
    sqlite: Option<Spanned<String>>,
    mysql: Option<Spanned<String>>,
    postgres: Option<Spanned<String>>,
    mongodb: Option<Spanned<String>>,
}

impl Code {
    pub fn shared(text: &str, span: Range<usize>) -> Self {
        Self(Spanned::new(span, Variants::Shared(text.to_owned())))
    }

    pub fn span(&self) -> Range<usize> {
        self.0.span()
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.0.get_ref(), Variants::Shared(_))
    }

    /// The text for one dialect, and its place in the file. Empty text counts as none.
    pub fn pick(&self, dialect: Dialect) -> Option<(&str, Range<usize>)> {
        let picked = match self.0.get_ref() {
            Variants::Shared(text) => (text.as_str(), self.0.span()),
            Variants::Each(each) => {
                let text = match dialect {
                    Dialect::Sqlite => each.sqlite.as_ref().or(each.sql.as_ref()),
                    Dialect::Mysql => each.mysql.as_ref().or(each.sql.as_ref()),
                    Dialect::Postgres => each.postgres.as_ref().or(each.sql.as_ref()),
                    Dialect::Mongodb => each.mongodb.as_ref(),
                    Dialect::Http => None,
                }?;
                (text.get_ref().as_str(), text.span())
            }
        };
        Some(picked).filter(|(text, _)| !text.trim().is_empty())
    }
}

impl<'de> Deserialize<'de> for Variants {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrTable {
            expected: "text in quotes, or a table with text for each database",
            from_text: |text| Ok(Self::Shared(text.to_owned())),
            from_table: Self::Each,
        })
    }
}

impl JsonSchema for Code {
    fn schema_name() -> Cow<'static, str> {
        "Code".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = serde_json::json!({"type": "string"});
        json_schema!({"anyOf": [text, {
            "type": "object",
            "additionalProperties": false,
            "properties": {"sql": text, "sqlite": text, "mysql": text, "postgres": text, "mongodb": text},
        }]})
    }
}
