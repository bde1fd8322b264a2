//! `lostwrite replay`.

use std::path::PathBuf;

use anyhow::Result;

use super::options::{SubjectArgs, command_line, run_and_publish, run_cells};
use super::output::{OutputArgs, print, to_json};
use super::progress::Messages;
use crate::report;
use crate::results::summary::Summary;
use crate::suite::regression;
use crate::support::exit::Exit;
use crate::support::process::Scratch;

#[derive(clap::Args)]
#[command(
    after_help = "The file holds its own guard and names its database. --guard, --exec and --db replace them."
)]
pub struct Args {
    /// A counterexample-N.json from a run's folder
    counterexample: PathBuf,
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: Args) -> Result<Exit> {
    let matrix =
        regression::alone(&args.counterexample, &args.subject.overrides(), args.subject.exec.as_deref())?;
    let mut summary = Summary::new(String::new(), command_line());
    if args.output.out.is_some() {
        return run_and_publish((matrix, summary, None), &args.output).await;
    }
    let scratch = Scratch::new(&std::env::temp_dir(), "replay")?;
    run_cells(matrix, &mut summary, None, &scratch.path, &Messages).await?;
    for cell in &mut summary.cells {
        cell.history = None;
        cell.counterexamples
            .iter_mut()
            .for_each(|entry| entry.file = args.counterexample.display().to_string());
    }
    let shown = &*report::files::masked(&summary)?;
    print(&if args.output.json { to_json(shown)? } else { report::terminal::replay(shown) })?;
    Ok(summary.exit())
}
