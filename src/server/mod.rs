//! Starts, signals and stops local servers.
