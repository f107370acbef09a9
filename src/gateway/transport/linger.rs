//! Lingering close: ends a connection without losing the reply that is on its way.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

const LINGER: Duration = Duration::from_secs(2);

/// Runs `discard`, which reads and drops input, for a short time at most. Closing with unread input
/// resets a socket or a stream, which can destroy the reply on its way.
pub async fn linger(discard: impl Future) {
    // However it ends, the connection is dropped next.
    let _ = timeout(LINGER, discard).await;
}

/// Closes the sending side, and lingers until the peer closes too.
pub async fn close_gently(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) {
    linger(async {
        stream.shutdown().await?;
        tokio::io::copy(stream, &mut tokio::io::sink()).await
    })
    .await;
}
