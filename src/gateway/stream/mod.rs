//! Connections that stay open: WebSockets and event streams.
//!
//! Each starts as a request, in `entrances` or `tunnel`. That request ends, and is recorded, with
//! its reply's head, and leaves a [`Sequel`]. `session` carries the sequel on.

mod downstream;
mod ending;
mod entrances;
mod guard;
mod handshake;
mod health;
mod messages;
mod peer;
mod provider;
mod publish;
mod refusal;
mod session;
mod stranger;
mod tunnel;

pub(super) use entrances::{JOB_EVENTS, serve, serve_jobs};
pub(super) use session::run_session;
pub(super) use tunnel::Tunnel;

use crate::streams::jobs::Subscription;
use guard::Guard;
use handshake::Handshake;
use peer::Peer;

/// What a request leaves open.
pub(super) struct OpenStream {
    transport: Transport,
    guard: Guard,
    backend: Option<Peer>,
    jobs: Option<Subscription>,
}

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
