//! Turns JSON text into leaves as it is parsed, with no tree in between.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow};

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::canonical::{check_nesting, spelling};
use super::names::{Names, ROOT};
use super::values::{Payload, Values, digest};

pub const BAD_CAS: &str = "a cas needs a `value` of the form [expected, new]";

const MOST_RECENT_FACTS: usize = 4096;

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Whether the value of `key`, which the parser has just borrowed from `source`, plainly is an object.
///
/// A leaf is taken as raw text, so that a number keeps all its digits. Serde cannot look ahead, and an
/// object that is taken raw must be parsed a second time. This spares it that.
#[inline]
pub fn opens_object(source: &str, key: &str) -> bool {
    let key_end = (key.as_ptr().addr() + key.len()).wrapping_sub(source.as_ptr().addr());
    matches!(source.as_bytes().get(key_end..), Some([b'"', b':', b'{', ..] | [b'"', b':', b' ', b'{', ..]))
}

pub fn split_pair(json: &str) -> Option<[&str; 2]> {
    let halves = json.starts_with('[').then(|| serde_json::from_str::<[&RawValue; 2]>(json).ok())?;
    halves.map(|halves| halves.map(RawValue::get))
}

pub struct Flattener {
    pub values: Values,
    pub paths: Names,
    /// By hash: the latest fact. Reads repeat what was lately written, so this finds nearly every repeat.
    recent: Vec<u32>,
    /// Counts the values flattened, and tells for each path the last one that had it.
    serial: u32,
    last_use: Vec<u32>,
    /// Why the value being flattened is refused. Parsing goes on, since the value may turn out not to matter.
    refusal: Option<anyhow::Error>,
}

impl Default for Flattener {
    fn default() -> Self {
        Self::with_capacity(64)
    }
}

impl Flattener {
    pub fn with_capacity(facts: usize) -> Self {
        let recent = vec![0; facts.min(MOST_RECENT_FACTS).next_power_of_two()];
        Self {
            values: Values::default(),
            paths: Names::default(),
            recent,
            serial: 0,
            last_use: Vec::new(),
            refusal: None,
        }
    }

    pub fn flatten(&mut self, json: &str) -> Result<Payload> {
        let start = self.begin();
        self.raw(ROOT, json, 0);
        self.end(start)
    }

    /// Flattens the object that is the next value of `members`, which come from `source`.
    pub fn flatten_next<'de, A: MapAccess<'de>>(
        &mut self,
        members: &mut A,
        source: &str,
    ) -> Result<Result<Payload>, A::Error> {
        let start = self.begin();
        members.next_value_seed(Object { flattener: self, source, path: ROOT, depth: 0 })?;
        Ok(self.end(start))
    }

    /// Keeps both halves of `[expected, new]` whole.
    pub fn pair(&mut self, json: &str) -> Result<Payload> {
        let halves = split_pair(json).context(BAD_CAS)?;
        let start = self.begin();
        halves.into_iter().for_each(|half| self.leaf(ROOT, half, 0));
        self.end(start)
    }

    fn begin(&mut self) -> usize {
        self.serial += 1;
        self.refusal = None;
        self.values.len()
    }

    fn end(&mut self, start: usize) -> Result<Payload> {
        self.refusal.take().map_or(Ok(self.values.since(start)), Err)
    }

    fn raw(&mut self, path: u32, json: &str, depth: usize) {
        if !json.starts_with('{') {
            return self.leaf(path, json, depth);
        }
        let object = Object { flattener: self, source: json, path, depth };
        if let Err(error) = object.deserialize(&mut serde_json::Deserializer::from_str(json)) {
            self.refusal = Some(error.into());
        }
    }

    fn path(&mut self, parent: u32, key: &str) -> u32 {
        let path = self.paths.number(parent, key);
        match self.last_use.get_mut(path as usize) {
            None => self.last_use.push(self.serial),
            Some(last_use) if *last_use != self.serial => *last_use = self.serial,
            Some(_) => drop(
                self.refusal.get_or_insert_with(|| anyhow!("the key {key:?} appears twice in one object")),
            ),
        }
        path
    }

    fn leaf(&mut self, path: u32, json: &str, depth: usize) {
        let spelling = match spelling(json, depth) {
            Ok(spelling) => spelling,
            Err(error) => return self.refusal = Some(error),
        };
        let digest = digest(&spelling);
        let place = ((digest >> 32) as u32 ^ path) as usize & (self.recent.len() - 1);
        self.recent[place] = self.values.push(path, digest, &spelling, self.recent[place]);
    }
}

struct Object<'a> {
    flattener: &'a mut Flattener,
    source: &'a str,
    path: u32,
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if let Err(error) = check_nesting(self.depth) {
            self.flattener.refusal = Some(error);
            return IgnoredAny::deserialize(json).map(drop);
        }
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let Self { flattener, source, path: parent, depth } = self;
        let mut is_empty = true;
        while let Some(Text(key)) = members.next_key()? {
            is_empty = false;
            let path = flattener.path(parent, &key);
            if opens_object(source, &key) {
                members.next_value_seed(Object { flattener, source, path, depth: depth + 1 })?;
            } else {
                flattener.raw(path, members.next_value::<&RawValue>()?.get(), depth + 1);
            }
        }
        if is_empty {
            flattener.leaf(parent, "{}", depth);
        }
        Ok(())
    }
}
