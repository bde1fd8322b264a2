//! Exit codes, and the error that carries one.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Violation = 1,
    BadInput = 2,
    Inconclusive = 3,
    Unreachable = 4,
}

/// The target could not be started, reached or set up. Every other error is bad input.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        if error.is::<Unreachable>() { Self::Unreachable } else { Self::BadInput }
    }
}
