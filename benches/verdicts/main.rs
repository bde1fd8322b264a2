//! Measures how long a user waits for a verdict, each time beside a baseline.
//!
//!     cargo bench --bench verdicts [-- schedules frontrun shop proxy release build]
//!
//! The services need `.ci/install-orms`. `release` compares with the binary that `LOSTWRITE_RELEASE` names, or else
//! builds the release from this repository's history. `build` runs only when it is named.

mod proxy;
mod release;
mod services;
#[path = "../usage.rs"]
mod usage;

use anyhow::Result;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const LOSTWRITE: &str = env!("CARGO_BIN_EXE_lostwrite");

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    if usage::act_as_parent()? {
        return Ok(());
    }
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let is_named = |part: &str| words.iter().any(|word| word == part);
    let wants = |part: &str| words.is_empty() || is_named(part);
    let (folder, runtime) = (tempfile::tempdir()?, tokio::runtime::Runtime::new()?);
    let folder = folder.path();
    if wants("schedules") {
        runtime.block_on(services::schedules(folder))?;
    }
    if wants("frontrun") {
        runtime.block_on(services::frontrun(folder))?;
    }
    if wants("shop") {
        runtime.block_on(services::shop(folder))?;
    }
    if wants("proxy") {
        runtime.block_on(proxy::against_pgbouncer(folder))?;
    }
    if is_named("build") {
        release::cold_builds()?;
    }
    if wants("release") {
        release::commands(folder)?;
    }
    Ok(())
}

fn row(what: &str, ours: f64, baseline: f64, unit: &str, target: &str) {
    println!("  {what:<58}{ours:>9.2} {unit:<5} against {baseline:>9.2} {:>6.2}x  {target}", ours / baseline);
}

/// The pair with the middle ratio.
fn median(mut pairs: Vec<(f64, f64)>) -> (f64, f64) {
    pairs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    pairs[pairs.len() / 2]
}
