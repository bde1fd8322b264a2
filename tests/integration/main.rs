//! One binary for all integration tests, because linking is the slow part.

mod check;
