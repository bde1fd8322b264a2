//! `lostwrite list`.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::output::{print, to_json};
use crate::guard::Guard;
use crate::suite::file::Suite;
use crate::support::exit::Exit;
use crate::support::source::{FileKind, Source};
use crate::workload::Workload;

#[derive(clap::Args)]
pub struct Args {
    /// Print this built-in guard, workload or suite, to read or to copy
    name: Option<String>,
    /// Print the list as JSON
    #[arg(long, conflicts_with = "name")]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    if let Some(name) = &args.name {
        let open = |kind| Source::open(kind, name, Path::new(""));
        let source = open(FileKind::Suite).or_else(|_| open(FileKind::Workload));
        print(&source.or_else(|_| open(FileKind::Guard))?.text)?;
        return Ok(Exit::Success);
    }
    let guards = Guard::built_in()?.into_iter().map(|guard| {
        json!({"name": guard.name(), "description": guard.description(), "model": guard.model(), "databases": guard.dialects(), "params": guard.params()})
    });
    let workloads = Workload::built_in()?.into_iter();
    let workloads = workloads.map(|workload| json!({"name": workload.name, "description": workload.description, "model": workload.model}));
    let suites = FileKind::Suite.built_in_names().into_iter();
    let suites =
        suites.map(|name| Ok(json!({"name": name, "description": Suite::open(&name)?.top().1.description})));
    let faults = crate::fault::BUILT_IN
        .map(|(name, _, description)| json!({"name": name, "description": description}));
    let all = json!({"guards": guards.collect_vec(), "workloads": workloads.collect_vec(), "suites": suites.collect::<Result<Vec<_>>>()?, "faults": faults});
    print(&if args.json { to_json(&all)? } else { listing(&all)? })?;
    Ok(Exit::Success)
}

fn listing(all: &serde_json::Value) -> Result<String> {
    let bold = anstyle::Style::new().bold();
    let mut text = String::new();
    for (heading, entries) in all.as_object().into_iter().flatten() {
        writeln!(text, "{bold}{heading}{bold:#}")?;
        for entry in entries.as_array().into_iter().flatten() {
            let field = |name: &str| entry[name].as_str().unwrap_or_default();
            writeln!(text, "  {:22} {}", field("name"), field("description"))?;
            for (name, values) in entry["params"].as_object().into_iter().flatten() {
                writeln!(text, "  {:22}   --param {name}: {values}", "")?;
            }
        }
        text.push('\n');
    }
    Ok(text + "`lostwrite list NAME` prints the file.\n")
}
