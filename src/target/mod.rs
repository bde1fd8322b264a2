//! What is under test.
