//! What a target can be sent.

use super::Properties;
use crate::client::{Settings, TimeUnit, Writes};
use crate::history::Order;

/// What a target can express.
#[derive(Clone, Debug)]
pub struct Abilities {
    pub time_unit: TimeUnit,
    pub deletes: bool,
    pub order: Order,
    pub writes: Writes,
    /// The only properties that it stores, unless the workload names its own.
    pub properties: Option<Properties>,
}

impl Abilities {
    pub fn of(settings: &Settings) -> Self {
        let Settings { time_unit, writes, deletes, order, .. } = *settings;
        let (deletes, order) = (deletes.unwrap_or(true), order.unwrap_or_default());
        Self { time_unit, deletes, order, writes, properties: None }
    }
}

impl Default for Abilities {
    fn default() -> Self {
        Self::of(&Settings::default())
    }
}
