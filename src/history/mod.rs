//! Histories: their events, and reading and writing them.

mod event;

pub use event::{Change, Completion, FaultSpan, Outcome};
