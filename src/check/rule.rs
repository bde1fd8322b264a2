//! Which order a cell's writes were judged by, and why.

use serde::{Deserialize, Serialize};

use crate::history::Order;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedRule {
    pub order: Order,
    /// Follows "because".
    pub why: String,
}

impl AppliedRule {
    pub fn new(order: Order, why: &str) -> Self {
        Self { order, why: why.to_owned() }
    }

    pub fn sentence(&self) -> String {
        let (name, rule) = match self.order {
            Order::Timestamp => ("timestamp", "each key must end at its newest"),
            Order::Arrival => ("arrival", "a write that is sent after another was acknowledged must win"),
        };
        format!("Judged by {name}, because {}: {rule}.", self.why)
    }
}
