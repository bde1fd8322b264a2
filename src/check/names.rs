//! The names of the models and of their anomalies.

use serde::{Deserialize, Serialize};

/// The rules that a history is judged by.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Model {
    #[default]
    Properties,
    Counter,
    CasRegister,
    Actions,
}

/// A way in which a history can break its model's rules.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AnomalyKind {
    LostKey,
    StaleValue,
    ResurrectedKey,
    PhantomValue,
    FailedWriteVisible,
    StaleRead,
    TornRead,
    LostUpdate,
    DuplicateUpdate,
    MissedConflict,
    NotLinearizable,
    LostAction,
    BothWon,
    NoSerialOrder,
    MixedOrders,
    BrokenInvariant,
}

impl std::fmt::Display for AnomalyKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl std::fmt::Display for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
