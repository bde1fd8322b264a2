//! One plain write and one read-back before any load, so that a wrong set-up is one error and not
//! a thousand anomalies.

use std::fmt::Write as _;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::client::{Attempts, Caller, DocIds, Failure, Settings, Target, Transcript, Write};
use crate::database::{Dialect, excerpt};
use crate::history::{Change, Outcome};
use crate::model::Rules;
use crate::suite::subject::{Form, Subject};
use crate::support::exit::Unreachable;
use crate::support::patch::{at, leaves};
use crate::support::secret::scrub;

const TRIES: usize = 3;

/// `change` gives the write to send, stamped now.
pub async fn probe(
    subject: &Subject,
    rules: &dyn Rules,
    target: &Arc<dyn Target>,
    ids: &DocIds,
    change: impl Fn() -> Change,
) -> Result<()> {
    let transcript = Arc::new(Transcript::default());
    let settings = Settings { attempts: Some(Attempts::AtMost(1)), ..subject.settings.clone() };
    let mut caller = Caller::new(target.clone(), transcript.clone(), settings, CancellationToken::new(), 0);
    let (mut problem, mut is_silent) = (String::new(), false);
    for _ in 0..TRIES {
        transcript.take();
        let started = std::time::Instant::now();
        match try_once(subject, rules, &mut caller, &ids.next(), &change).await {
            Ok(()) => return Ok(()),
            Err(Failure::BadGuard(message)) => return Err(anyhow!(scrub(&message))),
            Err(failure) => problem = failure.message().to_owned(),
        }
        is_silent = started.elapsed() >= subject.settings.timeout + subject.settings.settle * 2;
        if is_silent {
            break;
        }
    }
    if is_silent && matches!(subject.form, Form::Exec(_)) {
        problem += "\nDoes the program flush each reply? If it is slow to start, raise `--param timeout`.";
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
    rules: &dyn Rules,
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
    let sent = serde_json::to_value(&change)?["value"].take();
    if !rules.shows(&found, &change) {
        let advice = match subject.program() {
            Some(program) if program.mentions("new") && subject.abilities.properties.is_none() => {
                "The guard uses `new`, so name its columns in [properties]."
            }
            Some(program) if program.dialect != Dialect::Http => {
                "Check the write's condition, and `document` in the read."
            }
            _ => "If the service acknowledges before it stores, set `settle`, as in `--param settle=200ms`.",
        };
        return Err(Failure::Rejected(format!(
            "{TRIES} fresh documents in a row read back without their acknowledged write: sent {sent}, found {}\n{advice}",
            excerpt(&found.to_string())
        )));
    }
    if subject.program().is_some() && sent.is_object() {
        check_nothing_is_added(subject, &sent, &found)
    } else {
        Ok(())
    }
}

fn check_nothing_is_added(subject: &Subject, sent: &Value, found: &Value) -> Result<(), Failure> {
    let own = subject.abilities.properties.iter().flat_map(|properties| &properties.0);
    let (defaults, added): (Vec<_>, Vec<_>) = leaves(found)
        .into_iter()
        .filter(|leaf| !leaf.value.is_null() && at(sent, &leaf.parts).is_null())
        .partition(|leaf| own.clone().any(|property| property.path == leaf.parts));
    let advice = if !defaults.is_empty() {
        let defaults =
            defaults.iter().map(|leaf| format!("{} = {}", leaf.parts.join("."), leaf.value)).join(", ");
        format!("If these are defaults, put `defaults = {{ {defaults} }}` at the top of the guard.")
    } else if !added.is_empty() {
        let added = added.iter().map(|leaf| Value::from(leaf.parts.join("."))).join(", ");
        format!("If they are not properties, put `ignore = [{added}]` in the guard's last read step.")
    } else {
        return Ok(());
    };
    Err(Failure::Rejected(format!("a fresh document holds keys that nobody wrote\n{}", excerpt(&advice))))
}

/// Why a target that took writes at the start takes none now, if it does not.
pub async fn refusal_at_the_end(
    settings: &Settings,
    target: &Arc<dyn Target>,
    ids: &DocIds,
    change: impl Fn() -> Change,
) -> Result<Option<String>> {
    /// A target that fails now and then is not dead.
    const TRIES: usize = 12;
    let once = Settings { attempts: Some(Attempts::AtMost(1)), ..settings.clone() };
    let mut caller =
        Caller::new(target.clone(), Arc::new(Transcript::default()), once, CancellationToken::new(), 0);
    let (started, mut refusal) = (std::time::Instant::now(), None);
    for _ in (0..TRIES).take_while(|_| started.elapsed() < settings.timeout) {
        let doc = ids.next();
        refusal = match caller.create(&doc).await {
            Ok(()) => caller.write(Write { doc: &doc, change: &change(), request: 0 }).await?.error,
            Err(failure) => Some(scrub(failure.message())),
        };
        if refusal.is_none() {
            break;
        }
    }
    Ok(refusal)
}
