//! Breaking and healing the user's own stack.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::process::{Child, Command};

use super::Commands;
use crate::support::process::{Watchdog, quote_log};
use crate::support::secret::scrub;

const PATIENCE: Duration = Duration::from_secs(120);

/// With a note, the stack is broken. A note that is a number is the break command, still running.
const HEAL_IF_BROKEN: &str = r#"
[ -n "$note" ] || exit 0
waits=0
while kill -s 0 "$note" && [ $((waits += 1)) -le 200 ]; do command -p sleep 0.05; done
trap - HUP INT TERM
cd "$1" && exec /bin/sh -c "$2" >>"$3" 2>&1"#;

/// A stack that may be broken. It is healed when this is dropped, or when we die.
pub struct Breakage<'a> {
    commands: &'a Commands,
    folder: PathBuf,
    log: PathBuf,
    watchdog: Watchdog,
}

impl<'a> Breakage<'a> {
    pub fn new(commands: &'a Commands, log: &Path) -> Result<Self> {
        let (folder, log) = (Path::new(".").join(&commands.folder), std::path::absolute(log)?);
        let arguments = [folder.as_os_str(), commands.heal.as_ref(), log.as_os_str()];
        Ok(Self { watchdog: Watchdog::new(HEAL_IF_BROKEN, &arguments, None)?, commands, folder, log })
    }

    pub async fn cause(&self) -> Result<()> {
        self.watchdog.note("broken")?;
        let child = self.spawn(&self.commands.cause)?;
        self.watchdog.note(&child.id().unwrap_or_default().to_string())?;
        let result = self.finish(child, "break").await;
        self.watchdog.note("broken")?;
        result
    }

    /// What the user's own test of the fault says, if there is one.
    pub async fn confirm(&self) -> Option<Result<()>> {
        let line = self.commands.confirm.as_ref()?;
        Some(async { self.finish(self.spawn(line)?, "confirm").await }.await)
    }

    pub async fn heal(self) -> Result<()> {
        let child = self.spawn(&self.commands.heal)?;
        // The command goes on without us from here.
        self.watchdog.note("")?;
        self.finish(child, "heal").await
    }

    /// Ctrl-C does not reach the command, and whatever it leaves running is the user's to keep.
    fn spawn(&self, line: &str) -> Result<Child> {
        let log = File::options().create(true).append(true).open(&self.log)?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]).current_dir(&self.folder).process_group(0);
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .context("cannot run /bin/sh")
    }

    async fn finish(&self, mut child: Child, role: &str) -> Result<()> {
        let status = tokio::time::timeout(PATIENCE, child.wait()).await.ok().transpose()?;
        if status.is_none() {
            child.kill().await?;
        }
        // A command may echo a connection URL.
        std::fs::write(&self.log, scrub(&String::from_utf8_lossy(&std::fs::read(&self.log)?)))?;
        let what_happened = match status {
            Some(status) if status.success() => return Ok(()),
            Some(status) => format!("the {role} command ended with {status}"),
            None => format!("the {role} command did not end in {PATIENCE:?}"),
        };
        bail!(quote_log(&what_happened, &self.log))
    }
}
