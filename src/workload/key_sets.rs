//! Which keys each of a document's writes carries.

use itertools::iproduct;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Property, Random};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum KeySets {
    /// Each write carries every property.
    All,
    /// Each carries the same few.
    Same,
    /// No key is written twice.
    Disjoint,
    /// They overlap without being equal.
    Overlapping,
    /// Any two are equal or disjoint.
    EqualOrDisjoint,
    /// Disjoint paths that are made of the same names.
    SameNames,
}

/// A document with more keys than this gets wide writes too.
const WIDE: usize = 16;

const PARENTS: [&str; 4] = ["in", "out", "attic", "cellar"];
const NAMES: [&str; 4] = ["temp", "hum", "lux", "co2"];

impl KeySets {
    /// Whether no two writes share a key.
    pub fn are_disjoint(self) -> bool {
        matches!(self, Self::Disjoint | Self::SameNames)
    }

    pub fn fewest_properties(self) -> usize {
        match self {
            Self::All | Self::Same | Self::SameNames => 1,
            Self::Disjoint | Self::Overlapping | Self::EqualOrDisjoint => 2,
        }
    }

    /// The document's properties, which are the first of `pool`, and for each write the places of its keys among them.
    /// There are fewer writes than asked for where the keys run out.
    pub fn draw(
        self,
        mut pool: Vec<Property>,
        keys: usize,
        writes: usize,
        random: &mut Random,
    ) -> (Vec<Property>, Vec<Vec<usize>>) {
        if self != Self::All {
            pool.truncate(keys);
        }
        let count = pool.len();
        let is_wide = count > WIDE;
        let few = if is_wide { count } else { (count / 2).max(1) };
        let mut sets: Vec<Vec<usize>> = match self {
            Self::All => vec![(0..count).collect(); writes],
            Self::Same if is_wide => vec![(0..count).collect(); writes],
            Self::Same => vec![(0..random.random_range(1..=few)).collect(); writes],
            Self::Disjoint => split(count, writes.min(count), random),
            Self::EqualOrDisjoint => {
                let groups = split(count.min(few + 1), 2, random);
                let mut sets: Vec<_> = groups.iter().cycle().take(writes).cloned().collect();
                sets.shuffle(random);
                sets
            }
            Self::Overlapping => overlapping(count.min(few + 2), writes, random),
            Self::SameNames => {
                // A Latin square: every write has each parent and each name once, and no two share a path.
                let side = writes.clamp(2, NAMES.len());
                let paths = iproduct!(&PARENTS[..side], &NAMES[..side]);
                pool = paths.map(|(parent, name)| Property::counting(&[parent, name])).collect();
                let set = |write| (0..side).map(|parent| parent * side + (parent + write) % side).collect();
                (0..side.min(writes)).map(set).collect()
            }
        };
        sets.iter_mut().for_each(|set| set.shuffle(random));
        (pool, sets)
    }
}

/// Disjoint sets, none empty.
fn split(keys: usize, parts: usize, random: &mut Random) -> Vec<Vec<usize>> {
    let mut sets: Vec<Vec<usize>> = (0..parts).map(|key| vec![key]).collect();
    for key in parts..keys {
        if keys > WIDE || random.random_bool(0.6) {
            sets[random.random_range(0..parts)].push(key);
        }
    }
    sets
}

/// Sets that all hold key 0, and differ from each other as far as there are keys for it.
fn overlapping(keys: usize, writes: usize, random: &mut Random) -> Vec<Vec<usize>> {
    let mut sets: Vec<Vec<usize>> = Vec::with_capacity(writes);
    let chance = |key: usize| match key {
        0 => 1.0,
        _ if keys > WIDE => 0.85,
        _ => 0.4,
    };
    for _ in 0..writes {
        let mut draw = || (0..keys).filter(|key| random.random_bool(chance(*key))).collect::<Vec<_>>();
        let recent = &sets[sets.len().saturating_sub(4)..];
        let set = std::iter::repeat_with(&mut draw).take(16).find(|set| !recent.contains(set));
        sets.push(set.unwrap_or_else(|| recent.choose(random).cloned().unwrap_or(vec![0])));
    }
    sets
}
