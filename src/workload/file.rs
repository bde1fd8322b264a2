//! The workload file format. The comments on its fields become its JSON Schema.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::key_sets::KeySets;
use super::properties::{MOST_PROPERTIES, Properties, PropertiesSection, Sample};
use super::stamps::Stamps;
use super::values::Values;
use crate::check::Model;
use crate::support::source::{FileKind, OneOrMany, Source};

/// Writes in one round. `--duration` adds rounds.
const MOST_WRITES: usize = 2_000_000;
/// Powers of 4 that a 32-bit column holds, three copies of each included.
const MOST_POWERS: usize = 15;

/// What clients send. Where a setting is a list, each document draws one item.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkloadFile {
    /// The version of this format.
    #[serde(rename = "format")]
    pub _format: Option<u32>,
    /// One line, for `lostwrite list`.
    description: Option<String>,
    /// A built-in workload or a file. What this file leaves out comes from there.
    #[schemars(with = "Option<String>")]
    extends: Option<Spanned<String>>,
    /// The rules to judge by.
    model: Option<Model>,
    /// Documents in one round.
    #[schemars(with = "Option<usize>")]
    documents: Option<Spanned<usize>>,
    /// Further documents, in which a key's oldest write arrives minutes and many writes late.
    #[schemars(with = "Option<usize>")]
    stragglers: Option<Spanned<usize>>,
    /// Further counters, to which a team adds 1 again and again without a pause.
    #[schemars(with = "Option<usize>")]
    bursts: Option<Spanned<usize>>,
    /// Writes to each document.
    #[schemars(with = "Option<OneOrMany<usize>>")]
    writes: Option<Spanned<OneOrMany<usize>>>,
    /// The share of operations that are writes. The rest are reads.
    #[schemars(with = "Option<f64>")]
    write_share: Option<Spanned<f64>>,
    /// How many clients work on one document together.
    #[schemars(with = "Option<usize>")]
    team: Option<Spanned<usize>>,
    /// Every client works on each document, and none waits for another.
    hot: Option<bool>,
    /// Whether racing writes pause between a guard's steps.
    pauses: Option<bool>,
    /// How the key sets of a document's writes relate.
    #[schemars(with = "Option<OneOrMany<KeySets>>")]
    key_sets: Option<Spanned<OneOrMany<KeySets>>>,
    /// How many keys a document has. Generated names make up for missing ones.
    #[schemars(with = "Option<OneOrMany<usize>>")]
    keys: Option<Spanned<OneOrMany<usize>>>,
    /// How a document's timestamps relate.
    #[schemars(with = "Option<OneOrMany<Stamps>>")]
    stamps: Option<Spanned<OneOrMany<Stamps>>>,
    /// What the values are like.
    #[schemars(with = "Option<OneOrMany<Values>>")]
    values: Option<Spanned<OneOrMany<Values>>>,
    /// The share of leaves that are deletes.
    #[schemars(with = "Option<OneOrMany<f64>>")]
    deletes: Option<Spanned<OneOrMany<f64>>>,
    /// The share of requests that arrive a second time, late.
    #[schemars(with = "Option<OneOrMany<f64>>")]
    redelivery: Option<Spanned<OneOrMany<f64>>>,
    /// What a counter's adds are.
    #[schemars(with = "Option<OneOrMany<Amounts>>")]
    amounts: Option<Spanned<OneOrMany<Amounts>>>,
    /// What must have happened for a pass.
    needs: Option<Vec<Need>>,
    /// A document like yours, or the path of a JSON file that holds one.
    #[schemars(with = "Option<Sample>")]
    sample: Option<Spanned<Sample>>,
    /// Your properties by name and type.
    #[schemars(with = "Option<PropertiesSection>")]
    properties: Option<Spanned<PropertiesSection>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Amounts {
    /// 1, 4, 16, ...: a sum shows which adds are in it, and how often.
    PowersOfFour,
    /// Every add is 1, so equal requests are not copies.
    Ones,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    /// Some write arrived after a newer one.
    Reordering,
    /// Two writes to one document were in flight together.
    Overlap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub name: String,
    pub description: String,
    pub model: Model,
    pub write_share: f64,
    pub needs: Option<Vec<Need>>,
    pub documents: usize,
    pub stragglers: usize,
    pub bursts: usize,
    pub writes: Vec<usize>,
    pub team: usize,
    pub hot: bool,
    pub pauses: bool,
    pub key_sets: Vec<KeySets>,
    pub keys: Vec<usize>,
    pub stamps: Vec<Stamps>,
    pub values: Vec<Values>,
    pub deletes: Vec<f64>,
    pub redelivery: Vec<f64>,
    pub amounts: Vec<Amounts>,
    pub properties: Option<Properties>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            name: String::new(),
            description: String::new(),
            model: Model::Properties,
            write_share: 0.7,
            needs: None,
            documents: 60,
            stragglers: 0,
            bursts: 0,
            writes: vec![4],
            team: 4,
            hot: false,
            pauses: true,
            key_sets: vec![KeySets::Overlapping],
            keys: vec![8],
            stamps: vec![Stamps::Distinct],
            values: vec![Values::Unique],
            deletes: vec![0.0],
            redelivery: vec![0.0],
            amounts: vec![Amounts::PowersOfFour],
            properties: None,
        }
    }
}

