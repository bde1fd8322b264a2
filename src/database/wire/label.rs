//! What a statement says and does, as far as its text tells.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

/// A batch has the greatest effect of its statements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// It touches no data: a ping, BEGIN, SET, a look at the catalog.
    #[default]
    None,
    Read,
    Rollback,
    Commit,
    Lock,
    /// Also whatever is not understood.
    Write,
}

/// A piece of a statement. Only `Text` is sure to hold no secret.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Part {
    Text(String),
    /// The name of a field in a document.
    Key(String),
    Value(Value),
    /// A value that is not decoded.
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Label {
    pub effect: Effect,
    pub parts: Vec<Part>,
    /// All that it names, in lower case and without their schemas.
    pub tables: BTreeSet<String>,
    /// Those that it writes or locks. For a write, none means that they are not known.
    pub written: BTreeSet<String>,
    /// It can change or remove what is there, as a plain insert cannot.
    pub overwrites: bool,
    /// Where the service's code sent it from, if a comment says so.
    pub source: Option<String>,
    /// Names its transaction, where transactions do not belong to connections.
    pub transaction: Option<u64>,
    /// It commits by itself, and would do the same between BEGIN and COMMIT.
    pub allows_added_commit: bool,
    /// It relies on state that an added BEGIN or COMMIT near it would reset.
    pub forbids_added_commits: bool,
}

impl Label {
    pub(in crate::database) fn unknown(description: &str) -> Self {
        Self { effect: Effect::Write, parts: vec![Part::Text(format!("({description})"))], ..Self::default() }
    }

    pub(in crate::database) fn push_text(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.parts.push(Part::Text(text.to_owned())),
        }
    }

    /// This statement and the next as one batch. Those that touch no data are left out.
    pub(in crate::database) fn then(mut self, next: Self) -> Self {
        let forbids_added_commits = self.forbids_added_commits || next.forbids_added_commits;
        if self.effect == Effect::None {
            self = next;
        } else if next.effect != Effect::None {
            self.push_text("; ");
            self.parts.extend(next.parts);
            self.tables.extend(next.tables);
            self.written.extend(next.written);
            self.effect = self.effect.max(next.effect);
            self.overwrites |= next.overwrites;
            self.source = self.source.or(next.source);
        }
        Self { allows_added_commit: false, forbids_added_commits, ..self }
    }

    /// The same for statements that differ only in their values.
    pub fn shape(&self) -> u64 {
        hash(self.parts.iter().filter(|part| matches!(part, Part::Text(_))))
    }

    /// The same for statements that agree in their values too.
    pub fn fingerprint(&self) -> u64 {
        hash(self.parts.iter())
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Value(Value::String(value)) => value.contains(text),
            Part::Value(value) => value.to_string().contains(text),
            Part::Text(_) | Part::Key(_) | Part::Bytes(_) => false,
        })
    }
}

fn hash<'a>(parts: impl Iterator<Item = &'a Part>) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.for_each(|part| part.hash(&mut hasher));
    hasher.finish()
}
