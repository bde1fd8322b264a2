//! Learns what each property holds at first, and how it reads back after it is written alone.
//!
//! A value that comes back absent or old teaches nothing here. It is tried again, and left for the run to find.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::client::{Differences, Initial};
use crate::database::excerpt;
use crate::history::Change;
use crate::model::sampler::{Learnt, Sampler};
use crate::support::patch::{at, dotted, leaves, place, same};
use crate::support::spelling::{instant, is_rounded, is_spelling_of};
use crate::workload::{Properties, Property, Values, Workload, awkward_groups, patch_of};

const TRIES: u32 = 3;
/// With more properties than this, several share a write.
const MOST_WRITES: usize = 64;
const MOST_LISTED: usize = 8;

/// What no write may carry, because a read could not show that it did.
#[derive(Default)]
pub struct Unsendable {
    pub defaults: Value,
    /// Awkward values that the target respells, so that two of them might read back alike.
    pub awkward: Vec<Value>,
}

/// A patch, and the fresh document that it was sent to. `{}` stands for no write.
struct Sample {
    sent: Value,
    found: Value,
}

pub async fn learn(
    workload: &Workload,
    is_whole: bool,
    sampler: &mut Sampler<'_>,
) -> Result<(Learnt, Unsendable)> {
    let is_own = workload.properties.is_some();
    let properties = workload.properties.clone().unwrap_or_else(Properties::device).0;
    let groups = properties.chunks(properties.len().div_ceil(if is_whole { 1 } else { MOST_WRITES }).max(1));
    let patch = |group: &&[Property], number| patch_of(*group, |property| property.value(number));
    // No write goes with a group of none, and it takes two documents to see an initial value vary.
    let samples = sample(sampler, [&[][..]; 2].into_iter().chain(groups).collect(), patch).await?;
    let has_awkward = !is_own && workload.values.contains(&Values::Awkward);
    let numbered = |group: &&Vec<Value>, _| {
        group.iter().zip(0..).map(|(value, n)| (format!("sensor{n}"), value.clone())).collect()
    };
    let awkward =
        sample(sampler, awkward_groups().iter().filter(|_| has_awkward).collect(), numbered).await?;

    let mut learnt = Learnt::default();
    let (mut respelled, mut stored) = (Vec::new(), 0);
    for property in &properties {
        let initial = initial(property, &samples);
        let fixed = initial.as_ref().and_then(|initial| initial.value.as_ref());
        let is_initial = |found| initial.is_some() && fixed.is_none_or(|value| is_spelling_of(value, found));
        let pairs = samples.iter().map(|sample| sample.at(property));
        let written = pairs.filter(|(sent, _)| !sent.is_null()).collect_vec();
        let name = dotted(&property.path);
        if let Some((sent, found)) = written.iter().find(|(sent, found)| is_spelling_of(sent, found)) {
            stored += usize::from(!is_initial(found));
            respelled.extend((!same(sent, found)).then(|| format!("{name} = {sent} as {found}")));
        } else if let [(sent, found), _, ..] =
            written.iter().filter(|(_, found)| !found.is_null() && !is_initial(found)).collect_vec()[..]
            && is_own
        {
            stored += 1;
            learnt.mismatches.push(format!(
                "`{name}` was sent as {sent} and reads back as {}. Give it a type that the store keeps, such as `integer 0..99`, `decimal(8,2)` or a list of values.",
                excerpt(&found.to_string())
            ));
        }
        if let Some(value) = fixed {
            value.clone_into(place(&mut learnt.defaults, &property.path));
            if !property.clone().with_default(&learnt.defaults).has_other_value() {
                learnt
                    .mismatches
                    .push(format!("`{name}` holds {value} at first, and has no other value to send."));
            }
        }
        learnt.differences.initial.extend(initial);
    }
    let mut unsendable = Unsendable { defaults: learnt.defaults.clone(), awkward: Vec::new() };
    for (sent, found) in awkward.iter().flat_map(Sample::pairs).filter(|(sent, found)| is_tidied(sent, found))
    {
        respelled.push(format!("{} as {}", excerpt(&sent.to_string()), excerpt(&found.to_string())));
        unsendable.awkward.push(sent.clone());
    }
    // One value says little about the others of a type, so a user's own properties may always be respelled.
    learnt.differences.may_respell = is_own || !respelled.is_empty();
    // A table whose columns were never named may share a name or two with the made-up properties.
    learnt.stores_some = stored > if is_own { 0 } else { 2 };
    learnt.mismatches.extend(unwritten_keys(&properties, &samples));
    learnt.notes = notes(&properties, &learnt.differences, &respelled);
    Ok((learnt, unsendable))
}

