//! HTTP/1: one request after another from a connection, by Pingora's sessions.

use std::pin::pin;

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{Method, StatusCode, Version};
use pingora::ErrorType;
use pingora::http::{RequestHeader, ResponseHeader};
use pingora::protocols::http::ServerSession;
use pingora::protocols::http::v1::common::{header_value_content_length, is_expect_continue_req};
use pingora::server::ShutdownWatch;
use tokio::io::AsyncReadExt;

use super::body::BadBody;
use super::connection::{BadHead, Handler, Port, linger};
use super::inbound::{Inbound, Protocol, left};
use super::refusal::Stop;
use crate::edge::Client;
use crate::limits::{Ousted, ServerLimits};
use crate::wire::Wire;

/// What becomes of the connection after a request.
enum Next {
    /// With what has come of the next request.
    Reuse(BytesMut),
    Close,
    /// The caller may still be sending.
    Linger,
}

/// A session that has read its request's head, and whether it has read past that.
pub(super) type Head = (ServerSession, bool);

impl<H: Handler> Port<H> {
    pub(super) async fn serve_http1(
        &self,
        wire: &mut Wire,
        client: &Client,
        shutdown: &ShutdownWatch,
    ) {
        let mut watch = shutdown.clone();
        // After an upgrade only a reply says "close", since closing in silence races the next request.
        let mut shutting_down = pin!(async { drop(watch.wait_for(|is_due| *is_due).await) });
        let mut patience = self.limits.header_timeout;
        let mut start = BytesMut::new();
        loop {
            // Until a request's first byte the connection is idle, and may be closed with no word.
            if start.is_empty() {
                start.reserve(4096);
                tokio::select! {
                    biased;
                    read = wire.read_buf(&mut start) => {
                        let Ok(1..) = read else { return };
                    }
                    _ = self.room.idle_for(patience) => return,
                    _ = &mut shutting_down => return,
                }
            }
            let Some(head) = self.read_head(wire, start).await.transpose() else {
                return;
            };
            start = match self.answer(head, wire, client, shutdown).await {
                Next::Reuse(start) => start,
                Next::Close => return,
                Next::Linger => return close_gently(wire).await,
            };
            patience = self.limits.keep_alive;
        }
    }

    /// Answers with a problem before any request is read.
    pub(super) async fn turn_away(
        &self,
        why: BadHead,
        wire: &mut Wire,
        client: &Client,
        shutdown: &ShutdownWatch,
    ) {
        self.answer(Err(why), wire, client, shutdown).await;
        close_gently(wire).await;
    }

    async fn answer(
        &self,
        head: Result<Head, BadHead>,
        wire: &Wire,
        client: &Client,
        shutdown: &ShutdownWatch,
    ) -> Next {
        let (session, head) = match head {
            Ok(session) => (Some(session), Ok(())),
            Err(bad) => (None, Err(bad)),
        };
        let mut channel = Channel::new(session, wire);
        let protocol = Protocol::Http1(&mut channel, wire);
        let mut inbound = Inbound::new(protocol, client, self.limits.body_idle, shutdown);
        self.handler.handle(&mut inbound, head).await;
        if inbound.is_broken() || !inbound.is_body_done() {
            return Next::Linger;
        }
        match channel.session.finish().await {
            Ok(Some(stream)) => Next::Reuse(stream.into_parts().1.unwrap_or_default()),
            _ => Next::Close,
        }
    }

    /// Reads the head that begins with `start`. `None` means that the caller left, or lost its place.
    async fn read_head(&self, wire: &Wire, start: BytesMut) -> Result<Option<Head>, BadHead> {
        let ServerLimits {
            request_headers: limit,
            header_timeout,
            ..
        } = self.limits;
        let position = wire.received() - start.len() as u64;
        wire.limit_reads(Some((limit as usize).saturating_sub(start.len())));
        let mut session = ServerSession::new_http1(wire.stream());
        // Pingora's timeouts are for each read; ours are for the whole.
        session.set_read_timeout(None);
        session.set_pipelining_enabled(true);
        session.set_pipelined_prefix(start);
        let read = tokio::select! {
            biased;
            read = session.read_request() => read,
            ousted = self.room.idle_for(header_timeout) => return match ousted {
                Ousted::TimedOut => {
                    wire.limit_reads(None);
                    Err(BadHead::TooSlow(header_timeout))
                }
                Ousted::Displaced => Ok(None),
            },
        };
        let ran_out = wire.limit_reads(None);

        match read {
            Ok(true) => match session.to_h1_raw().len() as u64 {
                length if length > limit => Err(BadHead::TooLarge(limit)),
                length => check_head(session.req_header())
                    .map(|()| Some((session, position + length < wire.received()))),
            },
            Ok(false) => Ok(None),
            Err(error) => match (error.etype(), error.root_cause().downcast_ref()) {
                (ErrorType::ReadError, _) if ran_out => Err(BadHead::TooLarge(limit)),
                (ErrorType::ReadError | ErrorType::ConnectionClosed, _) => Ok(None),
                (_, Some(httparse::Error::TooManyHeaders)) => Err(BadHead::TooManyHeaders),
                _ => Err(BadHead::Malformed(
                    "its request line, a header, its host or its body's length is malformed",
                )),
            },
        }
    }
}

