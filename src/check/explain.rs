//! Chooses and labels the operations that an anomaly shows.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::doc::{Doc, OpId};
use super::loss::Trace;
use super::{Anomaly, AnomalyKind, Loss, Operation, Role};
use crate::history::FaultSpan;

/// A document with at most this many operations is shown whole.
const WHOLE_DOC_OPS: usize = 12;

/// In a longer one, this many writes are added to those of the proof.
const NEIGHBOURS: usize = 6;

const SUSPECTS_NAMED: usize = 4;
const FAULTS_NAMED: usize = 4;

const MAX_QUOTED_CHARS: usize = 80;

pub struct ShownOperations<'a> {
    doc: &'a Doc<'a>,
    members: BTreeMap<OpId, (Role, String)>,
    trace: Option<Trace>,
}

impl<'a> ShownOperations<'a> {
    /// An operation that is named twice keeps its first role.
    pub fn new(doc: &'a Doc<'a>, named: impl IntoIterator<Item = (Option<OpId>, Role)>) -> Self {
        Self::with_loss(doc, named, None)
    }

    /// Also shows the reads that tell when a write was lost, and the writes that can have undone it.
    pub fn with_loss(
        doc: &'a Doc<'a>,
        named: impl IntoIterator<Item = (Option<OpId>, Role)>,
        trace: Option<Trace>,
    ) -> Self {
        let mut roles = BTreeMap::new();
        let reads = trace.iter().flat_map(|trace| [trace.last_seen_by, Some(trace.first_missed_by)]);
        for (id, role) in named.into_iter().chain(reads.map(|read| (read, Role::Link))) {
            if let Some(id) = id {
                roles.entry(id).or_insert(role);
            }
        }
        for id in context(doc, &roles, trace.as_ref().map_or(&[], named_suspects)) {
            roles.entry(id).or_insert(Role::Context);
        }
        let (reads, mut writes): (Vec<OpId>, Vec<OpId>) = roles.keys().partition(|&&id| doc.op(id).is_read());
        writes.sort_by_key(|&id| doc.op(id).ts());
        let reads = reads.into_iter().zip(1..).map(|(id, number)| (id, format!("r{number}")));
        let writes = writes.into_iter().zip(0..).map(|(id, number)| (id, letters(number)));
        let members = reads.chain(writes).map(|(id, label)| (id, (roles[&id], label))).collect();
        Self { doc, members, trace }
    }

    pub fn label(&self, id: OpId) -> &str {
        &self.members[&id].1
    }

    /// An anomaly of a whole value: a counter, or a register.
    pub fn anomaly(
        &self,
        kind: AnomalyKind,
        rule: String,
        proof: Vec<String>,
        expected: Value,
        found: Value,
    ) -> Anomaly {
        let faults = self.faults();
        Anomaly {
            loss: self.trace.as_ref().map(|trace| self.loss(trace, &faults)),
            faults,
            kind,
            doc: self.doc.name().to_owned(),
            path: Vec::new(),
            rule,
            proof,
            expected_doc: expected.clone(),
            found_doc: found.clone(),
            expected,
            found,
            operations: self
                .members
                .iter()
                .map(|(&id, (role, label))| self.operation(id, *role, label))
                .collect(),
        }
    }

    fn loss(&self, trace: &Trace, faults: &[FaultSpan]) -> Loss {
        let label = |id: OpId| self.label(id).to_owned();
        let suspects = named_suspects(trace).iter().map(|&id| label(id)).sorted().collect_vec();
        let only_suspect = trace.suspects.iter().exactly_one().ok();
        Loss {
            write: label(trace.write),
            effect: trace.effect.clone(),
            last_seen_by: trace.last_seen_by.map(label),
            first_missed_by: label(trace.first_missed_by),
            other_suspects: (trace.suspects.len() - suspects.len()) as u64,
            suspects,
            culprit: only_suspect.filter(|_| trace.was_undone && faults.is_empty()).map(|&id| label(id)),
        }
    }

    /// The first few faults in force while the write was lost, or else during the operations of the proof.
    fn faults(&self) -> Vec<FaultSpan> {
        let named = self.members.iter().filter(|(_, (role, _))| *role != Role::Context);
        let times = named.flat_map(|(&id, _)| [self.doc.op(id).invoked, self.doc.op(id).completed]);
        let (start, end) = match &self.trace {
            Some(trace) => trace.window.clone().into_inner(),
            None => times.minmax().into_option().unwrap_or_default(),
        };
        let in_force =
            self.doc.history.faults.iter().filter(|fault| fault.start <= end && start <= fault.end);
        in_force.take(FAULTS_NAMED).cloned().collect()
    }

    fn operation(&self, id: OpId, role: Role, label: &str) -> Operation {
        let (history, op) = (self.doc.history, self.doc.op(id));
        Operation {
            label: label.to_owned(),
            role,
            process: history.process(op).to_owned(),
            f: op.f.name().to_owned(),
            ts: op.ts(),
            value: history.value(op),
            outcome: op.outcome,
            invoked: op.invoked,
            completed: (!op.open).then_some(op.completed),
            applied: op.applied,
            saw: op.saw(),
            attempts: op.attempts.map(u32::from),
            error: history.error(op).map(str::to_owned),
        }
    }
}

fn named_suspects(trace: &Trace) -> &[OpId] {
    &trace.suspects[..trace.suspects.len().min(SUSPECTS_NAMED)]
}

/// After the suspects, the writes sent nearest to those of the proof are the likeliest to have had a hand in it.
fn context(doc: &Doc, named: &BTreeMap<OpId, Role>, suspects: &[OpId]) -> Vec<OpId> {
    if doc.ops.len() <= WHOLE_DOC_OPS {
        return doc.numbered().map(|(id, _)| id).collect();
    }
    let end = named.keys().map(|&id| doc.op(id).completed).max();
    let mut anchors = named.keys().copied().filter(|&id| !doc.op(id).is_read()).collect_vec();
    if anchors.is_empty() {
        anchors.extend(named.keys());
    }
    let others = doc.writes().filter(|(id, write)| Some(write.invoked) <= end && !named.contains_key(id));
    let distance = |id: OpId| anchors.iter().map(|anchor| anchor.abs_diff(id)).min();
    let nearest = others.map(|(id, write)| (!suspects.contains(&id), write.failed(), distance(id), id));
    nearest.k_smallest(NEIGHBOURS).map(|(.., id)| id).collect()
}

/// A to Z, then AA, AB and so on.
fn letters(number: u32) -> String {
    let last = char::from(b'A' + (number % 26) as u8);
    if number < 26 { last.to_string() } else { format!("{}{last}", letters(number / 26 - 1)) }
}

/// A value as JSON, short enough for a sentence.
pub fn quote(value: &Value) -> String {
    let json = value.to_string();
    match json.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &json[..end]),
        None => json,
    }
}
