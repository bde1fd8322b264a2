//! Numbers for names, in order of first use. A name may have a parent, which makes it a path.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The path of a whole document, and the parent of every name that has no other.
pub const ROOT: u32 = u32::MAX;

#[derive(Debug, Default)]
pub struct Names {
    table: HashTable<u32>,
    entries: Vec<Entry>,
    text: String,
    /// Spares integers being written out each time.
    integers: FxHashMap<u64, u32>,
    /// By length and last byte: the latest number. A history has few keys, so this mostly spares the hashing.
    recent: [u32; 32],
}

#[derive(Debug)]
struct Entry {
    start: usize,
    len: u32,
    parent: u32,
}

impl Entry {
    fn key<'a>(&self, text: &'a str) -> (u32, &'a [u8]) {
        (self.parent, &text.as_bytes()[self.start..][..self.len as usize])
    }
}

impl Names {
    #[inline]
    pub fn number(&mut self, parent: u32, name: &str) -> u32 {
        let place =
            (3 * name.len() + usize::from(name.bytes().last().unwrap_or_default())) % self.recent.len();
        let likely = self.entries.get(self.recent[place] as usize);
        if likely.is_none_or(|entry| entry.key(&self.text) != (parent, name.as_bytes())) {
            self.recent[place] = self.find_or_add(parent, name);
        }
        self.recent[place]
    }

    fn find_or_add(&mut self, parent: u32, name: &str) -> u32 {
        let Self { table, entries, text, .. } = self;
        let key = (parent, name.as_bytes());
        let hash = FxBuildHasher.hash_one(key);
        if let Some(&known) = table.find(hash, |&number| entries[number as usize].key(text) == key) {
            return known;
        }
        let number = entries.len() as u32;
        entries.push(Entry { start: text.len(), len: name.len() as u32, parent });
        text.push_str(name);
        table.insert_unique(hash, number, |&number| {
            FxBuildHasher.hash_one(entries[number as usize].key(text))
        });
        number
    }

    /// The same as for its digits.
    pub fn number_of_integer(&mut self, integer: u64) -> u32 {
        self.integers.get(&integer).copied().unwrap_or_else(|| {
            let number = self.number(ROOT, &integer.to_string());
            self.integers.insert(integer, number);
            number
        })
    }

    /// Takes in another set's names, and gives the number here of each.
    pub fn adopt(&mut self, other: &Self) -> Vec<u32> {
        let mut numbers: Vec<u32> = Vec::with_capacity(other.len());
        for theirs in 0..other.len() as u32 {
            let parent = numbers.get(other.parent(theirs) as usize).copied().unwrap_or(ROOT);
            numbers.push(self.number(parent, other.name(theirs)));
        }
        numbers
    }

    pub fn name(&self, number: u32) -> &str {
        let entry = &self.entries[number as usize];
        &self.text[entry.start..][..entry.len as usize]
    }

    pub fn parent(&self, number: u32) -> u32 {
        self.entries[number as usize].parent
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }
}
