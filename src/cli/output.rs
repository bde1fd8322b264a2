//! Where a command's results go.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;

use crate::report;
use crate::report::files::{masked, save};
use crate::results::store::RunFolder;
use crate::results::summary::Summary;
use crate::support::exit::Exit;
use crate::support::secret::{mask, mask_json};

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

pub fn show(summary: &Summary, folder: Option<&Path>, json: bool) -> Result<Exit> {
    let shown = &*masked(summary)?;
    print(&if json { to_json(shown)? } else { report::terminal::run(shown, folder) })?;
    Ok(summary.exit())
}

pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)? + "\n")
}

/// Writes to standard output, without secrets, and in colour only on a terminal.
pub fn print(text: &str) -> Result<()> {
    let text = if text.starts_with("{\"") { mask_json(text) } else { mask(text) };
    let mut out = anstream::stdout().lock();
    let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush()) else { return Ok(()) };
    match error.raw_os_error().map(Errno::from_raw) {
        // The reader has left, as `head` does, or the terminal has closed. The verdict stands.
        Some(Errno::EPIPE | Errno::EIO) => Ok(()),
        _ => Err(error).context("cannot write to standard output"),
    }
}

/// Only line breaks stay.
pub fn without_controls(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// Writes a line to standard error, without secrets. If that is closed, the run goes on.
pub fn tell(line: &str) {
    anstream::stderr().write_all(format!("{}\n", mask(line)).as_bytes()).ok();
}