impl Workload {
    pub const WRITE_SHARES: RangeInclusive<f64> = 0.01..=1.0;

    /// Opens a built-in name, or a path that counts from `folder`.
    pub fn open(reference: &str, folder: &Path) -> Result<Self> {
        Self::load(&Source::open(FileKind::Workload, reference, folder)?)
    }

    pub fn built_in() -> Result<Vec<Self>> {
        FileKind::Workload.built_in_names().iter().map(|name| Self::open(name, Path::new(""))).collect()
    }

    pub fn load(source: &Source) -> Result<Self> {
        let layers =
            source.clone().with_ancestors(FileKind::Workload, |file: &WorkloadFile| file.extends.as_ref())?;
        layers.into_iter().rev().try_fold(Self::default(), |base, (source, file)| base.overlay(&source, file))
    }

    fn overlay(self, source: &Source, mut file: WorkloadFile) -> Result<Self> {
        Sample::take_in(file.sample.as_mut(), source, Sample::open)?;
        let size = file.writes.as_ref().map(Spanned::span).or(file.documents.as_ref().map(Spanned::span));
        let workload = Self {
            name: source.name.clone(),
            description: file.description.unwrap_or(self.description),
            model: file.model.unwrap_or(self.model),
            write_share: within(source, file.write_share, Self::WRITE_SHARES)?.unwrap_or(self.write_share),
            needs: file.needs.or(self.needs),
            documents: within(source, file.documents, 1..=MOST_WRITES)?.unwrap_or(self.documents),
            stragglers: within(source, file.stragglers, 0..=10_000)?.unwrap_or(self.stragglers),
            bursts: within(source, file.bursts, 0..=10_000)?.unwrap_or(self.bursts),
            writes: each_within(source, file.writes, 1..=MOST_WRITES)?.unwrap_or(self.writes),
            team: within(source, file.team, 1..=1024)?.unwrap_or(self.team),
            hot: file.hot.unwrap_or(self.hot),
            pauses: file.pauses.unwrap_or(self.pauses),
            key_sets: choices(source, file.key_sets)?.unwrap_or(self.key_sets),
            keys: each_within(source, file.keys, 3..=MOST_PROPERTIES)?.unwrap_or(self.keys),
            stamps: choices(source, file.stamps)?.unwrap_or(self.stamps),
            values: choices(source, file.values)?.unwrap_or(self.values),
            deletes: each_within(source, file.deletes, 0.0..=0.9)?.unwrap_or(self.deletes),
            redelivery: each_within(source, file.redelivery, 0.0..=1.0)?.unwrap_or(self.redelivery),
            amounts: choices(source, file.amounts)?.unwrap_or(self.amounts),
            properties: Properties::from_file(source, file.sample.as_ref(), file.properties.as_ref())?
                .or(self.properties),
        };
        let most = |counts: &[usize]| counts.iter().copied().max().unwrap_or(1);
        let writes = workload.documents * most(&workload.writes);
        let keys = workload.properties.as_ref().map_or(0, |own| own.0.len()).max(most(&workload.keys));
        let has_too_many_powers =
            workload.amounts.contains(&Amounts::PowersOfFour) && most(&workload.writes) > MOST_POWERS;
        let problem = if workload.model == Model::CasRegister {
            "a workload's model is `properties`, `counter` or `actions`".to_owned()
        } else if workload.model == Model::Counter && has_too_many_powers {
            format!(
                "a counter takes at most {MOST_POWERS} powers of four; for more adds, set `amounts = \"ones\"`"
            )
        } else if writes > MOST_WRITES
            || writes * keys > 10 * MOST_WRITES
            || writes as f64 / workload.write_share > 1e7
        {
            format!(
                "a round holds at most {MOST_WRITES} writes, fewer with many keys or reads; `--duration` adds rounds"
            )
        } else {
            return Ok(workload);
        };
        Err(source.error_at(size.unwrap_or_default(), &problem))
    }
}

fn within<T: PartialOrd + std::fmt::Display + Clone>(
    source: &Source,
    value: Option<Spanned<T>>,
    range: RangeInclusive<T>,
) -> Result<Option<T>> {
    let list = value.map(|value| Spanned::new(value.span(), OneOrMany(vec![value.into_inner()])));
    Ok(each_within(source, list, range)?.and_then(|mut values| values.pop()))
}

fn each_within<T: PartialOrd + std::fmt::Display>(
    source: &Source,
    values: Option<Spanned<OneOrMany<T>>>,
    range: RangeInclusive<T>,
) -> Result<Option<Vec<T>>> {
    if let Some(values) = &values
        && !values.get_ref().0.iter().all(|value| range.contains(value))
    {
        let problem = format!("expected a number from {} to {}", range.start(), range.end());
        return Err(source.error_at(values.span(), &problem));
    }
    choices(source, values)
}

fn choices<T>(source: &Source, values: Option<Spanned<OneOrMany<T>>>) -> Result<Option<Vec<T>>> {
    match values {
        Some(values) if values.get_ref().0.is_empty() => {
            Err(source.error_at(values.span(), "the list is empty"))
        }
        values => Ok(values.map(|values| values.into_inner().0)),
    }
}
