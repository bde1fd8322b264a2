//! Clients of the thing under test: their contract, the gate before each step, and retries.

mod action;
mod caller;
mod contract;
mod gate;
mod ids;
mod read_back;
pub mod settings;

pub use action::{Act, Action, Answer, Call, LastReply};
pub use caller::Caller;
pub use contract::{Ack, Client, Failure, Rehearsed, StepKind, Steps, Target, Write};
pub use gate::{Gate, Role, Sent, Transcript, Turn};
pub use ids::{DocIds, IdKind};
pub use read_back::{Differences, Initial, ReadBack};
pub use settings::{Attempts, OnConflict, Params, Settings, Span, TimeUnit, Writes};
