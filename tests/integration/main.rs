//! One binary for all integration tests, because linking is the slow part.

mod bad_files;
mod browser;
mod check;
mod compare;
mod docs;
mod examples;
mod exec;
mod faults;
mod field_bugs;
mod formats;
mod harness;
mod http;
mod init;
mod layers;
mod mock;
mod own_schema;
mod recipes;
mod replay;
mod report;
mod run;
mod saved;
mod servers;
mod store;
mod suites;
mod support;
mod tutorial;
