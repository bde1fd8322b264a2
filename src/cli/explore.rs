//! `lostwrite explore`.

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Runtime};

use super::options::{SubjectArgs, command_line, run_and_publish};
use super::output::OutputArgs;
use crate::client::Span;
use crate::explore::MOST_WRITES;
use crate::results::summary::Summary;
use crate::suite::overrides::Overrides;
use crate::suite::plan::Matrix;
use crate::support::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    subject: SubjectArgs,
    /// The most writes in one case
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=MOST_WRITES as i64))]
    writes: u8,
    /// End the search after this long, which makes it inconclusive [default: 10m for each cell]
    #[arg(long, value_name = "TIME")]
    duration: Option<Span>,
    /// Accepted as `run` accepts it. The search is exhaustive, so it changes nothing
    #[arg(long, value_name = "N", hide = true)]
    seed: Option<u64>,
    #[command(flatten)]
    output: OutputArgs,
}

/// A guard's steps go one at a time, so more threads would only hand them to and fro.
/// A program needs another, to log its last words while this one waits for it to end.
pub fn runtime(args: &Args) -> std::io::Result<Runtime> {
    match args.subject.exec {
        Some(_) => Runtime::new(),
        None => Builder::new_current_thread().enable_all().build(),
    }
}

pub async fn run(args: Args) -> Result<Exit> {
    let suite = args.subject.own_suite().context("say what to explore, with --guard or --exec")?;
    let matrix =
        Matrix::of(&suite, &Overrides { explore: Some(args.writes.into()), ..args.subject.overrides() })?;
    let seed = args.seed.map(|seed| seed.to_string()).unwrap_or_default();
    run_and_publish((matrix, Summary::new(seed, command_line()), args.duration), &args.output).await
}
