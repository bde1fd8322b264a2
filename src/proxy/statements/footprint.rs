//! Which statements are steps. It is worked out afresh for each case, from a rehearsal in which the case's requests
//! run in turn. So a stored order counts the same steps in a new process, and fitting ones in fixed code.
//!
//! A statement that is no step runs along with the step before it. That loses only the orders that part the two.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::attribution::RequestId;
use crate::database::wire::{Effect, Label, Outcome};

#[derive(Default)]
pub struct Footprint {
    pub has_write: bool,
    pub has_autocommit: bool,
    /// The most statements that one read of the document took.
    pub longest_read: usize,
    written: BTreeSet<String>,
    writes_unknown_tables: bool,
    /// The tables in which some racer does more than insert.
    consulted: BTreeSet<String>,
    writers: BTreeSet<RequestId>,
    /// By shape, and then by fingerprint.
    sightings: HashMap<u64, HashMap<u64, Sighting>>,
}

/// A statement with its values: where it was first seen, and how later sightings differed.
struct Sighting {
    doc: Arc<str>,
    racer: RequestId,
    outcome: Outcome,
    is_for_any_doc: bool,
    is_for_any_racer: bool,
    has_varied: bool,
}

impl Footprint {
    pub fn add(&mut self, doc: &Arc<str>, racer: RequestId, label: &Label, outcome: &Outcome) {
        if label.effect == Effect::Write {
            self.has_write = true;
            self.has_autocommit |= label.allows_added_commit;
            self.writes_unknown_tables |= label.written.is_empty();
            self.written.extend(label.written.iter().cloned());
            self.writers.insert(racer);
        }
        let only_inserts_into = |table: &&String| {
            label.effect == Effect::Write && !label.overwrites && label.written.contains(*table)
        };
        self.consulted.extend(label.tables.iter().filter(|table| !only_inserts_into(table)).cloned());
        let (is_for_any_doc, is_for_any_racer, has_varied) = Default::default();
        let first = Sighting {
            doc: doc.clone(),
            racer,
            outcome: outcome.clone(),
            is_for_any_doc,
            is_for_any_racer,
            has_varied,
        };
        let seen =
            self.sightings.entry(label.shape()).or_default().entry(label.fingerprint()).or_insert(first);
        seen.is_for_any_doc |= seen.doc != *doc;
        seen.is_for_any_racer |= seen.racer != racer;
        seen.has_varied |= seen.outcome != *outcome;
    }

    /// Whether another racer may meet this write of a loop, and none before it. That is not so where they all send the
    /// very same loop, since its first turns then stand for the rest.
    pub fn may_collide_in_any_turn(&self, label: &Label) -> bool {
        let alike = self.sightings.get(&label.shape());
        label.effect >= Effect::Lock
            && self.writers.len() > 1
            && (label.written.is_empty() || !label.tables.is_disjoint(&self.consulted))
            && !alike.is_some_and(|alike| alike.values().all(|seen| seen.is_for_any_racer))
    }

    /// For all but COMMIT and ROLLBACK, which are steps if their transaction has had one that locks.
    pub fn is_step(&self, label: &Label) -> bool {
        let alike = self.sightings.get(&label.shape());
        let always = |holds: fn(&Sighting) -> bool| alike.is_some_and(|alike| alike.values().all(holds));
        match label.effect {
            Effect::None => false,
            Effect::Lock => true,
            Effect::Write => {
                let is_ignored =
                    always(|seen| seen.outcome.rows == 0 && seen.outcome.error.is_none() && !seen.has_varied);
                label.overwrites || label.written.is_empty() || !is_ignored
            }
            Effect::Read | Effect::Commit | Effect::Rollback => {
                let same = alike.and_then(|alike| alike.get(&label.fingerprint()));
                // A look-up of the user, say, or of permissions that no racer changes.
                let is_constant = same.is_some_and(|seen| seen.is_for_any_doc && !seen.has_varied)
                    || always(|seen| seen.is_for_any_racer && !seen.has_varied);
                let is_contended = self.writes_unknown_tables || !self.written.is_disjoint(&label.tables);
                // A view hides its tables, but not that its rows changed.
                let has_varied = alike.is_some() && !always(|seen| !seen.has_varied);
                !label.tables.is_empty() && !is_constant && (is_contended || has_varied)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::wire::Part;

    fn label(effect: Effect, text: &str, table: &str, value: &str) -> Label {
        let (parts, tables) =
            (vec![Part::Text(text.into()), Part::Value(value.into())], BTreeSet::from([table.into()]));
        let written = if effect == Effect::Write { tables.clone() } else { BTreeSet::new() };
        Label { effect, parts, tables, written, overwrites: text == "update", ..Label::default() }
    }

    #[test]
    fn steps_are_what_one_racer_can_change_for_another() {
        // Each with whether it is a step, and its rows. `position` is 0 for the racer that goes first.
        let statements = |doc: &str, racer: u64, position: u64| {
            [
                (label(Effect::Read, "by key", "items", "the parent"), false, 1),
                (label(Effect::Read, "by key", "items", doc), true, position),
                (label(Effect::Read, "owner", "items", doc), false, 1),
                (label(Effect::Read, "is taken", "items", &format!("{doc} {racer}")), true, 0),
                (label(Effect::Read, "session", "sessions", &format!("{doc} {racer}")), false, 1),
                (label(Effect::Read, "view", "totals", doc), true, position),
                (label(Effect::Write, "insert if missing", "stamps", doc), false, 0),
                (label(Effect::Write, "insert if new", "tags", doc), true, 1 - position),
                (label(Effect::Write, "update", "items", doc), true, 0),
            ]
        };
        let mut footprint = Footprint::default();
        for (doc, racer, position) in [("a", 1, 0), ("a", 2, 1), ("b", 2, 0), ("b", 1, 1)] {
            for (label, _, rows) in statements(doc, racer, position) {
                footprint.add(&doc.into(), racer, &label, &Outcome { rows, ..Outcome::default() });
            }
        }
        for (label, is_step, _) in statements("c", 1, 0) {
            assert_eq!(footprint.is_step(&label), is_step, "{label:?}");
        }
        assert!(footprint.is_step(&label(Effect::Read, "only in a retry", "items", "c")));
    }
}
