//! Guard files: their format, their templates, and the interpreter that runs their steps.

mod compile;
mod file;
mod filters;
mod instance;
mod interpreter;
mod keyset;
mod load;
mod program;
mod quoting;
mod scope;
mod service;
mod step;
mod template;

pub use file::GuardFile;
pub use instance::GuardTarget;
pub use load::Guard;
pub use program::Program;
