//! Document ids that no other cell or run uses.

use std::sync::atomic::{AtomicU32, Ordering};

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IdKind {
    #[default]
    Text,
    /// Above a billion, and within a signed 32-bit column.
    Integer,
    Uuid,
}

pub struct DocIds {
    kind: IdKind,
    // Not from the seed: a second run with the same seed needs new documents.
    salt: u64,
    issued: AtomicU32,
}

impl DocIds {
    pub fn new(kind: IdKind) -> Self {
        Self { kind, salt: rand::random(), issued: AtomicU32::new(0) }
    }

    pub fn next(&self) -> String {
        let number = self.issued.fetch_add(1, Ordering::Relaxed);
        match self.kind {
            // Some are prefixes of others, which a careless scan or a short column mixes up.
            IdKind::Text => format!("d{:010x}-{number}", self.salt >> 24),
            IdKind::Integer => (1_000_000_000 + self.salt % 1_000_000_000 + u64::from(number)).to_string(),
            IdKind::Uuid => uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string(),
        }
    }
}
