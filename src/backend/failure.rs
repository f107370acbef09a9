//! How a call to a backend fails.

use std::fmt::Display;
use std::time::Duration;

use crate::limits::BodyError;
use crate::problem::Outcome;

/// A failed call. Its message is fit for a caller: it names no address.
#[derive(Debug, thiserror::Error)]
#[error("{kind}")]
pub struct Failure {
    pub kind: FailureKind,
    /// Whether the call was sent.
    pub outcome: Outcome,
    /// What the system said, for the operator.
    pub cause: Option<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FailureKind {
    #[error("the backend is at its limit of calls, and its queue is full")]
    QueueFull,
    #[error("the backend's name could not be resolved")]
    Dns,
    #[error("no connection to the backend could be made")]
    Connect,
    #[error("no verified TLS connection to the backend could be made")]
    Tls,
    #[error("the backend closed the connection without a reply")]
    HungUp,
    #[error("the backend call took longer than the limit of {0:?}")]
    TimedOut(Duration),
    #[error("the backend's reply is not valid HTTP")]
    Malformed,
    #[error("the backend's reply ended before it was whole")]
    Truncated,
    #[error("the backend's reply was refused: {0}")]
    Body(BodyError),
    #[error("the request's path and query cannot be written as HTTP")]
    Unwritable,
    #[error("the stored body of the request cannot be read")]
    InputLost,
}

impl Failure {
    pub fn new(kind: FailureKind, outcome: Outcome) -> Self {
        Self {
            kind,
            outcome,
            cause: None,
        }
    }

    pub fn not_sent(kind: FailureKind) -> Self {
        Self::new(kind, Outcome::NotSent)
    }

    pub(super) fn because(mut self, cause: impl Display) -> Self {
        self.cause = Some(cause.to_string());
        self
    }
}
