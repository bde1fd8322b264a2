//! What usually cures a failure, fitted to its kind, to the faults that struck, and to the statements seen.

use itertools::Itertools;
use serde_json::Value;

use super::blame::{Blame, fault_name};
use super::example::Example;
use super::statement::{Effect, Language, Statement};
use super::steps::Step;
use crate::check::{Anomaly, AnomalyKind, Operation};
use crate::database::{Database, Risk, UnsafeSetting};
use crate::report::words;
use crate::support::patch;

const LOCK_OR_VERSION: &str = "Or lock the row from the read to the write, or put the version that was read in the \
    WHERE and retry when no row matches.";
const VERSION_IN_FILTER: &str =
    "Or put the version that was read in the filter, and retry when nothing matches.";
const EACH_KEY: &str = "Keep a timestamp for each key, at the precision that requests carry, and compare and write it \
    in one statement.";

/// The write that did the harm, or else the last one, and whether its request read first.
struct Seen<'a> {
    sender: &'a str,
    write: &'a Statement,
    follows_read: bool,
}

impl<'a> Seen<'a> {
    fn in_steps(example: &Example, steps: &'a [Step]) -> Option<Self> {
        let is_suspect = |step: &Step| example.suspects().contains(&step.label);
        let writes = steps.iter().enumerate().filter(|(_, step)| step.statement.writes());
        let (place, step) = writes.max_by_key(|(_, step)| {
            (step.mark.is_some(), is_suspect(step), step.statement.effect == Effect::Changes)
        })?;
        let is_own_read =
            |earlier: &Step| earlier.label == step.label && earlier.statement.effect == Effect::Reads;
        let follows_read = steps[..place].iter().any(is_own_read);
        Some(Self { sender: &step.label, write: &step.statement, follows_read })
    }
}

pub fn meaning(kind: AnomalyKind) -> &'static str {
    match kind {
        AnomalyKind::LostKey => "An acknowledged value is gone at the end",
        AnomalyKind::StaleValue => "A key ends at an outdated value",
        AnomalyKind::ResurrectedKey => "A key is back after it was deleted",
        AnomalyKind::PhantomValue => "A read shows a value that no write could have supplied",
        AnomalyKind::FailedWriteVisible => "A read shows a write that was reported as failed",
        AnomalyKind::StaleRead => "A read goes back in time",
        AnomalyKind::TornRead => "No single order of the writes explains the reads",
        AnomalyKind::LostUpdate => "An acknowledged add is missing",
        AnomalyKind::DuplicateUpdate => "An add was applied twice",
        AnomalyKind::MissedConflict => "Two adds both succeeded from the same observed state",
        AnomalyKind::NotLinearizable => "No order of the operations explains what they returned",
        AnomalyKind::LostAction => "An action succeeded, and the read is as if it had not been sent",
        AnomalyKind::BothWon => "Racing actions got answers that they never get together one at a time",
        AnomalyKind::NoSerialOrder => "A race left something that no order of its actions leaves",
        AnomalyKind::MixedOrders => "No write is missing, but the values come from different orders",
        AnomalyKind::BrokenInvariant => "A read does not satisfy an invariant",
    }
}

pub fn usual_fix(example: &Example, steps: &[Step], blame: Option<&Blame>) -> String {
    let seen = Seen::in_steps(example, steps);
    let seen = seen.as_ref();
    let is_lost = |fix: String| of_the_server(example).unwrap_or(fix);
    match example.anomaly.kind {
        AnomalyKind::LostKey | AnomalyKind::StaleValue | AnomalyKind::ResurrectedKey => {
            is_lost(for_a_key(example, seen, blame))
        }
        AnomalyKind::LostUpdate => is_lost(for_a_sum(&[], seen)),
        AnomalyKind::StaleRead => is_lost(for_a_read(
            example,
            "If the writes are right, an old copy answered the read. Look for a cache that is filled or cleared \
             out of step with the write, or a transaction that stays open on an old snapshot.",
        )),
        AnomalyKind::TornRead => is_lost(for_a_read(
            example,
            "Apply all the keys of a write in one statement or one transaction, and read a document in one \
             statement or from one snapshot.",
        )),
        AnomalyKind::PhantomValue => "Look for a value that changes on its way to the store or back: a cast, \
            rounding, truncation or a character set. Otherwise something else writes to these documents, or the \
            history misses a write."
            .to_owned(),
        AnomalyKind::FailedWriteVisible => "Report a write as failed only when it certainly had no effect. After a \
            timeout or a broken connection its outcome is unknown. If it takes several statements, put them in \
            one transaction."
            .to_owned(),
        AnomalyKind::DuplicateUpdate => "Never send an add again when its outcome is unknown, unless it carries an \
            idempotency key that is stored in the same transaction as the add, under a unique index."
            .to_owned(),
        AnomalyKind::MissedConflict => "Make each write conditional on a token that changes with every write, such \
            as an integer version. A token made from a clock repeats when two writes fall within one tick."
            .to_owned(),
        AnomalyKind::LostAction => for_a_lost_action(example, seen),
        AnomalyKind::BothWon | AnomalyKind::NoSerialOrder | AnomalyKind::BrokenInvariant => for_a_decision(example, seen),
        AnomalyKind::MixedOrders => "Read what is logged or derived under the same lock as the write.".to_owned(),
        AnomalyKind::NotLinearizable => "Look for reads that a replica or a deposed leader answered, for writes \
            acknowledged before a majority had them, and for timeouts recorded as failures when their outcome \
            was unknown."
            .to_owned(),
    }
}

