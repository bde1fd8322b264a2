//! What is under test: a guard file on a database or an HTTP service, a program, or Rust code.

mod backend;
mod caller;
mod client;
mod gate;
pub mod guard;
mod ids;
mod probe;
mod process;
mod settings;
mod subject;

pub use backend::{Address, Dialect, ServerDown};
pub use caller::Caller;
pub use client::{Ack, Client, Failure, Target, Write};
pub use gate::{Gate, Sent, Transcript, Turn};
pub use ids::{DocIds, IdKind};
pub use probe::probe;
pub use settings::{Attempts, OnConflict, Params, Settings, Span};
pub use subject::{Form, Subject};
