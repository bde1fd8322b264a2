//! The two kinds of set that the search keeps.

use smallvec::SmallVec;

/// Some of the operations in flight, by slot.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slots<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Slots<WORDS> {
    pub const NONE: Self = Self([0; WORDS]);

    pub fn has(self, slot: u32) -> bool {
        self.0[slot as usize / 64] >> (slot % 64) & 1 == 1
    }

    pub fn set(&mut self, slot: u32, present: bool) {
        let word = &mut self.0[slot as usize / 64];
        *word = *word & !(1 << (slot % 64)) | u64::from(present) << (slot % 64);
    }

    pub fn with(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    pub fn iter(self) -> impl Iterator<Item = u32> {
        let (mut words, mut at) = (self.0, 0);
        std::iter::from_fn(move || {
            while *words.get(at)? == 0 {
                at += 1;
            }
            let bit = words[at].trailing_zeros();
            words[at] &= words[at] - 1;
            Some(at as u32 * 64 + bit)
        })
    }
}

/// Why a state is a dead end: it is one whenever at least this many `info` operations of each of
/// these classes have been used up. An empty shortage holds always.
#[derive(Clone, Default)]
pub struct Shortage(SmallVec<[(u32, u32); 2]>);

impl Shortage {
    pub fn holds(&self, used: &[u32]) -> bool {
        self.0.iter().all(|&(class, least)| used[class as usize] >= least)
    }

    pub fn require(&mut self, class: u32, least: u32) {
        match self.0.iter_mut().find(|(known, _)| *known == class) {
            Some((_, known)) => *known = least.max(*known),
            None if least > 0 => self.0.push((class, least)),
            None => {}
        }
    }

    /// Adds the shortage of a state that is reached from here by using one of each of `spent`.
    pub fn inherit(&mut self, later: &Self, spent: &[u32]) {
        for &(class, least) in &later.0 {
            self.require(class, least - u32::from(spent.contains(&class)));
        }
    }

    /// Whether this holds wherever `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.0
            .iter()
            .all(|&(class, least)| other.0.iter().any(|&(theirs, more)| theirs == class && more >= least))
    }

    pub fn bytes(&self) -> usize {
        2 * (size_of::<Self>() + size_of_val(&*self.0))
    }
}
