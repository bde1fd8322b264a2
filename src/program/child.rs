//! One running copy of a program, spoken to in JSON Lines.

use std::process::Stdio;
use std::time::Duration;

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::log::Log;
use crate::client::{Failure, Gate, Sent};
use crate::database::{LARGEST_REPLY, excerpt};
use crate::history::{Change, Outcome, invoke_line};
use crate::service::Handover;
use crate::support::process::{Ending, Group, shell};

#[derive(Clone, Copy)]
pub enum Request<'a> {
    /// On this document. No change means a read.
    Operation(&'a str, Option<&'a Change>),
    /// These two are sent only in the actions model.
    Actions,
    Create(&'a str),
}

pub struct Child {
    number: usize,
    _group: Group,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    last_words: tokio::task::JoinHandle<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct Reply {
    #[serde(rename = "type")]
    pub outcome: Outcome,
    /// `None` if the field is missing, which is not the same as `null`.
    #[serde(default, deserialize_with = "present")]
    pub value: Option<Value>,
    pub applied: Option<bool>,
    pub saw: Option<i64>,
    error: Option<Value>,
}

fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

impl Reply {
    fn parse(line: &str, is_read: bool) -> Result<Self, Failure> {
        let unreadable =
            |why: &str| Failure::Unknown(format!("the program printed `{}`: {why}", excerpt(line)));
        let reply: Self = serde_json::from_str(line).map_err(|error| {
            unreadable(&format!(
                "not a completion ({}); logging belongs on standard error",
                excerpt(&error.to_string())
            ))
        })?;
        if is_read && reply.outcome == Outcome::Ok && reply.value.is_none() {
            return Err(unreadable("a read needs `value`, which is null if there is no document"));
        }
        Ok(reply)
    }

    pub fn reason(&self) -> String {
        match &self.error {
            Some(Value::String(text)) => excerpt(text),
            Some(other) => excerpt(&other.to_string()),
            None => "the program gave no reason".to_owned(),
        }
    }
}

impl Child {
    pub fn spawn(command: &str, database: &Handover, number: usize, log: Log) -> Result<Self, Failure> {
        let mut shell = shell(command);
        shell.envs(database.variables()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = Group::start(shell, Ending::Kill)?;
        let child = &mut group.child;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Failure::Rejected("the program has no pipes".to_owned()));
        };
        Ok(Self {
            number,
            input: Some(ChildStdin::from_std(input)?),
            output: BufReader::new(ChildStdout::from_std(output)?),
            last_words: tokio::spawn(log.copy(ChildStderr::from_std(errors)?)),
            _group: group,
        })
    }

    /// After an error, the child is of no further use.
    pub async fn exchange(&mut self, request: Request<'_>, gate: &dyn Gate) -> Result<Reply, Failure> {
        if let Some(Ok(waiting)) = self.output.fill_buf().now_or_never()
            && !waiting.trim_ascii().is_empty()
        {
            let extra = excerpt(String::from_utf8_lossy(waiting).trim());
            return Err(Failure::Rejected(format!(
                "the program printed a line that nothing asked for: {extra}"
            )));
        }
        let is_read = matches!(request, Request::Operation(_, None));
        let request = match request {
            Request::Operation(doc, change) => invoke_line(self.number, doc, change),
            Request::Actions => json!({"type": "invoke", "process": self.number, "f": "actions"}).to_string(),
            Request::Create(doc) => {
                json!({"type": "invoke", "process": self.number, "f": "create", "doc": doc}).to_string()
            }
        };
        tracing::debug!(client = self.number, "sent {request}");
        if gate.listens() {
            gate.sent(Sent { statement: request.clone(), ..Sent::default() });
        }
        if let Some(input) = &mut self.input {
            // If it has ended, what it printed says more than a broken pipe does.
            input.write_all((request + "\n").as_bytes()).await.ok();
        }
        let line = self.next_line().await?;
        tracing::debug!(client = self.number, "answered {}", excerpt(&line));
        if gate.listens() {
            gate.received(excerpt(&line));
        }
        Reply::parse(&line, is_read)
    }

    async fn next_line(&mut self) -> Result<String, Failure> {
        let mut output = (&mut self.output).take(LARGEST_REPLY as u64);
        let (mut line, mut has_closed_output) = (String::new(), false);
        while line.trim().is_empty() && !has_closed_output {
            line.clear();
            has_closed_output = output.read_line(&mut line).await? == 0;
        }
        if output.limit() == 0 {
            return Err(Failure::Unknown(format!(
                "the program printed a line of over {LARGEST_REPLY} bytes"
            )));
        }
        if has_closed_output {
            let last_words = tokio::time::timeout(Duration::from_millis(500), &mut self.last_words).await;
            let last_words = last_words.ok().and_then(Result::ok).unwrap_or_default();
            return Err(Failure::Unknown(
                format!("the program ended without a reply\n{last_words}").trim_end().to_owned(),
            ));
        }
        Ok(line.trim_start_matches('\u{feff}').trim().to_owned())
    }

    pub fn end_input(&mut self) {
        self.input = None;
    }

    /// Whether all that it had to say is in the log.
    pub fn has_ended(&self) -> bool {
        self.last_words.is_finished()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_must_say_what_it_found() {
        assert!(Reply::parse(r#"{"type":"ok"}"#, true).is_err());
        assert_eq!(
            Reply::parse(r#"{"type":"ok","value":null,"extra":1}"#, true).unwrap().value,
            Some(Value::Null)
        );
        assert_eq!(Reply::parse(r#"{"type":"fail"}"#, true).unwrap().outcome, Outcome::Fail);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(6),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn an_unreadable_reply_is_never_taken_for_no_effect(
            line in r#"\{("(type|value|saw|applied|error)":("ok"|"fail"|null|-?[0-9]{1,25}|\[{1,200}|\PC{0,8}),?){0,4}\}?"#,
        ) {
            if let Err(failure) = Reply::parse(&line, true) {
                assert!(matches!(failure, Failure::Unknown(_)) && failure.message().len() < 2_000);
            }
        }
    }
}
