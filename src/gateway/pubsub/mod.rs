//! Connections that stay open: WebSockets and event streams.
//!
//! Each starts as a request, in `endpoints` or `tunnel`. That request ends, and is recorded, with its reply's
//! head, and returns an [`OpenStream`]. `session` then serves the stream.

mod client_end;
mod dispatch;
mod ending;
mod endpoints;
mod guard;
mod handshake;
mod health;
mod jobs;
mod message;
mod peer;
mod provider;
mod publish;
mod refusal;
mod session;
mod sql;
mod tunnel;
mod unauthenticated;

pub(super) use endpoints::{serve, serve_jobs};
pub(super) use session::run_session;
pub(super) use tunnel::Tunnel;

use crate::upstream::RequestError;
use guard::Guard;
use handshake::Handshake;
use jobs::Subscription;
use peer::Peer;

/// What a request leaves open.
pub(super) struct OpenStream {
    transport: Transport,
    guard: Guard,
    backend: Option<Peer>,
    jobs: Option<Subscription>,
}

/// The result of a handler: the stream that its request leaves open, if any.
pub(super) type Served<E = RequestError> = Result<Option<Box<OpenStream>>, E>;

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    /// A WebSocket whose every message is checked.
    Socket,
    Events,
    /// A WebSocket of some other protocol, in which the gateway says nothing.
    Tunnel,
}

impl Transport {
    fn name(self) -> &'static str {
        match self {
            Self::Socket => "websocket",
            Self::Events => "sse",
            Self::Tunnel => "tunnel",
        }
    }
}
