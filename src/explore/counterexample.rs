//! A smallest failure, and the file that replays it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::case::Case;
use super::scheduler::{Scheduler, Trial};
use super::script::script;
use super::shape::{Shape, stamp};
use super::shrink::BURST_TRIES;
use super::story::FailedTrial;
use crate::check::{AnomalyKind, Model};
use crate::client::{Params, Sent};
use crate::history::Change;
use crate::suite::subject::{Form, Subject};
use crate::support::patch::{dotted, leaves};
use crate::support::secret::{MASK, mask_argument, mask_params};
use crate::support::source::{Source, read_text};

const FORMAT: u32 = 1;
const MOST_WRITES: usize = 64;
const MOST_MOVES: usize = 10_000;

/// A guard that reads the server's clock can pass by luck, when a second ends between two steps.
const CLOCK_TRIES: usize = 3;
/// The n in "reproduced k of n".
const RECOUNTS: u32 = 10;

const YEAR: i64 = 365 * 86_400 * 1_000_000;

/// A smallest failure that has yet to be saved.
pub struct SmallestFailure {
    shape: Shape,
    case: Case,
    pub story: FailedTrial,
    /// The run that a script is made from, where there can be one.
    scripted: Option<Trial>,
}

impl SmallestFailure {
    /// Adds a failure to the others, unless one of its shape is among them.
    pub(super) async fn collect(
        scheduler: &mut Scheduler<'_>,
        trial: Trial,
        failures_found: &mut Vec<Self>,
    ) -> Result<()> {
        let Some(mut story) = FailedTrial::of(&trial, &scheduler.options.allow) else { return Ok(()) };
        let (shape, case) = (Shape::of(&trial.case, &story.anomaly), trial.case.clone());
        if failures_found.iter().any(|known| known.shape == shape) {
            return Ok(());
        }
        if case.has_burst() || !scheduler.sees_every_step() {
            let (mut failures, mut tries) = (1, 1);
            while tries < RECOUNTS && !scheduler.stop.is_cancelled() {
                failures += u32::from(scheduler.run(&case).await?.fails());
                tries += 1;
            }
            story.reproduced = Some((failures, tries));
        }
        let scripted =
            if scheduler.sees_every_step() { Some(Self::lasting(scheduler, trial).await?) } else { None };
        failures_found.push(Self { shape, case, story, scripted });
        failures_found.sort_by_key(Self::writes);
        Ok(())
    }

    /// A script's stamps cannot move with the clock. Set years ahead, they stay later than the row's creation.
    async fn lasting(scheduler: &mut Scheduler<'_>, trial: Trial) -> Result<Trial> {
        if trial.case.has_burst()
            || scheduler.options.model == Model::Counter
            || trial.case.writes.iter().any(|write| stamp(write) < 0)
        {
            return Ok(trial);
        }
        scheduler.shift = 8 * YEAR;
        let ahead = scheduler.run(&trial.case).await;
        scheduler.shift = 0;
        Ok(Some(ahead?).filter(|ahead| ahead.findings.anomalies == trial.findings.anomalies).unwrap_or(trial))
    }

    pub fn writes(&self) -> usize {
        self.case.writes.len()
    }

    /// The script's file extension and text. `setup` is what made the tables.
    pub fn script(&self, scheduler: &Scheduler<'_>, setup: &[Sent]) -> Option<(&'static str, String)> {
        script(scheduler, setup, self.scripted.as_ref()?)
    }

    pub fn counterexample(&self, subject: &Subject, db: String, allow: &[AnomalyKind]) -> Counterexample {
        let tested = match &subject.form {
            Form::Guard(guard, _) => Tested::Guard(guard.sources()),
            Form::Exec(command) => {
                Tested::Exec { name: subject.name.clone(), command: mask_argument(command) }
            }
            Form::Rust(_) => Tested::Rust(subject.name.clone()),
        };
        Counterexample {
            format: FORMAT,
            kind: self.story.anomaly.kind,
            model: subject.model,
            db,
            case: self.case.clone(),
            allow: allow.to_vec(),
            params: mask_params(&subject.params).into_iter().filter(|(_, value)| *value != MASK).collect(),
            tested,
        }
    }
}

