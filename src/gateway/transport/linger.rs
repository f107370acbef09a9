//! Closes a connection without losing the reply that is on its way.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::net::Transport;

const LINGER: Duration = Duration::from_secs(2);

/// Closing with unread input resets a socket or a stream, which can destroy the reply on its way.
/// So `discard` reads and drops the input first, for a short time at most.
pub async fn linger(discard: impl Future) {
    // However it ends, the connection is dropped next.
    let _ = timeout(LINGER, discard).await;
}

pub async fn close_gently(stream: &mut impl Transport) {
    linger(async {
        stream.shutdown().await?;
        tokio::io::copy(stream, &mut tokio::io::sink()).await
    })
    .await;
}
