//! The time and memory that a command takes.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeVal;
use serde::{Deserialize, Serialize};

const FLAG: &str = "--measure";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Usage {
    pub wall: f64,
    /// Seconds of CPU in the command itself, and in the kernel.
    pub user: f64,
    pub system: f64,
    pub mib: f64,
}

impl Usage {
    /// The system reports the peak memory of all of a process's children together, so each command gets a parent of
    /// its own: a copy of this benchmark, which must call [`act_as_parent`] first.
    pub fn of(command: &Command, exit: i32) -> Result<Self> {
        let mut parent = Command::new(std::env::current_exe()?);
        parent.arg(FLAG).arg(command.get_program()).args(command.get_args());
        let output = parent.current_dir(command.get_current_dir().unwrap_or(".".as_ref())).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let (code, usage): (i32, Self) =
            serde_json::from_slice(&output.stdout).with_context(|| said.to_string())?;
        ensure!(code == exit, "{command:?} exited {code}\n{said}");
        Ok(usage)
    }
}

/// Says whether this process was started to measure a command, and has done so.
pub fn act_as_parent() -> Result<bool> {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let [flag, program, arguments @ ..] = &words[..] else { return Ok(false) };
    if flag != FLAG {
        return Ok(false);
    }
    let start = Instant::now();
    let status = Command::new(program).args(arguments).stdout(Stdio::null()).status()?;
    let (wall, used) = (start.elapsed().as_secs_f64(), getrusage(UsageWho::RUSAGE_CHILDREN)?);
    let seconds = |time: TimeVal| time.tv_sec() as f64 + time.tv_usec() as f64 / 1e6;
    let per_mib = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    let mib = used.max_rss() as f64 / f64::from(per_mib);
    let usage = Usage { wall, user: seconds(used.user_time()), system: seconds(used.system_time()), mib };
    println!("{}", serde_json::to_string(&(status.code().context("it was killed")?, usage))?);
    Ok(true)
}
