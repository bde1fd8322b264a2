//! Which saved runs have outlived their use.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use itertools::Itertools;

use super::store::{LATEST, RunFolder, run_folders};
use super::summary::Summary;

/// Folders that lostwrite wrote, oldest first, that are neither among the `newest` nor `younger_than` this.
/// Never `latest`, nor one still being written.
pub fn expired(
    reports: &Path,
    newest: usize,
    younger_than: Duration,
) -> Result<impl Iterator<Item = RunFolder>> {
    let latest = reports.join(LATEST).canonicalize().ok();
    let dated = run_folders(reports)?.into_iter().filter_map(|path| {
        let made = RunFolder::reopen(&path)?.made()?;
        // Copying a folder changes its files' times, so the summary knows better.
        let started =
            Summary::load(&path).ok().and_then(|summary| SystemTime::try_from(summary.started).ok());
        Some((started.unwrap_or(made), started.is_some(), path))
    });
    let (mut finished_since, mut expired) = (0, Vec::new());
    for (time, finished, path) in dated.sorted().rev() {
        let old = time.elapsed().is_ok_and(|age| age >= younger_than);
        if old && finished_since >= newest && path.canonicalize().ok() != latest {
            expired.push(path);
        }
        // Runs that died must not crowd out the last ones that have results.
        finished_since += usize::from(finished);
    }
    Ok(expired.into_iter().rev().filter_map(|path| RunFolder::reopen(&path)))
}
