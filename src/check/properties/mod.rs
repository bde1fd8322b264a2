//! The properties model: a read equals the merge, in timestamp order, of the writes that took effect before it.
//!
//! `index` lists who wrote what. `each_key` judges every path of every read alone, and notes which
//! writes each read shows. `whole_doc` then asks whether one order explains those reads together.

mod each_key;
mod index;
mod proof;
mod whole_doc;

pub use proof::explain;

use super::AnomalyKind;
use super::doc::{Doc, OpId};
use super::tally::{self, Tally};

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
    each_key: each_key::EachKey,
    whole_doc: whole_doc::WholeDoc,
}

impl Checker {
    pub fn check(&mut self, doc: &Doc, tally: &mut Tally) {
        self.index.build(doc, tally);
        let mut report = |violation| tally.report(tally::Violation::Properties(violation));
        self.each_key.check(doc, &self.index, &mut report);
        if let Err(violation) = self.whole_doc.check(doc, &self.index, &self.each_key) {
            report(violation);
        }
    }
}

fn refill<T: Clone>(list: &mut Vec<T>, len: usize, value: T) {
    list.clear();
    list.resize(len, value);
}
