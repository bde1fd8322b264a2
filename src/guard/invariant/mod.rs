//! What a guard says of every read, or of a document's last one.

mod history;

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value as Json;

use super::filters::from_json;
use super::scope::Scope;
use super::template::Expression;
use crate::support::patch::{at, leaves, place};

pub(super) struct Invariant {
    pub expression: Expression,
    pub is_final: bool,
}

/// A guard's invariants, and how far one cell has been able to work each of them out.
#[derive(Default)]
pub struct Invariants {
    all: Arc<[Invariant]>,
    constants: Arc<Scope>,
    /// What a document's properties hold before their first write.
    pub defaults: Mutex<Json>,
    /// One for each invariant.
    progress: Mutex<Vec<Progress>>,
}

#[derive(Clone, Default)]
enum Progress {
    #[default]
    NoReadYet,
    /// Every read so far lacked this key.
    Lacks(String),
    WorkedOut,
    Failed(String),
}

impl Invariants {
    pub(super) fn new(all: Arc<[Invariant]>, constants: Arc<Scope>) -> Self {
        let progress = vec![Progress::default(); all.len()].into();
        Self { all, constants, defaults: Mutex::default(), progress }
    }

    pub fn for_a_cell(&self) -> Self {
        Self::new(self.all.clone(), self.constants.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The text of each invariant that a read breaks. One that finds no document breaks none.
    pub fn broken_by(&self, read: &Json, is_final: bool) -> Vec<String> {
        if self.is_empty() || read.is_null() {
            return Vec::new();
        }
        let mut document = read.clone();
        for leaf in leaves(&self.defaults.lock()).into_iter().filter(|leaf| !leaf.value.is_null()) {
            if at(read, &leaf.parts).is_null() {
                place(&mut document, &leaf.parts).clone_from(leaf.value);
            }
        }
        let (mut broken, mut progress) = (Vec::new(), self.progress.lock());
        let due =
            self.all.iter().zip(progress.iter_mut()).filter(|(invariant, _)| is_final || !invariant.is_final);
        for (Invariant { expression, .. }, progress) in due {
            let outcome = self.holds(expression, &document);
            broken.extend(matches!(outcome, Ok(false)).then(|| expression.origin.text.trim().to_owned()));
            match (outcome.err().unwrap_or(Progress::WorkedOut), &*progress) {
                (_, Progress::Failed(_)) | (Progress::Lacks(_), Progress::WorkedOut) => {}
                (next, _) => *progress = next,
            }
        }
        broken
    }

    fn holds(&self, expression: &Expression, document: &Json) -> Result<bool, Progress> {
        static STRING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""(\\.|[^"\\])*"|'(\\.|[^'\\])*'"#).expect("it is fixed"));
        let code = STRING.replace_all(&expression.origin.text, " ");
        // After a dot, such a word is the name of a key.
        let words = || code.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
        let expects_missing = words().any(|word| ["default", "defined", "undefined"].contains(&word));
        let expects_null = words().any(|word| word.eq_ignore_ascii_case("none"));
        let mut document = document.clone();
        // To Jinja a missing value is unequal to everything, so a misspelt key would decide the verdict.
        for name in expression.variables().iter().filter(|_| !expects_missing) {
            let Some(path) = name.strip_prefix("document.") else { continue };
            let path: Vec<_> = path.split('.').collect();
            let is_missing = !self.scope(&document).has(name);
            if is_missing && expects_null {
                place(&mut document, &path);
            } else if is_missing || !expects_null && is_null_at(&document, &path) {
                return Err(Progress::Lacks(name.clone()));
            }
        }
        match expression.value(&self.scope(&document)) {
            Ok(value) if value.is_undefined() => Err(Progress::Failed("its value is undefined".to_owned())),
            Ok(value) => Ok(value.is_true()),
            Err(error) => {
                Err(Progress::Failed(error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)))
            }
        }
    }

    fn scope(&self, document: &Json) -> Arc<Scope> {
        let mut scope = Scope::below(&self.constants);
        scope.set(&"document".into(), from_json(document));
        scope
    }

    /// Why the absence of a broken invariant means nothing.
    pub fn doubts(&self) -> Vec<String> {
        let doubt = |(invariant, progress): (&Invariant, &Progress)| {
            let cause = match progress {
                Progress::WorkedOut => return None,
                Progress::NoReadYet => "no read found a document".to_owned(),
                Progress::Lacks(name) => format!("no read has a value for `{name}`"),
                Progress::Failed(cause) => cause.clone(),
            };
            let text = invariant.expression.origin.text.trim();
            Some(format!("the invariant `{text}` could not be worked out: {cause}"))
        };
        self.all.iter().zip(self.progress.lock().iter()).filter_map(doubt).collect()
    }
}

fn is_null_at(document: &Json, path: &[&str]) -> bool {
    path.iter().try_fold(document, |inner, key| inner.get(key)).is_some_and(Json::is_null)
}
