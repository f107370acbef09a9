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

pub(super) struct Peer {
    wire: BufferedSocket,
    role: Role,
    pub reader: Reader,
    pub health: Health,
    /// What its messages must not show.
    secrets: Option<Arc<Secrets>>,
    /// Whether a write has failed, so that what was queued is lost.
    pub is_broken: bool,
    /// Whether it has sent its close frame.
    has_closed: bool,
}

/// What came of waiting.
#[derive(PartialEq)]
pub(super) enum ReadOutcome {
    Moved,
    /// So much came that more is likely to follow at once.
    Flooded,
    Gone,
}

impl Peer {
    /// `role` is ours, and `limit` is that of its messages.
    pub fn new(
        wire: BufferedSocket,
        role: Role,
        limit: u64,
        stall_timeout: Duration,
        secrets: Option<Arc<Secrets>>,
    ) -> Self {
        Self {
            wire,
            role,
            reader: Reader::new(role, limit),
            health: Health::new(stall_timeout),
            secrets,
            is_broken: false,
            has_closed: false,
        }
    }

    pub fn send(&self, opcode: OpCode, payload: &[u8]) {
        self.wire
            .append(|queue| websocket::write(self.role, opcode, payload, queue));
    }

    /// Whether more may be queued for it.
    pub fn has_room(&self) -> bool {
        self.wire.queued() < HIGH_WATER
    }

    pub fn held(&self) -> usize {
        self.wire.queued() + self.reader.held()
    }

    /// Queues for another the whole messages that come next, in one copy, and counts them.
    pub fn pass_run_to(&mut self, other: &Self) -> u64 {
        let is_fit = |run: &[u8]| {
            self.secrets
                .as_ref()
                .is_none_or(|secrets| !secrets.are_in(run))
        };
        let (run, count) = self.reader.next_run(is_fit).unwrap_or_default();
        other.wire.append(|queue| queue.extend_from_slice(&run));
        count
    }

    /// The next thing among what has been read. Pings are answered here.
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

    /// Sends what is queued and, if `listens`, reads. Safe to cancel.
    pub async fn stir(&mut self, listens: bool) -> ReadOutcome {
        self.health.is_excused |= !listens;
        poll_fn(|cx| {
            let was_full = !self.has_room();
            if self.wire.queued() > 0
                && let Poll::Ready(sent) = self.wire.poll_drain(cx)
            {
                // What it said before it left is still to be read.
                self.is_broken |= sent.is_err();
                if was_full || !listens {
                    return Poll::Ready(ReadOutcome::Moved);
                }
            }
            if listens {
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
        if ready!(Pin::new(&mut self.wire).poll_read(cx, &mut piece)).is_err()
            || piece.filled().is_empty()
        {
            return Poll::Ready(ReadOutcome::Gone);
        }
        self.reader.feed(piece.filled());
        self.health.is_excused = true;
        Poll::Ready(if piece.remaining() == 0 {
            ReadOutcome::Flooded
        } else {
            ReadOutcome::Moved
        })
    }

    /// Pings it if it has been quiet.
    pub fn check_health(&mut self) -> Liveness {
        let verdict = self.health.check(self.wire.queued(), self.wire.sent());
        if verdict == Liveness::Quiet {
            self.send(PING, b"");
        }
        verdict
    }

    /// Sends what is queued and then a close frame, and gives it a moment to send its own. What it says
    /// meanwhile is dropped. False if some of what was queued did not leave.
    pub async fn close(&mut self, close: &Close) -> bool {
        let has_messages = self.wire.queued() > 0;
        let was_whole = !self.is_broken;
        self.wire.append(|queue| close.write(self.role, queue));
        let (mut is_listening, stall_timeout) = (!self.has_closed, self.health.stall_timeout);
        while self.wire.queued() > 0 {
            let (wire, before) = (self.wire.clone(), self.wire.sent());
            let sending = async {
                tokio::select! {
                    biased;
                    sent = wire.drain() => self.is_broken |= sent.is_err(),
                    // It may not read on until it has been heard.
                    () = self.hear_out(), if is_listening => is_listening = false,
                }
            };
            if timeout(stall_timeout, sending).await.is_err() && wire.sent() == before {
                return false;
            }
        }
        let is_whole = was_whole && !(has_messages && self.is_broken);
        if is_listening {
            linger(self.hear_out()).await;
        }
        is_whole
    }

    async fn hear_out(&mut self) {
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
