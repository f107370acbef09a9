//! WebSocket frames (RFC 6455) to messages and back, with no I/O and no extensions.
//!
//! tungstenite reads and writes the frame headers. Its sockets are not used, since they keep the
//! buffers of their largest message for life, and end at a message that is too large.

use std::io::Cursor;

use bytes::{Buf, BytesMut};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

pub const TEXT: OpCode = OpCode::Data(Data::Text);
pub const PING: OpCode = OpCode::Control(Control::Ping);
pub const PONG: OpCode = OpCode::Control(Control::Pong);
const CLOSE: OpCode = OpCode::Control(Control::Close);
const CONTINUATION: OpCode = OpCode::Data(Data::Continue);

const MAX_CONTROL_BYTES: usize = 125;

/// Which end of the connection we are. A client masks what it sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Server,
    Client,
}

/// What the reader has found next.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// A whole text or binary message.
    Message(OpCode, BytesMut),
    /// A message is past the limit. The rest of it is skipped as it comes.
    TooLarge,
    Ping(BytesMut),
    Pong,
    Close(Close),
}

/// The code and reason of a close frame.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Close {
    pub code: Option<u16>,
    pub reason: String,
}

/// A protocol violation. It is fatal, since the start of the next frame is then unknown.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a WebSocket frame {0}")]
pub struct Violation(&'static str);

/// Assembles incoming bytes into messages and control frames.
pub struct Reader {
    role: Role,
    /// The most bytes that a message may have.
    pub limit: u64,
    unread: BytesMut,
    /// What is still to come of a frame that is being skipped.
    to_skip: u64,
    fragments: Fragments,
}

enum Fragments {
    None,
    Gathering(OpCode, BytesMut),
    Skipping,
}

impl Reader {
    pub fn new(role: Role, limit: u64) -> Self {
        Self {
            role,
            limit,
            unread: BytesMut::new(),
            to_skip: 0,
            fragments: Fragments::None,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
    }

    /// How many bytes it has buffered.
    pub fn held(&self) -> usize {
        match &self.fragments {
            Fragments::Gathering(_, start) => start.len() + self.unread.len(),
            _ => self.unread.len(),
        }
    }

    /// Takes the next complete messages from a server as raw frames, and counts them, so that they can be sent to a
    /// client unchanged. Nothing is taken unless `accepts` returns true for them.
    pub fn next_run(&mut self, accepts: impl FnOnce(&[u8]) -> bool) -> Option<(BytesMut, u64)> {
        if self.to_skip > 0
            || !matches!(self.fragments, Fragments::None)
            || self.role != Role::Client
        {
            return None;
        }
        let (mut end, mut count) = (0, 0);
        loop {
            // Final text or binary, unmasked, with a length of 7 or 16 bits.
            let (start, length) = match self.unread[end..] {
                [0x81 | 0x82, length @ ..126, ..] => (2, length.into()),
                [0x81 | 0x82, 126, high, low, ..] => {
                    (4, usize::from(u16::from_be_bytes([high, low])))
                }
                _ => break,
            };
            if length as u64 > self.limit || end + start + length > self.unread.len() {
                break;
            }
            (end, count) = (end + start + length, count + 1);
        }
        (count > 0 && accepts(&self.unread[..end])).then(|| (self.unread.split_to(end), count))
    }

    /// Reads the next event. `None` means that it needs more bytes.
    pub fn next_event(&mut self) -> Result<Option<Event>, Violation> {
        loop {
            let skipped = self.to_skip.min(self.unread.len() as u64);
            self.unread.advance(skipped as usize);
            self.to_skip -= skipped;
            if self.unread.is_empty() {
                // An idle socket holds no buffer.
                self.unread = BytesMut::new();
                return Ok(None);
            }
            let mut cursor = Cursor::new(&self.unread[..]);
            let parsed =
                FrameHeader::parse(&mut cursor).map_err(|_| Violation("has an unknown opcode"))?;
            let Some((header, length)) = parsed else {
                return Ok(None);
            };
            let start = cursor.position() as usize;
            self.check(&header, length)?;

            if let (OpCode::Data(_), None) = (
                header.opcode,
                self.bytes_left().filter(|bytes_left| length <= *bytes_left),
            ) {
                self.unread.advance(start);
                self.to_skip = length;
                let next = if header.is_final {
                    Fragments::None
                } else {
                    Fragments::Skipping
                };
                match std::mem::replace(&mut self.fragments, next) {
                    Fragments::Skipping => continue,
                    _ => return Ok(Some(Event::TooLarge)),
                }
            }
            if ((self.unread.len() - start) as u64) < length {
                return Ok(None);
            }
            self.unread.advance(start);
            let mut payload = self.unread.split_to(length as usize);
            if let Some(mask) = header.mask {
                apply_mask(&mut payload, mask);
            }
            if let Some(event) = self.take(&header, payload)? {
                return Ok(Some(event));
            }
        }
    }

    fn check(&self, header: &FrameHeader, length: u64) -> Result<(), Violation> {
        let is_within_message = !matches!(self.fragments, Fragments::None);
        Err(Violation(match header.opcode {
            _ if header.rsv1 || header.rsv2 || header.rsv3 => {
                "uses an extension that was not agreed"
            }
            _ if header.mask.is_some() != (self.role == Role::Server) => {
                "must be masked by a client, and only by a client"
            }
            OpCode::Control(_) if !header.is_final || length > MAX_CONTROL_BYTES as u64 => {
                "for control is fragmented or too long"
            }
            OpCode::Data(_) if is_within_message != (header.opcode == CONTINUATION) => {
                "is out of its message's order"
            }
            _ => return Ok(()),
        }))
    }

    /// How many more bytes the current message may have. `None` if it is being skipped.
    fn bytes_left(&self) -> Option<u64> {
        match &self.fragments {
            Fragments::None => Some(self.limit),
            Fragments::Gathering(_, start) => self.limit.checked_sub(start.len() as u64),
            Fragments::Skipping => None,
        }
    }

    fn take(
        &mut self,
        header: &FrameHeader,
        payload: BytesMut,
    ) -> Result<Option<Event>, Violation> {
        let (kind, message) = match header.opcode {
            PING => return Ok(Some(Event::Ping(payload))),
            PONG => return Ok(Some(Event::Pong)),
            CLOSE => return Close::parse(&payload).map(|close| Some(Event::Close(close))),
            kind => match std::mem::replace(&mut self.fragments, Fragments::None) {
                Fragments::Gathering(kind, mut start) => {
                    start.extend_from_slice(&payload);
                    (kind, start)
                }
                _ => (kind, payload),
            },
        };
        if header.is_final {
            return Ok(Some(Event::Message(kind, message)));
        }
        self.fragments = Fragments::Gathering(kind, message);
        Ok(None)
    }
}

impl Close {
    pub fn new(code: u16, reason: &str) -> Self {
        let end = reason.floor_char_boundary(MAX_CONTROL_BYTES - 2);
        Self {
            code: Some(code),
            reason: reason[..end].to_owned(),
        }
    }

    fn parse(payload: &[u8]) -> Result<Self, Violation> {
        if payload.is_empty() {
            return Ok(Self::default());
        }
        let parsed = payload.split_first_chunk().and_then(|(code, reason)| {
            let code = u16::from_be_bytes(*code);
            // 1014 was registered after the library's list was made.
            let is_allowed = CloseCode::from(code).is_allowed() || code == 1014;
            Some(Self::new(
                code,
                str::from_utf8(reason).ok().filter(|_| is_allowed)?,
            ))
        });
        parsed.ok_or(Violation("for closing has a bad code or reason"))
    }

    pub fn write(&self, role: Role, out: &mut Vec<u8>) {
        let payload = self
            .code
            .map(|code| [&code.to_be_bytes(), self.reason.as_bytes()].concat());
        write(role, CLOSE, &payload.unwrap_or_default(), out);
    }
}

/// Appends one whole frame.
pub fn write(role: Role, opcode: OpCode, payload: &[u8], out: &mut Vec<u8>) {
    let mask = (role == Role::Client).then(|| rand::random::<u32>().to_ne_bytes());
    let header = FrameHeader {
        opcode,
        mask,
        ..FrameHeader::default()
    };
    header
        .format(payload.len() as u64, out)
        .expect("a Vec takes every write");
    let start = out.len();
    out.extend_from_slice(payload);
    if let Some(mask) = mask {
        apply_mask(&mut out[start..], mask);
    }
}

fn apply_mask(bytes: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    rest.iter_mut()
        .zip(mask)
        .for_each(|(byte, mask)| *byte ^= mask);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fragment(opcode: OpCode, payload: &[u8], is_final: bool) -> Vec<u8> {
        let mut frame = Vec::new();
        write(Role::Client, opcode, payload, &mut frame);
        frame[0] &= if is_final { 0xff } else { 0x7f };
        frame
    }

    fn read(bytes: &[u8], piece: usize) -> Result<Vec<Event>, Violation> {
        let (mut reader, mut events) = (Reader::new(Role::Server, 300), Vec::new());
        for bytes in bytes.chunks(piece) {
            reader.feed(bytes);
            while let Some(event) = reader.next_event()? {
                events.push(event);
            }
            assert!(reader.held() < 320);
        }
        Ok(events)
    }

    #[test]
    fn messages_are_the_same_wherever_the_bytes_are_cut() {
        let text = |bytes: &[u8]| Event::Message(TEXT, bytes.into());
        let bytes = [
            fragment(TEXT, &[b'a'; 300], true),
            fragment(TEXT, b"one ", false),
            fragment(PING, b"?", true),
            fragment(CONTINUATION, b"two", true),
            fragment(TEXT, &[b'b'; 301], true),
            fragment(TEXT, &[b'c'; 200], false),
            fragment(CONTINUATION, &[b'c'; 200], false),
            fragment(PONG, b"", true),
            fragment(CONTINUATION, b"", true),
            fragment(TEXT, b"", true),
            fragment(CLOSE, b"\x03\xe8bye", true),
        ]
        .concat();
        let expected = [
            text(&[b'a'; 300]),
            Event::Ping(b"?"[..].into()),
            text(b"one two"),
            Event::TooLarge,
            Event::TooLarge,
            Event::Pong,
            text(b""),
            Event::Close(Close::new(1000, "bye")),
        ];
        for piece in 1..=bytes.len() {
            assert_eq!(read(&bytes, piece).unwrap(), expected, "{piece}");
        }
    }

    #[test]
    fn frames_that_break_the_protocol_are_refused() {
        for bytes in [
            b"\x81\x01a".to_vec(),
            b"\xc1\x80mask".to_vec(),
            b"\x83\x80mask".to_vec(),
            fragment(CONTINUATION, b"a", true),
            [fragment(TEXT, b"a", false), fragment(TEXT, b"b", true)].concat(),
            fragment(PING, b"", false),
            fragment(PING, &[0; 126], true),
            fragment(CLOSE, b"\x03", true),
            fragment(CLOSE, b"\x03\xed", true),
            fragment(CLOSE, b"\x03\xe8\xff", true),
        ] {
            assert!(read(&bytes, 1000).is_err(), "{bytes:?}");
        }
    }
}
