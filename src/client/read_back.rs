//! Puts a document that was read into the form that the checker expects: empty at first, and spelled as sent.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use crate::history::Change;
use crate::support::patch::{leaves, same};
use crate::support::spelling::is_spelling_of;

/// What a property holds before its first write.
#[derive(Clone, Debug, PartialEq)]
pub struct Initial {
    pub path: Vec<String>,
    /// `None` if it differs between documents, as a time of creation does.
    pub value: Option<Value>,
}

/// How a target's reads differ from what it was sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Differences {
    pub may_respell: bool,
    pub initial: Vec<Initial>,
}

/// By path: the values that were sent to one document.
type SentValues = HashMap<Vec<String>, Vec<Value>>;

/// Shared by all callers of one cell. It changes nothing until it is told of differences.
#[derive(Debug, Default)]
pub struct ReadBack {
    /// Spares the usual target a lock that all clients would take.
    has_differences: AtomicBool,
    differences: RwLock<Differences>,
    sent: Mutex<HashMap<String, SentValues>>,
}

impl ReadBack {
    pub fn expect(&self, differences: Differences) {
        self.has_differences.store(differences != Differences::default(), Ordering::Relaxed);
        *self.differences.write() = differences;
    }

    pub fn forget_documents(&self) {
        self.sent.lock().clear();
    }

    /// Call this before the write is sent.
    pub(super) fn remember(&self, doc: &str, change: &Change) {
        let Change::Patch { value, .. } = change else { return };
        if !self.has_differences.load(Ordering::Relaxed) {
            return;
        }
        let mut sent = self.sent.lock();
        let sent = sent.entry(doc.to_owned()).or_default();
        for leaf in leaves(value).into_iter().filter(|leaf| !leaf.value.is_null()) {
            sent.entry(leaf.parts.into_iter().map(str::to_owned).collect())
                .or_default()
                .push(leaf.value.clone());
        }
    }

    /// A respelled value becomes the one that was sent, and an initial value becomes `null`. So that the two can be
    /// told apart, a real `null` in place of an initial value is left out.
    pub(super) fn restore(&self, doc: &str, document: &mut Value) {
        if !self.has_differences.load(Ordering::Relaxed) {
            return;
        }
        let (differences, all) = (self.differences.read(), self.sent.lock());
        let sent = all.get(doc);
        for (path, values) in sent.into_iter().flatten().filter(|_| differences.may_respell) {
            if let Some(found) = at_mut(document, path)
                && !values.iter().rev().any(|value| same(value, found))
                && let Some(value) = values.iter().rfind(|value| is_spelling_of(value, found))
            {
                found.clone_from(value);
            }
        }
        for Initial { path, value } in &differences.initial {
            let Some((key, parent)) = path.split_last() else { continue };
            let Some(Value::Object(members)) = at_mut(document, parent) else { continue };
            let mut values = sent.and_then(|sent| sent.get(path)).into_iter().flatten().rev();
            match members.get_mut(key) {
                Some(Value::Null) => drop(members.shift_remove(key)),
                Some(found) if values.any(|value| same(value, found)) => {}
                Some(found) if value.as_ref().is_none_or(|value| is_spelling_of(value, found)) => {
                    *found = Value::Null
                }
                _ => {}
            }
        }
    }
}

fn at_mut<'a>(document: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(document, |inner, key| inner.get_mut(key))
}
