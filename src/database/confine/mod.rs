//! Keeps a guard's statements away from the user's data. docs/safety.md says what is guaranteed.
//!
//! In a fresh schema, a statement is safe if it names nothing outside. In existing tables, it is safe if each row that
//! it can change is tied to an *own value*: one that only the run's rows can hold. That is a document's id, or a unique
//! key that the server has returned for one of the run's rows.

mod catalog;
mod names;
mod query;
mod rows;
mod sql;
mod tree;
mod writes;

use std::sync::Arc;

use md5::{Digest, Md5};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use serde_json::Value;

pub use self::catalog::Catalog;
pub use self::sql::SqlRules;
use super::{Reply, Statement};

/// The ways in which a value is the run's own, as bits. Above these two, each bit stands for one column that is a unique key.
pub type Marks = u64;
/// It holds a document's id, or the round's namespace.
pub const ID: Marks = 1;
/// It is that id, and a number.
pub const NUMBER: Marks = 2;

/// Stands for a value that is not known yet, and may be an own value of any kind.
pub const UNKNOWN_VALUE: &str = "\u{fdd2}unknown";
/// Stands for the key that the server made for the latest insert.
const LAST_INSERT: &str = "\u{fdd2}last";

/// Where the guard works.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    ExistingTables,
    FreshSchema,
    /// The server also runs the guard with rights to nothing else.
    FreshSchemaAndRole,
}

/// The own values that a safe statement brings to light.
#[derive(Debug, Default)]
pub struct NewKeys {
    /// For each column of its reply.
    pub columns: Vec<(String, Marks)>,
    /// The key that the server makes for an inserted row.
    pub generated: Marks,
}

/// What one kind of database may be sent.
pub trait Rules: Send + Sync {
    /// `marks` tells how a value, as text, is the run's own. The error says why the statement is not safe.
    fn check(
        &self,
        statement: &Statement,
        marks: &dyn Fn(&str) -> Marks,
    ) -> Result<Option<Arc<NewKeys>>, String>;
}

pub struct Confinement {
    rules: Arc<dyn Rules>,
    namespace: String,
    /// The keys of the run's rows, by document. Those from set-up and session steps are under "".
    keys: RwLock<FxHashMap<String, FxHashMap<String, Marks>>>,
}

impl Confinement {
    pub fn new(rules: Arc<dyn Rules>, namespace: String) -> Self {
        Self { rules, namespace, keys: RwLock::default() }
    }

    /// `doc` is the document's id, or empty. Pass what this returns to [`Self::learn`] with the reply.
    pub fn check(&self, statement: &Statement, doc: &str) -> Result<Option<Arc<NewKeys>>, String> {
        let marks = |text: &str| self.marks(text, doc);
        self.rules.check(statement, &marks).or_else(|reason| {
            // Few guards respell the id, so the others do not pay for this.
            let spellings = [doc.replace('-', ""), doc.to_owned(), hex::encode(Md5::digest(doc))];
            let is_respelled = |text: &str| spellings.iter().any(|id| text.to_lowercase().contains(id));
            match doc.is_empty() {
                true => Err(reason),
                false => {
                    self.rules.check(statement, &|text| marks(text) | if is_respelled(text) { ID } else { 0 })
                }
            }
        })
    }

    fn marks(&self, text: &str, doc: &str) -> Marks {
        if text == UNKNOWN_VALUE {
            return Marks::MAX;
        }
        let is_id = !doc.is_empty() && text.contains(doc) || text.contains(&self.namespace);
        let is_number = is_id && text.bytes().all(|byte| byte.is_ascii_digit());
        let keys = self.keys.read();
        let learnt = [doc, ""].into_iter().filter_map(|doc| keys.get(doc)?.get(text));
        learnt.fold(if is_id { ID } else { 0 } | if is_number { NUMBER } else { 0 }, |all, marks| all | marks)
    }

    pub fn learn(&self, new: &NewKeys, reply: &Reply, doc: &str) {
        let mut found = Vec::new();
        for row in reply.rows.iter().filter_map(Value::as_object) {
            for (place, (name, marks)) in new.columns.iter().enumerate().filter(|(_, (_, marks))| *marks != 0)
            {
                // An SQL column may come back under another name. A MongoDB document may simply lack its `_id`.
                let by_place =
                    || row.values().nth(place).filter(|_| row.len() == new.columns.len() && name != "_id");
                let Some(value) = row.get(name).or_else(by_place).filter(|value| !value.is_null()) else {
                    continue;
                };
                let (text, marks) = (as_text(value), marks & !(ID | NUMBER));
                let known = self.marks(&text, doc);
                if known & ID == 0 && known & marks != marks {
                    found.push((text.into_owned(), marks));
                }
            }
        }
        let has_inserted = new.generated != 0 && reply.matched > 0;
        if has_inserted || !found.is_empty() {
            let mut keys = self.keys.write();
            let keys = keys.entry(doc.to_owned()).or_default();
            found.into_iter().for_each(|(text, marks)| *keys.entry(text).or_default() |= marks);
            keys.extend(has_inserted.then(|| (LAST_INSERT.to_owned(), new.generated)));
        }
    }
}

/// The text by which a value is looked up among the own values.
pub fn as_text(value: &Value) -> std::borrow::Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Into::into)
}

#[cfg(test)]
mod tests;
