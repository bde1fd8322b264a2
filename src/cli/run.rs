//! `lostwrite run`.

use anyhow::Result;

use super::faults::FaultArgs;
use super::options::{Job, SubjectArgs, command_line, run_and_publish};
use super::output::OutputArgs;
use super::watch::watch;
use crate::client::Span;
use crate::results::summary::Summary;
use crate::suite::file::Suite;
use crate::suite::overrides::Overrides;
use crate::suite::plan::Matrix;
use crate::support::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in suite or a suite file [default: default, unless --guard or --exec is given]
    #[arg(conflicts_with = "exec")]
    suite: Option<String>,
    #[command(flatten)]
    subject: SubjectArgs,
    /// A built-in workload or a workload file [default: all of the model]
    #[arg(long, value_name = "NAME|FILE")]
    workload: Vec<String>,
    /// The same seed gives the same plan [default: a random one, which is printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Concurrent clients, each with a connection of its own [default: 16]
    #[arg(long, value_name = "N")]
    clients: Option<usize>,
    /// Spread this much time over the cells, such as 30s or 2h [default: one round each]
    #[arg(long, value_name = "TIME")]
    duration: Option<Span>,
    /// Run only part K of N, counting from 1
    #[arg(long, value_name = "K/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,
    /// Keep the database and the service up, and run again when a guard, workload or suite file changes
    #[arg(long, conflicts_with = "out")]
    watch: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    faults: FaultArgs,
}

fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let parse = |(index, count): (&str, &str)| Some((index.parse().ok()?, count.parse().ok()?));
    let shard = text.split_once('/').and_then(parse).filter(|(index, count)| (1..=*count).contains(index));
    shard.ok_or("expected K/N with K from 1 to N, such as 2/3")
}

pub async fn run(args: Args) -> Result<Exit> {
    if args.watch {
        let named: Vec<_> = args.suite.iter().chain(&args.subject.guard).chain(&args.workload).collect();
        return watch(&named, || plan(&args), &args.output).await;
    }
    run_and_publish(plan(&args)?, &args.output).await
}

fn plan(args: &Args) -> Result<Job> {
    let suite = match (&args.suite, args.subject.own_suite()) {
        (None, Some(own)) => own,
        (name, _) => Suite::open(name.as_deref().unwrap_or("default"))?,
    };
    let overrides = Overrides {
        workloads: args.workload.clone(),
        clients: args.clients,
        faults: args.faults.faults(),
        ..args.subject.overrides()
    };
    let mut matrix = Matrix::of(&suite, &overrides)?;
    let seed = args.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let command =
        if args.seed.is_some() { command_line() } else { format!("{} --seed {seed}", command_line()) };
    let (source, file) = suite.top();
    let summary = Summary {
        suite: Some(source.name.clone()).filter(|name| !name.is_empty()),
        shard: args.shard.map(|(index, count)| matrix.keep_shard(index, count)),
        ..Summary::new(seed.to_string(), command)
    };
    Ok((matrix, summary, args.duration.or(file.duration)))
}
