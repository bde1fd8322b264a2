//! History in, anomalies out.

use std::time::Instant;

use anyhow::{Result, bail};
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::counter::check as counter;
use super::properties::check as properties;
use super::register::check::{self as register, Budget};
use super::tally::Tally;
use crate::check::doc::Doc;
use crate::check::{AnomalyKind, Findings, Model};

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

/// Judges every document. An error means that the history does not fit the model.
pub fn check(history: &History, options: &Options) -> Result<Findings> {
    ensure_fit(history, options.model)?;
    let docs = history.doc_count();
    let batches = batches(history);
    let started = Instant::now();
    let batch = |properties: &mut _, index: usize| {
        judge(history, options, started, docs * index / batches..docs * (index + 1) / batches, properties)
    };
    let tally = if batches <= 1 {
        judge(history, options, started, 0..docs, &mut properties::Checker::default())?
    } else {
        let tallies: Vec<_> =
            (0..batches).into_par_iter().map_init(properties::Checker::default, batch).collect();
        tallies.into_iter().try_fold(Tally::default(), |all, next| next.map(|next| all.merge(next)))?
    };
    Ok(tally.into_findings(history, options))
}

pub fn batches(history: &History) -> usize {
    history.ops().len().div_ceil(BATCH_OPS).min(history.doc_count())
}

fn judge(
    history: &History,
    options: &Options,
    started: Instant,
    docs: std::ops::Range<usize>,
    properties: &mut properties::Checker,
) -> Result<Tally> {
    let mut tally = Tally::default();
    let mut doc = Doc::new(history);
    history.fetch(docs.start, BATCH_OPS);
    for number in docs {
        doc.load(number);
        tally.begin(&doc);
        match model_of(&doc, options.model)? {
            Model::Properties => properties.check(&doc, &mut tally),
            Model::Counter => counter::check(&doc, &mut tally)?,
            Model::CasRegister => register::check(&doc, options.budget, started, &mut tally),
        }
        tally.end(&doc, &options.allow);
    }
    Ok(tally)
}

impl Model {
    /// The model that a history's header names, or else the one that its operations imply.
    pub fn of(history: &History) -> Self {
        let first = history.first_lines;
        serde::Deserialize::deserialize(&history.header["model"]).unwrap_or(match first {
            _ if first.cas.is_some() => Self::CasRegister,
            _ if first.add.is_some() && first.stamped_write.is_none() => Self::Counter,
            _ => Self::Properties,
        })
    }
}

/// One history may hold both documents and counters. Each is judged as what it is.
fn model_of(doc: &Doc, asked: Model) -> Result<Model> {
    if asked == Model::CasRegister || doc.history.first_lines.add.is_none() {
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

fn ensure_fit(history: &History, model: Model) -> Result<()> {
    let first = history.first_lines;
    let refuse = |line: Option<u64>, cause: &str| match line {
        Some(line) => bail!("{}, line {line}: {cause}", history.name),
        None => Ok(()),
    };
    let (write, add) = (first.stamped_write, first.add);
    let add_needs_counter = "an add needs --model counter";
    match model {
        Model::CasRegister => return refuse(add, add_needs_counter),
        Model::Properties => refuse(add.filter(|_| write.is_none()), add_needs_counter)?,
        Model::Counter => refuse(write.filter(|_| add.is_none()), "a write needs --model properties")?,
    }
    refuse(first.cas, "a cas needs --model cas-register")?;
    refuse(first.unstamped_write, "a write needs `ts`, unless this is a history for --model cas-register")?;
    refuse(first.without_doc, "an invoke needs `doc`, unless this is a history for --model cas-register")
}
