//! Why a request ends without its whole reply.

use crate::problem::Problem;

/// The error that ends a request: a problem, or a caller that has gone.
#[derive(Debug)]
pub enum RequestError {
    Problem(Problem),
    CallerLeft,
    /// The caller stopped reading the reply.
    CallerStalled,
}

impl RequestError {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Problem(problem) => Some(problem),
            Self::CallerLeft | Self::CallerStalled => None,
        }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Problem(problem) => problem.reason,
            Self::CallerLeft => "caller_left",
            Self::CallerStalled => "caller_stalled",
        }
    }
}

impl<E: Into<Problem>> From<E> for RequestError {
    fn from(error: E) -> Self {
        Self::Problem(error.into())
    }
}
