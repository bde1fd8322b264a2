//! What this crate's own binary, tests and benchmarks reach. It may change in any release.

pub use crate::check::{Anomaly, AnomalyKind, Findings, Model, Operation, Role};
pub use crate::cli::main;
pub use crate::client::Params;
pub use crate::database::Database;
pub use crate::explore::{FailedTrial, TrialStep};
pub use crate::guard::Guard;
pub use crate::history::{Change, Completion, Fact, FaultSpan, Function, History, Layout, Outcome, Recorder};
pub use crate::model::{Budget, Options, check, rules};
pub use crate::proxy::{Address, Callers, Link, Proxy, StatementProxy};
pub use crate::report::{html, junit, markdown, terminal};
pub use crate::results::compare::{CellChange, Comparison};
pub use crate::results::cost::{Cost, CostMeter, Timeline};
pub use crate::results::counterexample::Counterexample;
pub use crate::results::store::RunFolder;
pub use crate::results::summary::{Cell, CounterexampleEntry, Shard, Skipped, Summary, Sweep, Verdict};
pub use crate::results::trend::{Run, Trend};
pub use crate::server::{Request, Server, client_program};
pub use crate::service::Handover;
pub use crate::suite::file::Suite;
pub use crate::suite::overrides::Overrides;
pub use crate::suite::plan::Matrix;
pub use crate::suite::subject::Subject;
pub use crate::support::exit::Exit;
pub use crate::support::patch::{at, leaves, merge, nest, place};
pub use crate::support::process::Supervised;
pub use crate::workload::{Abilities, Workload};
