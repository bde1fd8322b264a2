//! Where a command's results go.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::report;
use crate::results::store::{RunFolder, SUMMARY, write_file};
use crate::results::summary::Summary;
use crate::support::exit::Exit;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct OutputArgs {
    /// Write the summary and the reports to this folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the summary as JSON, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
}

/// Saves the summary and its views if there is a folder, prints it, and returns its exit code.
pub fn publish(summary: &Summary, folder: Option<&RunFolder>, json: bool) -> Result<Exit> {
    let folder = folder.map(RunFolder::path);
    if let Some(folder) = folder {
        save(summary, folder)?;
    }
    show(summary, folder, json)
}

pub fn save(summary: &Summary, folder: &Path) -> Result<()> {
    write_file(&folder.join(SUMMARY), &to_json(summary)?)?;
    save_views(summary, folder)
}

pub fn save_views(summary: &Summary, folder: &Path) -> Result<()> {
    write_file(&folder.join("report.html"), &report::html::run(summary)?)?;
    write_file(&folder.join("junit.xml"), &report::junit::run(summary)?)?;
    write_file(&folder.join("summary.md"), &report::markdown::run(summary))
}

pub fn show(summary: &Summary, folder: Option<&Path>, json: bool) -> Result<Exit> {
    print(&if json { to_json(summary)? } else { report::terminal::run(summary, folder) })?;
    Ok(summary.exit())
}

pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)? + "\n")
}

/// Writes to standard output, in colour only on a terminal.
pub fn print(text: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).context("cannot write to standard output")
}
