//! The other end of a WebSocket: a caller, or a backend.

use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, ReadBuf};
use tokio::time::timeout;
use tungstenite::protocol::frame::coding::OpCode;

use super::health::{Health, Liveness};
use crate::formats::websocket::{self, Close, Event, PING, PONG, Reader, Role, Violation};
use crate::gateway::transport::linger::linger;
use crate::limits::HIGH_WATER;
use crate::net::BufferedSocket;
use crate::net::http_client::Secrets;

/// The most that is read at once.
const PIECE: usize = 64 * 1024;

/// An open WebSocket, with its frame reader and its write queue.
pub(super) struct Peer {
    socket: BufferedSocket,
    role: Role,
    pub reader: Reader,
    pub health: Health,
    /// Secrets to mask in its messages.
    secrets: Option<Arc<Secrets>>,
    /// Whether a write has failed, so that what was queued is lost.
    pub is_broken: bool,
    /// Whether it has sent its close frame.
    has_closed: bool,
}

/// The result of waiting for I/O.
#[derive(PartialEq)]
pub(super) enum ReadOutcome {
    Progress,
    /// The read filled the buffer, so more is likely to follow at once.
    BufferFull,
    Gone,
}

impl Peer {
    /// `role` is the gateway's, and `limit` bounds the size of the peer's messages.
    pub fn new(
        socket: BufferedSocket,
        role: Role,
        limit: u64,
        stall_timeout: Duration,
        secrets: Option<Arc<Secrets>>,
    ) -> Self {
        Self {
            socket,
            role,
            reader: Reader::new(role, limit),
            health: Health::new(stall_timeout),
            secrets,
            is_broken: false,
            has_closed: false,
        }
    }

    pub fn send(&self, opcode: OpCode, payload: &[u8]) {
        self.socket
            .append(|queue| websocket::write(self.role, opcode, payload, queue));
    }

    /// Whether more may be queued for it.
    pub fn has_room(&self) -> bool {
        self.socket.queued() < HIGH_WATER
    }

    pub fn held(&self) -> usize {
        self.socket.queued() + self.reader.held()
    }

    /// Forwards the next run of whole messages to `other` in one copy, and returns their number.
    pub fn forward_run_to(&mut self, other: &Self) -> u64 {
        let has_no_secret = |run: &[u8]| {
            self.secrets
                .as_ref()
                .is_none_or(|secrets| !secrets.are_in(run))
        };
        let (run, count) = self.reader.next_run(has_no_secret).unwrap_or_default();
        other.socket.append(|queue| queue.extend_from_slice(&run));
        count
    }

    /// Returns the next event among what has been read. Pings are answered here.
    pub fn next_event(&mut self) -> Result<Option<Event>, Violation> {
        let mut event = self.reader.next_event()?;
        match (&mut event, &self.secrets) {
            (Some(Event::Ping(payload)), _) if self.has_room() && !self.has_closed => {
                self.send(PONG, payload)
            }
            (Some(Event::Message(_, payload)), Some(secrets)) => secrets.mask(payload),
            (Some(Event::Close(close)), secrets) => {
                self.has_closed = true;
                let mut reason = std::mem::take(&mut close.reason).into_bytes();
                secrets.iter().for_each(|secrets| secrets.mask(&mut reason));
                close.reason = String::from_utf8_lossy(&reason).into_owned();
            }
            _ => {}
        }
        Ok(event)
    }

    /// Sends what is queued and, if `may_read`, reads. Safe to cancel.
    pub async fn drive(&mut self, may_read: bool) -> ReadOutcome {
        self.health.is_active |= !may_read;
        poll_fn(|cx| {
            let was_full = !self.has_room();
            if self.socket.queued() > 0
                && let Poll::Ready(sent) = self.socket.poll_drain(cx)
            {
                // After a failed write, what the peer sent earlier can still be read.
                self.is_broken |= sent.is_err();
                if was_full || !may_read {
                    return Poll::Ready(ReadOutcome::Progress);
                }
            }
            if may_read {
                self.poll_read(cx)
            } else {
                Poll::Pending
            }
        })
        .await
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<ReadOutcome> {
        let mut space = [MaybeUninit::uninit(); PIECE];
        let mut piece = ReadBuf::uninit(&mut space);
        if ready!(Pin::new(&mut self.socket).poll_read(cx, &mut piece)).is_err()
            || piece.filled().is_empty()
        {
            return Poll::Ready(ReadOutcome::Gone);
        }
        self.reader.feed(piece.filled());
        self.health.is_active = true;
        Poll::Ready(if piece.remaining() == 0 {
            ReadOutcome::BufferFull
        } else {
            ReadOutcome::Progress
        })
    }

    /// Checks liveness, and pings the peer if it has been quiet.
    pub fn check_health(&mut self) -> Liveness {
        let liveness = self.health.check(self.socket.queued(), self.socket.sent());
        if liveness == Liveness::Quiet {
            self.send(PING, b"");
        }
        liveness
    }

    /// Sends what is queued and then a close frame, and waits briefly for the peer's own. Its
    /// messages meanwhile are dropped. False if some of what was queued was not sent.
    pub async fn close(&mut self, close: &Close) -> bool {
        let has_messages = self.socket.queued() > 0;
        let was_whole = !self.is_broken;
        self.socket.append(|queue| close.write(self.role, queue));
        let (mut is_reading, stall_timeout) = (!self.has_closed, self.health.stall_timeout);
        while self.socket.queued() > 0 {
            let (socket, before) = (self.socket.clone(), self.socket.sent());
            let sending = async {
                tokio::select! {
                    biased;
                    sent = socket.drain() => self.is_broken |= sent.is_err(),
                    // The peer may not read until its own writes have been read.
                    () = self.discard_until_close(), if is_reading => is_reading = false,
                }
            };
            if timeout(stall_timeout, sending).await.is_err() && socket.sent() == before {
                return false;
            }
        }
        let is_whole = was_whole && !(has_messages && self.is_broken);
        if is_reading {
            linger(self.discard_until_close()).await;
        }
        is_whole
    }

    async fn discard_until_close(&mut self) {
        // Nothing that it sends now is kept.
        self.reader.limit = 0;
        loop {
            match self.reader.next_event() {
                Ok(Some(Event::Close(_))) | Err(_) => return,
                Ok(Some(_)) => {}
                Ok(None) if poll_fn(|cx| self.poll_read(cx)).await == ReadOutcome::Gone => return,
                Ok(None) => {}
            }
        }
    }
}
