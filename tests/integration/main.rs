//! One binary for all integration tests, because linking is the slow part.

mod check;
mod browser;
mod compare;
mod report;
mod saved;
mod store;
