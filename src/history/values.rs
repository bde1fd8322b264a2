//! The values in one chunk of a history, flattened into leaves. Each distinct leaf is stored once.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::canonical::{check_nesting, spelling};
use super::names::{Names, ROOT};

/// A value at a path.
#[derive(Clone, Copy, Debug)]
pub struct Fact {
    /// Stands for the value. A collision makes two values look like one repeated value, which cannot
    /// raise an alarm, and hides a wrong value about once in 2^63 times.
    pub digest: u64,
    pub path: u32,
    /// Its text starts where that of the fact before it ends.
    text_end: u32,
}

impl Fact {
    /// The digest of `null`.
    pub const NULL: u64 = 0;
    /// The digest of `{}`.
    pub const EMPTY: u64 = 1;

    pub fn is_absence(&self) -> bool {
        self.digest <= Self::EMPTY
    }
}

fn digest(spelling: &str) -> u64 {
    match spelling {
        "null" => Fact::NULL,
        "{}" => Fact::EMPTY,
        _ => xxh3_64(spelling.as_bytes()) | 2,
    }
}

pub fn digest_of_json(json: &str) -> u64 {
    digest(&spelling(json, 0).unwrap_or(json.into()))
}

/// Where an operation's leaves are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Payload {
    pub chunk: u32,
    start: u32,
    end: u32,
}

#[derive(Debug, Default)]
pub struct Values {
    /// Indexes into `facts`, one operation after another.
    leaves: Vec<u32>,
    facts: Vec<Fact>,
    text: String,
}

impl Values {
    fn indexes(&self, payload: Payload) -> impl ExactSizeIterator<Item = usize> {
        self.leaves[payload.start as usize..payload.end as usize].iter().map(|&index| index as usize)
    }

    pub fn facts(&self, payload: Payload) -> impl ExactSizeIterator<Item = &Fact> {
        self.indexes(payload).map(|index| &self.facts[index])
    }

    pub fn texts(&self, payload: Payload) -> impl Iterator<Item = (&Fact, &str)> {
        self.indexes(payload).map(|index| {
            let start = index.checked_sub(1).map_or(0, |previous| self.facts[previous].text_end);
            let fact = &self.facts[index];
            (fact, &self.text[start as usize..fact.text_end as usize])
        })
    }

    /// A copy without spare room, whose paths have the numbers that the whole history gives them.
    pub fn renumbered(&self, paths: &[u32]) -> Self {
        let renumber =
            |fact: &Fact| Fact { path: paths.get(fact.path as usize).copied().unwrap_or(ROOT), ..*fact };
        Self {
            leaves: self.leaves.clone(),
            facts: self.facts.iter().map(renumber).collect(),
            text: self.text.clone(),
        }
    }
}

#[derive(Default)]
pub struct Flattener {
    pub values: Values,
    pub paths: Names,
    known: FxHashMap<(u32, u64), u32>,
    /// Counts the values flattened, and tells for each path the last one that had it.
    serial: u32,
    last_use: Vec<u32>,
}

impl Flattener {
    pub fn flatten(&mut self, json: &str) -> Result<Payload> {
        self.serial += 1;
        self.payload(|this| this.walk(ROOT, json, 0))
    }

    /// Keeps both halves of `[expected, new]` whole.
    pub fn pair(&mut self, json: &str) -> Result<Payload> {
        let halves = split_pair(json).context("a cas needs a `value` of the form [expected, new]")?;
        self.payload(|this| halves.into_iter().try_for_each(|half| this.leaf(ROOT, half, 0)))
    }

    fn payload(&mut self, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<Payload> {
        let start = self.values.leaves.len() as u32;
        fill(self)?;
        Ok(Payload { chunk: 0, start, end: self.values.leaves.len() as u32 })
    }

    fn walk(&mut self, path: u32, json: &str, depth: usize) -> Result<()> {
        if !json.starts_with('{') {
            return self.leaf(path, json, depth);
        }
        check_nesting(depth)?;
        let before = self.values.leaves.len();
        serde_json::Deserializer::from_str(json).deserialize_map(Members {
            flattener: self,
            path,
            depth,
        })??;
        if self.values.leaves.len() == before { self.leaf(path, "{}", depth) } else { Ok(()) }
    }

    fn member(&mut self, parent: u32, key: &str, json: &str, depth: usize) -> Result<()> {
        let path = self.paths.number(parent, key);
        self.last_use.resize(self.paths.len(), 0);
        let last_use = std::mem::replace(&mut self.last_use[path as usize], self.serial);
        ensure!(last_use != self.serial, "the key {key:?} appears twice in one object");
        self.walk(path, json, depth + 1)
    }

    fn leaf(&mut self, path: u32, json: &str, depth: usize) -> Result<()> {
        let spelling = spelling(json, depth)?;
        let digest = digest(&spelling);
        let Values { leaves, facts, text } = &mut self.values;
        leaves.push(*self.known.entry((path, digest)).or_insert_with(|| {
            text.push_str(&spelling);
            facts.push(Fact { digest, path, text_end: text.len() as u32 });
            facts.len() as u32 - 1
        }));
        Ok(())
    }
}

pub fn split_pair(json: &str) -> Option<[&str; 2]> {
    json.starts_with('[')
        .then(|| serde_json::from_str::<[&RawValue; 2]>(json).ok())?
        .map(|halves| halves.map(RawValue::get))
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

struct Members<'a> {
    flattener: &'a mut Flattener,
    path: u32,
    depth: usize,
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = Result<()>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut outcome = Ok(());
        while let Some((Text(key), value)) = members.next_entry::<Text, &RawValue>()? {
            outcome = outcome.and_then(|()| self.flattener.member(self.path, &key, value.get(), self.depth));
        }
        Ok(outcome)
    }
}
