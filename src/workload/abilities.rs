//! What a target can be sent.

use super::Properties;
use crate::client::TimeUnit;

/// What a target can express.
#[derive(Clone, Debug)]
pub struct Abilities {
    pub time_unit: TimeUnit,
    pub deletes: bool,
    /// The only properties that it stores, unless the workload names its own.
    pub properties: Option<Properties>,
}

impl Default for Abilities {
    fn default() -> Self {
        Self { time_unit: TimeUnit::default(), deletes: true, properties: None }
    }
}
