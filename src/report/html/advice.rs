//! What each kind of anomaly means, and what usually cures it.

use crate::check::AnomalyKind;

pub fn meaning(kind: AnomalyKind) -> &'static str {
    match kind {
        AnomalyKind::LostKey => "An acknowledged key is missing at the end",
        AnomalyKind::StaleValue => "A key ends at an older timestamp's value",
        AnomalyKind::ResurrectedKey => "A key is present after a newer delete",
        AnomalyKind::PhantomValue => "A read shows a value that no write could have supplied",
        AnomalyKind::FailedWriteVisible => "A read shows a write that was reported as failed",
        AnomalyKind::StaleRead => "A read goes back in time",
        AnomalyKind::TornRead => "No single order of the writes explains the reads",
        AnomalyKind::LostUpdate => "An acknowledged add is missing",
        AnomalyKind::DuplicateUpdate => "An add was applied twice",
        AnomalyKind::MissedConflict => "Two adds both succeeded from the same observed state",
        AnomalyKind::NotLinearizable => "No order of the operations explains what they returned",
    }
}

pub fn usual_fix(kind: AnomalyKind) -> &'static str {
    match kind {
        AnomalyKind::LostKey => {
            "Judge each key on its own. One timestamp for the whole document dismisses a late write whose keys nobody else \
             wrote, and writing a whole document back erases what others added meanwhile. The built-in guard \
             per-key-timestamp shows how."
        }
        AnomalyKind::StaleValue => {
            "Keep a timestamp for each key, at the precision that requests carry, and compare and write it in one atomic \
             statement, as the built-in guard per-key-timestamp does. If the application must compare, do so behind a \
             version column (version-merge) or a row lock (row-lock)."
        }
        AnomalyKind::ResurrectedKey => {
            "Keep a key's timestamp after the key is deleted, so that an older write that arrives late still loses to the \
             delete. The built-in guard per-key-timestamp does."
        }
        AnomalyKind::PhantomValue => {
            "Look for a value that changes on its way to the store or back: a cast, rounding, truncation or a character \
             set. Otherwise something else writes to these documents, or the history misses a write."
        }
        AnomalyKind::FailedWriteVisible => {
            "Report a write as failed only when it certainly had no effect. After a timeout or a broken connection its \
             outcome is unknown. If it takes several statements, put them in one transaction."
        }
        AnomalyKind::StaleRead => {
            "If an older write can replace a newer one for a while, guard each key with its own timestamp. If the writes \
             are right, the read came from a cache or a lagging replica: read from the primary."
        }
        AnomalyKind::TornRead => {
            "Apply all the keys of a write in one statement or one transaction, and read a document in one statement or \
             from one snapshot."
        }
        AnomalyKind::LostUpdate => {
            "Make the write conditional on a version that was read with the value, and retry on a conflict \
             (version-counter), or hold a row lock from the read to the write (locked-counter). If it vanished in a crash \
             or a failover, acknowledge a write only once it is durable on a majority."
        }
        AnomalyKind::DuplicateUpdate => {
            "Never send an add again when its outcome is unknown, unless it carries an idempotency key that is stored in \
             the same transaction as the add."
        }
        AnomalyKind::MissedConflict => {
            "Use a token that changes with every write, such as the integer version of the built-in guard version-counter. \
             A timestamp repeats when two writes fall within one tick of its clock."
        }
        AnomalyKind::NotLinearizable => {
            "Look for reads that a replica or a deposed leader answered, for writes acknowledged before a majority had \
             them, and for timeouts recorded as failures when their outcome was unknown."
        }
    }
}
