//! The counter model: a read equals the sum of the adds that took effect before it.

pub mod check;
mod rules;

pub use rules::CounterRules;
