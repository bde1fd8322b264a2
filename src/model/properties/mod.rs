//! The properties model: a read equals the merge of the writes that took effect before it.

mod cases;
pub mod check;
mod learn;
mod plan;
mod refused;
mod rules;
mod shape;
mod simpler;

pub use rules::PropertiesRules;