/// The cure, if a setting or a fault explains the failure, and not the statements.
fn of_the_server(example: &Example) -> Option<String> {
    let anomaly = example.anomaly;
    let struck = |name: &&str| anomaly.faults.iter().any(|fault| fault_name(&fault.kind) == *name);
    let server = example.database().and_then(Database::server);
    let allowing = server.into_iter().flat_map(|server| server.unsafe_settings).find_map(|setting| {
        let UnsafeSetting { name, values, risk, safe_value } = setting;
        let value = example.cell.params.get(&format!("server.{name}"))?;
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        values.iter().find(|known| value.eq_ignore_ascii_case(known))?;
        let (applies, allows) = match risk {
            Risk::Crash => {
                (struck(&"kill"), "acknowledges a write before it is on disk, so a crash can undo it")
            }
            Risk::Failover => (
                ["partition", "pause"].iter().any(struck),
                "acknowledges a write before a majority has it, so a failover can undo it",
            ),
            Risk::Lag => {
                (words::is_of_one_read(anomaly.kind), "answers reads from a replica, which may be behind")
            }
        };
        applies.then(|| format!("With {name}={value} the server {allows}. Set {name}={safe_value}."))
    });
    let no_write_is_suspected = anomaly.loss.as_ref().is_some_and(|loss| loss.suspects.is_empty());
    allowing.or_else(|| {
        (no_write_is_suspected && !anomaly.faults.is_empty()).then(|| {
            "Acknowledge a write only once it is durable: on disk and, where there are replicas, on a majority.".to_owned()
        })
    })
}

fn for_a_key(example: &Example, seen: Option<&Seen>, blame: Option<&Blame>) -> String {
    let (path, has_timestamps) = (&example.anomaly.path, example.has_timestamps());
    let suspects = match blame {
        Some(Blame::Write(culprit)) => vec![*culprit],
        _ => example.suspects().iter().map(String::as_str).collect(),
    };
    let asks_for_key = |label: &&str| {
        let leaves = example.operation(label).map(|write| patch::leaves(&write.value)).unwrap_or_default();
        leaves.iter().any(|leaf| leaf.parts.iter().zip(path).all(|(a, b)| a == b))
    };
    let is_raced = example.interleaves() && seen.is_some_and(|seen| seen.follows_read);
    match blame {
        Some(Blame::Dismissed | Blame::NoEffect) if has_timestamps => {
            format!("One timestamp for a whole document, or a coarse one, dismisses a write that is new at some key. {EACH_KEY}")
        }
        Some(Blame::Dismissed | Blame::NoEffect) => {
            "Acknowledge a write only once it is stored: check how many rows it changed, and that it commits.".to_owned()
        }
        // Only by saving what it read can a request change a key that it does not carry.
        _ if !has_timestamps || (!suspects.is_empty() && !suspects.iter().any(asks_for_key)) => for_saving_back(path, seen),
        _ if example.anomaly.kind == AnomalyKind::ResurrectedKey => {
            "Keep a key's timestamp after the key is deleted, so that an older write that arrives late still loses to the delete.".to_owned()
        }
        _ if is_raced => {
            let place = if seen.is_some_and(|seen| seen.write.language == Language::Sql) { "the WHERE" } else { "the write itself" };
            format!("What was read may be out of date by the time of the write, so put the condition in {place}. {EACH_KEY}")
        }
        _ => format!("{EACH_KEY} The built-in guard per-key-timestamp shows how."),
    }
}

fn for_saving_back(path: &[String], seen: Option<&Seen>) -> String {
    const ONLY_CHANGES: &str = "Write only what a request changes, since saving all that it loaded undoes what others wrote meanwhile.";
    let Some(Seen { sender, write, follows_read }) = seen else {
        return format!("{ONLY_CHANGES} {LOCK_OR_VERSION}");
    };
    let column = path.last().filter(|name| write.sets_column(name));
    let overwritten = write.sets.iter().filter(|(_, is_relative)| !is_relative).map(|(column, _)| column);
    let saved_back = overwritten.clone().exactly_one().ok().filter(|_| *follows_read);
    let holder = overwritten.into_iter().find(|column| path.contains(column)).or(saved_back);
    match (write.language, column, holder) {
        (Language::Sql, Some(column), _) => {
            format!(
                "Write only the columns that a request changes: {sender}'s statement also sets {column}. {LOCK_OR_VERSION}"
            )
        }
        (Language::Sql, None, Some(holder)) => format!(
            "{sender} replaces the whole of {holder}. Merge in SQL, so that only the keys that a request changes are written. {LOCK_OR_VERSION}"
        ),
        (Language::Sql, None, None) if !*follows_read && path.len() > 1 => format!(
            "{sender} read nothing first, so its statement drops the value by itself. Check that it merges nested keys, and does not replace their parent."
        ),
        (Language::Command, ..) => {
            format!("$set only the fields that a request changes, by their dotted paths. {VERSION_IN_FILTER}")
        }
        (Language::Http, ..) if *follows_read => {
            "Send only the fields that change. Or send If-Match, and have the \
            service compare it in the very statement that writes."
                .to_owned()
        }
        (Language::Sql | Language::Http | Language::Unknown, ..) => {
            format!("{ONLY_CHANGES} {LOCK_OR_VERSION}")
        }
    }
}

