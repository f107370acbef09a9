//! One request from a caller, and the way back to it.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderValue, Method, StatusCode, Version};
use pingora::ErrorType;
use pingora::http::{RequestHeader, ResponseHeader};
use pingora::protocols::http::v1::common::is_expect_continue_req;
use pingora::protocols::http::{ReusableHttpStream, ServerSession};
use pingora::server::ShutdownWatch;
use tokio::time::timeout;

use super::body::BadBody;
use super::refusal::Stop;
use crate::call::{Client, Input};
use crate::catalog::Found;
use crate::problem::{self, Problem};
use crate::telemetry::RequestId;
use crate::wire::{HIGH_WATER, Wire, without_waiting};

pub(super) struct Inbound<'a> {
    pub id: RequestId,
    pub client: &'a Client,
    pub wire: &'a Wire,
    /// How long the caller may stall.
    pub patience: Duration,
    session: ServerSession,
    shutdown: &'a ShutdownWatch,
    has_head: bool,
    /// Set once we cannot tell where the next message on the connection would start.
    is_broken: bool,
}

/// What becomes of the connection after a request.
pub(super) enum Next {
    Reuse(ReusableHttpStream),
    Close,
    /// The caller may still be sending.
    Linger,
}

impl<'a> Inbound<'a> {
    /// `session` has read its request's head. `None` stands for a head that was refused.
    pub fn new(
        session: Option<ServerSession>,
        wire: &'a Wire,
        client: &'a Client,
        patience: Duration,
        shutdown: &'a ShutdownWatch,
    ) -> Self {
        Self {
            id: RequestId::random(),
            client,
            wire,
            patience,
            has_head: session.is_some(),
            is_broken: session.is_none(),
            session: session.unwrap_or_else(|| ServerSession::new_http1(wire.stream())),
            shutdown,
        }
    }

    /// Panics if the head was refused.
    pub fn head(&self) -> &RequestHeader {
        self.session.req_header()
    }

    pub fn try_head(&self) -> Option<&RequestHeader> {
        self.has_head.then(|| self.head())
    }

