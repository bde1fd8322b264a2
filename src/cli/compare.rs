//! `lostwrite compare`: the release gate.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::output::{print, to_json};
use crate::report::{changes, html, markdown, terminal};
use crate::results::compare::Comparison;
use crate::results::store::{RunFolder, folder_of, write_file};
use crate::results::summary::Summary;
use crate::support::exit::Exit;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The run to compare with: its folder, or its summary.json
    #[arg(value_name = "BASE_DIR")]
    base: PathBuf,
    /// The run to judge
    #[arg(value_name = "NEW_DIR")]
    new: PathBuf,
    /// Also fail if a cell loses more than this share of its acknowledged writes a second
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    max_slowdown: Option<f64>,
    /// Write compare.html, compare.json and compare.md to this folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the comparison as JSON, and nothing else, on standard output
    #[arg(long)]
    json: bool,
}

fn percentage(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches('%').parse().unwrap_or(f64::NAN);
    ensure!((0.0..100.0).contains(&percent), "give a percentage below 100, such as 30%");
    Ok(percent)
}

/// Links such as `latest` are followed, so that the path still leads to this run after the next one.
fn path_between(from: &Path, to: &Path) -> Result<PathBuf> {
    let real = |path: &Path| path.canonicalize().with_context(|| format!("cannot find {}", path.display()));
    let (from, to) = (real(from)?, real(to)?);
    Ok(pathdiff::diff_paths(&to, from).unwrap_or(to))
}

pub fn run(args: Args) -> Result<Exit> {
    let base = Summary::load_outline(&args.base)?;
    let new = Summary::load_partly(&args.new, |outline| {
        let pairs = Comparison::new(&base, outline, None).into_iter().flat_map(|comparison| comparison.pairs);
        pairs.filter(changes::has_examples).map(|pair| pair.cell.number).collect()
    })?;
    let comparison = Comparison::new(&base, &new, args.max_slowdown)?;
    let json = to_json(&changes::json(&comparison))?;
    let page = args.out.as_ref().map(|out| out.join("compare.html"));
    if let Some(page) = &page {
        let _folder = RunFolder::create(args.out.as_deref())?;
        write_file(&page.with_extension("json"), &json)?;
        write_file(&page.with_extension("md"), &markdown::comparison(&comparison))?;
        let [base, new] = [&args.base, &args.new].map(|run| path_between(&folder_of(page), &folder_of(run)));
        write_file(page, &html::comparison(&comparison, [&base?, &new?])?)?;
    }
    print(&if args.json {
        json
    } else {
        terminal::comparison(&comparison, &folder_of(&args.new), page.as_deref())
    })?;
    Ok(comparison.exit())
}
