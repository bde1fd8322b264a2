//! History in, anomalies out.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, bail};
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::register::check::Budget;
use super::{actions, counter, properties, register};
use crate::check::doc::Doc;
use crate::check::tally::Tally;
use crate::check::{AnomalyKind, Checks, Findings, Model};
use crate::explore::Played;
use crate::history::{Function, History, ROOT};

/// Documents are judged in batches of about this many operations. One batch needs no threads.
const BATCH_OPS: usize = 8192;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub model: Model,
    /// Counted and shown, but no reason to list a document as violating.
    pub allow: Vec<AnomalyKind>,
    /// Only the register model searches.
    pub budget: Budget,
}

/// Judges the history of one small case.
pub fn check_played(played: &Played, model: Model, allow: &[AnomalyKind]) -> Result<Findings> {
    let options = Options { model, allow: allow.to_vec(), ..Options::default() };
    check(&History::parse("a schedule's history", &played.history)?, &options)
}

/// Judges every document. An error means that the history does not fit the model.
pub fn check(history: &History, options: &Options) -> Result<Findings> {
    let (docs, started) = (history.doc_count(), Instant::now());
    let batches = history.ops().len().div_ceil(BATCH_OPS).min(docs);
    let threads = if batches > 1 { rayon::current_num_threads() } else { 1 };
    let budget = Budget { memory_bytes: options.budget.memory_bytes / threads, ..options.budget };
    let checker = |model| -> Box<dyn Checks> {
        match model {
            Model::Properties => Box::<properties::check::Checker>::default(),
            Model::Counter => Box::new(counter::check::Checker),
            Model::Actions => Box::new(actions::Checker),
            Model::CasRegister => Box::new(register::check::Checker { budget, started }),
        }
    };
    let asked = checker(options.model);
    let mut refusals = asked.refusals(history.first_lines).into_iter();
    if let Some((line, cause)) = refusals.find_map(|(line, cause)| Some((line?, cause))) {
        bail!("{}, line {line}: {cause}", history.name);
    }
    let batch = |checkers: &mut BTreeMap<Model, Box<dyn Checks>>, index: usize| -> Result<Tally> {
        let (mut tally, mut doc) = (Tally::new(&options.allow), Doc::new(history));
        history.fetch(docs * index / batches, BATCH_OPS);
        for number in docs * index / batches..docs * (index + 1) / batches {
            doc.load(number);
            tally.findings.evidence.add(&doc.evidence());
            let model = model_of(&doc, options.model)?;
            checkers.entry(model).or_insert_with(|| checker(model)).check(&doc, &mut tally)?;
        }
        Ok(tally)
    };
    let tallies: Vec<_> = match batches {
        0 | 1 => (0..batches).map(|index| batch(&mut BTreeMap::new(), index)).collect(),
        _ => (0..batches).into_par_iter().map_init(BTreeMap::new, batch).collect(),
    };
    let tally =
        tallies.into_iter().try_fold(Tally::default(), |all, next| next.map(|next| all.merge(next)))?;
    let mut findings = tally.into_findings(history);
    findings.inconclusive.splice(..0, asked.too_little(history, &findings.evidence, &options.allow));
    Ok(findings)
}

impl Model {
    /// The model that a history's header names, or else the one that its operations imply.
    pub fn of(history: &History) -> Self {
        let first = history.first_lines;
        serde::Deserialize::deserialize(&history.header["model"]).unwrap_or(match first {
            _ if first.cas.is_some() => Self::CasRegister,
            _ if first.add.is_some() && first.write().is_none() => Self::Counter,
            _ => Self::Properties,
        })
    }
}

/// One history may hold both documents and counters. Each is judged as what it is.
fn model_of(doc: &Doc, asked: Model) -> Result<Model> {
    if !matches!(asked, Model::Properties | Model::Counter) || doc.history.first_lines.add.is_none() {
        return Ok(asked);
    }
    let has = |f| doc.ops.iter().any(|op| op.f == f);
    let shows_keys = || doc.ops.iter().any(|op| doc.history.facts(op).any(|fact| fact.path != ROOT));
    Ok(match (has(Function::Write), has(Function::Add)) {
        (true, true) => bail!("{}: document {:?} has both writes and adds", doc.history.name, doc.name()),
        (true, false) => Model::Properties,
        (false, false) if shows_keys() => asked,
        (false, _) => Model::Counter,
    })
}
