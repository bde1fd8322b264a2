//! The rule of timestamps: a read equals the merge, in timestamp order, of the writes that took effect before it.
//!
//! If `{"x": 2}` stamped 20 is acknowledged, and then `{"x": 1, "y": 1}` stamped 10, a later read must be
//! `{"x": 2, "y": 1}`. A write's rank is its place in timestamp order, so "newer" means a later timestamp.
//!
//! `each_key` judges every key of every read alone. `whole_doc` asks whether one order explains the reads
//! together, and `torn_read` finds why not. `sightings` lists which writes each read shows.

mod each_key;
mod sightings;
mod torn_read;
mod whole_doc;

use super::index::Index;
use crate::check::doc::Doc;
use crate::check::tally::Tally;

#[derive(Default)]
pub struct Checker {
    seen: sightings::Sightings,
    each_key: each_key::EachKey,
    whole_doc: whole_doc::WholeDoc,
}

impl Checker {
    pub fn check(&mut self, doc: &Doc, index: &mut Index, tally: &mut Tally) {
        let Self { seen, each_key, whole_doc } = self;
        index.build(doc, doc.newest_first());
        index.irregularities().for_each(|reason| tally.inexact(reason));
        // If every key is plain and one order explains the whole document, no key can be wrong alone.
        let is_plain = index.keys.all.iter().all(|key| key.plain);
        if is_plain && seen.look_up(doc, index) && whole_doc.first_unexplained(doc, index, seen).is_none() {
            return;
        }
        let mut violations = Vec::new();
        each_key.check(doc, index, seen, &mut |violation| violations.push(violation));
        if let Some(read) = whole_doc.first_unexplained(doc, index, seen) {
            violations.push(torn_read::TornReads { doc, index, seen, order: whole_doc }.violation(read));
        }
        tally.report(doc, violations);
    }
}