/// All that it takes to run one failure again. It holds no URL and no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counterexample {
    format: u32,
    pub kind: AnomalyKind,
    pub model: Model,
    /// The kind of target, with its version if one was asked for.
    pub db: String,
    #[serde(flatten)]
    case: Case,
    #[serde(default)]
    pub allow: Vec<AnomalyKind>,
    #[serde(default)]
    pub params: Params,
    pub tested: Tested,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tested {
    /// The guard file, and then each file that it extends.
    Guard(Vec<Source>),
    Exec {
        name: String,
        command: String,
    },
    Rust(String),
}

impl Counterexample {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?)
            .with_context(|| format!("{} is not a counterexample that can be replayed", path.display()))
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
        let Case { writes, schedule, .. } = &counterexample.case;
        ensure!(
            (1..=MOST_WRITES).contains(&writes.len()),
            "`writes` must hold from 1 to {MOST_WRITES} writes"
        );
        ensure!(schedule.len() <= MOST_MOVES, "`schedule` must hold at most {MOST_MOVES} moves");
        if let Some(write) =
            schedule.iter().filter_map(|step| step.write()).find(|write| *write >= writes.len())
        {
            bail!("`schedule` moves write {write}, but the writes count from 0 to {}", writes.len() - 1);
        }
        for (index, write) in writes.iter().enumerate() {
            let fits = match write {
                Change::Patch { ts, value } => {
                    counterexample.model == Model::Properties
                        && value.is_object()
                        && ts.abs_diff(0) < YEAR as u64
                }
                Change::Add { .. } => counterexample.model == Model::Counter,
            };
            ensure!(
                fits,
                "write {index} does not fit the {} model, or its `ts` is over a year from 0",
                counterexample.model
            );
        }
        Ok(counterexample)
    }

    pub fn writes(&self) -> usize {
        self.case.writes.len()
    }

    /// Why a subject could not be sent these writes as they are, if it could not.
    pub fn misfit(&self, subject: &Subject) -> Option<String> {
        if subject.model != self.model {
            return Some(format!("it is for the {} model, not for {}", self.model, subject.model));
        }
        let abilities = &subject.abilities;
        self.case.writes.iter().find_map(|write| {
            let Change::Patch { ts, value } = write else { return None };
            if ts % abilities.time_unit.micros() != 0 {
                return Some("its timestamps are finer than the guard's `time_unit`".to_owned());
            }
            leaves(value).into_iter().find_map(|leaf| {
                let is_foreign = abilities
                    .properties
                    .as_ref()
                    .is_some_and(|own| own.0.iter().all(|property| property.path != leaf.parts));
                match () {
                    () if is_foreign => Some(format!("the guard has no property `{}`", dotted(&leaf.parts))),
                    () if leaf.value.is_null() && !abilities.deletes => {
                        Some("the guard has no deletes".to_owned())
                    }
                    () => None,
                }
            })
        })
    }

    /// Whether a replay without a violation shows that the failure is gone. A guard may rightly refuse one
    /// of two writes that race, but one that also refuses them in turn has shown nothing.
    pub async fn is_cleared_by(&self, trial: &Trial, scheduler: &mut Scheduler<'_>) -> Result<bool> {
        let is_enough =
            |trial: &Trial| trial.findings.evidence.acknowledged_writes >= self.writes().min(2) as u64;
        if !trial.is_conclusive() || is_enough(trial) {
            return Ok(trial.is_conclusive());
        }
        let mut in_turn = Case::of(self.case.writes.clone());
        in_turn.writes.sort_by_key(stamp);
        Ok(is_enough(&scheduler.run(&in_turn).await?))
    }

    /// Runs it until it fails, as often as luck could hide the failure. Returns the last try.
    pub async fn replay(&self, scheduler: &mut Scheduler<'_>) -> Result<Trial> {
        scheduler
            .run_until_failure(&self.case, if self.case.has_burst() { 8 * BURST_TRIES } else { CLOCK_TRIES })
            .await
    }
}