/// What Pingora lets through and we cannot pass on faithfully.
fn check_head(head: &RequestHeader) -> Result<(), BadHead> {
    let target = head.raw_path();
    let length = head.headers.get(CONTENT_LENGTH);
    let mut codings = head.headers.get_all(TRANSFER_ENCODING).iter();
    let coding = codings
        .next()
        .map_or(&b"chunked"[..], |coding| coding.as_bytes());
    let flaw = if !head.raw_path_is_utf8() {
        "its target has bytes that are not percent-encoded"
    } else if ![&b"/"[..], b"http://", b"https://"]
        .iter()
        .any(|start| target.starts_with(start))
    {
        "its target is not a path"
    } else if head.version == Version::HTTP_11 && !head.headers.contains_key(HOST) {
        "it has no Host header"
    } else if !coding.eq_ignore_ascii_case(b"chunked") || codings.next().is_some() {
        "its Transfer-Encoding is not just chunked"
    } else if length.is_some() && header_value_content_length(length).is_none() {
        "its Content-Length is not one number"
    } else {
        return Ok(());
    };
    Err(BadHead::Malformed(flaw))
}

async fn close_gently(wire: &mut Wire) {
    linger(async {
        wire.close().await?;
        tokio::io::copy(wire, &mut tokio::io::sink()).await
    })
    .await;
}

/// One request and its reply. [`Inbound`] says what each method is for.
pub(super) struct Channel {
    session: ServerSession,
    has_head: bool,
    /// Whether bytes came with the head that are not of it.
    pub has_more: bool,
}

impl Channel {
    /// `None` stands for a head that was refused.
    pub fn new(head: Option<Head>, wire: &Wire) -> Self {
        let has_head = head.is_some();
        let (session, has_more) =
            head.unwrap_or_else(|| (ServerSession::new_http1(wire.stream()), false));
        Self {
            session,
            has_head,
            has_more,
        }
    }

    pub fn has_head(&self) -> bool {
        self.has_head
    }

    pub fn head(&self) -> &RequestHeader {
        self.session.req_header()
    }

    pub fn status(&self) -> Option<StatusCode> {
        let status = self.session.response_written().map(|head| head.status);
        status.filter(|status| *status != StatusCode::CONTINUE)
    }

    pub fn body_sizes(&self) -> (usize, usize) {
        (
            self.session.body_bytes_read(),
            self.session.body_bytes_sent(),
        )
    }

    pub fn is_body_done(&mut self) -> bool {
        self.session.is_body_done()
    }

    pub async fn invite_body(&mut self) -> Result<bool, Stop> {
        let is_waiting = is_expect_continue_req(self.head());
        if is_waiting {
            // Pingora would take the 100 for an early reply, and close the connection after it.
            self.session
                .set_close_on_response_before_downstream_finish(false);
            self.session.write_continue_response().await.map_err(left)?;
            self.session
                .set_close_on_response_before_downstream_finish(true);
        }
        Ok(is_waiting)
    }

    pub async fn read_body_or_hang_up(&mut self, wanted: bool) -> Result<Bytes, Stop> {
        if !wanted && !self.is_body_done() {
            return std::future::pending().await;
        }
        let piece = self.session.read_body_or_idle(false).await;
        piece
            .map(Option::unwrap_or_default)
            .map_err(|error| match error.etype() {
                ErrorType::ConnectionClosed | ErrorType::ReadError => Stop::CallerLeft,
                _ => BadBody::Malformed.into(),
            })
    }

    /// Without a `Content-Length`, the body is chunked.
    pub async fn start_reply(
        &mut self,
        mut head: ResponseHeader,
        mut must_close: bool,
    ) -> Result<(), Stop> {
        if !head.headers.contains_key(CONTENT_LENGTH)
            && !matches!(
                head.status,
                StatusCode::SWITCHING_PROTOCOLS | StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED
            )
            && self.head().method != Method::HEAD
        {
            match self.head().version {
                Version::HTTP_11 => head
                    .insert_header(TRANSFER_ENCODING, "chunked")
                    .map_err(left)?,
                _ => must_close = true,
            }
        }
        // Keep-alive is only ever turned off: Pingora may have done so against request smuggling.
        if must_close {
            self.session.set_keepalive(None);
        }
        self.session
            .write_response_header(Box::new(head))
            .await
            .map_err(left)
    }

    pub async fn write(&mut self, piece: Bytes) -> Result<(), Stop> {
        self.session
            .write_response_body(piece, false)
            .await
            .map_err(left)
    }

    pub async fn end_reply(&mut self) -> Result<(), Stop> {
        self.session.finish_body().await.map_err(left)
    }
}
