//! `lostwrite report`: render a saved run again, or merge several.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::output::{OutputArgs, publish, show};
use crate::report::files::save_views;
use crate::results::merge::Merged;
use crate::results::store::{RunFolder, folder_of};
use crate::results::summary::{Shard, Summary};
use crate::support::exit::Exit;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run's folder, which is rendered in place; or several runs, or all the shards of one, to merge
    #[arg(required = true, value_name = "DIR")]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(Args { runs, output }: Args) -> Result<Exit> {
    if let ([run], None) = (runs.as_slice(), &output.out) {
        let (summary, folder) = (Summary::load(run)?, folder_of(run));
        // A job that merges `shards/*` and finds only one must not pass.
        if let Some(Shard { index, count: count @ 2.., .. }) = &summary.shard {
            let run = run.display();
            bail!(
                "{run} is only shard {index} of {count}: the others are missing; give them all, to merge them"
            );
        }
        save_views(&summary, &folder)?;
        return show(&summary, Some(&folder), output.json);
    }
    let merged = Merged::of(&runs)?;
    let folder = RunFolder::create(output.out.as_deref())?;
    merged.copy_files(folder.path())?;
    publish(&merged.summary, Some(&folder), output.json)
}
