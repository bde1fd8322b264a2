//! Holds the reads of a history to a guard's invariants.

use itertools::Itertools;
use serde_json::Value;

use super::Invariants;
use crate::check::doc::{Doc, OpId};
use crate::check::explain::{ShownOperations, quote};
use crate::check::tally::{Tally, Violation};
use crate::check::{Anomaly, AnomalyKind, Findings, Role};
use crate::history::History;

struct Broken {
    invariant: String,
    read: OpId,
}

impl Invariants {
    /// Adds an anomaly for the first read of a document that breaks each invariant.
    pub fn check(&self, history: &History, allow: &[AnomalyKind], findings: &mut Findings) {
        if self.is_empty() {
            return;
        }
        let (mut tally, mut doc) = (Tally::new(allow), Doc::new(history));
        for number in 0..history.doc_count() {
            doc.load(number);
            let broken = doc.reads().flat_map(|(read, op)| {
                let invariants = self.broken_by(&history.value(op), doc.final_read == Some(read));
                invariants.into_iter().map(move |invariant| Broken { invariant, read })
            });
            tally.report(&doc, broken.unique_by(|broken| broken.invariant.clone()).collect());
        }
        let mut own = tally.into_findings(history);
        own.violating_docs.retain(|doc| !findings.violating_docs.contains(doc));
        (own.operations, own.inconclusive) = (0, findings.inconclusive.clone());
        findings.absorb(own);
    }
}

impl Violation for Broken {
    fn kind(&self) -> AnomalyKind {
        AnomalyKind::BrokenInvariant
    }

    fn explain(&self, doc: &Doc, _: &[Self]) -> Anomaly {
        let shown = ShownOperations::new(doc, [(Some(self.read), Role::Witness)]);
        let found = doc.history.value(doc.op(self.read));
        let rule = format!("A read breaks the invariant `{}`.", self.invariant);
        let proof = vec![format!("{} found {}.", shown.label(self.read), quote(&found))];
        Anomaly { found_doc: found, ..shown.anomaly(self.kind(), rule, proof, Value::Null, Value::Null) }
    }
}
