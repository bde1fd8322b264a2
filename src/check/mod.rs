//! What the checkers of all models share: the view of one document, and the findings that they give.

mod checks;
pub mod doc;
pub mod explain;
pub mod findings;
pub mod loss;
mod names;
mod rule;
pub mod tally;

pub use checks::{Checks, Refusal, document_refusals, mostly_unread};
pub use findings::{Anomaly, Evidence, Findings, Loss, Operation, Role};
pub use names::{AnomalyKind, Model};
pub use rule::AppliedRule;
