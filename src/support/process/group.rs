//! Starts a child in a process group of its own. Every child of ours starts here.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;

use super::Watchdog;
use crate::support::secret::mask_argument;

/// Wakes what was paused, asks the group `$1` to end with signal `$2`, and insists after ten seconds.
const END_GROUP: &str = r#"
kill -s CONT -- "-$1" $note
kill -s "$2" -- "-$1"
waits=0
while [ "$2" != KILL ] && kill -s 0 -- "-$1"; do
    [ $((waits += 1)) -le 200 ] || { kill -s KILL -- "-$1"; break; }
    command -p sleep 0.05
done"#;

/// What becomes of a group when it is dropped, or when we die, even by SIGKILL.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    Kill,
    /// It gets this signal and ten seconds. The other watchdog waits for that.
    Signal(Signal, Option<&'a Watchdog>),
    /// Whatever it leaves running is the user's to keep, such as a server that it has restarted.
    Leave,
}

/// Ctrl-C at a terminal does not reach it.
pub struct Group {
    pub child: Child,
    /// Leads the group, so that the group's id is known before the command starts,
    /// and no stranger can be given that id after the command ends.
    anchor: Child,
    pub(super) watchdog: Option<Watchdog>,
    is_left: bool,
}

/// A user's command line.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]);
    command
}

/// Runs a short command to its end, and gives its standard output.
pub async fn output(mut command: Command) -> Result<String> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut group, mut text) = (Group::start(command, Ending::Kill)?, String::new());
    let output = group.child.stdout.take().context("it has no output")?;
    ChildStdout::from_std(output)?.read_to_string(&mut text).await?;
    Ok(text)
}

impl Group {
    pub fn start(mut command: Command, ending: Ending<'_>) -> Result<Self> {
        // This also learns that `$X` is a secret, from `--password "$X"`, before the child can print it.
        let shown = shown(&command);
        // The anchor reads until our end of its pipe closes.
        let script = if let Ending::Kill = ending {
            "trap '' HUP INT TERM; read -r _; kill -s KILL 0"
        } else {
            "read -r _"
        };
        let mut anchor = shell(script)
            .arg("lostwrite-anchor")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot run /bin/sh")?;
        let group = anchor.id().to_string();
        let watchdog = match ending {
            Ending::Signal(signal, before) => {
                let signal = signal.as_str().trim_start_matches("SIG");
                Some(Watchdog::new(END_GROUP, &[group.as_ref(), signal.as_ref()], before)?)
            }
            Ending::Kill | Ending::Leave => None,
        };
        match command.process_group(anchor.id().cast_signed()).spawn() {
            Ok(child) => {
                tracing::info!(pid = child.id(), "started {shown}");
                Ok(Self { child, anchor, watchdog, is_left: matches!(ending, Ending::Leave) })
            }
            Err(error) => {
                anchor.wait()?;
                Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
            }
        }
    }

    /// How the command ended, if it has.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    pub async fn wait(&mut self) -> ExitStatus {
        loop {
            match self.exited() {
                Some(status) => return status,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.anchor.id()
    }

    pub fn kill(&self) {
        let _ = killpg(Pid::from_raw(self.id().cast_signed()), Signal::SIGKILL);
    }
}

fn shown(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    mask_argument(&words.map(|word| word.to_string_lossy()).join(" "))
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.watchdog.is_none() && !self.is_left {
            self.kill();
        }
        // The watchdog waits for the group to empty, which takes reaping its members.
        let _ = self.anchor.kill();
        let _ = self.anchor.wait();
        while self.watchdog.as_mut().is_some_and(|watchdog| !watchdog.release()) {
            self.exited();
            std::thread::sleep(Duration::from_millis(2));
        }
        if !self.is_left {
            let _ = self.child.kill();
            let _ = self.child.wait();
            tracing::info!(pid = self.child.id(), "ended");
        }
    }
}
