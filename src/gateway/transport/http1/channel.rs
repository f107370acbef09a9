//! One HTTP/1 request and its reply.

use bytes::{Bytes, BytesMut};
use http::{Method, StatusCode, Version};
use pingora::ErrorType;
use pingora::http::RequestHeader;
use pingora::protocols::http::date::get_cached_date;
use pingora::protocols::http::v1::common::is_expect_continue_req;
use pingora::protocols::http::v1::server::HttpSession;

use crate::gateway::transport::{BadBody, Reply, left};
use crate::net::http1_writer::{self, Body};
use crate::net::{BufferedSocket, hop_by_hop};
use crate::telemetry::RequestId;
use crate::upstream::RequestError;

/// A Pingora session that reads the request, and the state of the reply that we write.
/// [`Downstream`](crate::gateway::transport::Downstream) documents the methods.
pub struct Channel {
    pub session: HttpSession,
    pub has_head: bool,
    /// Whether further bytes arrived together with the head.
    pub has_more: bool,
    status: Option<StatusCode>,
    body: Body,
    written: usize,
    must_close: bool,
}

impl Channel {
    /// A channel that has no head until its session has read a valid one.
    pub fn new(socket: &BufferedSocket) -> Self {
        Self {
            session: HttpSession::new(socket.stream()),
            has_head: false,
            has_more: false,
            status: None,
            body: Body::None,
            written: 0,
            must_close: false,
        }
    }

    pub fn has_head(&self) -> bool {
        self.has_head
    }

    pub fn head(&self) -> &RequestHeader {
        self.session.req_header()
    }

    pub fn head_mut(&mut self) -> &mut RequestHeader {
        self.session.req_header_mut()
    }

    pub fn status(&self) -> Option<StatusCode> {
        self.status
    }

    pub fn body_sizes(&self) -> (usize, usize) {
        (self.session.body_bytes_read(), self.written)
    }

    pub fn is_body_done(&mut self) -> bool {
        self.session.is_body_done()
    }

    pub fn send_continue(&mut self, socket: &BufferedSocket) -> bool {
        let is_waiting =
            self.head().version == Version::HTTP_11 && is_expect_continue_req(self.head());
        if is_waiting {
            socket.append(|queue| queue.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n"));
        }
        is_waiting
    }

    pub async fn read_body_or_hang_up(&mut self, wanted: bool) -> Result<Bytes, RequestError> {
        if !wanted && !self.is_body_done() {
            return std::future::pending().await;
        }
        let piece = self.session.read_body_or_idle(false).await;
        piece
            .map(Option::unwrap_or_default)
            .map_err(|error| match error.etype() {
                ErrorType::ConnectionClosed | ErrorType::ReadError => RequestError::CallerLeft,
                _ => BadBody::Malformed.into(),
            })
    }

    /// Queues the reply's head. Without a length, the body is chunked.
    pub fn start_reply<'h>(
        &mut self,
        socket: &BufferedSocket,
        reply: Reply<'h, impl Iterator<Item = (&'h [u8], &'h [u8])>>,
        id: &RequestId,
        must_close: bool,
    ) {
        let Reply {
            status,
            reason,
            mut length,
            headers,
        } = reply;
        // Pingora turns keep-alive off against request smuggling, and it is never turned on again.
        self.must_close = must_close
            || !self.has_head
            || !self.session.will_keepalive()
            || hop_by_hop::says_close(&self.head().headers)
            || !self.is_body_done();
        let switches = status == StatusCode::SWITCHING_PROTOCOLS;
        socket.append(|out| {
            out.reserve(2048);
            let reason = reason.or(status.canonical_reason()).unwrap_or_default();
            for part in ["HTTP/1.1 ", status.as_str(), " ", reason, "\r\n"] {
                out.extend_from_slice(part.as_bytes());
            }
            for (name, value) in headers {
                let is = |own: &str| name.eq_ignore_ascii_case(own.as_bytes());
                if is("content-length") {
                    length = length.or_else(|| hop_by_hop::stated_length(value));
                } else if is("connection") {
                    self.must_close |= value == b"close";
                } else if !(is("date") || is("transfer-encoding") || is(RequestId::HEADER)) {
                    http1_writer::header(out, name, value);
                }
            }
            let head = self.has_head.then(|| self.session.req_header());
            self.body = match (length, head) {
                _ if switches
                    || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) =>
                {
                    Body::None
                }
                (_, Some(head)) if head.method == Method::HEAD => Body::None,
                (Some(length), _) => Body::Sized(length),
                (None, Some(head)) if head.version == Version::HTTP_11 => Body::Chunked,
                (None, _) => Body::UntilClose,
            };
            self.must_close |= self.body == Body::UntilClose;
            if let Some(length) = length.filter(|_| !switches && status != StatusCode::NO_CONTENT) {
                http1_writer::content_length(out, length);
            }
            let connection = match (switches, self.must_close) {
                (true, _) => "Upgrade",
                (false, true) => "close",
                (false, false) => "keep-alive",
            };
            http1_writer::header(out, RequestId::HEADER.as_bytes(), id.as_bytes());
            http1_writer::header(out, b"Date", get_cached_date().as_bytes());
            http1_writer::header(out, b"Connection", connection.as_bytes());
            self.body.begin(out);
        });
        if self.body == Body::UntilClose {
            socket.set_unfinished(true);
        }
        self.status = Some(status);
    }

    pub fn write(&mut self, socket: &BufferedSocket, piece: &[u8]) -> Result<(), RequestError> {
        if self.body != Body::None {
            self.written += piece.len();
        }
        socket
            .append(|queue| self.body.write(piece, queue))
            .map_err(left)
    }

    pub fn end_reply(&mut self, socket: &BufferedSocket) -> Result<(), RequestError> {
        socket.append(|queue| self.body.end(queue)).map_err(left)
    }

    /// Whether the connection closes after this reply.
    pub fn must_close(&self) -> bool {
        self.must_close
    }

    /// Whether the caller has said that it will send nothing more (RFC 9112, 9.6), so that closing need not linger.
    /// A body does not qualify, since some clients follow one with a line break.
    pub fn is_last_input(&mut self) -> bool {
        self.must_close
            && self.has_head
            && !self.has_more
            && self.session.is_body_empty()
            && hop_by_hop::says_close(&self.head().headers)
    }

    /// Returns the bytes already read of the next request, or `None` if the connection must close.
    pub async fn reuse(self) -> Option<BytesMut> {
        if self.must_close {
            return None;
        }
        let stream = self.session.reuse().await.ok()??;
        Some(stream.into_parts().1.unwrap_or_default())
    }
}
