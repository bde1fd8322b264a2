//! `lostwrite init`.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{ErrorKind, Write as _};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use itertools::Itertools;

use super::output::print;
use super::schema::Kind;
use crate::support::exit::Exit;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    pub origin: Option<super::init_from::Origin>,
    /// What to test [default: a starter for each]
    kind: Option<Starter>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Starter {
    /// SQL on a JSON document
    #[value(alias = "json")]
    Sql,
    /// SQL on plain columns
    Columns,
    /// MongoDB commands
    Mongodb,
    /// Requests with your own properties
    Workload,
    /// An HTTP service
    Http,
    /// Any requests of a service, judged by what they do one at a time
    Actions,
    /// A program in any language
    #[value(alias = "exec")]
    Program,
    /// Rust code, from a test
    Rust,
    /// A nightly suite
    Suite,
}

macro_rules! starter {
    ($name:literal) => {
        ($name, include_str!(concat!("../../examples/starters/", $name)).to_owned())
    };
}

type Files = Vec<(&'static str, String)>;

impl Starter {
    fn files(self) -> Result<Files> {
        let guard = |file| with_schema(file, Kind::Guard);
        Ok(match self {
            Self::Sql => guard(starter!("json.toml"))?,
            Self::Columns => guard(starter!("columns.toml"))?,
            Self::Mongodb => guard(starter!("mongodb.toml"))?,
            Self::Workload => with_schema(starter!("workload.toml"), Kind::Workload)?,
            Self::Http => [guard(starter!("http.toml"))?, vec![starter!("http_service.py")]].concat(),
            Self::Actions => {
                [guard(starter!("actions.toml"))?, vec![starter!("actions_service.py")]].concat()
            }
            Self::Program => vec![starter!("adapter.py"), starter!("actions_adapter.py")],
            Self::Rust => vec![
                ("rust-client/Cargo.toml", manifest()),
                ("rust-client/tests/client.rs", starter!("client.rs").1),
            ],
            Self::Suite => [with_schema(starter!("suite.toml"), Kind::Suite)?, Self::Sql.files()?].concat(),
        })
    }

    fn command(self) -> &'static str {
        match self {
            Self::Sql => "lostwrite run --guard json.toml",
            Self::Columns => "lostwrite run --guard columns.toml",
            Self::Mongodb => "lostwrite run --guard mongodb.toml",
            Self::Workload => "lostwrite run --guard per-key-timestamp --workload workload.toml",
            Self::Http => "lostwrite run --guard http.toml",
            Self::Actions => "lostwrite run --guard actions.toml",
            Self::Program => "lostwrite run --exec 'python3 adapter.py devices.db'",
            Self::Rust => "cargo test --manifest-path rust-client/Cargo.toml",
            Self::Suite => "lostwrite run suite.toml",
        }
    }
}

fn with_schema((name, text): (&'static str, String), kind: Kind) -> Result<Files> {
    let schema = kind.file_name();
    Ok(vec![(name, format!("#:schema ./{schema}\n\n{text}")), (schema, kind.schema()?)])
}

fn manifest() -> String {
    let source = toml::Value::from(env!("CARGO_MANIFEST_DIR"));
    format!(
        r#"[package]
name = "rust-client"
edition = "2024"

[dev-dependencies]
# The source that this lostwrite was built from.
lostwrite = {{ path = {source} }}
tokio = {{ version = "1", features = ["macros", "rt"] }}

[workspace]
"#
    )
}

pub fn run(args: &Args) -> Result<Exit> {
    let starters = if args.kind.is_some() { args.kind.as_slice() } else { Starter::value_variants() };
    let files: Vec<Files> = starters.iter().map(|starter| starter.files()).try_collect()?;
    let (mut text, mut kept) = (String::new(), Vec::new());
    for (name, content) in files.iter().flatten().unique_by(|(name, _)| name) {
        match write_new(Path::new(name), content).with_context(|| format!("cannot write {name}"))? {
            true => writeln!(text, "wrote {name}")?,
            false => kept.push(*name),
        }
    }
    let taken = kept.join(", ");
    ensure!(!text.is_empty(), "these are already here, and lostwrite overwrites nothing: {taken}");
    for name in kept {
        writeln!(text, "kept  {name}, which was already here")?;
    }
    text += "\nRun it as it is, and then make it yours:\n";
    for starter in starters {
        let about = starter.to_possible_value().and_then(|value| value.get_help().cloned());
        writeln!(text, "\n  # {}\n  {}", about.unwrap_or_default(), starter.command())?;
    }
    print(&text).map(|()| Exit::Success)
}

/// Says whether the file was new.
fn write_new(path: &Path, content: &str) -> std::io::Result<bool> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(content.as_bytes()).map(|()| true),
    }
}