/// Sends each subject's patch, and again with other values until it reads back. A refused write leaves no sample.
async fn sample<T>(
    sampler: &mut Sampler<'_>,
    subjects: Vec<T>,
    patch: impl Fn(&T, u32) -> Value,
) -> Result<Vec<Sample>> {
    let mut samples: Vec<Sample> = Vec::new();
    let mut wanted = vec![true; subjects.len()];
    for number in 1..=TRIES {
        let tried = wanted.iter().positions(|is_wanted| *is_wanted).collect_vec();
        if tried.is_empty() {
            break;
        }
        let patches = tried.iter().map(|&subject| patch(&subjects[subject], number)).collect_vec();
        let change =
            |patch: &Value| (*patch != json!({})).then(|| Change::Patch { ts: 0, value: patch.clone() });
        let found = sampler.read_after(&patches.iter().map(change).collect_vec()).await?;
        for (subject, sent, found) in itertools::izip!(tried, patches, found) {
            let Some(sample) = found.map(|found| Sample { sent, found }) else { continue };
            // Where the first write makes the document, only another such document shows whether what it adds varies.
            let adds_keys = leaves(&sample.found)
                .iter()
                .any(|leaf| !leaf.value.is_null() && at(&sample.sent, &leaf.parts).is_null());
            wanted[subject] = !sample.is_stored() || adds_keys && number == 1 && subjects.len() <= 4;
            samples.push(sample);
        }
    }
    Ok(samples)
}

impl Sample {
    /// What was sent for a property, and what was found.
    fn at(&self, property: &Property) -> (&Value, &Value) {
        (at(&self.sent, &property.path), at(&self.found, &property.path))
    }

    fn pairs(&self) -> impl Iterator<Item = (&Value, &Value)> {
        leaves(&self.sent).into_iter().map(|leaf| (leaf.value, at(&self.found, &leaf.parts)))
    }

    fn is_stored(&self) -> bool {
        self.pairs().all(|(sent, found)| is_spelling_of(sent, found) || is_rounded(sent, found))
    }
}

/// A store of any JSON must keep `false`, `0` and `"0"` apart, but it may tidy text, and write numbers as text.
fn is_tidied(sent: &Value, found: &Value) -> bool {
    let keeps_type = std::mem::discriminant(sent) == std::mem::discriminant(found)
        || sent.is_number() && found.is_string();
    keeps_type && !same(sent, found) && (is_spelling_of(sent, found) || is_rounded(sent, found))
}

/// What the property holds in the documents where it was not written.
fn initial(property: &Property, samples: &[Sample]) -> Option<Initial> {
    let unwritten = samples.iter().map(|sample| sample.at(property)).filter(|(sent, _)| sent.is_null());
    let held = unwritten
        .map(|(_, found)| found)
        .filter(|found| leaves(found).iter().any(|leaf| !leaf.value.is_null()));
    let mut held = Some(property.default()).filter(|declared| !declared.is_null()).into_iter().chain(held);
    let first = held.next()?;
    // The time of creation may be the same in every sample, and still move on.
    let is_now =
        instant(first).is_some_and(|time| time.duration_until(jiff::Timestamp::now()).abs().as_hours() < 48);
    let is_fixed = !is_now && held.all(|other| is_spelling_of(first, other));
    Some(Initial { path: property.path.clone(), value: is_fixed.then(|| first.clone()) })
}

/// Only documents that took their write count, since a write that goes to the wrong place is a violation.
fn unwritten_keys(properties: &[Property], samples: &[Sample]) -> Option<String> {
    let paths: BTreeSet<Vec<&str>> =
        properties.iter().map(|property| property.path.iter().map(String::as_str).collect()).collect();
    let is_taken =
        |sample: &&Sample| sample.sent != json!({}) && sample.pairs().all(|(_, found)| !found.is_null());
    let is_unknown = |path: &[&str]| (1..=path.len()).all(|end| !paths.contains(&path[..end]));
    let found = samples.iter().filter(is_taken).flat_map(|sample| leaves(&sample.found));
    let added = found.filter(|leaf| !leaf.value.is_null() && is_unknown(&leaf.parts));
    let added = added.map(|leaf| leaf.parts.join(".")).unique().map(Value::from).join(", ");
    (!added.is_empty()).then(|| {
        format!("A fresh document holds keys that nobody wrote. Leave them out of the read, which a guard does with `ignore = [{}]` in its last read step.", excerpt(&added))
    })
}

fn notes(properties: &[Property], differences: &Differences, respelled: &[String]) -> Vec<String> {
    let is_declared = |initial: &&Initial| {
        properties.iter().any(|property| property.path == initial.path && !property.default().is_null())
    };
    let describe = |Initial { path, value }: &Initial| match value {
        Some(value) => format!("{} = {}", dotted(path), excerpt(&value.to_string())),
        None => format!("a value of its own at {}", dotted(path)),
    };
    let initial =
        differences.initial.iter().filter(|initial| !is_declared(initial)).map(describe).collect_vec();
    let note = |start: &str, items: &[String], end: &str| {
        let more = if items.len() > MOST_LISTED { " and more" } else { "" };
        (!items.is_empty())
            .then(|| format!("{start} {}{more}, {end}", items.iter().take(MOST_LISTED).join(", ")))
    };
    let initial = note("a fresh document holds", &initial, "which counts as no value");
    initial.into_iter().chain(note("the store gives back", respelled, "which counts as the same")).collect()
}
