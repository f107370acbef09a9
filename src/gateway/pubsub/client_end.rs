//! The caller's end of a connection: a WebSocket, or a reply of Server-Sent Events.

use base64::prelude::{BASE64_STANDARD, Engine};
use tungstenite::protocol::frame::coding::OpCode;

use super::Transport;
use super::health::{Health, Liveness};
use super::peer::{Peer, ReadOutcome};
use crate::formats::websocket::{Close, Role, TEXT};
use crate::gateway::transport::Downstream;
use crate::limits::HIGH_WATER;
use crate::upstream::RequestError;

/// The caller's end, with one interface for both transports.
pub(super) struct ClientEnd<'s, 'i> {
    pub downstream: &'s mut Downstream<'i>,
    end: End,
}

enum End {
    Socket(Peer),
    /// An event stream, with the events that are still to be written.
    Events(Vec<u8>, Health),
}

impl<'s, 'i> ClientEnd<'s, 'i> {
    /// Takes over a connection whose response head has been sent.
    pub fn new(downstream: &'s mut Downstream<'i>, transport: Transport) -> Self {
        let stall_timeout = downstream.stall_timeout;
        let end = match transport {
            Transport::Events => End::Events(Vec::new(), Health::new(stall_timeout)),
            _ => End::Socket(Peer::new(
                downstream.take_over(),
                Role::Server,
                0,
                stall_timeout,
                None,
            )),
        };
        Self { downstream, end }
    }

    pub fn socket(&mut self) -> Option<&mut Peer> {
        match &mut self.end {
            End::Socket(socket) => Some(socket),
            End::Events(..) => None,
        }
    }

    pub fn send(&mut self, opcode: OpCode, message: &[u8]) {
        match &mut self.end {
            End::Socket(socket) => socket.send(opcode, message),
            End::Events(unwritten, _) => match str::from_utf8(message) {
                Ok(text) if opcode == TEXT => write_event(None, text, unwritten),
                _ => write_event(Some("binary"), &BASE64_STANDARD.encode(message), unwritten),
            },
        }
    }

    pub fn send_problem(&mut self, json: &[u8]) {
        match &mut self.end {
            End::Socket(socket) => socket.send(TEXT, json),
            // Not `error`, which is EventSource's name for a lost connection.
            End::Events(unwritten, _) => {
                write_event(Some("problem"), &String::from_utf8_lossy(json), unwritten)
            }
        }
    }

    pub fn has_room(&self) -> bool {
        match &self.end {
            End::Socket(socket) => socket.has_room(),
            End::Events(..) => self.held() < HIGH_WATER,
        }
    }

    pub fn held(&self) -> usize {
        match &self.end {
            End::Socket(socket) => socket.held(),
            End::Events(unwritten, _) => unwritten.len() + self.downstream.write_queue.queued(),
        }
    }

    /// Writes the buffered events to the response.
    pub async fn write(&mut self) -> Result<(), RequestError> {
        match &mut self.end {
            End::Events(unwritten, _) if !unwritten.is_empty() => {
                self.downstream
                    .write(std::mem::take(unwritten).into())
                    .await
            }
            _ => Ok(()),
        }
    }

    /// Sends what is queued and, if `may_read`, reads. Safe to cancel.
    pub async fn drive(&mut self, may_read: bool) -> ReadOutcome {
        if let End::Socket(socket) = &mut self.end {
            return socket.drive(may_read).await;
        }
        let queue = self.downstream.write_queue;
        tokio::select! {
            biased;
            sent = queue.drain(), if queue.queued() > 0 => sent.map_or(ReadOutcome::Gone, |()| ReadOutcome::Progress),
            read = self.downstream.read_body_or_hang_up(false) => read.map_or(ReadOutcome::Gone, |_| ReadOutcome::Progress),
        }
    }

    pub fn check_health(&mut self) -> Liveness {
        match &mut self.end {
            End::Socket(socket) => socket.check_health(),
            End::Events(unwritten, health) => {
                // A comment keeps proxies from closing it, and fails if the caller has gone.
                unwritten.extend_from_slice(b":\n\n");
                health.is_active = true;
                health.check(
                    self.downstream.write_queue.queued(),
                    self.downstream.write_queue.sent(),
                )
            }
        }
    }

    /// Closes the stream. `None` is for a caller that is gone or unresponsive, and gets no close
    /// frame.
    pub async fn close(&mut self, close: Option<&Close>) {
        let written = self.write().await;
        match (&mut self.end, close) {
            (End::Socket(socket), Some(close)) => drop(socket.close(close).await),
            (End::Socket(_), None) => {}
            (End::Events(..), _) => drop(
                self.downstream
                    .conclude(written.and(close.map(drop).ok_or(RequestError::CallerLeft)))
                    .await,
            ),
        }
    }
}

/// Writes one event. Each line is a field of its own, so no message can end its event or start
/// another.
fn write_event(name: Option<&str>, text: &str, out: &mut Vec<u8>) {
    if let Some(name) = name {
        out.extend_from_slice(format!("event: {name}\n").as_bytes());
    }
    let lines = text
        .split('\n')
        .flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'));
    for line in lines {
        out.extend_from_slice(b"data: ");
        out.extend_from_slice(line.as_bytes());
        out.push(b'\n');
    }
    out.push(b'\n');
}
