//! Paths, leaves and JSON merge.
