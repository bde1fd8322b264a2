//! The properties model: a read equals the merge, in timestamp order, of the writes that took effect before it.
//!
//! `index` lists who wrote what, and `sightings` which writes each read shows. `each_key` judges every path
//! of every read alone. `whole_doc` asks whether one order explains the reads together, and `misfit` why not.

mod each_key;
mod index;
mod keys;
mod misfit;
mod proof;
mod sightings;
mod whole_doc;
mod writers;

use anyhow::Result;

use crate::check::doc::{Doc, OpId};
use crate::check::tally::{self, Tally};
use crate::check::{Anomaly, AnomalyKind, Checks, Refusal, register_lines};
use crate::history::FirstLines;

#[derive(Clone, Copy, Debug)]
pub struct Violation {
    pub kind: AnomalyKind,
    pub read: OpId,
    pub path: u32,
    /// The write that the read had to show at `path`, unless it showed a newer one.
    due: Option<Due>,
    /// The write that it shows there instead.
    found: Option<OpId>,
}

/// A write that took effect before some read, and how we know.
#[derive(Clone, Copy, Debug)]
struct Due {
    write: OpId,
    /// A read that shows the write. Without one, the write's own acknowledgement is the evidence.
    seen_by: Option<OpId>,
    link: Link,
}

/// What puts that evidence before the read at fault.
#[derive(Clone, Copy, Debug)]
enum Link {
    /// It ended before the read began, or it is that read.
    Direct,
    /// It ended before this write was sent, which the read shows.
    Before(OpId),
    /// It lacks this write, which the read shows.
    Lacks(OpId),
}

/// Keeps its tables from one document to the next.
#[derive(Default)]
pub struct Checker {
    index: index::Index,
    seen: sightings::Sightings,
    each_key: each_key::EachKey,
    whole_doc: whole_doc::WholeDoc,
}

impl tally::Violation for Violation {
    fn kind(&self) -> AnomalyKind {
        self.kind
    }

    fn path(&self) -> u32 {
        self.path
    }

    fn explain(&self, doc: &Doc, all: &[Self]) -> Anomaly {
        proof::explain(
            doc,
            self,
            &Vec::from_iter(all.iter().copied().filter(|other| other.read == self.read)),
        )
    }
}

impl Checks for Checker {
    fn refusals(&self, first: FirstLines) -> Vec<Refusal> {
        let add = first.add.filter(|_| first.stamped_write.is_none());
        [&[(add, "an add needs --model counter")], &register_lines(first)[..]].concat()
    }

    fn check(&mut self, doc: &Doc, tally: &mut Tally) -> Result<()> {
        let Self { index, seen, each_key, whole_doc } = self;
        index.build(doc, tally);
        // On plain keys one order of the whole leaves no key wrong, so `each_key` would only name what is.
        let is_plain = index.keys.all.iter().all(|key| key.plain);
        if is_plain && seen.look_up(doc, index) && whole_doc.first_misfit(doc, index, seen).is_none() {
            return Ok(());
        }
        let mut violations = Vec::new();
        each_key.check(doc, index, seen, &mut |violation| violations.push(violation));
        if let Some(read) = whole_doc.first_misfit(doc, index, seen) {
            violations.push(misfit::Inquiry { doc, index, seen, order: whole_doc }.violation(read));
        }
        tally.report(doc, violations);
        Ok(())
    }
}

fn refill<T: Clone>(list: &mut Vec<T>, len: usize, value: T) {
    list.clear();
    list.resize(len, value);
}
