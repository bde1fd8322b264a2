//! The paths at which one document's writes have leaves, and which of them lie inside which.

use crate::history::History;

/// A key's place in `Keys::all`.
pub type KeyId = u32;

pub struct Key {
    pub path: u32,
    /// The nearest key that this one is inside.
    pub above: Option<KeyId>,
    pub has_keys_inside: bool,
    pub has_values: bool,
    /// Its values are unique, its timestamps distinct, and nothing removes it.
    pub plain: bool,
}

#[derive(Default)]
pub struct Keys {
    pub all: Vec<Key>,
    /// A place for each of the history's paths, and a first for `ROOT`.
    by_path: Vec<Option<KeyId>>,
}

fn place_of(path: u32) -> usize {
    path.wrapping_add(1) as usize
}

impl Keys {
    pub fn clear(&mut self, history: &History) {
        self.by_path.resize(history.path_count() + 1, None);
        for key in self.all.drain(..) {
            self.by_path[place_of(key.path)] = None;
        }
    }

    #[inline]
    pub fn find_or_add(&mut self, path: u32) -> KeyId {
        *self.by_path[place_of(path)].get_or_insert_with(|| {
            self.all.push(Key { path, above: None, has_keys_inside: false, has_values: false, plain: true });
            self.all.len() as KeyId - 1
        })
    }

    /// Sets `above`, once all keys are added. Tells whether any is inside another.
    pub fn link(&mut self, history: &History) -> bool {
        let mut any = false;
        for key in 0..self.all.len() {
            if let Some(above) = history.ancestors(self.all[key].path).find_map(|path| self.at(path)) {
                self.all[key].above = Some(above);
                self[above].has_keys_inside = true;
                any = true;
            }
        }
        any
    }

    pub fn at(&self, path: u32) -> Option<KeyId> {
        self.by_path[place_of(path)]
    }

    /// The keys that this one is inside, as `t.x` is inside `t`. Nearly always there are none.
    pub fn around(&self, key: KeyId) -> impl Iterator<Item = KeyId> {
        std::iter::successors(self[key].above, |&outer| self[outer].above)
    }
}

impl std::ops::Index<KeyId> for Keys {
    type Output = Key;

    fn index(&self, key: KeyId) -> &Key {
        &self.all[key as usize]
    }
}

impl std::ops::IndexMut<KeyId> for Keys {
    fn index_mut(&mut self, key: KeyId) -> &mut Key {
        &mut self.all[key as usize]
    }
}
