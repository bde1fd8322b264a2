//! The values in one chunk of a history, flattened into leaves. A leaf that repeats is stored once.

use xxhash_rust::xxh3::xxh3_64;

use super::canonical::spelling;
use super::names::ROOT;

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

pub fn digest(spelling: &str) -> u64 {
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

impl Payload {
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }
}

#[derive(Clone, Debug, Default)]
pub struct Values {
    /// Indexes into `facts`, one operation after another.
    leaves: Vec<u32>,
    facts: Vec<Fact>,
    text: String,
}

impl Values {
    /// Adds a leaf, and gives the index of its fact. That is `likely`, if the fact there is the same.
    pub fn push(&mut self, path: u32, digest: u64, spelling: &str, likely: u32) -> u32 {
        let mut index = likely;
        if self.facts.get(likely as usize).is_none_or(|fact| (fact.path, fact.digest) != (path, digest)) {
            index = self.facts.len() as u32;
            self.text.push_str(spelling);
            self.facts.push(Fact { digest, path, text_end: self.text.len() as u32 });
        }
        self.leaves.push(index);
        index
    }

    pub fn len(&self) -> usize {
        self.leaves.len()
    }

    /// The leaves that were added since there were `start` of them.
    pub fn since(&self, start: usize) -> Payload {
        Payload { chunk: 0, start: start as u32, end: self.leaves.len() as u32 }
    }

    fn indexes(&self, payload: Payload) -> impl ExactSizeIterator<Item = usize> {
        self.leaves[payload.start as usize..payload.end as usize].iter().map(|&index| index as usize)
    }

    pub fn facts(&self, payload: Payload) -> impl ExactSizeIterator<Item = &Fact> {
        let facts = self.facts.as_slice();
        self.indexes(payload).map(move |index| &facts[index])
    }

    /// Reads a word of each cache line.
    pub fn fetch(&self) {
        std::hint::black_box(self.leaves.iter().step_by(16).max());
        std::hint::black_box(self.facts.iter().step_by(4).map(|fact| fact.path).max());
    }

    pub fn texts(&self, payload: Payload) -> impl Iterator<Item = (&Fact, &str)> {
        self.indexes(payload).map(|index| {
            let start = index.checked_sub(1).map_or(0, |previous| self.facts[previous].text_end);
            let fact = &self.facts[index];
            (fact, &self.text[start as usize..fact.text_end as usize])
        })
    }

    /// A copy, since an allocator may keep the spare room of a list that shrinks in place.
    pub fn compact(&mut self) {
        *self = self.clone();
    }

    /// Gives its paths the numbers that the whole history has for them.
    pub fn renumber(&mut self, paths: &[u32]) {
        for fact in &mut self.facts {
            fact.path = paths.get(fact.path as usize).copied().unwrap_or(ROOT);
        }
    }
}
