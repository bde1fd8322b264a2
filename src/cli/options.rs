//! Options that several commands share, and what those commands do alike.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::interrupt::interrupt;
use super::output::{OutputArgs, publish};
use super::progress::Display;
use crate::check::{AnomalyKind, Model};
use crate::client::{Params, Span};
use crate::results::store::RunFolder;
use crate::results::summary::Summary;
use crate::run::{Progress, Run};
use crate::suite::file::{Group, Suite};
use crate::suite::overrides::Overrides;
use crate::suite::plan::Matrix;
use crate::support::exit::Exit;
use crate::support::secret::mask_argument;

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
    pub fn params(&self) -> Params {
        self.param.iter().cloned().collect()
    }

    pub fn overrides(&self) -> Overrides {
        let (db, guards, allow) = (self.db.clone(), self.guard.clone(), self.allow.clone());
        Overrides {
            db,
            guards,
            allow,
            model: self.model,
            params: self.params(),
            server: self.server.iter().cloned().collect(),
            ..Overrides::default()
        }
    }

    /// The suite of just these guards or this program, which expects no failure.
    pub fn own_suite(&self) -> Option<Suite> {
        let group = Group {
            guards: crate::support::source::OneOrMany(self.guard.clone()),
            exec: self.exec.clone(),
            ..Group::default()
        };
        (self.exec.is_some() || !self.guard.is_empty()).then(|| Suite::of(group))
    }
}

/// This process's command line without its secrets, and without `--out`, which cannot be used twice.
pub fn command_line() -> String {
    let arguments =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect_vec();
    let is_output = |index: usize| {
        arguments[index].split('=').next() == Some("--out") || index > 0 && arguments[index - 1] == "--out"
    };
    let kept =
        (0..arguments.len()).filter(|index| !is_output(*index)).map(|index| mask_argument(&arguments[index]));
    format!("lostwrite {}", shell_words::join(kept))
}

/// Runs the cells into a new folder, and publishes the summary.
pub async fn run_and_publish(
    matrix: Matrix,
    mut summary: Summary,
    duration: Option<Span>,
    output: &OutputArgs,
) -> Result<Exit> {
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
    Run { folder, seed, end, interrupt: interrupt()?, progress, notes: Default::default() }
        .all(matrix, summary)
        .await
}
