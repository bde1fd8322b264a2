//! A server or a command that runs in the background.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::Watchdog;
use super::group::{Ending, Group, shell};
use super::log::quote_log;

/// A [`Group`] whose output goes to a log, and which can be paused and crashed.
pub struct Supervised {
    pub group: Group,
    log: PathBuf,
}

impl Supervised {
    /// Runs a user's command line in `folder`. It gets SIGTERM and ten seconds to end.
    pub fn shell(line: &str, folder: &Path, log: &Path) -> Result<Self> {
        let mut command = shell(line);
        command.current_dir(Path::new(".").join(folder));
        Self::spawn(command, log)
    }

    /// The command's output is appended to `log`. It gets SIGTERM and ten seconds to end.
    pub fn spawn(command: Command, log: &Path) -> Result<Self> {
        Self::spawn_with(command, log, Signal::SIGTERM, None)
    }

    pub fn spawn_with(command: Command, log: &Path, stop: Signal, before: Option<&Watchdog>) -> Result<Self> {
        Self::start(command, log, Ending::Signal(stop, before))
    }

    pub fn start(mut command: Command, log: &Path, ending: Ending<'_>) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        Ok(Self { group: Group::start(command, ending)?, log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.group.child.id()
    }

    /// How the command ended, if it has.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.group.exited()
    }

    /// Waits for the command to end. A failure quotes its log.
    pub async fn finish(&mut self) -> Result<()> {
        let status = self.group.wait().await;
        ensure!(status.success(), self.error(&format!("it ended with {status}")));
        Ok(())
    }

    /// An error that quotes the end of the log.
    pub fn error(&self, what_happened: &str) -> anyhow::Error {
        anyhow!(quote_log(what_happened, &self.log))
    }

    /// Stops every process of the tree, including those that left the group, as PostgreSQL's do.
    pub fn pause(&mut self) -> Result<Vec<Pid>> {
        let mut stopped = Vec::new();
        // A process may fork between being listed and being stopped, so list until none is new.
        loop {
            let new = self.tree()?.into_iter().filter(|pid| !stopped.contains(pid)).collect_vec();
            if new.is_empty() {
                return Ok(stopped);
            }
            stopped.extend(&new);
            self.note_paused(&stopped.iter().join(" "))?;
            signal_all(&new, Signal::SIGSTOP);
        }
    }

    pub fn resume(&mut self) -> Result<()> {
        signal_all(&self.tree()?, Signal::SIGCONT);
        self.note_paused("")
    }

    /// A crash: no process of the tree gets to see another die, or to tidy up.
    pub fn kill(&mut self) -> Result<()> {
        signal_all(&self.pause()?, Signal::SIGKILL);
        self.group.child.wait()?;
        self.note_paused("")
    }

    /// The watchdog wakes these before it ends the group.
    fn note_paused(&self, pids: &str) -> Result<()> {
        self.group.watchdog.iter().try_for_each(|watchdog| watchdog.note(pids))
    }

    /// The command and its descendants, parents first.
    fn tree(&mut self) -> Result<Vec<Pid>> {
        if self.exited().is_some() {
            return Ok(Vec::new());
        }
        let mut system = System::new().context("cannot list processes")?;
        let parents_only = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, parents_only);
        let processes = system.processes().iter();
        let mut children = processes.map(|(pid, process)| (process.parent(), *pid)).into_group_map();
        let mut tree = vec![sysinfo::Pid::from_u32(self.group.child.id())];
        let mut next = 0;
        while let Some(&parent) = tree.get(next) {
            tree.extend(children.remove(&Some(parent)).unwrap_or_default());
            next += 1;
        }
        Ok(tree.into_iter().map(|pid| Pid::from_raw(pid.as_u32().cast_signed())).collect())
    }
}

fn signal_all(pids: &[Pid], signal: Signal) {
    for &pid in pids {
        // It may have ended by itself.
        let _ = kill(pid, signal);
    }
}

/// Whether `other` is in the process group of `pid`, as a server is in that of its wrapper script.
pub fn same_group(other: i64, pid: u32) -> bool {
    let group = |pid: i64| nix::unistd::getpgid(Some(Pid::from_raw(pid.try_into().ok()?))).ok();
    group(other) == group(pid.into())
}
