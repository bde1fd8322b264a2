//! `lostwrite check`: judge a recorded history.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::options::arguments;
use super::output::{OutputArgs, publish};
use crate::check::{AnomalyKind, AppliedRule, Model};
use crate::history::{History, Layout, Order, parse_value};
use crate::model::{Budget, Options, check};
use crate::results::cost::{CostMeter, Timeline};
use crate::results::store::{RunFolder, stays_inside};
use crate::results::summary::{Cell, Summary};
use crate::support::exit::Exit;
use crate::support::secret;

const CELL_FOLDER: &str = "cells/1";

/// A larger history is linked into the output folder, where that is possible.
const COPY_UP_TO_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// A history in JSON Lines or in Jepsen's EDN, or - for standard input
    pub history: PathBuf,
    /// What the operations mean [default: what the history's header says, or its operations imply]
    #[arg(long)]
    pub model: Option<Model>,
    /// Count and show this anomaly, but do not fail on it (repeats)
    #[arg(long, value_name = "KIND")]
    pub allow: Vec<AnomalyKind>,
    /// Read each value as Jepsen's [key value] pair, and judge each key alone
    #[arg(long)]
    pub independent: bool,
    /// What a cas-register holds at first, as JSON or EDN [default: nil]
    #[arg(long, value_name = "VALUE", value_parser = parse_value, allow_negative_numbers = true)]
    pub initial: Option<Value>,
    /// How long cas-register may search before the verdict is inconclusive
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    pub search_time: Duration,
    /// How much memory that search may take
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    pub search_memory: usize,
    #[command(flatten)]
    pub output: OutputArgs,
}

pub fn run(args: &Args) -> Result<Exit> {
    let started = Instant::now();
    let mut summary = Summary::new(String::new(), format!("lostwrite {}", shell_words::join(arguments())));
    let folder = args.output.out.as_deref().map(|out| RunFolder::create(Some(out))).transpose()?;
    let (mut history, spool) = read(args, folder.as_ref())?;
    let options = Options {
        model: args.model.unwrap_or_else(|| Model::of(&history)),
        allow: args.allow.clone(),
        budget: Budget { time: args.search_time, memory_bytes: args.search_memory.saturating_mul(1 << 20) },
    };
    if let Some(initial) = &args.initial {
        ensure!(options.model == Model::CasRegister, "--initial is only for --model cas-register");
        history.initial = initial.clone();
    }
    let mut cell = judge(&history, options, &args.history)?;
    cell.history = match &folder {
        Some(folder) => Some(keep(&args.history, spool, folder.path())?),
        None => args.history.to_str().filter(|path| *path != "-" && stays_inside(path)).map(str::to_owned),
    };
    summary.notes = history.warnings;
    if cell.findings.operations == 0 {
        summary.notes.push(format!("{} holds no operation", history.name));
    }
    summary.cells.push(cell);
    summary.seconds = started.elapsed().as_secs_f64();
    publish(&summary, folder.as_ref(), args.output.json)
}

/// A pipe can be read only once, so if it is to be kept, it goes through a nameless file.
fn read(args: &Args, folder: Option<&RunFolder>) -> Result<(History, Option<File>)> {
    let layout = Layout { independent: args.independent };
    let is_stdin = args.history == Path::new("-");
    if !is_stdin && (folder.is_none() || args.history.is_file()) {
        return Ok((History::read_as(&args.history, layout)?, None));
    }
    let name = if is_stdin { "standard input".into() } else { args.history.to_string_lossy() };
    let Some(folder) = folder else {
        return Ok((History::from_reader(&name, BufReader::new(io::stdin()), 0, layout)?, None));
    };
    let spool = tempfile::tempfile_in(folder.path())
        .with_context(|| format!("cannot write in {}", folder.path().display()))?;
    let input: Box<dyn io::Read + Send> = match is_stdin {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(&args.history).with_context(|| format!("cannot read {name}"))?),
    };
    Ok((History::from_reader(&name, BufReader::new(Tee(input, &spool)), 0, layout)?, Some(spool)))
}

/// Copies only as much as is read, so that an endless input is refused before it fills the disk.
struct Tee<'a>(Box<dyn io::Read + Send>, &'a File);

impl io::Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        io::Write::write_all(&mut self.1, &buffer[..length]).map(|()| length)
    }
}

/// Puts the history in the output folder, and gives its path from there.
fn keep(source: &Path, spool: Option<File>, folder: &Path) -> Result<String> {
    let extension = if source.extension().is_some_and(|given| given == "edn") { "edn" } else { "jsonl" };
    let kept = format!("{CELL_FOLDER}/history.{extension}");
    let destination = folder.join(&kept);
    let save = || -> io::Result<()> {
        fs::create_dir_all(folder.join(CELL_FOLDER))?;
        let large = spool.is_none() && source.metadata()?.len() > COPY_UP_TO_BYTES;
        if large && !secret::knows_any() && fs::hard_link(source.canonicalize()?, &destination).is_ok() {
            return Ok(());
        }
        let mut file = spool.map_or_else(|| File::open(source), Ok)?;
        io::Seek::rewind(&mut file)?;
        secret::copy_masked(file, File::create(&destination)?)
    };
    save().with_context(|| format!("cannot write {}", destination.display()))?;
    Ok(kept)
}

fn judge(history: &History, options: Options, path: &Path) -> Result<Cell> {
    let measure = || {
        let mut meter = CostMeter::default();
        meter.add(history);
        (meter.cost(), Timeline::of(history))
    };
    let (findings, measured) = rayon::join(|| check(history, &options), || history.timed.then(measure));
    let (cost, timeline) = measured.unzip();
    let header = |field: &str| history.header[field].as_str().map(str::to_owned);
    let file =
        path.file_name().filter(|name| *name != "-").map_or("stdin".into(), |name| name.to_string_lossy());
    let has_rule = options.model == Model::Properties && history.first_lines.write().is_some();
    let why = if history.order() == Order::Timestamp { "its writes have `ts`" } else { "no write has `ts`" };
    let mut cell = Cell {
        number: 1,
        target: "history".to_owned(),
        database: "history".to_owned(),
        guard: header("guard").unwrap_or_else(|| file.into_owned()),
        workload: header("workload").unwrap_or_else(|| options.model.to_string()),
        model: options.model,
        rule: has_rule.then(|| AppliedRule::new(history.order(), why)),
        clients: history.process_count(),
        allowed: options.allow,
        rounds: 1,
        findings: findings?,
        cost,
        timeline,
        ..Cell::default()
    };
    cell.judge();
    Ok(cell)
}
