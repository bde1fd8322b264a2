//! `lostwrite schema`.

use anyhow::Result;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::output::print;
use crate::guard::GuardFile;
use crate::suite::file::SuiteFile;
use crate::support::exit::Exit;
use crate::workload::WorkloadFile;

#[derive(clap::Args)]
pub struct Args {
    /// The kind of file to describe
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Guard,
    Workload,
    Suite,
}

impl Kind {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Guard => "guard.schema.json",
            Self::Workload => "workload.schema.json",
            Self::Suite => "suite.schema.json",
        }
    }

    pub fn schema(self) -> Result<String> {
        let schema = match self {
            Self::Guard => schema_of::<GuardFile>(),
            Self::Workload => schema_of::<WorkloadFile>(),
            Self::Suite => schema_of::<SuiteFile>(),
        };
        Ok(serde_json::to_string_pretty(&schema)? + "\n")
    }
}

pub fn run(args: &Args) -> Result<Exit> {
    print(&args.kind.schema()?).map(|()| Exit::Success)
}

/// Draft 7 is the newest that TOML editors all read.
fn schema_of<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(drop_null_default));
    settings.into_generator().into_root_schema_for::<T>()
}

/// An editor would offer it, and TOML has no null.
fn drop_null_default(schema: &mut Schema) {
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
}
