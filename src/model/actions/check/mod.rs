//! Judges a race by runs of the same actions one at a time. Nothing here sends a request.

mod blame;
mod judge;
mod masks;
mod run;
mod serial;
#[cfg(test)]
mod tests;
mod values;
mod words;

pub use blame::{Blame, Fault};
pub use judge::{Race, Verdict};
pub use run::{Plan, Run};
pub use serial::{Effect, NotRun, SerialRuns};
pub use values::{Path, without_id};
pub use words::{Words, names, shown};
