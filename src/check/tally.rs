//! Counts violations as a checker reports them, and keeps a few to explain.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::doc::Doc;
use super::findings::{EXAMPLES_PER_KIND, add_counts, worst_keys};
use super::{Anomaly, AnomalyKind, Findings};
use crate::history::{History, ROOT};
use crate::support::patch;

/// A broken rule, in numbers. Only the examples are ever put into words.
pub trait Violation: Sized + Send + Sync + 'static {
    fn kind(&self) -> AnomalyKind;

    /// The key at fault.
    fn path(&self) -> u32 {
        ROOT
    }

    /// `all` holds every violation of the same document.
    fn explain(&self, doc: &Doc, all: &[Self]) -> Anomaly;
}

struct Example {
    doc: usize,
    explain: Box<dyn Fn(&Doc) -> Anomaly + Send>,
}

#[derive(Default)]
pub struct Tally<'a> {
    allow: &'a [AnomalyKind],
    pub findings: Findings,
    by_path: BTreeMap<u32, u64>,
    examples: BTreeMap<AnomalyKind, Vec<Example>>,
    /// By reason: the documents that got no verdict.
    undecided: BTreeMap<&'static str, Vec<usize>>,
}

impl<'a> Tally<'a> {
    pub fn new(allow: &'a [AnomalyKind]) -> Self {
        Self { allow, ..Self::default() }
    }

    /// Notes why the check may have missed a violation.
    pub fn inexact(&mut self, reason: &str) {
        if !self.findings.inexact.iter().any(|noted| noted == reason) {
            self.findings.inexact.push(reason.to_owned());
        }
    }

    pub fn undecided(&mut self, doc: &Doc, reason: &'static str) {
        self.undecided.entry(reason).or_default().push(doc.number);
    }

    /// Takes all of one document's violations at once.
    pub fn report(&mut self, doc: &Doc, violations: Vec<impl Violation>) {
        if violations.is_empty() {
            return;
        }
        if violations.iter().any(|violation| !self.allow.contains(&violation.kind())) {
            self.findings.violating_docs.push(doc.name().to_owned());
        }
        let (all, mut kinds_seen) = (Arc::new(violations), 0_u32);
        for (at, violation) in all.iter().enumerate() {
            let kind = violation.kind();
            *self.findings.anomalies.entry(kind).or_default() += 1;
            *self.by_path.entry(violation.path()).or_default() += 1;
            if kinds_seen & 1 << kind as u32 != 0 {
                continue;
            }
            kinds_seen |= 1 << kind as u32;
            *self.findings.docs_by_kind.entry(kind).or_default() += 1;
            let examples = self.examples.entry(kind).or_default();
            if examples.len() < EXAMPLES_PER_KIND {
                let all = Arc::clone(&all);
                let explain = Box::new(move |doc: &Doc| all[at].explain(doc, &all));
                examples.push(Example { doc: doc.number, explain });
            }
        }
    }

    /// Adds the tally of later documents.
    pub fn merge(mut self, later: Self) -> Self {
        add_counts(&mut self.by_path, later.by_path);
        for (kind, more) in later.examples {
            let examples = self.examples.entry(kind).or_default();
            examples.extend(more.into_iter().take(EXAMPLES_PER_KIND - examples.len()));
        }
        for (reason, docs) in later.undecided {
            self.undecided.entry(reason).or_default().extend(docs);
        }
        self.findings.absorb(later.findings);
        self
    }

    pub fn into_findings(mut self, history: &History) -> Findings {
        self.by_path.remove(&ROOT);
        let by_key =
            worst_keys(self.by_path).map(|(path, count)| (patch::dotted(&history.path(path)), count));
        let undecided = self.undecided.iter().map(|(reason, docs)| {
            let more = if docs.len() > 1 { format!(" and {} more", docs.len() - 1) } else { String::new() };
            format!("{reason} on {:?}{more}", history.doc_name(docs[0]))
        });
        self.findings.inexact.extend(undecided.clone());
        Findings {
            operations: history.ops().len() as u64,
            anomalies_by_key: by_key.collect(),
            examples: explain(history, self.examples.into_values().flatten()),
            inconclusive: undecided.collect(),
            ..self.findings
        }
    }
}

/// Loads each document once, since one hot document may hold every example.
fn explain(history: &History, examples: impl Iterator<Item = Example>) -> Vec<Anomaly> {
    let mut doc = Doc::new(history);
    let mut anomalies = Vec::new();
    for (number, examples) in &examples.sorted_by_key(|example| example.doc).chunk_by(|example| example.doc) {
        doc.load(number);
        anomalies.extend(examples.map(|example| (example.explain)(&doc)));
    }
    anomalies.sort_by_key(|anomaly| anomaly.kind);
    anomalies
}
