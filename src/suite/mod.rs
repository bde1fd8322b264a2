//! From a suite file and options to the list of cells.

pub mod destination;
mod expectation;
pub mod file;
mod group;
mod matrix;
pub mod overrides;
mod placement;
pub mod plan;
pub mod regression;
pub mod servers;
pub mod subject;
