//! One binary for all integration tests, because linking is the slow part.

mod browser;
mod check;
mod compare;
mod report;
mod saved;
mod store;
