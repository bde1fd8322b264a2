//! The file that replays a smallest failure.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::origin::Origin;
use super::spec::CellSpec;
use crate::check::{AnomalyKind, Model};
use crate::explore::{Case, SmallestFailure};
use crate::history::Order;
use crate::support::secret::MASK;
use crate::support::source::read_text;
use crate::workload::Properties;

/// The newest format that this release reads.
const FORMAT: u32 = 2;
const MOST_WRITES: usize = 64;
const MOST_MOVES: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counterexample {
    format: u32,
    pub kind: AnomalyKind,
    #[serde(flatten)]
    pub case: Case,
    /// Where the schedule does not decide the outcome: it failed this many times, of that many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduced: Option<(u32, u32)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    found_in: Option<Origin>,
    #[serde(flatten)]
    pub spec: CellSpec,
}

impl Counterexample {
    pub fn of(failure: &SmallestFailure, spec: &CellSpec) -> Self {
        let case = failure.case.clone();
        // A reader of format 1 would pass over these, and replay another test than this one.
        let needs_format_2 = case.racing_read
            || case.by_statement
            || spec.model == Model::Actions
            || !case.given.is_empty()
            || spec.order == Order::Arrival
            || !spec.server.is_empty()
            || spec.params.values().any(|value| *value == MASK);
        let db = spec.db.split('#').next().unwrap_or_default().to_owned();
        Self {
            format: if needs_format_2 { 2 } else { 1 },
            kind: failure.account.anomaly.kind,
            case,
            reproduced: failure.account.reproduced,
            found_in: Origin::here(&spec.tested),
            spec: CellSpec { db, ..spec.clone() },
        }
    }

    pub fn load(path: &Path) -> Result<Self> {
        let mut saved = Self::parse(&read_text(path)?)
            .with_context(|| format!("{} is not a counterexample that can be replayed", path.display()))?;
        saved.spec.tested = Origin::relocate(saved.found_in.as_ref(), &saved.spec.tested, path);
        Ok(saved)
    }

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let Version { format } = serde_json::from_str(text)?;
        ensure!(
            format <= FORMAT.into(),
            "format {format} is newer than this lostwrite reads ({FORMAT}); upgrade lostwrite"
        );
        let counterexample: Self = serde_json::from_str(text)?;
        counterexample
            .spec
            .workload
            .properties
            .iter()
            .try_for_each(Properties::check)
            .context("in `properties`")?;
        let case @ Case { given, writes, schedule, .. } = &counterexample.case;
        ensure!(
            (1..=MOST_WRITES).contains(&writes.len()) && given.len() <= MOST_WRITES,
            "`writes` must hold from 1 to {MOST_WRITES} writes"
        );
        ensure!(schedule.len() <= MOST_MOVES, "`schedule` must hold at most {MOST_MOVES} moves");
        let mut moved = schedule.iter().filter_map(|step| step.write());
        if let Some(write) = moved.find(|write| *write >= case.racers()) {
            bail!("`schedule` moves write {write}, but the writes count from 0 to {}", writes.len() - 1);
        }
        Ok(counterexample)
    }
}
