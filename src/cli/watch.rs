//! `run --watch`: runs again whenever a file changes, on the servers and services that are already up.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::interrupt::interrupt;
use super::options::{Job, run_and_publish};
use super::output::{OutputArgs, tell};
use crate::results::spec::Tested;
use crate::suite::servers::KeptServers;
use crate::suite::subject::Subject;
use crate::support::exit::Exit;

const POLL: Duration = Duration::from_millis(150);

/// Ends on Ctrl-C, with the exit code of the last run. `named` are the files on the command line.
pub async fn watch(named: &[&String], plan: impl Fn() -> Result<Job>, output: &OutputArgs) -> Result<Exit> {
    let (stop, servers) = (interrupt()?, KeptServers::default());
    // Whole folders, since a file with a typo cannot say which others it needs.
    let mut folders: BTreeSet<PathBuf> = named.iter().map(|name| folder_of(Path::new(name))).collect();
    // A service runs for as long as some subject has it.
    let mut subjects: Vec<Subject> = Vec::new();
    loop {
        let mut seen = modified(&folders);
        let ran = async {
            let (mut matrix, summary, duration) = plan()?;
            let guards = matrix.cells.iter().filter_map(|cell| match &cell.spec.tested {
                Tested::Guard(sources) => Some(sources),
                Tested::Exec { .. } | Tested::Rust(_) => None,
            });
            folders.extend(guards.flatten().filter_map(|source| source.path.as_deref()).map(folder_of));
            seen = modified(&folders).into_iter().chain(std::mem::take(&mut seen)).collect();
            subjects = matrix.cells.iter().map(|cell| cell.subject.clone()).collect();
            matrix.kept_servers = Some(servers.clone());
            run_and_publish((matrix, summary, duration), output).await
        };
        let exit = ran.await.unwrap_or_else(|error| {
            tell(&format!("error: {error:#}"));
            Exit::of(&error)
        });
        if !stop.is_cancelled() {
            tell("\nWaiting for a guard, workload or suite file to change. Ctrl-C ends.");
        }
        // An editor may save in several steps, so the files must also have been still for a moment.
        let mut last = seen.clone();
        loop {
            if stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
                drop(subjects);
                return Ok(exit);
            }
            let now = modified(&folders);
            if now != seen && now == last {
                break;
            }
            last = now;
        }
    }
}

fn folder_of(file: &Path) -> PathBuf {
    Path::new(".").join(file.parent().unwrap_or(file))
}

fn modified(folders: &BTreeSet<PathBuf>) -> BTreeMap<PathBuf, SystemTime> {
    let entries = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten();
    let files = entries.flatten().map(|entry| entry.path());
    let toml = files.filter(|file| file.extension().is_some_and(|extension| extension == "toml"));
    toml.filter_map(|file| Some((file.clone(), file.metadata().ok()?.modified().ok()?))).collect()
}
