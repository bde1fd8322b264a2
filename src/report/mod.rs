//! Views of a summary: terminal, HTML, JUnit and Markdown. Each is a pure function of it.

pub mod changes;
mod courses;
mod explanation;
pub mod files;
pub mod html;
pub mod junit;
pub mod markdown;
mod matrix;
mod pairs;
mod sweep;
pub mod terminal;
pub(crate) mod words;
