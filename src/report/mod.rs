//! Views of a summary: terminal, HTML, JUnit and Markdown. Each is a pure function of it.

mod account;
pub mod changes;
pub mod html;
pub mod junit;
pub mod markdown;
mod matrix;
mod sweep;
pub mod terminal;
pub(crate) mod words;
