//! A connection whose writes wait in a queue until its owner sends them.
//!
//! A caller's connection has a second handle, from which Pingora's HTTP/1 session reads. The owner queues
//! what it writes, and decides when bytes leave. So a small message is one system call, and a peer that replies
//! while it is still being written to cannot deadlock the exchange.

use std::any::Any;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use async_trait::async_trait;
use parking_lot::Mutex;
use pingora::protocols::raw_connect::ProxyDigest;
use pingora::protocols::{
    GetProxyDigest, GetSocketDigest, GetTimingDigest, Peek, Shutdown, SocketDigest, Ssl, Stream,
    TimingDigest, UniqueID, UniqueIDType,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::{SharedSocket, send_batch};
use crate::limits::without_waiting;
use crate::storage::tls::{Socket, TlsStream};

/// A queue that grew past this is freed once sent, so that idle connections stay small.
const KEPT_CAPACITY: usize = 8 * 1024;

/// The longest queue that is sent in a [batch](send_batch).
const MAX_BATCHED: usize = 16 * 1024;

/// A handle to a connection. Clones share it.
#[derive(Clone)]
pub struct BufferedSocket(Arc<Mutex<State>>);

struct State {
    stream: Box<dyn Socket>,
    /// The TCP socket beneath a downstream connection.
    tcp: Option<SharedSocket>,
    queue: Vec<u8>,
    /// How much of `queue` has been sent.
    position: usize,
    sent: u64,
    read_allowance: Option<usize>,
    is_unfinished: bool,
    is_relayed: bool,
    /// The task that is waiting for a batch to send the queue.
    batched: Option<(Waker, Wake)>,
    /// What a batch failed with, for the next drain to return.
    batch_error: Option<io::Error>,
}

/// When a batch wakes the task whose queue it has tried to send.
#[derive(Clone, Copy, PartialEq)]
pub enum Wake {
    Always,
    /// For a task that has nothing to do until the peer answers.
    UnlessSent,
}

/// Takes a queue out of its batch when dropped, so that a message which has been given up is never sent.
struct InBatch<'a>(&'a BufferedSocket);

impl Drop for InBatch<'_> {
    fn drop(&mut self) {
        self.0.0.lock().batched = None;
    }
}

impl BufferedSocket {
    pub fn new(stream: impl Socket) -> Self {
        Self::with_tcp(stream, None)
    }

    /// A connection that can be reset through `tcp`: see [`Self::set_unfinished`].
    pub fn with_tcp(stream: impl Socket, tcp: Option<SharedSocket>) -> Self {
        Self(Arc::new(Mutex::new(State {
            stream: Box::new(stream),
            tcp,
            queue: Vec::new(),
            position: 0,
            sent: 0,
            read_allowance: None,
            is_unfinished: false,
            is_relayed: false,
            batched: None,
            batch_error: None,
        })))
    }

    /// A handle for a Pingora session to own.
    pub fn stream(&self) -> Stream {
        Box::new(self.clone())
    }

    /// A connection to a forward proxy, which reads each request and passes it on.
    pub fn relayed(stream: impl Socket) -> Self {
        let socket = Self::new(stream);
        socket.0.lock().is_relayed = true;
        socket
    }

    pub fn is_relayed(&self) -> bool {
        self.0.lock().is_relayed
    }

    /// Looks at the TLS of a connection to a server. `None` if it has none.
    pub fn tls<T>(&self, look: impl FnOnce(&TlsStream) -> T) -> Option<T> {
        (&*self.0.lock().stream as &dyn Any)
            .downcast_ref()
            .map(look)
    }

    /// The number of bytes in the queue. It falls to zero only when all of them have been sent.
    pub fn queued(&self) -> usize {
        self.0.lock().queue.len()
    }

    /// The number of bytes sent since the connection opened.
    pub fn sent(&self) -> u64 {
        self.0.lock().sent
    }

    /// Adds to the queue.
    pub fn append<T>(&self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        write(&mut self.0.lock().queue)
    }

    /// Sends the queue, or empties it and fails. Safe to cancel.
    pub async fn drain(&self) -> io::Result<()> {
        poll_fn(|cx| self.poll_drain(cx)).await
    }

    pub fn poll_drain(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.0.lock();
        let result = match state.batch_error.take() {
            Some(error) => Err(error),
            None => ready!(state.poll_send(cx)),
        };
        state.position = 0;
        state.queue.clear();
        if state.queue.capacity() > KEPT_CAPACITY {
            state.queue = Vec::new();
        }
        Poll::Ready(result)
    }

    /// Lets a [batch](send_batch) send the queue, if that is short. It ends when the task is next woken, and a
    /// [`drain`](Self::drain) must follow. Safe to cancel.
    pub async fn join_batch(&self, wake: Wake) {
        let mut joined = None;
        poll_fn(|cx| {
            let mut state = self.0.lock();
            if joined.is_some() || !(1..=MAX_BATCHED).contains(&state.queue.len()) {
                return Poll::Ready(());
            }
            state.batched = Some((cx.waker().clone(), wake));
            drop(state);
            joined = Some(InBatch(self));
            send_batch::add(self.clone());
            Poll::Pending
        })
        .await;
    }

