//! One HTTP/2 stream: a request and its reply.

use std::future::poll_fn;
use std::sync::Arc;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONNECTION, CONTENT_LENGTH, DATE, EXPECT, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use pingora::http::RequestHeader;
use pingora::protocols::http::date::get_cached_date;
use pingora::protocols::http::v1::common::header_value_content_length;

use super::backlog::{Backlog, TrackedChunk};
use crate::gateway::transport::linger::linger;
use crate::gateway::transport::{self, left};
use crate::limits::without_waiting;
use crate::net::hop_by_hop::stated_length;
use crate::telemetry::RequestId;
use crate::upstream::RequestError;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The two halves of a stream. [`Downstream`](crate::gateway::transport::Downstream) documents the methods.
pub struct Channel {
    head: RequestHeader,
    body: RecvStream,
    declared: Option<usize>,
    read: usize,
    is_body_done: bool,
    respond: SendResponse<TrackedChunk>,
    reply: Option<Reply>,
    backlog: Arc<Backlog>,
}

struct Reply {
    status: StatusCode,
    stream: SendStream<TrackedChunk>,
    declared: Option<usize>,
    written: usize,
    has_ended: bool,
}

impl Channel {
    pub fn new(
        head: RequestHeader,
        body: RecvStream,
        respond: SendResponse<TrackedChunk>,
        backlog: Arc<Backlog>,
    ) -> Self {
        let declared = header_value_content_length(head.headers.get(CONTENT_LENGTH));
        Self {
            is_body_done: body.is_end_stream() || declared == Some(0),
            head,
            body,
            declared,
            read: 0,
            respond,
            reply: None,
            backlog,
        }
    }

    /// Always true: even a head that is refused was read whole.
    pub fn has_head(&self) -> bool {
        true
    }

    pub fn head(&self) -> &RequestHeader {
        &self.head
    }

    pub fn head_mut(&mut self) -> &mut RequestHeader {
        &mut self.head
    }

    pub fn status(&self) -> Option<StatusCode> {
        self.reply.as_ref().map(|reply| reply.status)
    }

    pub fn body_sizes(&self) -> (usize, usize) {
        (
            self.read,
            self.reply.as_ref().map_or(0, |reply| reply.written),
        )
    }

    pub fn is_body_done(&mut self) -> bool {
        self.is_body_done
    }

    pub async fn send_continue(&mut self) -> Result<bool, RequestError> {
        let expect = self.head.headers.get(EXPECT);
        let is_waiting =
            expect.is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"));
        if is_waiting {
            let mut interim = Response::new(());
            *interim.status_mut() = StatusCode::CONTINUE;
            self.respond.send_informational(interim).map_err(left)?;
        }
        Ok(is_waiting)
    }

    pub async fn read_body_or_hang_up(&mut self, wanted: bool) -> Result<Bytes, RequestError> {
        if !wanted || self.is_body_done {
            self.until_reset().await;
            return Err(RequestError::CallerLeft);
        }
        let Some(piece) = self.next_piece().await.map_err(left)? else {
            self.is_body_done = true;
            return Ok(Bytes::new());
        };
        self.read += piece.len();
        // The piece that completes a declared length must be known as the last, since a backend
        // takes it for the end.
        self.is_body_done = self.body.is_end_stream() || self.declared == Some(self.read);
        Ok(piece)
    }

    pub fn start_reply<'h>(
        &mut self,
        reply: transport::Reply<'h, impl Iterator<Item = (&'h [u8], &'h [u8])>>,
        id: &RequestId,
    ) -> Result<(), RequestError> {
        let (status, mut length) = (reply.status, reply.length.map(|length| length as usize));
        let mut headers = HeaderMap::with_capacity(12);
        for (name, value) in reply.headers {
            match HeaderName::from_bytes(name).map_err(left)? {
                name if name == CONTENT_LENGTH => {
                    length = length.or_else(|| stated_length(value).map(|length| length as usize))
                }
                // RFC 9113, 8.2.2.
                name if [CONNECTION, TE, TRANSFER_ENCODING, UPGRADE].contains(&name) => {}
                name if name == DATE || name == REQUEST_ID => {}
                name => {
                    let value = HeaderValue::from_bytes(value).map_err(left)?;
                    headers.try_append(name, value).map_err(left)?;
                }
            }
        }
        // No id comes twice, and this keeps it out of the table that compresses headers.
        let mut id = id.header_value();
        id.set_sensitive(true);
        headers.insert(REQUEST_ID, id);
        headers.insert(DATE, get_cached_date());
        let declared = length.filter(|_| status != StatusCode::NO_CONTENT);
        headers.extend(declared.map(|length| (CONTENT_LENGTH, length.into())));
        let mut head = Response::new(());
        (*head.status_mut(), *head.headers_mut()) = (status, headers);
        let has_ended = declared == Some(0)
            || self.head.method == Method::HEAD
            || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        self.reply = Some(Reply {
            status,
            stream: self.respond.send_response(head, has_ended).map_err(left)?,
            declared,
            written: 0,
            has_ended,
        });
        Ok(())
    }

    pub async fn write(&mut self, piece: Bytes) -> Result<(), RequestError> {
        let Some(reply) = self
            .reply
            .as_mut()
            .filter(|reply| !reply.has_ended && !piece.is_empty())
        else {
            return Ok(());
        };
        reply.written += piece.len();
        reply.has_ended = reply.declared == Some(reply.written);
        let chunk = TrackedChunk::new(piece, self.backlog.clone());
        reply.stream.send_data(chunk, reply.has_ended).map_err(left)
    }

    /// Ends the reply. One that is short of its declared length is left open, to be reset.
    pub async fn end_reply(&mut self) -> Result<(), RequestError> {
        let Some(reply) = self
            .reply
            .as_mut()
            .filter(|reply| !reply.has_ended && reply.declared.is_none())
        else {
            return Ok(());
        };
        reply.has_ended = true;
        let end = TrackedChunk::new(Bytes::new(), self.backlog.clone());
        reply.stream.send_data(end, true).map_err(left)
    }

    /// Resets a reply that is not whole. Returns whether the caller waited for it.
    pub async fn close(mut self) -> bool {
        let is_sent = matches!(without_waiting(self.backlog.drain()), Some(Ok(())));
        if !is_sent || !self.reply.as_ref().is_some_and(|reply| reply.has_ended) {
            let has_left = without_waiting(self.until_reset()).is_some();
            self.respond.send_reset(Reason::INTERNAL_ERROR);
            return !has_left;
        }
        if !self.body.is_end_stream() {
            linger(async { while let Ok(Some(_)) = self.next_piece().await {} }).await;
        }
        true
    }

    async fn next_piece(&mut self) -> Result<Option<Bytes>, h2::Error> {
        let piece = self.body.data().await.transpose()?;
        let length = piece.as_ref().map_or(0, Bytes::len);
        self.body.flow_control().release_capacity(length)?;
        Ok(piece)
    }

    /// Waits until the stream is reset or its connection ends.
    async fn until_reset(&mut self) {
        let _ = poll_fn(|cx| match &mut self.reply {
            Some(reply) => reply.stream.poll_reset(cx),
            None => self.respond.poll_reset(cx),
        })
        .await;
    }
}

/// Whether the caller has already given up on a stream that has no reply yet.
pub fn is_reset(respond: &mut SendResponse<TrackedChunk>) -> bool {
    without_waiting(poll_fn(|cx| respond.poll_reset(cx))).is_some()
}
