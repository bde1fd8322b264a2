//! Views of a summary: terminal, HTML, JUnit and Markdown. Each is a pure function of it.

mod account;
pub mod junit;
pub mod markdown;
mod matrix;
mod sweep;
pub mod terminal;
mod words;
