//! Views of a summary.
