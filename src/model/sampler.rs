//! Tries writes out before any race, each alone on a fresh document.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use crate::client::{Caller, Differences, DocIds, Write};
use crate::driver::shifted;
use crate::history::{Change, Outcome};

pub struct Sampler<'a> {
    /// It must not wait for writes to settle, since the sampler does that once for many.
    pub caller: Caller,
    pub ids: &'a DocIds,
    pub settle: Duration,
    /// How long the writes of one batch may spend on failing.
    pub patience: Duration,
    /// What timestamps count from, for a document that has just been made.
    pub origin: &'a (dyn Fn() -> i64 + Sync),
}

/// What a model has learnt from its samples.
#[derive(Default)]
pub struct Learnt {
    pub differences: Differences,
    /// A document of what each property holds at first, or `null`.
    pub defaults: Value,
    /// Whether the target stores some writes, so that losing others is a violation.
    pub stores_some: bool,
    pub notes: Vec<String>,
    /// How the set-up does not fit the target, each with what to do about it.
    pub mismatches: Vec<String>,
}

impl Sampler<'_> {
    /// What each document holds after its change, or after none. Nothing, where a request was not acknowledged.
    pub async fn read_after(&mut self, changes: &[Option<Change>]) -> Result<Vec<Option<Value>>> {
        let mut wasted = Duration::ZERO;
        let mut docs: Vec<_> = changes.iter().map(|_| Some(self.ids.next())).collect();
        let mut found = vec![None; changes.len()];
        for stage in [Stage::Create, Stage::Write, Stage::Read] {
            for ((place, change), found) in docs.iter_mut().zip(changes).zip(&mut found) {
                let Some(doc) = place.take().filter(|_| wasted < self.patience) else { continue };
                let started = Instant::now();
                let is_done = match (stage, change) {
                    (Stage::Create, _) => self.caller.create(&doc).await.is_ok(),
                    (Stage::Write, None) => true,
                    (Stage::Write, Some(change)) => {
                        let change = &shifted(change.clone(), (self.origin)());
                        self.caller.write(Write { doc: &doc, change, request: 0 }).await?.outcome
                            == Outcome::Ok
                    }
                    (Stage::Read, _) => {
                        *found = self.caller.try_read(&doc).await.ok();
                        found.is_some()
                    }
                };
                if is_done {
                    *place = Some(doc);
                } else {
                    wasted += started.elapsed();
                }
            }
            if stage != Stage::Read && !self.settle.is_zero() {
                tokio::time::sleep(self.settle).await;
            }
        }
        Ok(found)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Create,
    Write,
    Read,
}
