//! A tree of processes that cannot outlive us.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::Watchdog;

/// Wakes what was paused, asks the group `$1` to end with signal `$2`, and insists after ten seconds.
const END_GROUP: &str = r#"
kill -s CONT -- "-$1" $note
kill -s "$2" -- "-$1"
waits=0
while [ "$2" != KILL ] && kill -s 0 -- "-$1"; do
    [ $((waits += 1)) -le 200 ] || { kill -s KILL -- "-$1"; break; }
    command -p sleep 0.05
done"#;

/// A command in a process group of its own, which Ctrl-C at a terminal does not reach.
/// The group ends when this is dropped, or when we die, even by SIGKILL.
pub struct Supervised {
    child: Child,
    /// Leads the group, so that the watchdog knows the group's id before the command starts,
    /// and no stranger can be given that id after the command ends.
    anchor: Child,
    watchdog: Watchdog,
    log: PathBuf,
}

impl Supervised {
    /// Runs a user's command line in `folder`. It gets SIGTERM and ten seconds to end.
    pub fn shell(line: &str, folder: &Path, log: &Path) -> Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]).current_dir(Path::new(".").join(folder));
        Self::spawn(command, log)
    }

    /// The command's output is appended to `log`. It gets SIGTERM and ten seconds to end.
    pub fn spawn(command: Command, log: &Path) -> Result<Self> {
        Self::spawn_with(command, log, Signal::SIGTERM, None)
    }

    pub fn spawn_with(
        mut command: Command,
        log: &Path,
        stop: Signal,
        before: Option<&Watchdog>,
    ) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let mut anchor = Command::new("/bin/sh")
            .args(["-c", "read -r _", "lostwrite-anchor"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot run /bin/sh")?;
        let group = anchor.id().to_string();
        let signal = stop.as_str().trim_start_matches("SIG");
        let watchdog = Watchdog::new(END_GROUP, &[group.as_ref(), signal.as_ref()], before)?;
        match command.process_group(anchor.id().cast_signed()).spawn() {
            Ok(child) => Ok(Self { child, anchor, watchdog, log: log.to_owned() }),
            Err(error) => {
                anchor.wait()?;
                Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How the command ended, if it has.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Waits for the command to end. A failure quotes its log.
    pub async fn finish(&mut self) -> Result<()> {
        loop {
            match self.exited() {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(self.error(&format!("it ended with {status}"))),
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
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
            self.watchdog.note(&stopped.iter().join(" "))?;
            signal_all(&new, Signal::SIGSTOP);
        }
    }

    pub fn resume(&mut self) -> Result<()> {
        signal_all(&self.tree()?, Signal::SIGCONT);
        self.watchdog.note("")
    }

    /// A crash: no process of the tree gets to see another die, or to tidy up.
    pub fn kill(&mut self) -> Result<()> {
        signal_all(&self.pause()?, Signal::SIGKILL);
        self.child.wait()?;
        self.watchdog.note("")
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
        let mut tree = vec![sysinfo::Pid::from_u32(self.child.id())];
        let mut next = 0;
        while let Some(&parent) = tree.get(next) {
            tree.extend(children.remove(&Some(parent)).unwrap_or_default());
            next += 1;
        }
        Ok(tree.into_iter().map(|pid| Pid::from_raw(pid.as_u32().cast_signed())).collect())
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        // The watchdog waits for the group to empty, which takes reaping its members.
        let _ = self.anchor.kill();
        let _ = self.anchor.wait();
        while !self.watchdog.release() {
            self.exited();
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn signal_all(pids: &[Pid], signal: Signal) {
    for &pid in pids {
        // It may have ended by itself.
        let _ = kill(pid, signal);
    }
}

pub fn quote_log(what_happened: &str, log: &Path) -> String {
    match tail(log).unwrap_or_default().as_str() {
        "" => what_happened.to_owned(),
        tail => format!("{what_happened}. Its log ends:\n{tail}"),
    }
}

fn tail(log: &Path) -> std::io::Result<String> {
    const BYTES: u64 = 16_384;
    const LINES: usize = 12;
    const COLUMNS: usize = 300;
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    // mongod follows an error with dozens of lines about shutting down, each of severity I.
    let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.contains(r#""s":"I""#));
    let printable = |line: &str| line.chars().filter(|c| !c.is_control()).take(COLUMNS).collect::<String>();
    Ok(lines.tail(LINES).map(|line| format!("    {}", printable(line))).join("\n"))
}

/// Whether `other` is in the process group of `pid`, as a server is in that of its wrapper script.
pub fn same_group(other: i64, pid: u32) -> bool {
    let group = |pid: i64| nix::unistd::getpgid(Some(Pid::from_raw(pid.try_into().ok()?))).ok();
    group(other) == group(pid.into())
}
