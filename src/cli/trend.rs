//! `lostwrite trend`: each cell, run after run.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;

use super::output::print;
use crate::report::{html, terminal};
use crate::results::store::{REPORTS, write_file};
use crate::results::trend::Trend;
use crate::support::exit::Exit;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder that holds the runs, and gets trend.html
    #[arg(default_value = REPORTS, value_name = "DIR")]
    reports: PathBuf,
    /// How many of the newest runs get a column. All of them count towards when a cell first failed
    #[arg(long, default_value = "30", value_name = "N")]
    last: NonZeroUsize,
}

pub fn run(args: Args) -> Result<Exit> {
    let trend = Trend::read(&args.reports)?;
    let page = args.reports.join("trend.html");
    write_file(&page, &html::trend(&trend, args.last.get())?)?;
    print(&terminal::trend(&trend, &page))?;
    Ok(Exit::Success)
}
