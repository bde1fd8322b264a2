//! Drafts guard files of actions from what a user already has: an OpenAPI file, or a few curl commands.

mod body;
pub mod curl;
mod draft;
pub mod openapi;
mod secrets;

/// Files to write, and what their user should know.
#[derive(Default)]
pub struct Drafted {
    /// By name.
    pub files: Vec<(String, String)>,
    pub notes: Vec<String>,
    /// It runs them.
    pub command: String,
}
