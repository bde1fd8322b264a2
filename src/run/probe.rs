//! Tries a target out before any load, so that a wrong set-up is one error and not a thousand anomalies.

use std::fmt::Write as _;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use crate::client::{Attempts, Caller, Differences, DocIds, Failure, Settings, Target, Transcript, Write};
use crate::database::{Dialect, excerpt};
use crate::explore::stamp;
use crate::history::{Change, Outcome};
use crate::model::{Learnt, Rules, Sampler};
use crate::suite::subject::{Form, Subject};
use crate::support::exit::Unreachable;
use crate::support::secret::scrub;
use crate::workload::Workload;

const TRIES: usize = 3;

/// `change` gives the plainest write, stamped now. From here on the subject's callers heed what was learnt.
pub async fn probe(
    subject: &Subject,
    rules: &dyn Rules,
    workload: &Workload,
    target: &Arc<dyn Target>,
    ids: &DocIds,
    change: impl Fn() -> Change + Sync,
) -> Result<Learnt> {
    let settings = &subject.settings;
    settings.read_back.expect(Differences::default());
    let never_stored = first_write(subject, rules, target, ids, &change).await?;
    let unsettled = Settings { settle: Duration::ZERO, ..settings.clone() };
    let mut sampler = Sampler {
        caller: single_attempts(&unsettled, target, Arc::default()),
        ids,
        settle: settings.settle,
        patience: settings.timeout,
        origin: &|| stamp(&change()).unwrap_or_default(),
    };
    let learnt = rules.learn(workload, &mut sampler).await?;
    let mismatches = learnt.mismatches.iter().chain(never_stored.as_ref().filter(|_| !learnt.stores_some));
    let mismatches = mismatches.map(|mismatch| format!("\n- {mismatch}")).join("");
    if !mismatches.is_empty() {
        bail!("{} does not read back what it is sent:{}", subject.name, scrub(&mismatches));
    }
    settings.read_back.expect(learnt.differences.clone());
    Ok(learnt)
}

fn single_attempts(settings: &Settings, target: &Arc<dyn Target>, transcript: Arc<Transcript>) -> Caller {
    let once = Settings { attempts: Some(Attempts::AtMost(1)), ..settings.clone() };
    Caller::new(target.clone(), transcript, once, CancellationToken::new(), 0)
}

/// An error means that the write could not be carried out. If it was, and never read back, this says so.
async fn first_write(
    subject: &Subject,
    rules: &dyn Rules,
    target: &Arc<dyn Target>,
    ids: &DocIds,
    change: impl Fn() -> Change,
) -> Result<Option<String>> {
    let transcript = Arc::new(Transcript::default());
    let mut caller = single_attempts(&subject.settings, target, transcript.clone());
    let (mut problem, mut was_reached) = (String::new(), false);
    for _ in 0..TRIES {
        transcript.take();
        let started = std::time::Instant::now();
        (problem, was_reached) = match try_once(subject, rules, &mut caller, &ids.next(), &change).await {
            Ok(None) => return Ok(None),
            Ok(Some(unstored)) => (unstored, true),
            Err(Failure::BadGuard(message)) => return Err(anyhow!(scrub(&message))),
            Err(failure) => (failure.message().to_owned(), false),
        };
        if started.elapsed() >= subject.settings.timeout + subject.settings.settle * 2 {
            if matches!(subject.form, Form::Exec(_)) {
                problem +=
                    "\nDoes the program flush each reply? If it is slow to start, raise `--param timeout`.";
            }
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
    if was_reached { Ok(Some(problem)) } else { Err(Unreachable(scrub(&problem)).into()) }
}

/// Says what was found, if an acknowledged write does not read back.
async fn try_once(
    subject: &Subject,
    rules: &dyn Rules,
    caller: &mut Caller,
    doc: &str,
    change: impl Fn() -> Change,
) -> Result<Option<String>, Failure> {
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
        Err(Failure::Conflict(_) | Failure::NoEffect(_)) => return Ok(None),
        other => other.map_err(during("reading a document back"))?,
    };
    if written?.outcome != Outcome::Ok || rules.shows(&found, &change) {
        return Ok(None);
    }
    let advice = match subject.program() {
        Some(program) if program.mentions("new") && subject.abilities.properties.is_none() => {
            "The guard uses `new`, so name its columns in [properties]."
        }
        Some(program) if program.dialect != Dialect::Http => {
            "Check the write's condition, and `document` in the read."
        }
        _ => "If the service acknowledges before it stores, set `settle`, as in `--param settle=200ms`.",
    };
    Ok(Some(format!(
        "{TRIES} fresh documents in a row read back without their acknowledged write: sent {}, found {}\n{advice}",
        serde_json::to_value(&change)?["value"],
        excerpt(&found.to_string())
    )))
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
    let mut caller = single_attempts(settings, target, Arc::default());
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
