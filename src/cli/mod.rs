//! The command line: a file for each command.

mod check;
mod compare;
mod explore;
mod faults;
mod init;
mod init_from;
mod interrupt;
mod list;
mod options;
mod output;
mod progress;
mod prune;
mod replay;
mod report;
mod run;
mod schema;
mod trend;
mod verbose;
mod watch;

use std::borrow::Cow;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::support::exit::Exit;
use crate::support::secret::{mask, mask_argument};

const EXIT_CODES: &str = "\
Exit codes:
  0  Every cell passed, or failed as its suite expects
  1  A violation, an expected failure that passed, or a regression
  2  Bad usage or a bad input file
  3  Inconclusive: too little was tested to call it a pass
  4  The target could not be started, reached or set up";

/// Finds the writes that an optimistic guard loses, on a real database or through your own service
#[derive(Parser)]
#[command(name = "lostwrite", version, after_help = EXIT_CODES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log what is started, on standard error. Twice also logs each request and its answer
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 900)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Drive clients through a guard, record, check and report
    Run(run::Args),
    /// Judge a recorded history
    Check(check::Args),
    /// Try every small schedule on the real target
    Explore(explore::Args),
    /// Run a saved counterexample again
    Replay(replay::Args),
    /// Render a saved run again, or merge several
    Report(report::Args),
    /// Compare two runs, and fail on a regression
    Compare(compare::Args),
    /// Show each cell over the saved runs
    Trend(trend::Args),
    /// Remove old runs
    Prune(prune::Args),
    /// Write a starter for your own SQL, service or code into this folder
    Init(init::Args),
    /// Print the JSON Schema of a guard, workload or suite file
    Schema(schema::Args),
    /// Show the built-in guards, workloads and suites
    List(list::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match mask(&panic.to_string()) {
        Cow::Borrowed(_) => default_hook(panic),
        Cow::Owned(masked) => output::tell(&masked),
    }));
    let Cli { command, verbose } = parse();
    verbose::start(verbose);
    let exit = execute(command).unwrap_or_else(|error| {
        let red = anstyle::AnsiColor::Red.on_default().bold();
        let message = output::without_controls(&mask(&format!("{error:#}")));
        output::tell(&format!("{red}error:{red:#} {message}"));
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

fn parse() -> Cli {
    // This also makes the secrets among the arguments known, before anything can quote them.
    let masked: Vec<_> =
        std::env::args_os().map(|argument| mask_argument(&argument.to_string_lossy())).collect();
    // A usage error quotes the argument at fault, which may be a URL with its password.
    Cli::try_parse().unwrap_or_else(|error| Cli::try_parse_from(masked).err().unwrap_or(error).exit())
}

fn execute(command: Command) -> Result<Exit> {
    match command {
        Command::Run(args) => block_on(run::run(args)),
        Command::Check(args) => check::run(&args),
        Command::Explore(args) => explore::runtime(&args)?.block_on(explore::run(args)),
        Command::Replay(args) => block_on(replay::run(args)),
        Command::Report(args) => report::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Trend(args) => trend::run(args),
        Command::Prune(args) => prune::run(args),
        Command::Init(args) => match &args.origin {
            Some(origin) => block_on(init_from::run(origin)),
            None => init::run(&args),
        },
        Command::Schema(args) => schema::run(&args),
        Command::List(args) => list::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lostwrite", &mut script);
            output::print(&String::from_utf8(script)?).map(|()| Exit::Success)
        }
    }
}

fn block_on(command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    tokio::runtime::Runtime::new()?.block_on(command)
}
