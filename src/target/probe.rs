//! One plain write and one read-back before any load, so that a wrong set-up is one error and not
//! a thousand anomalies.

use std::fmt::Write as _;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Attempts, Caller, DocIds, Failure, Form, Settings, Subject, Target, Transcript, Write};
use crate::exit::Unreachable;
use crate::history::{Change, Outcome};
use crate::patch::{at, leaves};
use crate::secret::scrub;

const TRIES: usize = 3;

/// `change` gives the write to send, stamped now.
pub async fn probe(
    subject: &Subject,
    target: &Arc<dyn Target>,
    ids: &DocIds,
    change: impl Fn() -> Change,
) -> Result<()> {
    let transcript = Arc::new(Transcript::default());
    let settings = Settings { attempts: Some(Attempts::AtMost(1)), ..subject.settings.clone() };
    let mut caller = Caller::new(target.clone(), transcript.clone(), settings, CancellationToken::new(), 0);
    let mut problem = String::new();
    for _ in 0..TRIES {
        transcript.take();
        let started = std::time::Instant::now();
        match try_once(subject, &mut caller, &ids.next(), &change).await {
            Ok(()) => return Ok(()),
            Err(Failure::BadGuard(message)) => return Err(anyhow!(scrub(&message))),
            Err(failure) => problem = failure.message().to_owned(),
        }
        if started.elapsed() >= subject.settings.timeout {
            break;
        }
    }
    for (sent, result) in transcript.take() {
        write!(problem, "\n\n  sent:  {}", sent.statement.trim().replace('\n', "\n         "))?;
        if !sent.params.is_empty() {
            write!(problem, "\n  with:  {}", sent.params.iter().join(", "))?;
        }
        write!(problem, "\n  reply: {result}")?;
    }
    Err(Unreachable(scrub(&problem)).into())
}

async fn try_once(
    subject: &Subject,
    caller: &mut Caller,
    doc: &str,
    change: impl Fn() -> Change,
) -> Result<(), Failure> {
    let during = |what: &'static str| {
        move |failure: Failure| match failure {
            Failure::BadGuard(_) => failure,
            _ => Failure::Rejected(format!("{what} could not be carried out: {}", failure.message())),
        }
    };
    caller.create(doc).await.map_err(during("creating a document"))?;
    let change = change();
    let written = caller.write(Write { doc, change: &change, request: 0 }).await;
    // A well-formed refusal is no set-up error: the run goes on, and ends inconclusive.
    if let Some(failure @ (Failure::Rejected(_) | Failure::Unknown(_) | Failure::BadGuard(_))) =
        caller.last_failure.take()
    {
        return Err(during("a first plain write")(failure));
    }
    let found = match caller.try_read(doc).await {
        Err(Failure::Conflict(_) | Failure::NoEffect(_)) => return Ok(()),
        other => other.map_err(during("reading a document back"))?,
    };
    if written?.outcome != Outcome::Ok {
        return Ok(());
    }
    let (sent, is_there) = match &change {
        Change::Patch { value, .. } => {
            (value.clone(), leaves(value).iter().all(|leaf| same(at(&found, &leaf.parts), leaf.value)))
        }
        Change::Add { value } => (Value::from(*value), found.as_f64().is_some_and(|sum| sum != 0.0)),
    };
    if !is_there {
        return Err(Failure::Rejected(format!(
            "{TRIES} fresh documents in a row read back without their acknowledged write: sent {sent}, found {found}\n\
             If the service acknowledges before it stores, set `settle`."
        )));
    }
    let unwritten = |leaf: &crate::patch::Leaf| !leaf.value.is_null() && at(&sent, &leaf.parts).is_null();
    let added = leaves(&found)
        .iter()
        .filter(|leaf| unwritten(leaf))
        .map(|leaf| Value::from(leaf.parts.join(".")))
        .join(", ");
    if matches!(subject.form, Form::Guard(..)) && sent.is_object() && !added.is_empty() {
        return Err(Failure::Rejected(format!(
            "a fresh document holds keys that nobody wrote\n\
             If the service or a column default adds them, put `ignore = [{added}]` in the guard's last read step."
        )));
    }
    Ok(())
}

fn same(a: &Value, b: &Value) -> bool {
    a == b || a.as_f64().is_some_and(|number| Some(number) == b.as_f64())
}
