//! The checkers of the properties model: a read equals the merge of the writes that took effect before it.
//!
//! The order of that merge is the rule. It is that of `timestamp` where writes have one, and else of `arrival`.
//!
//! Both use these terms. A **leaf** is a scalar, an array, `null` or `{}` at a path: `{"t": {"x": 1, "y": null}}`
//! has two. A **key** is a path at which some write to the document has a leaf. A read **shows** a write at a
//! key if that write supplied what is there, and the write is then a **source** of it. A key is **plain** if no
//! value is written to it twice, nothing removes it, and its writes have no equal timestamps. There each value
//! has just one source.

mod arrival;
mod effects;
mod floors;
mod index;
mod keys;
mod proof;
mod timestamp;
mod writers;

use anyhow::Result;

use crate::check::doc::{Doc, OpId};
use crate::check::tally::{self, Tally};
use crate::check::{Anomaly, AnomalyKind, Checks, Refusal, document_refusals};
use crate::history::{FirstLines, Order};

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
pub struct Due {
    write: OpId,
    /// A read that shows the write. Without one, the write's own acknowledgement is the evidence.
    seen_by: Option<OpId>,
    link: Link,
}

/// Why that evidence, an acknowledgement or another read, comes before the read at fault.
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
    timestamp: timestamp::Checker,
    arrival: arrival::Checker,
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
        let add = first.add.filter(|_| first.write().is_none());
        [&[(add, "an add needs --model counter")], &document_refusals(first)[..]].concat()
    }

    fn check(&mut self, doc: &Doc, tally: &mut Tally) -> Result<()> {
        match doc.history.order() {
            Order::Timestamp => self.timestamp.check(doc, &mut self.index, tally),
            Order::Arrival => self.arrival.check(doc, &mut self.index, tally),
        }
        Ok(())
    }
}

/// Adds to the violations of one read. A final read counts once for each wrong key, any other once for each kind.
fn note<T>(noted: &mut Vec<T>, new: T, violation: impl Fn(&T) -> Violation, doc: &Doc) {
    let Violation { kind, read, .. } = violation(&new);
    if doc.final_read == Some(read) || noted.iter().all(|other| violation(other).kind != kind) {
        noted.push(new);
    }
}

fn refill<T: Clone>(list: &mut Vec<T>, len: usize, value: T) {
    list.clear();
    list.resize(len, value);
}
