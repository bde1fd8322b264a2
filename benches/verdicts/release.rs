//! Whole commands and the build, against the last release.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::usage::Usage;
use crate::{LOSTWRITE, ROOT, median, row};

const RELEASE: &str = "dca9d8b";

/// Builds a commit from nothing. Gives the binary, and the seconds of CPU.
fn build(commit: &str) -> Result<(PathBuf, f64)> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("build-{commit}"));
    let unpack = r#"rm -rf "$2" && mkdir "$2" && git archive "$1" | tar -x -C "$2" && cd "$2" && cargo fetch -q --locked"#;
    let status =
        Command::new("sh").args(["-c", unpack, "sh", commit]).arg(&folder).current_dir(ROOT).status()?;
    ensure!(status.success(), "cannot unpack {commit}");
    let arguments = ["build", "--release", "--locked", "--target-dir", "target"];
    let Usage { user, system, .. } =
        Usage::of(Command::new("cargo").args(arguments).current_dir(&folder), 0)?;
    Ok((folder.join("target/release/lostwrite"), user + system))
}

pub fn cold_builds() -> Result<()> {
    row("A cold `cargo build --release` of HEAD", build("HEAD")?.1, build(RELEASE)?.1, "CPU s", "at most 1x");
    Ok(())
}

pub fn commands(folder: &Path) -> Result<()> {
    println!("Against the release");
    let release = match std::env::var_os("LOSTWRITE_RELEASE") {
        Some(binary) => binary.into(),
        None => build(RELEASE)?.0,
    };
    let run = |binary: &Path, arguments: &str, exit| {
        Usage::of(Command::new(binary).args(arguments.split(' ')).current_dir(folder), exit)
    };
    let ours = Path::new(LOSTWRITE);
    run(ours, "init http", 0)?;
    for (arguments, exit, pairs, target) in [
        ("run --guard keyset-md5 --workload overlapping --db mysql", 1, 5, "at most 0.5x"),
        ("run --guard per-key-timestamp --clients 256 --db postgres", 0, 1, "at most 0.5x"),
        ("run --db sqlite --db postgres --db mysql --db mongodb", 0, 1, "at most 0.5x"),
        ("explore --guard version-merge --db mongodb", 0, 1, "at most 0.33x"),
        ("explore --guard http.toml", 0, 1, "at most 0.33x"),
    ] {
        let pair = |_| Ok((run(ours, arguments, exit)?.wall, run(&release, arguments, exit)?.wall));
        let (ours, theirs) = median((0..pairs).map(pair).collect::<Result<_>>()?);
        row(arguments, ours, theirs, "s", target);
    }
    run(&release, "run --out default", 0)?;
    let cells = multiply_cells(&folder.join("default/summary.json"), 20)?;
    let memory = |binary| run(binary, "compare default default", 0).map(|usage| usage.mib);
    row(&format!("compare of {cells} cells"), memory(ours)?, memory(&release)?, "MiB", "at most 0.25x");
    Ok(())
}

fn multiply_cells(path: &Path, copies: usize) -> Result<usize> {
    let mut summary: Value = serde_json::from_slice(&std::fs::read(path)?)?;
    let cells = summary["cells"].as_array_mut().context("the summary has no cells")?;
    let original = std::mem::take(cells);
    for (mut cell, number) in std::iter::repeat_n(original, copies).flatten().zip(1..) {
        (cell["number"], cell["label"]) = (number.into(), format!("copy {number}").into());
        cells.push(cell);
    }
    let count = cells.len();
    std::fs::write(path, serde_json::to_vec(&summary)?)?;
    Ok(count)
}
