//! Small schedules: running, enumerating, shrinking and replaying them.

mod story;

pub use story::{Story, StoryStep};
