//! Runs clients and records what they see.
