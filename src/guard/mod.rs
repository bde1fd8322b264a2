//! Guard files: their format, their templates, and the interpreter that runs their steps.

mod compile;
mod compiled;
mod confine;
mod endpoint;
mod file;
mod filters;
mod http;
mod ignore;
mod instance;
mod interpreter;
mod invariant;
mod keyset;
mod load;
mod quoting;
mod scope;
mod secrets;
mod step;
mod template;

pub use compiled::CompiledGuard;
pub use file::GuardFile;
pub use instance::GuardTarget;
pub use invariant::Invariants;
pub use load::Guard;