fn for_a_sum(path: &[String], seen: Option<&Seen>) -> String {
    let overwritten =
        seen.into_iter().flat_map(|seen| &seen.write.sets).filter(|(_, is_relative)| !is_relative);
    let named = path.last().filter(|key| seen.is_some_and(|seen| seen.write.sets_column(key)));
    let column =
        named.or(overwritten.exactly_one().ok().map(|(column, _)| column)).map_or("n", String::as_str);
    match seen.map_or(Language::Unknown, |seen| seen.write.language) {
        Language::Sql => format!("Add in SQL: SET {column} = {column} + amount. {LOCK_OR_VERSION}"),
        Language::Command => format!("Add in the database, with $inc. {VERSION_IN_FILTER}"),
        Language::Http | Language::Unknown => {
            format!(
                "Add in the database, in one statement, and not to a value that was read earlier. {LOCK_OR_VERSION}"
            )
        }
    }
}

/// A write that is undone also makes reads go back in time, so a wrong end state is the thing to cure first.
fn for_a_read(example: &Example, otherwise: &str) -> String {
    use AnomalyKind::{LostKey, LostUpdate, ResurrectedKey, StaleValue};
    let mut kinds = words::kinds(example.cell).into_iter();
    match kinds.find(|kind| matches!(kind, LostKey | StaleValue | ResurrectedKey | LostUpdate)) {
        Some(kind) => {
            format!("Cure this cell's {kind} first: a write that is undone also makes reads look like this.")
        }
        None => otherwise.to_owned(),
    }
}

fn for_a_lost_action(example: &Example, seen: Option<&Seen>) -> String {
    let Anomaly { path, expected, .. } = example.anomaly;
    let cause = example.cause().map(|(_, cause)| cause);
    let action = |label: &str| label.split('#').next().map(str::to_owned);
    if cause.and_then(|cause| example.operation(&cause.culprit)).is_some_and(Operation::is_read) {
        return "A read that began before the write can store its old copy after the write has cleared the cache. \
            Fill the cache only if the version is unchanged, or under the lock that the write takes."
            .to_owned();
    }
    // Otherwise the culprit may have had no business with this key at all.
    let changes_key = cause
        .is_some_and(|cause| cause.lost.as_deref().map(action) == Some(action(&cause.culprit)))
        || seen.is_some_and(|seen| {
            seen.write.sets.len() == 1 && path.last().is_some_and(|key| seen.write.sets_column(key))
        });
    match expected {
        Value::Null if path.is_empty() => {
            "Update the row, and refuse when none matches. An upsert brings back what was deleted meanwhile."
                .to_owned()
        }
        Value::Number(_) if changes_key => for_a_sum(path, seen),
        Value::Array(_) if changes_key => {
            format!(
                "Change the list in the database, in one statement, or keep its items in rows of their own. {LOCK_OR_VERSION}"
            )
        }
        _ => for_saving_back(path, seen),
    }
}

/// Two requests each checked something, and then both went ahead.
fn for_a_decision(example: &Example, seen: Option<&Seen>) -> String {
    const IN_THE_WRITE: &str = "Put the condition in the WHERE, and refuse when no row matches.";
    let is_race = example.writes().array_combinations().any(|[a, b]| a.overlaps(b));
    match seen.map(|seen| (seen.write.language, seen.write.effect)) {
        _ if example.anomaly.kind == AnomalyKind::BrokenInvariant && !is_race => {
            "Enforce the invariant in the database, and read all of its parts from one snapshot.".to_owned()
        }
        Some((_, Effect::Inserts)) => "Against a duplicate, add a unique index. For a limit on rows, lock their parent before counting them.".to_owned(),
        Some((Language::Command, _)) => "Put the condition in the filter, and refuse when nothing matches.".to_owned(),
        Some((Language::Sql, _)) => format!("{IN_THE_WRITE} If it depends on other rows, lock one that both requests need, before the check."),
        Some((Language::Http | Language::Unknown, _)) | None => {
            format!("{IN_THE_WRITE} Or lock the row before the check. Against a duplicate, add a unique index.")
        }
    }
}
