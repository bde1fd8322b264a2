//! Breaking and healing the user's own stack.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::Commands;
use crate::support::process::{Ending, PrivateLog, Supervised, Watchdog, shell};

const PATIENCE: Duration = Duration::from_secs(120);

/// With a note, the stack is broken. A note of two numbers is the break command, still running, and its group.
const HEAL_IF_BROKEN: &str = r#"
[ -n "$note" ] || exit 0
waits=0
while kill -s 0 "${note% *}"; do
    [ $((waits += 1)) -le 200 ] || { kill -s KILL -- "-${note#* }"; break; }
    command -p sleep 0.05
done
trap - HUP INT TERM
cd "$1" && exec /bin/sh -c "$2""#;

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
        let arguments = [folder.as_os_str(), commands.heal.as_ref()];
        Ok(Self { watchdog: Watchdog::new(HEAL_IF_BROKEN, &arguments, None)?, commands, folder, log })
    }

    pub async fn cause(&self) -> Result<()> {
        self.watchdog.note("broken")?;
        let (process, output) = self.spawn(&self.commands.cause, Ending::Leave)?;
        self.watchdog.note(&format!("{} {}", process.id(), process.group.id()))?;
        let result = self.finish((process, output), "break").await;
        self.watchdog.note("broken")?;
        result
    }

    /// What the user's own test of the fault says, if there is one.
    pub async fn confirm(&self) -> Option<Result<()>> {
        let line = self.commands.confirm.as_ref()?;
        Some(async { self.finish(self.spawn(line, Ending::Kill)?, "confirm").await }.await)
    }

    pub async fn heal(self) -> Result<()> {
        let running = self.spawn(&self.commands.heal, Ending::Leave)?;
        // The command goes on without us from here.
        self.watchdog.note("")?;
        self.finish(running, "heal").await
    }

    fn spawn(&self, line: &str, ending: Ending<'_>) -> Result<(Supervised, PrivateLog)> {
        let (mut command, output) = (shell(line), PrivateLog::new("fault")?);
        command.current_dir(&self.folder);
        Ok((Supervised::start(command, &output.path(), ending)?, output))
    }

    async fn finish(&self, (mut process, mut output): (Supervised, PrivateLog), role: &str) -> Result<()> {
        let status = tokio::time::timeout(PATIENCE, process.group.wait()).await.ok();
        if status.is_none() {
            process.group.kill();
        }
        output.copy_to(&self.log, true)?;
        Err(process.error(&match status {
            Some(status) if status.success() => return Ok(()),
            Some(status) => format!("the {role} command ended with {status}"),
            None => format!("the {role} command did not end in {PATIENCE:?}"),
        }))
    }
}
