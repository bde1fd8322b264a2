//! One binary for all integration tests, because linking is the slow part.

mod browser;
mod check;
mod compare;
mod faults;
mod recipes;
mod replay;
mod report;
mod run;
mod saved;
mod servers;
mod store;
mod suites;
mod support;
