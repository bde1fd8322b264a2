//! What happened when a counterexample ran, as data that the reports render.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::case::stamp;
use super::explorer::Trial;
use super::gate::Exchange;
use crate::check::{Anomaly, AnomalyKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedTrial {
    /// The checker's account of the small history. Its labels name the requests below.
    pub anomaly: Anomaly,
    pub steps: Vec<TrialStep>,
    /// The steps from this one on were sent all at once, so their order here means nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst: Option<usize>,
    /// Where the schedule does not decide the outcome: run again, it failed this many times, of that many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduced: Option<(u32, u32)>,
}

/// One statement or request, in the order that they ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialStep {
    /// The label of the write or read that sent it.
    pub request: String,
    pub statement: String,
    pub params: Vec<Value>,
    /// In a few words: `1 row`, `waits for a lock`, an error.
    pub result: String,
    /// The service sent it to its database. Its values are written out, and masked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_service: bool,
    /// Where in the service's code, if a comment in the statement says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl FailedTrial {
    /// Nothing if the trial shows no violation.
    pub fn of(trial: &Trial, allowed: &[AnomalyKind]) -> Option<Self> {
        let violations = trial.findings.examples.iter().filter(|anomaly| !allowed.contains(&anomaly.kind));
        let anomaly = violations.min_by_key(|anomaly| anomaly.kind)?.clone();
        let steps = &trial.played.exchanges[trial.played.creation..];
        Some(Self {
            steps: TrialStep::all(steps, labels(steps, &anomaly)),
            anomaly,
            burst: trial.played.burst,
            reproduced: None,
        })
    }
}

impl TrialStep {
    /// What a trial sent, where there is no anomaly to take labels from.
    pub fn of(trial: &Trial) -> Vec<Self> {
        let writes = &trial.played.case.writes;
        let by_age = (0..writes.len()).sorted_by_key(|write| stamp(&writes[*write])).collect_vec();
        let label = |exchange: &Exchange| match by_age.iter().position(|write| write + 1 == exchange.place) {
            Some(age) => ('A'..).nth(age).unwrap_or_default().to_string(),
            None => "read".to_owned(),
        };
        let steps = &trial.played.exchanges[trial.played.creation..];
        Self::all(steps, steps.iter().map(label).collect())
    }

    fn all(exchanges: &[Exchange], labels: Vec<String>) -> Vec<Self> {
        let step = |(exchange, request): (&Exchange, String)| Self {
            request,
            statement: exchange.sent.statement.clone(),
            params: exchange.sent.params.clone(),
            result: exchange.outcome(),
            by_service: exchange.sent.by_service,
            source: exchange.sent.source.clone(),
        };
        exchanges.iter().zip(labels).map(step).collect()
    }
}

/// What the anomaly calls the sender of each exchange.
pub(super) fn labels(exchanges: &[Exchange], anomaly: &Anomaly) -> Vec<String> {
    let label = |exchange: &Exchange| {
        let mut own = anomaly.operations.iter().filter(|op| op.process == exchange.place.to_string());
        own.nth(exchange.request).map_or_else(|| "read".to_owned(), |op| op.label.clone())
    };
    exchanges.iter().map(label).collect()
}
