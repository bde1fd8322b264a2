//! The names of the models and of their anomalies.

use serde::{Deserialize, Serialize};

/// The rules that a history is judged by.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    #[default]
    Properties,
    Counter,
    CasRegister,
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
}

impl AnomalyKind {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::LostKey => "An acknowledged key is missing at the end",
            Self::StaleValue => "A key ends at an older timestamp's value",
            Self::ResurrectedKey => "A key is present after a newer delete",
            Self::PhantomValue => "A read shows a value that no write could have supplied",
            Self::FailedWriteVisible => "A read shows a write that was reported as failed",
            Self::StaleRead => "A read goes back in time, although the end state may be right",
            Self::TornRead => "Each key is fine alone, but no single order explains the documents read",
            Self::LostUpdate => "An acknowledged add is missing",
            Self::DuplicateUpdate => "An add was applied twice",
            Self::MissedConflict => "Two adds both succeeded from the same observed state",
            Self::NotLinearizable => "No order of the operations explains what they returned",
        }
    }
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
