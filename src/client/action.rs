//! Actions: requests of any kind, which are judged by what they give one at a time.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::history::{Completion, Outcome};
use crate::support::source::did_you_mean;

/// What the read is called where it races an action.
const READ: &str = "read";

/// Something that a client can do to a document, in [`Model::Actions`](crate::Model::Actions).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub(crate) name: String,
    pub(crate) given: Vec<String>,
    pub(crate) repeatable: bool,
    /// How many requests of it write. Another action may rightly come between two of them.
    pub(crate) parts: usize,
}

impl Action {
    /// The name is what [`Client::act`](crate::Client::act) gets, and what reports show.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), given: Vec::new(), repeatable: false, parts: 1 }
    }

    /// Also races it after these actions, run in turn.
    #[must_use]
    pub fn given(self, actions: &[&str]) -> Self {
        Self { given: actions.iter().map(|name| (*name).to_owned()).collect(), ..self }
    }

    /// Says that a second success is harmless, as for a delete.
    #[must_use]
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    /// What is wrong with it as one of these actions, if anything is.
    pub(crate) fn problem_among(&self, all: &[Self]) -> Option<String> {
        let (name, names) = (&self.name, all.iter().map(|action| action.name.as_str()));
        let is_plain = |c: char| c.is_alphanumeric() || "-_.:/".contains(c);
        if name == READ {
            Some("an action cannot be called `read`: that is the name of the read where it races".to_owned())
        } else if name.is_empty() || !name.chars().all(is_plain) {
            Some(format!("an action's name has only letters, digits and - _ . : /, unlike {name:?}"))
        } else if names.clone().filter(|other| other == name).count() > 1 {
            Some(format!("two actions are called `{name}`"))
        } else {
            let unknown = self.given.iter().find(|given| !names.clone().contains(given.as_str()))?;
            Some(format!("`{name}` is given `{unknown}`, which is no action{}", did_you_mean(unknown, names)))
        }
    }
}

/// One request to carry out an action.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Act<'a> {
    /// The document's id. No id is used twice, so it can also make a name or an email unique.
    pub doc: &'a str,
    /// The action's name.
    pub action: &'a str,
    /// 1, 2 or 3, so that racing copies can send different values. Actions before a race count on from 3.
    pub racer: u32,
}

/// An action or the read, with the number that its values are made from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Call {
    pub action: String,
    pub racer: u32,
}

impl Call {
    pub fn new(action: &str, racer: u32) -> Self {
        Self { action: action.to_owned(), racer }
    }

    pub fn read(racer: u32) -> Self {
        Self::new(READ, racer)
    }

    pub fn is_read(&self) -> bool {
        self.action == READ
    }
}

/// What a service last said to a client.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct LastReply {
    pub status: Option<u16>,
    pub text: String,
    /// The part of an action's reply that the user named.
    pub value: Value,
    /// The action has another writing request to send.
    pub is_partial: bool,
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Answer {
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The reply, or why there was no success.
    pub text: String,
    /// What a read found, or the part of an action's reply that the user named.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub value: Value,
    #[serde(skip)]
    pub timed_out: bool,
}

impl Answer {
    pub(super) fn new(completion: &Completion, reply: &LastReply, timed_out: bool) -> Self {
        Self {
            outcome: completion.outcome,
            status: reply.status,
            text: completion.error.clone().unwrap_or_else(|| reply.text.clone()),
            value: completion.value.clone().unwrap_or_else(|| reply.value.clone()),
            timed_out,
        }
    }

    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }

    /// Whether both are refusals with one status, or else with one reason but for its numbers.
    pub fn is_refused_like(&self, other: &Self) -> bool {
        let reason = |answer: &Self| answer.text.replace(|c: char| c.is_ascii_digit(), "");
        (self.outcome, other.outcome) == (Outcome::Fail, Outcome::Fail)
            && self.status == other.status
            && (self.status.is_some() || reason(self) == reason(other))
    }
}

/// In a word.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status, self.outcome) {
            (Some(status), _) => status.fmt(f),
            (None, Outcome::Ok) => "ok".fmt(f),
            (None, Outcome::Fail) => "refused".fmt(f),
            (None, Outcome::Info) => "unknown".fmt(f),
        }
    }
}
