//! An accepted TCP socket, as a Pingora stream that its owner can still reach.
//!
//! Pingora's own stream gives no safe access to its socket, and a TLS handshake takes the stream
//! for good. We need the socket to reset an unfinished reply, and to linger after a failed handshake.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use pingora::protocols::raw_connect::ProxyDigest;
use pingora::protocols::{
    GetProxyDigest, GetSocketDigest, GetTimingDigest, Peek, Shutdown, SocketDigest, Ssl,
    TimingDigest, UniqueID, UniqueIDType,
};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

/// A handle to a downstream socket. It closes when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct SharedSocket {
    stream: Arc<Mutex<TcpStream>>,
    peer: SocketAddr,
}

impl SharedSocket {
    /// Registers a downstream socket with the current runtime.
    pub fn accepted(socket: std::net::TcpStream, peer: SocketAddr) -> io::Result<Self> {
        let stream = Arc::new(Mutex::new(TcpStream::from_std(socket)?));
        Ok(Self { stream, peer })
    }

    /// Sends only full packets, until the sending side is shut down or 200 ms have passed.
    pub fn cork(&self) {
        // Without it, only a packet is wasted.
        let _ = SockRef::from(&*self.stream.lock()).set_tcp_cork(true);
    }

    /// Chooses whether closing sends a reset, which then happens even if the process is killed.
    pub fn set_reset_on_close(&self, resets: bool) {
        // It fails only on a socket that has been reset already.
        let _ = SockRef::from(&*self.stream.lock()).set_linger(resets.then_some(Duration::ZERO));
    }
}

impl AsyncRead for SharedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream.lock()).poll_read(cx, buf)
    }
}

impl AsyncWrite for SharedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.stream.lock()).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.stream.lock()).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// A TCP socket has no buffer of its own to flush.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream.lock()).poll_shutdown(cx)
    }
}

#[async_trait]
impl Peek for SharedSocket {
    /// Waits for input, and returns whether enough had come to fill `buf`.
    async fn try_peek(&mut self, buf: &mut [u8]) -> io::Result<bool> {
        let mut buf = ReadBuf::new(buf);
        poll_fn(|cx| self.stream.lock().poll_peek(cx, &mut buf)).await?;
        Ok(buf.remaining() == 0)
    }
}

#[async_trait]
impl Shutdown for SharedSocket {
    async fn shutdown(&mut self) {
        let _ = AsyncWriteExt::shutdown(self).await;
    }
}

impl UniqueID for SharedSocket {
    fn id(&self) -> UniqueIDType {
        self.stream.lock().as_raw_fd()
    }
}

impl GetSocketDigest for SharedSocket {
    fn get_socket_digest(&self) -> Option<Arc<SocketDigest>> {
        let mut digest = SocketDigest::from_raw_fd(self.id());
        digest.peer_addr = Some(self.peer.into()).into();
        Some(Arc::new(digest))
    }
}

impl GetTimingDigest for SharedSocket {
    fn get_timing_digest(&self) -> Vec<Option<TimingDigest>> {
        Vec::new()
    }
}

impl GetProxyDigest for SharedSocket {
    fn get_proxy_digest(&self) -> Option<Arc<ProxyDigest>> {
        None
    }
}

impl Ssl for SharedSocket {}
