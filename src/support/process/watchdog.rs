//! Cleaning up even after SIGKILL: a shell that waits for our end of a pipe to close.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io::{PipeWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// Runs a script when it is dropped, or when this process ends in any way.
pub struct Watchdog {
    shell: Child,
    lifeline: Option<PipeWriter>,
}

impl Watchdog {
    /// The script finds `arguments` in `$1` and on, and the latest [`Self::note`] in `$note`.
    /// It ends before the script of `before` starts.
    pub fn new(script: &str, arguments: &[&OsStr], before: Option<&Self>) -> Result<Self> {
        let (reader, lifeline) = std::io::pipe()?;
        let held = before.and_then(|other| other.lifeline.as_ref()).map(PipeWriter::try_clone).transpose()?;
        let shell = Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; note=; while read -r line; do note=$line; done\n{script}"))
            .arg("lostwrite-watchdog")
            .args(arguments)
            .stdin(reader)
            .stdout(held.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot run /bin/sh")?;
        Ok(Self { shell, lifeline: Some(lifeline) })
    }

    pub fn note(&self, line: &str) -> Result<()> {
        let mut lifeline = self.lifeline.as_ref().context("the watchdog has been released")?;
        lifeline.write_all(format!("{line}\n").as_bytes()).context("the watchdog has been killed")
    }

    /// Starts the script, and tells whether it has ended.
    pub fn release(&mut self) -> bool {
        self.lifeline = None;
        !matches!(self.shell.try_wait(), Ok(None))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.release();
        let _ = self.shell.wait();
    }
}

/// A private folder that is removed once we, and the processes supervised in it, have gone.
pub struct Scratch {
    pub path: PathBuf,
    pub watchdog: Watchdog,
}

impl Scratch {
    pub fn new(parent: &Path, name: &str) -> Result<Self> {
        // A process that was killed a moment ago may still add a file, hence the second try.
        const REMOVE: &str = r#"command -p rm -rf "$1" || { command -p sleep 1; command -p rm -rf "$1"; }"#;
        let path =
            std::path::absolute(parent)?.join(format!("lostwrite-{name}-{:016x}", rand::random::<u64>()));
        let watchdog = Watchdog::new(REMOVE, &[path.as_os_str()], None)?;
        let created = DirBuilder::new().mode(0o700).create(&path);
        created.with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self { path, watchdog })
    }
}
