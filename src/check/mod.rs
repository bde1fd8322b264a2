//! History in, anomalies out.

mod findings;

pub use findings::{Anomaly, AnomalyKind, Evidence, Findings, Model, Operation, Role};