    /// Sends the queue on behalf of the task that has joined a batch. A socket that is full wakes that task later.
    pub(super) fn send_in_batch(&self) {
        let mut state = self.0.lock();
        let Some((waker, wake)) = state.batched.take() else {
            return;
        };
        if let Poll::Ready(Err(error)) = state.poll_send(&mut Context::from_waker(&waker)) {
            state.batch_error = Some(error);
        }
        if wake == Wake::Always || state.batch_error.is_some() {
            waker.wake();
        }
    }

    /// Has the kernel hold the last bytes back until [`close`](Self::close), which must follow soon. They then leave in one
    /// packet with the close.
    pub fn send_rest_with_close(&self) {
        self.0.lock().tcp.iter().for_each(SharedSocket::cork);
    }

    /// Tells the peer that nothing more will be sent.
    pub async fn close(&self) -> io::Result<()> {
        if self.0.lock().is_unfinished {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        poll_fn(|cx| Pin::new(&mut self.0.lock().stream).poll_shutdown(cx)).await
    }

    /// While this is set, the connection can end only with a reset, even if the process is killed.
    /// Nothing else shows that a message which runs until the close was cut short.
    pub fn set_unfinished(&self, is_unfinished: bool) {
        let mut state = self.0.lock();
        if std::mem::replace(&mut state.is_unfinished, is_unfinished) != is_unfinished
            && let Some(tcp) = &state.tcp
        {
            tcp.set_reset_on_close(is_unfinished);
        }
    }

    /// Makes reads fail once `allowance` more bytes have come; `None` lifts the limit.
    /// Returns what was left of the last allowance.
    pub fn limit_reads(&self, allowance: Option<usize>) -> Option<usize> {
        std::mem::replace(&mut self.0.lock().read_allowance, allowance)
    }

    /// Whether the peer has neither closed nor sent anything, so that an idle connection can be reused.
    pub fn is_quiet(&mut self) -> bool {
        without_waiting(self.read(&mut [0])).is_none()
    }
}

impl std::fmt::Debug for BufferedSocket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("BufferedSocket(..)")
    }
}

impl State {
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.position < self.queue.len() {
            let rest = &self.queue[self.position..];
            let written = ready!(Pin::new(&mut self.stream).poll_write(cx, rest))?;
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.position += written;
            self.sent += written as u64;
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }
}

impl AsyncRead for BufferedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut &*self).poll_read(cx, buf)
    }
}

impl AsyncRead for &BufferedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut state = self.0.lock();
        if state.read_allowance == Some(0) {
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        let before = buf.filled().len();
        ready!(Pin::new(&mut state.stream).poll_read(cx, buf))?;
        let length = buf.filled().len() - before;
        if let Some(allowance) = &mut state.read_allowance {
            *allowance = allowance.saturating_sub(length);
        }
        Poll::Ready(Ok(()))
    }
}

/// Writes only add to the queue. The owner sends it with [`BufferedSocket::drain`], and closes with
/// [`BufferedSocket::close`].
impl AsyncWrite for BufferedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.lock().queue.extend_from_slice(buf);
        Poll::Ready(Ok(buf.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

// The rest of what Pingora asks of a stream. Sessions copy the digests for every request and we
// read none of them, so they are empty. The id is for Pingora's pools, which we do not use.

#[async_trait]
impl Shutdown for BufferedSocket {
    async fn shutdown(&mut self) {}
}

impl UniqueID for BufferedSocket {
    fn id(&self) -> UniqueIDType {
        UniqueIDType::default()
    }
}

impl GetTimingDigest for BufferedSocket {
    fn get_timing_digest(&self) -> Vec<Option<TimingDigest>> {
        Vec::new()
    }
}

impl GetProxyDigest for BufferedSocket {
    fn get_proxy_digest(&self) -> Option<Arc<ProxyDigest>> {
        None
    }
}

impl GetSocketDigest for BufferedSocket {
    fn get_socket_digest(&self) -> Option<Arc<SocketDigest>> {
        None
    }
}

impl Ssl for BufferedSocket {}

impl Peek for BufferedSocket {}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::AsyncWriteExt;

    #[tokio::test]
    async fn writes_leave_together_and_only_when_drained() {
        let (near, mut far) = tokio::io::duplex(64);
        let mut socket = BufferedSocket::new(near);
        socket.write_all(b"head ").await.unwrap();
        socket.flush().await.unwrap();
        socket.write_all(b"body").await.unwrap();
        let mut received = [0; 64];
        assert!(without_waiting(far.read(&mut received)).is_none());

        socket.drain().await.unwrap();
        let length = far.read(&mut received).await.unwrap();
        assert_eq!(&received[..length], b"head body");
        assert_eq!((socket.queued(), socket.sent()), (0, 9));

        assert!(socket.is_quiet());
        drop(far);
        assert!(!socket.is_quiet());
    }
}
