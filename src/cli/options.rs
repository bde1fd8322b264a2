//! Options that several commands share, and what those commands do alike.

use std::path::Path;

use anyhow::Result;
use itertools::{Itertools, chain};

use super::interrupt::interrupt;
use super::output::{OutputArgs, publish};
use super::progress::Display;
use crate::check::{AnomalyKind, Model};
use crate::client::Span;
use crate::results::store::RunFolder;
use crate::results::summary::Summary;
use crate::run::{Progress, Run};
use crate::suite::file::{Group, Suite};
use crate::suite::overrides::Overrides;
use crate::suite::plan::Matrix;
use crate::support::exit::Exit;
use crate::support::secret::mask_argument;
use crate::support::source::OneOrMany;

/// What to test, and where.
#[derive(clap::Args)]
pub struct SubjectArgs {
    /// sqlite, mongodb, mysql, postgres, NAME@VERSION, a URL, or env:VARIABLE [default: sqlite]
    #[arg(long, value_name = "TARGET", env = "LOSTWRITE_DB", hide_env_values = true)]
    pub db: Vec<String>,
    /// A built-in guard or a guard file
    #[arg(long, value_name = "NAME|FILE")]
    pub guard: Vec<String>,
    /// Test a program that speaks the process protocol
    #[arg(long, value_name = "COMMAND", conflicts_with = "guard")]
    pub exec: Option<String>,
    /// The rules to judge by [default: the guard's, or properties]
    #[arg(long)]
    pub model: Option<Model>,
    /// Set a guard's parameter or a setting, such as attempts=3 or timeout=2s
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_param)]
    pub param: Vec<(String, serde_json::Value)>,
    /// A setting of the database server, such as synchronous_commit=off, or MongoDB's members=3 or w=1
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_param)]
    server: Vec<(String, serde_json::Value)>,
    /// Count and show this anomaly, but do not fail on it
    #[arg(long, value_name = "KIND")]
    pub allow: Vec<AnomalyKind>,
}

pub fn parse_param(text: &str) -> Result<(String, serde_json::Value), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

impl SubjectArgs {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            db: self.db.clone(),
            guards: self.guard.clone(),
            allow: self.allow.clone(),
            model: self.model,
            params: self.param.iter().cloned().collect(),
            server: self.server.iter().cloned().collect(),
            ..Overrides::default()
        }
    }

    /// The suite of just these guards or this program, which expects no failure.
    pub fn own_suite(&self) -> Option<Suite> {
        let guards = OneOrMany(self.guard.clone());
        let group = Group { guards, exec: self.exec.clone(), ..Group::default() };
        (self.exec.is_some() || !self.guard.is_empty()).then(|| Suite::of(group))
    }
}

/// This process's arguments, after its name.
pub fn arguments() -> impl Iterator<Item = String> {
    std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned())
}

/// This process's command line without its secrets, and without `--out`, which cannot be used twice.
pub fn command_line() -> String {
    let with_previous = chain!([String::new()], arguments()).tuple_windows();
    let kept =
        with_previous.filter(|(before, word)| before != "--out" && word.split('=').next() != Some("--out"));
    format!("lostwrite {}", shell_words::join(kept.map(|(_, word)| mask_argument(&word))))
}

/// The cells, the summary that they are to fill, and their time budget.
pub type Job = (Matrix, Summary, Option<Span>);

/// Runs the cells into a new folder, and publishes the summary.
pub async fn run_and_publish((matrix, mut summary, duration): Job, output: &OutputArgs) -> Result<Exit> {
    let folder = RunFolder::create(output.out.as_deref())?;
    let progress = Display::new(matrix.cells.len());
    if !summary.seed.is_empty() {
        progress.tell(&format!("seed {}", summary.seed));
    }
    let ran = run_cells(matrix, &mut summary, duration, folder.path(), &progress).await;
    drop(progress);
    let exit = publish(&summary, Some(&folder), output.json);
    ran.and(exit)
}

pub async fn run_cells(
    matrix: Matrix,
    summary: &mut Summary,
    duration: Option<Span>,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    let end = duration.map(|duration| tokio::time::Instant::now() + duration.0);
    let seed = summary.seed.parse().unwrap_or_default();
    let run = Run { folder, seed, end, interrupt: interrupt()?, progress, notes: Default::default() };
    run.all(matrix, summary).await
}
