//! Reads a backend's HTTP/1 reply. `httparse` parses its head and the sizes of its chunks.

mod head;
mod repair;
#[cfg(test)]
mod tests;

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use http::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt};

pub use head::{Field, ReplyHead};

use crate::limits::READ_BUFFER;

/// With less room than this in the buffer, a read gets a new one.
const MIN_READ: usize = 4 * 1024;
const MAX_HEAD: usize = 1024 * 1024;
/// More 1xx replies than this, and the backend is taken to be broken.
const MAX_INTERIM_REPLIES: u8 = 16;
/// The longest line before a chunk, with its extensions.
const MAX_CHUNK_LINE: usize = 8 * 1024;
const MAX_TRAILERS: usize = 64 * 1024;

/// Why a reply could not be read. It quotes nothing of the reply, so it may be logged.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error("the backend closed the connection")]
    Closed,
    #[error(transparent)]
    Broken(#[from] io::Error),
    #[error("{0}")]
    Malformed(&'static str),
    #[error("its head is malformed: {0}")]
    Head(#[from] httparse::Error),
}

/// Reads one reply. Its methods are safe to cancel.
pub(super) struct ReplyReader {
    /// What has come and has not been taken.
    buffer: BytesMut,
    /// How much of `buffer` has been searched for the end of a head or a trailer.
    searched: usize,
    /// The line breaks that came before a head.
    skipped: usize,
    state: State,
    pub head: Option<ReplyHead>,
    answers_head: bool,
    may_switch: bool,
}

/// What comes next.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// After so many 1xx replies.
    Head(u8),
    /// So many bytes of the body.
    Sized(u64),
    ChunkLine,
    /// So many bytes of a chunk, and then its line break.
    Chunk(u64),
    /// After so many bytes of them.
    Trailers(usize),
    UntilClose,
    Ended,
    /// Nothing: the body has ended with its connection.
    Closed,
}

impl ReplyReader {
    /// `answers_head` says that the request's method was HEAD, and `may_switch` that it asked for an upgrade.
    pub fn new(answers_head: bool, may_switch: bool) -> Self {
        Self {
            buffer: BytesMut::new(),
            searched: 0,
            skipped: 0,
            state: State::Head(0),
            head: None,
            answers_head,
            may_switch,
        }
    }

    /// Reads past 1xx replies to the final head, unless that has been read.
    pub async fn read_head(
        &mut self,
        mut from: impl AsyncRead + Unpin,
    ) -> Result<&ReplyHead, ReadError> {
        while let State::Head(interim) = self.state {
            if !self.take_head(interim)? && self.fill(&mut from).await? == 0 {
                ReplyHead::check_start(&self.buffer)?;
                return Err(ReadError::Closed);
            }
        }
        Ok(self.head.as_ref().expect("it has been read"))
    }

    /// The next piece of the body. Only the last may be empty.
    pub async fn read_body(
        &mut self,
        mut from: impl AsyncRead + Unpin,
    ) -> Result<Bytes, ReadError> {
        loop {
            self.skip_framing()?;
            let piece = self.take_piece();
            if !piece.is_empty() || self.has_ended() {
                // The end may have come with it. A mistake is found again by the next call.
                let _ = self.skip_framing();
                return Ok(piece);
            }
            match (self.fill(&mut from).await?, self.state) {
                (0, State::UntilClose) => self.state = State::Closed,
                (0, _) => return Err(ReadError::Closed),
                _ => {}
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended | State::Closed)
    }

    /// Whether nothing but the close of the connection will end the body.
    pub fn ends_with_close(&self) -> bool {
        self.state == State::UntilClose
    }

    /// Whether the connection can carry another request. Bytes beyond the reply would be taken for the next one's.
    pub fn leaves_connection_usable(&self) -> bool {
        self.state == State::Ended
            && self.buffer.is_empty()
            && self.head.as_ref().is_some_and(|head| head.keeps_alive)
    }

    /// The bytes that have followed the head of a 101.
    pub fn into_rest(self) -> Bytes {
        Bytes::copy_from_slice(&self.buffer)
    }

    async fn fill(&mut self, from: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
        let buffer = &mut self.buffer;
        if !buffer.try_reclaim(READ_BUFFER) && buffer.capacity() - buffer.len() < MIN_READ {
            buffer.reserve(READ_BUFFER);
        }
        from.read_buf(buffer).await
    }

    /// Takes the next head if all of it has come.
    fn take_head(&mut self, interim: u8) -> Result<bool, ReadError> {
        // Some backends follow the previous body with a line break.
        let breaks = self.buffer.iter().take_while(|byte| b"\r\n".contains(byte));
        let breaks = breaks.count();
        self.buffer.advance(breaks);
        self.skipped += breaks;
        let length = head_length(&self.buffer[self.searched..]).map(|rest| self.searched + rest);
        if self.skipped + length.unwrap_or(self.buffer.len()) > MAX_HEAD {
            return Err(ReadError::Malformed("its head is larger than 1 MiB"));
        }
        let Some(length) = length else {
            // The blank line may start in the last two bytes.
            self.searched = self.buffer.len().saturating_sub(2);
            return match self
                .buffer
                .iter()
                .zip(b"HTTP/1.")
                .all(|(own, due)| own == due)
            {
                true => Ok(false),
                false => Err(httparse::Error::Version.into()),
            };
        };
        let head = ReplyHead::parse(&self.buffer[..length])?;
        self.state = match (head.status, head.length) {
            (StatusCode::SWITCHING_PROTOCOLS, _) if self.may_switch => State::UntilClose,
            (StatusCode::SWITCHING_PROTOCOLS, _) => {
                return Err(ReadError::Malformed("it switches protocols unasked"));
            }
            (status, _) if status.is_informational() => match interim {
                ..MAX_INTERIM_REPLIES => State::Head(interim + 1),
                _ => return Err(ReadError::Malformed("it has too many 1xx replies")),
            },
            (StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED, _) | (_, Some(0)) => State::Ended,
            _ if self.answers_head => State::Ended,
            _ if head.is_chunked => State::ChunkLine,
            (_, Some(length)) => State::Sized(length),
            (_, None) => State::UntilClose,
        };
        self.buffer.advance(length);
        self.searched = 0;
        self.head = Some(head).filter(|_| !matches!(self.state, State::Head(_)));
        Ok(true)
    }

    /// Takes the bytes of the body that are at the start of the buffer.
    fn take_piece(&mut self) -> Bytes {
        let at_hand = self.buffer.len() as u64;
        let (length, next) = match self.state {
            State::Sized(left) if left <= at_hand => (left, State::Ended),
            State::Sized(left) => (at_hand, State::Sized(left - at_hand)),
            State::Chunk(left) => (
                left.min(at_hand),
                State::Chunk(left.saturating_sub(at_hand)),
            ),
            State::UntilClose => (at_hand, State::UntilClose),
            _ => return Bytes::new(),
        };
        let piece = self.buffer.split_to(length as usize);
        self.state = next;
        match next {
            // A slice keeps the whole buffer alive, and this one may be mostly framing.
            State::Chunk(_) if piece.len() < MIN_READ => Bytes::copy_from_slice(&piece),
            _ => piece.freeze(),
        }
    }

    /// Passes over what lies between chunks and after the last, as far as it has come. Trailers are dropped.
    fn skip_framing(&mut self) -> Result<(), ReadError> {
        const BAD_CHUNK: ReadError = ReadError::Malformed("one of its chunks is malformed");
        loop {
            let rest = &self.buffer[..];
            let (length, next) = match self.state {
                State::Chunk(0) => match rest {
                    [] | [b'\r'] => return Ok(()),
                    [b'\r', b'\n', ..] => (2, State::ChunkLine),
                    _ => return Err(BAD_CHUNK),
                },
                // The parser would read a line with no digit as the last chunk.
                State::ChunkLine if rest.first().is_some_and(|it| !it.is_ascii_hexdigit()) => {
                    return Err(BAD_CHUNK);
                }
                State::ChunkLine => {
                    let line = &rest[..rest.len().min(MAX_CHUNK_LINE)];
                    match httparse::parse_chunk_size(line).map_err(|_| BAD_CHUNK)? {
                        httparse::Status::Complete((length, 0)) => (length, State::Trailers(0)),
                        httparse::Status::Complete((length, size)) => (length, State::Chunk(size)),
                        httparse::Status::Partial if line.len() < MAX_CHUNK_LINE => return Ok(()),
                        httparse::Status::Partial => return Err(BAD_CHUNK),
                    }
                }
                State::Trailers(before) => {
                    let found = memchr::memchr2(b'\r', b'\n', &rest[self.searched..]);
                    let end = found.map_or(rest.len(), |found| self.searched + found);
                    self.searched = end;
                    match (end, &rest[end..]) {
                        _ if before + end > MAX_TRAILERS => return Err(BAD_CHUNK),
                        (_, [] | [b'\r']) => return Ok(()),
                        (0, [b'\r', b'\n', ..]) => (2, State::Ended),
                        (_, [b'\r', b'\n', ..]) => (end + 2, State::Trailers(before + end + 2)),
                        _ => return Err(BAD_CHUNK),
                    }
                }
                _ => return Ok(()),
            };
            self.buffer.advance(length);
            (self.state, self.searched) = (next, 0);
        }
    }
}

/// The length of a whole head, with the blank line that ends it.
fn head_length(bytes: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', bytes).find_map(|end| match bytes[end + 1..] {
        [b'\n', ..] => Some(end + 2),
        [b'\r', b'\n', ..] => Some(end + 3),
        _ => None,
    })
}
