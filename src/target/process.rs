//! A program under test, one copy for each client, spoken to in JSON Lines.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::backend::{LARGEST_REPLY, excerpt};
use super::{Ack, Address, Client, Failure, Gate, Sent, Target, Write};
use crate::history::{Change, Outcome, invoke_line};
use crate::secret::scrub;

pub struct Program {
    command: String,
    database: Address,
    /// Where its standard error goes.
    log: PathBuf,
    started: std::sync::atomic::AtomicUsize,
}

#[async_trait]
impl Target for Program {
    async fn connect(&self, gate: Arc<dyn Gate>) -> Result<Box<dyn Client>, Failure> {
        let mut child = Command::new("sh")
            .args(["-c", &self.command])
            .envs(self.database.as_variable())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Its own group keeps Ctrl-C from it until the final reads are done, and lets us end all of it.
            .process_group(0)
            .spawn()?;
        let (Some(input), Some(output), Some(errors), Some(pid)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take(), child.id())
        else {
            return Err(Failure::Rejected("the program has no pipes".to_owned()));
        };
        let log = File::options().create(true).append(true).open(&self.log)?;
        Ok(Box::new(Process {
            number: self.started.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
            group: Pid::from_raw(pid.cast_signed()),
            child,
            input,
            output: BufReader::new(output),
            last_words: tokio::spawn(copy_to_log(errors, log)),
            gate,
            in_step: true,
        }))
    }
}

impl Program {
    pub fn new(command: &str, database: &Address, folder: &Path) -> Self {
        Self {
            command: command.to_owned(),
            database: database.clone(),
            log: folder.join("stderr.log"),
            started: 0.into(),
        }
    }
}

/// Logs a program's standard error without secrets, and returns the end of it.
async fn copy_to_log(errors: tokio::process::ChildStderr, mut log: File) -> String {
    const LARGEST_LOG: u64 = 16 << 20;
    let mut errors = BufReader::new(errors);
    let (mut line, mut last_lines) = (Vec::new(), std::collections::VecDeque::new());
    while (&mut errors).take(1 << 16).read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
        let text = scrub(&String::from_utf8_lossy(&line));
        if log.metadata().is_ok_and(|file| file.len() < LARGEST_LOG) {
            // The history's own writer reports a full disk.
            std::io::Write::write_all(&mut log, text.as_bytes()).ok();
        }
        last_lines.push_back(excerpt(text.trim_end()));
        if last_lines.len() > 5 {
            last_lines.pop_front();
        }
        line.clear();
    }
    Vec::from(last_lines).join("\n")
}

struct Process {
    number: usize,
    group: Pid,
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    last_words: tokio::task::JoinHandle<String>,
    gate: Arc<dyn Gate>,
    /// False once a reply was missing or unreadable: the next one might answer the wrong request.
    in_step: bool,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "type")]
    outcome: Outcome,
    /// `None` if the field is missing, which is not the same as `null`.
    #[serde(default, deserialize_with = "present")]
    value: Option<Value>,
    applied: Option<bool>,
    saw: Option<i64>,
    error: Option<Value>,
}

fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

impl Process {
    async fn exchange(&mut self, doc: &str, change: Option<&Change>) -> Result<Reply, Failure> {
        self.in_step = false;
        if !self.output.buffer().trim_ascii().is_empty() {
            let extra = excerpt(String::from_utf8_lossy(self.output.buffer()).trim());
            return Err(Failure::Rejected(format!(
                "the program printed a line that nothing asked for: {extra}"
            )));
        }
        let request = invoke_line(self.number, doc, change).trim_end().to_owned();
        if self.gate.listens() {
            self.gate.sent(Sent { statement: request.clone(), ..Sent::default() });
        }
        if self.input.write_all((request + "\n").as_bytes()).await.is_err() {
            return Err(self.ended().await);
        }
        let line = self.next_line().await?;
        if self.gate.listens() {
            self.gate.received(excerpt(&line));
        }
        let unreadable =
            |why: &str| Failure::Unknown(format!("the program printed `{}`: {why}", excerpt(&line)));
        let reply: Reply = serde_json::from_str(&line)
            .map_err(|error| unreadable(&format!("not a completion ({error})")))?;
        if change.is_none() && reply.outcome == Outcome::Ok && reply.value.is_none() {
            return Err(unreadable("a read needs `value`, which is null if there is no document"));
        }
        self.in_step = true;
        let error = || match &reply.error {
            Some(Value::String(text)) => excerpt(text),
            Some(other) => excerpt(&other.to_string()),
            None => "the program gave no reason".to_owned(),
        };
        match reply.outcome {
            Outcome::Ok => Ok(reply),
            Outcome::Fail => Err(Failure::Conflict(error())),
            Outcome::Info => Err(Failure::Unknown(error())),
        }
    }

    async fn next_line(&mut self) -> Result<String, Failure> {
        let mut output = (&mut self.output).take(LARGEST_REPLY as u64);
        let mut line = String::new();
        while line.trim().is_empty() {
            line.clear();
            if output.read_line(&mut line).await? == 0 {
                return Err(self.ended().await);
            }
        }
        if output.limit() == 0 {
            return Err(Failure::Unknown(format!(
                "the program printed a line of over {LARGEST_REPLY} bytes"
            )));
        }
        Ok(line.trim_start_matches('\u{feff}').trim().to_owned())
    }

    async fn ended(&mut self) -> Failure {
        let last_words = tokio::time::timeout(Duration::from_millis(500), &mut self.last_words).await;
        let last_words = last_words.ok().and_then(Result::ok).unwrap_or_default();
        Failure::Unknown(format!("the program ended without a reply\n{last_words}").trim_end().to_owned())
    }
}

#[async_trait]
impl Client for Process {
    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        let Reply { applied, saw, .. } = self.exchange(write.doc, Some(write.change)).await?;
        Ok(Ack { applied, saw })
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        Ok(self.exchange(doc, None).await?.value.unwrap_or_default())
    }

    fn survives(&self, _: &Failure) -> bool {
        self.in_step
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The child is reaped only after this, so the group's number is still its own.
        killpg(self.group, Signal::SIGKILL).ok();
        self.child.start_kill().ok();
    }
}
