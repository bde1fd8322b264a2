//! The actions model: any requests, judged by what the same service does with them one at a time.
//!
//! A *plan* sends actions to a fresh document in turn. A *race* sends them at once, under the explorer's
//! schedule. It passes if some *order* of its actions, run as a plan, gives the same successes and the same read.

pub mod account;
mod cases;
mod check;
mod confirm;
mod coverage;
mod finding;
mod gather;
mod load;
mod played;
mod rules;
mod runner;
mod search;
mod states;

pub use check::shown;
pub use load::{Checker, LoadRules, is_load};
pub use rules::ActionRules;
pub use search::{Bound, Search};
