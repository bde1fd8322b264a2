//! `lostwrite prune`: delete old runs, and nothing else.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::output::print;
use crate::report::words::{count, printable};
use crate::results::prune::expired;
use crate::results::store::REPORTS;
use crate::support::exit::Exit;

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("retention").required(true).multiple(true)))]
pub struct Args {
    /// The folder that holds the runs
    #[arg(default_value = REPORTS, value_name = "DIR")]
    reports: PathBuf,
    /// Keep this many of the newest finished runs
    #[arg(long, group = "retention", value_name = "N")]
    keep: Option<usize>,
    /// Delete only runs that are older than this, such as 30d
    #[arg(long, group = "retention", value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// Say what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let verb = if args.dry_run { "would delete" } else { "deleted" };
    let mut deleted = 0;
    for folder in expired(&args.reports, args.keep.unwrap_or(0), args.older_than.unwrap_or_default())? {
        let name = printable(&folder.path().to_string_lossy());
        if !args.dry_run {
            folder.delete()?;
        }
        print(&format!("{verb} {name}\n"))?;
        deleted += 1;
    }
    print(&format!("{verb} {}\n", count(deleted, "folder")))?;
    Ok(Exit::Success)
}
