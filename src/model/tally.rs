//! Counts violations as the models report them, and keeps a few to explain.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Options;
use super::counter::check as counter;
use super::properties::check as properties;
use super::register::check as register;
use crate::check::doc::Doc;
use crate::check::findings::{EXAMPLES_PER_KIND, add_counts, worst_keys};
use crate::check::{Anomaly, AnomalyKind, Findings, Model};
use crate::history::{History, ROOT};
use crate::support::patch;

/// A broken rule, in numbers. Only the examples are ever put into words.
#[derive(Clone, Debug)]
pub enum Violation {
    Properties(properties::Violation),
    Counter(counter::Violation),
    Register(register::Violation),
}

impl Violation {
    fn kind(&self) -> AnomalyKind {
        match self {
            Self::Properties(violation) => violation.kind,
            Self::Counter(violation) => violation.kind,
            Self::Register(_) => AnomalyKind::NotLinearizable,
        }
    }
}

/// What keeps a check from being exact.
#[derive(Clone, Copy, Debug)]
pub enum Inexact {
    Ties,
    Repeats,
    Deletes,
    Reshapes,
    Bounds,
}

const INEXACT_REASONS: [&str; 5] = [
    "some writes to one key have equal timestamps",
    "some keys are written twice with the same value",
    "some keys are deleted",
    "some keys change between a value and an object",
    "some counters were judged by bounds, because their amounts are not distinct powers of 4",
];

struct Example {
    doc: usize,
    violation: Violation,
    /// All that is wrong with the same read, from which the whole expected document follows.
    same_read: Vec<properties::Violation>,
}

#[derive(Default)]
pub struct Tally {
    findings: Findings,
    /// Those of the document being judged.
    current: Vec<Violation>,
    by_path: BTreeMap<u32, u64>,
    examples: BTreeMap<AnomalyKind, Vec<Example>>,
    inexact: [bool; INEXACT_REASONS.len()],
    /// By reason: the documents that got no verdict.
    undecided: BTreeMap<&'static str, Vec<usize>>,
}

impl Tally {
    pub fn begin(&mut self, doc: &Doc) {
        self.current.clear();
        self.findings.evidence.add(&doc.evidence());
    }

    pub fn report(&mut self, violation: Violation) {
        self.current.push(violation);
    }

    pub fn inexact(&mut self, reason: Inexact) {
        self.inexact[reason as usize] = true;
    }

    pub fn undecided(&mut self, doc: &Doc, reason: &'static str) {
        self.undecided.entry(reason).or_default().push(doc.number);
    }

    pub fn end(&mut self, doc: &Doc, allow: &[AnomalyKind]) {
        if self.current.iter().any(|violation| !allow.contains(&violation.kind())) {
            self.findings.violating_docs.push(doc.name().to_owned());
        }
        let mut kinds_seen = 0_u32;
        for violation in &self.current {
            let kind = violation.kind();
            *self.findings.anomalies.entry(kind).or_default() += 1;
            if let Violation::Properties(violation) = violation {
                *self.by_path.entry(violation.path).or_default() += 1;
            }
            if kinds_seen & 1 << kind as u32 != 0 {
                continue;
            }
            kinds_seen |= 1 << kind as u32;
            *self.findings.docs_by_kind.entry(kind).or_default() += 1;
            let examples = self.examples.entry(kind).or_default();
            if examples.len() < EXAMPLES_PER_KIND {
                let same_read = self.current.iter().filter_map(|other| match (violation, other) {
                    (Violation::Properties(this), Violation::Properties(other))
                        if this.read == other.read =>
                    {
                        Some(*other)
                    }
                    _ => None,
                });
                examples.push(Example {
                    doc: doc.number,
                    violation: violation.clone(),
                    same_read: same_read.collect(),
                });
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
        self.inexact = std::array::from_fn(|reason| self.inexact[reason] || later.inexact[reason]);
        for (reason, docs) in later.undecided {
            self.undecided.entry(reason).or_default().extend(docs);
        }
        self.findings.absorb(later.findings);
        self
    }

    pub fn into_findings(mut self, history: &History, options: &Options) -> Findings {
        self.by_path.remove(&ROOT);

        let by_key =
            worst_keys(self.by_path).map(|(path, count)| (patch::dotted(&history.path(path)), count));
        let reasons = INEXACT_REASONS.iter().zip(self.inexact).filter(|(_, applies)| *applies);
        let undecided = self.undecided.iter().map(|(reason, docs)| {
            let more = if docs.len() > 1 { format!(" and {} more", docs.len() - 1) } else { String::new() };
            format!("{reason} on {:?}{more}", history.doc_name(docs[0]))
        });
        Findings {
            operations: history.ops().len() as u64,
            anomalies_by_key: by_key.collect(),
            examples: explain(history, self.examples.into_values().flatten()),
            inexact: reasons.map(|(reason, _)| (*reason).to_owned()).chain(undecided.clone()).collect(),
            inconclusive: too_little(history, &self.findings, options)
                .map(str::to_owned)
                .into_iter()
                .chain(undecided)
                .collect(),
            ..self.findings
        }
    }
}

fn too_little(history: &History, findings: &Findings, options: &Options) -> Option<&'static str> {
    let evidence = &findings.evidence;
    let excused = options.allow.contains(&AnomalyKind::StaleRead);
    if options.model == Model::CasRegister {
        history.blank.then_some("the history is empty")
    } else if evidence.writes_read_afterwards == 0 {
        Some("no acknowledged write was read afterwards")
    } else if excused && evidence.docs_without_final_read == evidence.docs {
        Some("stale reads are allowed and no document has a final read, so a lost write could not show")
    } else {
        None
    }
}

/// Loads each document once, since one hot document may hold every example.
fn explain(history: &History, examples: impl Iterator<Item = Example>) -> Vec<Anomaly> {
    let mut doc = Doc::new(history);
    let mut anomalies = Vec::new();
    for (number, examples) in &examples.sorted_by_key(|example| example.doc).chunk_by(|example| example.doc) {
        doc.load(number);
        anomalies.extend(examples.map(|example| match &example.violation {
            Violation::Properties(violation) => properties::explain(&doc, violation, &example.same_read),
            Violation::Counter(violation) => counter::explain(&doc, violation),
            Violation::Register(violation) => register::explain(&doc, violation),
        }));
    }
    anomalies.sort_by_key(|anomaly| anomaly.kind);
    anomalies
}
