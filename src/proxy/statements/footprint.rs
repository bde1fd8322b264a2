//! Which statements are steps. It is worked out afresh for each case, from a rehearsal in which the case's requests
//! run in turn. So a stored order counts the same steps in a new process, and fitting ones in fixed code.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::database::wire::{Effect, Label, Outcome};

#[derive(Default)]
pub struct Footprint {
    pub has_write: bool,
    pub has_autocommit: bool,
    /// The most statements that one read of the document took.
    pub longest_read: usize,
    written: BTreeSet<String>,
    writes_unknown_tables: bool,
    /// By fingerprint.
    sightings: HashMap<u64, Sighting>,
    /// The shapes of reads whose rows changed, whatever tables they seem to read: views hide theirs.
    changing: HashSet<u64>,
}

struct Sighting {
    doc: Arc<str>,
    outcome: Outcome,
    is_for_any_doc: bool,
    has_varied: bool,
}

impl Footprint {
    pub fn add(&mut self, doc: &Arc<str>, label: &Label, outcome: &Outcome) {
        if label.effect == Effect::Write {
            self.has_write = true;
            self.has_autocommit |= label.allows_added_commit;
            self.writes_unknown_tables |= label.written.is_empty();
            self.written.extend(label.written.iter().cloned());
        }
        let first = || Sighting {
            doc: doc.clone(),
            outcome: outcome.clone(),
            is_for_any_doc: false,
            has_varied: false,
        };
        let sighting = self.sightings.entry(label.fingerprint()).or_insert_with(first);
        sighting.is_for_any_doc |= sighting.doc != *doc;
        if sighting.outcome != *outcome {
            sighting.has_varied = true;
            self.changing.insert(label.shape());
        }
    }

    /// For all but COMMIT and ROLLBACK, which are steps if their transaction has had one that locks.
    pub fn is_step(&self, label: &Label) -> bool {
        // The same values and the same result for every document: a look-up of a user, or an insert that is ignored.
        let constant =
            self.sightings.get(&label.fingerprint()).filter(|seen| seen.is_for_any_doc && !seen.has_varied);
        match label.effect {
            Effect::None => false,
            Effect::Lock => true,
            Effect::Write => label.overwrites || constant.is_none_or(|seen| seen.outcome.rows > 0),
            Effect::Read | Effect::Commit | Effect::Rollback => {
                let is_contended = self.writes_unknown_tables || !self.written.is_disjoint(&label.tables);
                !label.tables.is_empty()
                    && constant.is_none()
                    && (is_contended || self.changing.contains(&label.shape()))
            }
        }
    }
}
