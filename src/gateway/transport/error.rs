//! Why a request's head or body is refused.

use std::time::Duration;

use crate::limits::{BodyError, min_rate};
use crate::upstream::RequestError;

/// Maps a write error. A reply that cannot be written has no one left to read it.
pub fn left<E>(_: E) -> RequestError {
    RequestError::CallerLeft
}

/// Why a request was refused before it could be routed.
#[derive(Debug, thiserror::Error)]
pub enum BadHead {
    #[error("the gateway has as many connections open as it may")]
    TooManyConnections,
    #[error("the request's headers did not arrive within {0:?}")]
    TooSlow(Duration),
    #[error("the request's line and headers are larger than the limit of {0} bytes")]
    TooLarge(u64),
    #[error("the request has more than 256 headers")]
    TooManyHeaders,
    #[error("this port expects HTTPS, and the request came as plain HTTP")]
    NotTls,
    #[error("the request is not valid HTTP: {0}")]
    Malformed(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub enum BadBody {
    #[error("no more of the request's body came for {0:?}")]
    Stalled(Duration),
    #[error("the request's body was still coming when the operation's timeout of {0:?} ran out")]
    TooSlow(Duration),
    #[error(
        "the request's body came at less than {} bytes a second",
        min_rate::MIN_BYTES_PER_SECOND
    )]
    Trickled,
    #[error("the request's chunked body is malformed")]
    Malformed,
    #[error(transparent)]
    Refused(#[from] BodyError),
}
