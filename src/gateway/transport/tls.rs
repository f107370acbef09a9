//! The TLS handshake with a caller, by Pingora's acceptor.
//!
//! It runs in the application and not in the listener, so that it counts towards the connection
//! limit, has `header_timeout` as its deadline, and leaves plain HTTP to be answered.

use pingora::protocols::{Peek, Stream};
use pingora::server::ShutdownWatch;

use super::Certificates;
use super::linger::close_gently;
use crate::net::{Client, SharedSocket};
use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;

/// The first byte of a TLS handshake (RFC 8446, 5.1).
const HANDSHAKE_RECORD: u8 = 22;

/// How a connection to a TLS port began.
pub(super) enum Opening {
    Tls(Stream),
    /// With something other than a handshake, which is still unread.
    Plain,
}

/// Does the handshake. `None` if it fails, or if the process stops before the caller has begun.
pub(super) async fn accept(
    certificates: &Certificates,
    mut socket: SharedSocket,
    client: &Client,
    shutdown: &ShutdownWatch,
) -> Option<Opening> {
    let (mut first, mut shutdown) = ([0], shutdown.clone());
    tokio::select! {
        biased;
        peeked = socket.try_peek(&mut first) => peeked.ok().filter(|&is_filled| is_filled)?,
        _ = shutdown.wait_for(|is_due| *is_due) => return None,
    };
    if first != [HANDSHAKE_RECORD] {
        return Some(Opening::Plain);
    }
    let reason = match certificates.acceptor().tls_handshake(socket.clone()).await {
        Ok(stream) => return Some(Opening::Tls(Box::new(stream))),
        Err(error) => refusal_reason(&error)?,
    };
    METRICS.handshakes_failed.inc();
    log::event(
        "handshake_failed",
        &format!("{}: {reason}", client.as_str()),
    );
    // The alert must reach the caller.
    close_gently(&mut socket).await;
    None
}

/// Why either side refused the handshake, or `None` if the caller just left. Pingora keeps the cause
/// only as text.
fn refusal_reason(error: &pingora::Error) -> Option<String> {
    let text = error.to_string();
    let (_, cause) = text
        .split_once("tls connect error: ")
        .unwrap_or(("", &text));
    let has_left = cause == "tls handshake eof" || cause.contains("(os error ");
    (!has_left).then(|| cause.to_owned())
}
