//! What was sent to one fresh document, and what came back.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::client::{Answer, Call};
use crate::history::Outcome;

/// What to send to a fresh document, one request at a time. The document is read at the end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Plan {
    /// Whole actions that bring the document to the state in which the others begin.
    pub prior: Vec<Call>,
    /// Whether to read the document between `prior` and `calls`.
    pub reads_before: bool,
    /// An action of several parts is listed once for each part.
    pub calls: Vec<Call>,
}

impl Plan {
    /// Each of its calls once, however many parts it has.
    pub fn racers(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().unique()
    }
}

/// A plan that was carried out, in turn or as a race. The document's own id is taken out of all values.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub doc: String,
    #[serde(flatten)]
    pub plan: Plan,
    pub prior_answers: Vec<Answer>,
    pub before: Option<Value>,
    /// One for each of the plan's calls.
    pub answers: Vec<Answer>,
    /// The last read, or why there is none.
    pub read: Result<Value, String>,
}

impl Run {
    pub fn calls(&self) -> impl Iterator<Item = (&Call, &Answer)> + Clone {
        self.plan.calls.iter().zip(&self.answers)
    }

    pub fn all_succeeded(&self) -> bool {
        self.answers.iter().all(Answer::is_ok)
    }

    pub fn prior_outcomes(&self) -> Vec<Outcome> {
        self.prior_answers.iter().map(|answer| answer.outcome).collect()
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        self.prior_answers.iter().chain(&self.answers).map(|answer| answer.outcome).collect()
    }

    /// The first answer that is no success, or else the last.
    pub fn deciding_answer(&self) -> Option<&Answer> {
        self.answers.iter().find(|answer| !answer.is_ok()).or(self.answers.last())
    }

    /// Every read that it made, with whether it was the last.
    pub fn reads(&self) -> impl Iterator<Item = (&Value, bool)> {
        let all = self.plan.prior.iter().zip(&self.prior_answers).chain(self.calls());
        let between =
            all.filter(|(call, answer)| call.is_read() && answer.is_ok()).map(|(_, answer)| &answer.value);
        let earlier = between.chain(&self.before).map(|read| (read, false));
        earlier.chain(self.read.iter().map(|read| (read, true)))
    }
}
