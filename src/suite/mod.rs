//! From a suite file and options to the list of cells.

pub mod destination;
mod expectation;
pub mod file;
mod group;
pub mod matrix;
mod placement;
pub mod regression;
pub mod subject;