    pub fn input<'i>(&'i self, found: Found<'i, 'i>, body: Bytes) -> Input<'i> {
        Input {
            found,
            head: self.head(),
            client: self.client,
            id: &self.id,
            body,
        }
    }

    /// The reply's status, once it has one.
    pub fn status(&self) -> Option<StatusCode> {
        let status = self.session.response_written().map(|head| head.status);
        status.filter(|status| !status.is_informational())
    }

    /// The bytes of body that were read, and that were written.
    pub fn body_sizes(&self) -> (usize, usize) {
        (
            self.session.body_bytes_read(),
            self.session.body_bytes_sent(),
        )
    }

    pub fn is_body_done(&mut self) -> bool {
        self.session.is_body_done()
    }

    /// Answers `Expect: 100-continue`.
    pub async fn invite_body(&mut self) -> Result<(), Stop> {
        if is_expect_continue_req(self.head()) {
            // Pingora would take the 100 for an early reply, and close the connection after it.
            self.session
                .set_close_on_response_before_downstream_finish(false);
            self.session.write_continue_response().await.map_err(left)?;
            self.session
                .set_close_on_response_before_downstream_finish(true);
            self.flush().await?;
        }
        Ok(())
    }

    /// The next piece of the body, which may be empty. Safe to cancel.
    pub async fn read_body(&mut self) -> Result<Bytes, Stop> {
        let patience = self.patience;
        let piece = timeout(patience, self.read_body_or_hang_up(true)).await;
        piece.map_err(|_| BadBody::Stalled(patience))?
    }

    /// Ends when the caller hangs up or, if `wanted`, with the next piece of its body. Safe to
    /// cancel.
    pub async fn read_body_or_hang_up(&mut self, wanted: bool) -> Result<Bytes, Stop> {
        if !wanted && !self.is_body_done() {
            return std::future::pending().await;
        }
        let piece = self.session.read_body_or_idle(false).await;
        piece.map(Option::unwrap_or_default).map_err(|error| {
            self.is_broken = true;
            match error.etype() {
                ErrorType::ConnectionClosed | ErrorType::ReadError => Stop::CallerLeft,
                _ => BadBody::Malformed.into(),
            }
        })
    }

    /// Queues the reply's head. Without a `Content-Length`, the body is chunked.
    pub async fn start_reply(&mut self, mut head: ResponseHeader) -> Result<(), Stop> {
        let mut must_close = self.is_broken || self.shutdown.has_changed().unwrap_or(true);
        if !head.headers.contains_key(CONTENT_LENGTH)
            && !matches!(
                head.status,
                StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED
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
        head.insert_header(RequestId::HEADER, self.id.header_value())
            .map_err(left)?;
        self.session
            .write_response_header(Box::new(head))
            .await
            .map_err(left)
    }

    /// Queues a piece of the reply's body.
    pub async fn write(&mut self, piece: Bytes) -> Result<(), Stop> {
        self.session
            .write_response_body(piece, false)
            .await
            .map_err(left)
    }

    /// Gives a whole reply. `head` is from [`reply_head`].
    pub async fn reply(&mut self, mut head: ResponseHeader, mut body: Bytes) -> Result<(), Stop> {
        if head.status != StatusCode::NO_CONTENT {
            head.set_content_length(body.len()).map_err(left)?;
        }
        self.start_reply(head).await?;
        while body.len() > HIGH_WATER {
            self.write(body.split_to(HIGH_WATER)).await?;
            self.flush().await?;
        }
        self.write(body).await
    }

    /// Sends the rest of the reply, or the problem that took its place. A reply that had begun is
    /// cut off with no end mark, so that it cannot pass for whole.
    pub async fn conclude(&mut self, served: Result<(), Stop>) -> Result<(), Stop> {
        let ended = match &served {
            Ok(()) => self.session.finish_body().await.map_err(left),
            Err(Stop::Problem(problem)) if self.status().is_none() => self.refuse(problem).await,
            Err(Stop::Problem(_)) => {
                self.is_broken = true;
                Ok(())
            }
            Err(Stop::CallerLeft | Stop::CallerStalled) => {
                self.is_broken = true;
                return served;
            }
        };
        let sent = ended.and(self.flush().await);
        self.is_broken |= sent.is_err();
        served.and(sent)
    }

    pub async fn into_next(mut self) -> Next {
        if self.is_broken || !self.is_body_done() {
            return Next::Linger;
        }
        match self.session.finish().await {
            Ok(Some(stream)) => Next::Reuse(stream),
            _ => Next::Close,
        }
    }

    async fn refuse(&mut self, problem: &Problem) -> Result<(), Stop> {
        // If the rest of a refused body is already here, skipping it saves the connection.
        let mut skipped = 0;
        while !self.is_broken && !self.is_body_done() && skipped < HIGH_WATER {
            match without_waiting(self.read_body_or_hang_up(true)) {
                Some(Ok(piece)) => skipped += piece.len() + 1,
                _ => break,
            }
        }
        let mut head = reply_head(problem.status, Some(problem::CONTENT_TYPE));
        for (name, value) in &problem.headers {
            head.append_header(name, value).map_err(left)?;
        }
        self.reply(head, problem.to_json(self.id.as_str()).into())
            .await
    }

    /// Sends what is queued, for as long as the caller keeps taking some.
    pub async fn flush(&self) -> Result<(), Stop> {
        loop {
            let before = self.wire.sent();
            match timeout(self.patience, self.wire.drain()).await {
                Ok(sent) => return sent.map_err(left),
                Err(_) if self.wire.sent() == before => return Err(Stop::CallerStalled),
                Err(_) => {}
            }
        }
    }
}

/// The head of a reply that the gateway makes itself.
pub(super) fn reply_head(status: StatusCode, content_type: Option<&'static str>) -> ResponseHeader {
    let mut head = ResponseHeader::build(status, Some(6)).expect("the status is valid");
    if let Some(content_type) = content_type {
        let added = head.insert_header(CONTENT_TYPE, HeaderValue::from_static(content_type));
        added.expect("the header is valid");
    }
    head
}

/// A reply that cannot be written has no one left to read it.
fn left<E>(_: E) -> Stop {
    Stop::CallerLeft
}
