//! One request and its reply, on one connection.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderValue, Method, StatusCode};
use pingora::ErrorType;
use pingora::http::{IntoCaseHeaderName, RequestHeader, ResponseHeader};
use pingora::protocols::http::v1::client::HttpSession;

use super::{Endpoint, Failure, FailureKind};
use crate::limits::{BodyError, Intake, Lease};
use crate::problem::Outcome;
use crate::wire::{HIGH_WATER, Wire};

/// More 1xx replies than this, and the backend is taken to be broken.
const MAX_INTERIM_REPLIES: u8 = 16;

/// A request to a backend, as plain data.
#[derive(Debug, Clone)]
pub struct Request {
    head: RequestHeader,
    /// The body, or as much of it as is at hand.
    pub body: Bytes,
    pub framing: Framing,
}

/// How much of a request's body is known before it is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// All of it. It leaves with an exact `Content-Length`.
    Whole,
    /// Its length. The body is elsewhere, and can be read from there again.
    Stored(u64),
    /// Its start and its length.
    Sized(u64),
    /// Its start alone.
    Chunked,
}

impl Request {
    /// A request with no body. `target` is a path and query.
    pub fn new(method: Method, endpoint: &Endpoint, target: &str) -> Result<Self, Failure> {
        let head = RequestHeader::build(method, target.as_bytes(), Some(12))
            .map_err(|_| Failure::not_sent(FailureKind::Unwritable))?;
        let mut request = Self {
            head,
            body: Bytes::new(),
            framing: Framing::Whole,
        };
        request.add_header(HOST, endpoint.host().clone());
        Ok(request)
    }

    pub fn head(&self) -> &RequestHeader {
        &self.head
    }

    /// Adds a header, in the case that its name is given in. The framing headers are added on
    /// sending.
    pub fn add_header(&mut self, name: impl IntoCaseHeaderName, value: HeaderValue) {
        let added = self.head.append_header(name, value);
        added.expect("header names are constants or have been parsed");
    }

    pub fn add_user_agent(&mut self) {
        self.add_header(
            USER_AGENT,
            HeaderValue::from_static(concat!("foregate/", env!("CARGO_PKG_VERSION"))),
        );
    }

    pub fn remove_header(&mut self, name: &str) {
        self.head.remove_header(name);
    }

    /// For a body that has been decompressed since its headers were copied.
    pub fn forget_coding(&mut self) {
        self.head.remove_header(&CONTENT_ENCODING);
    }

    pub fn set_method(&mut self, method: Method) {
        self.head.set_method(method);
    }

    fn framed_head(&self) -> pingora::Result<Box<RequestHeader>> {
        let mut head = Box::new(self.head.clone());
        // RFC 9110, 8.6: a length of zero is stated only where the method expects a body.
        let expects_body = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        match self.framing {
            Framing::Whole if self.body.is_empty() && !expects_body => {}
            Framing::Whole => head.insert_header(CONTENT_LENGTH, self.body.len())?,
            Framing::Stored(0) if !expects_body => {}
            Framing::Sized(length) | Framing::Stored(length) => {
                head.insert_header(CONTENT_LENGTH, length)?
            }
            Framing::Chunked => head.insert_header(TRANSFER_ENCODING, "chunked")?,
        }
        Ok(head)
    }
}

/// A whole reply, decompressed.
#[derive(Debug)]
pub struct Reply {
    pub head: ResponseHeader,
    pub body: Bytes,
}

impl Reply {
    /// Takes out of the head what described the body before it was decompressed.
    pub fn decompressed(mut head: ResponseHeader, body: Bytes) -> Self {
        if head.remove_header(&CONTENT_ENCODING).is_some() {
            head.remove_header(&CONTENT_LENGTH);
        }
        Self { head, body }
    }
}

/// What happened next in an exchange.
#[derive(Debug)]
pub enum Piece {
    /// All that was written has left, or the backend has stopped reading.
    Sent,
    /// The reply's head came: see [`Exchange::head`].
    Head,
    /// Part of the reply's body came. It may be empty.
    Body(Bytes),
}

/// An exchange in progress. Writes are queued, and [`Exchange::next`] moves both directions on,
/// so the backend may reply at any time.
pub struct Exchange {
    session: HttpSession,
    wire: Wire,
    sent_before: u64,
    upload: Upload,
    interim_replies: u8,
    answered: bool,
}

#[derive(PartialEq)]
enum Upload {
    Open,
    Ended,
    /// The backend closed its side. It may have replied first, so reading goes on.
    Refused,
}

impl Exchange {
    pub(super) async fn start(wire: Wire, request: &Request) -> Result<Self, Failure> {
        let unwritable = |_| Failure::not_sent(FailureKind::Unwritable);
        let mut session = HttpSession::new(wire.stream());
        let head = request.framed_head().map_err(unwritable)?;
        session
            .write_request_header(head)
            .await
            .map_err(unwritable)?;
        Ok(Self {
            session,
            sent_before: wire.sent(),
            wire,
            upload: Upload::Open,
            interim_replies: 0,
            answered: false,
        })
    }

    /// Whether the backend has kept the connection, before anything has been sent on it.
    pub fn is_still_open(&mut self) -> bool {
        self.wire.is_quiet()
    }

    /// Whether more of the request's body should be written now.
    pub fn wants_body(&self) -> bool {
        self.upload == Upload::Open && self.wire.queued() < HIGH_WATER
    }

    /// Queues part of the request's body. Until `last`, the request cannot look whole.
    pub async fn write(&mut self, bytes: &[u8], last: bool) -> Result<(), Failure> {
        let unwritable = |_| Failure::new(FailureKind::Unwritable, Outcome::Unknown);
        if !bytes.is_empty() {
            self.session.write_body(bytes).await.map_err(unwritable)?;
        }
        if last {
            self.session.finish_body().await.map_err(unwritable)?;
            self.upload = Upload::Ended;
        }
        Ok(())
    }

    /// Sends what is queued and, if `read`, reads the reply meanwhile. Safe to cancel.
    pub async fn next(&mut self, read: bool) -> Result<Piece, Failure> {
        let Self { session, wire, .. } = self;
        let answered = self.answered;
        let interim_replies = &mut self.interim_replies;
        let reading = async {
            if answered {
                return session
                    .read_body_bytes()
                    .await
                    .map(Option::unwrap_or_default)
                    .map(Piece::Body);
            }
            read_final_head(session, interim_replies)
                .await
                .map(|()| Piece::Head)
        };
        let piece = tokio::select! {
            biased;
            sent = wire.drain(), if wire.queued() > 0 => {
                if sent.is_err() {
                    self.upload = Upload::Refused;
                }
                Ok(Piece::Sent)
            }
            piece = reading, if read => piece,
            else => std::future::pending().await,
        };
        self.answered |= matches!(piece, Ok(Piece::Head));
        piece.map_err(|error| self.failure_to_read(&error))
    }

    /// The reply's head. Panics before [`Piece::Head`].
    pub fn head(&self) -> &ResponseHeader {
        self.session.resp_header().expect("the head has been read")
    }

    /// Whether the whole reply has been read.
    pub fn is_done(&mut self) -> bool {
        self.answered && self.session.is_body_done()
    }

    /// A failure at the point that this exchange has reached.
    pub fn failure(&self, kind: FailureKind) -> Failure {
        let outcome = if self.answered {
            Outcome::Answered
        } else if self.wire.sent() > self.sent_before {
            Outcome::Unknown
        } else {
            Outcome::NotSent
        };
        Failure::new(kind, outcome)
    }

    /// Sends the whole of `body` and reads the whole reply, of `limit` bytes at most.
    pub async fn complete(
        &mut self,
        mut body: &[u8],
        limit: u64,
        lease: &mut Lease<'_>,
    ) -> Result<Reply, Failure> {
        let refused = |error: BodyError| Failure::new(FailureKind::Body(error), Outcome::Answered);
        let mut intake = None;
        while !self.is_done() {
            if self.wants_body() {
                let (now, later) = body.split_at(body.len().min(HIGH_WATER));
                self.write(now, later.is_empty()).await?;
                body = later;
            }
            match (self.next(true).await?, &mut intake) {
                (Piece::Head, _) if !self.is_done() => {
                    intake = Some(Intake::new(&self.head().headers, limit).map_err(refused)?);
                }
                (Piece::Body(bytes), Some(intake)) => {
                    intake.keep(&bytes, lease).map_err(refused)?
                }
                _ => {}
            }
        }
        let body = intake.as_mut().map(Intake::finish).transpose();
        let body = body.map_err(refused)?.unwrap_or_default();
        Ok(Reply::decompressed(self.head().clone(), body))
    }

    pub(super) async fn into_reusable(mut self) -> Option<Wire> {
        if self.upload != Upload::Ended || self.wire.queued() > 0 {
            return None;
        }
        self.session.respect_keepalive();
        self.session.reuse().await.map(|_| self.wire)
    }

    fn failure_to_read(&self, error: &pingora::Error) -> Failure {
        let kind = match error.etype() {
            ErrorType::ConnectionClosed | ErrorType::ReadError if self.answered => {
                FailureKind::Truncated
            }
            ErrorType::ConnectionClosed | ErrorType::ReadError => FailureKind::HungUp,
            _ => FailureKind::Malformed,
        };
        // Pingora's full message quotes the reply, which must stay out of the log.
        self.failure(kind).because(error.etype().as_str())
    }
}

/// Reads past 1xx replies to the final one.
async fn read_final_head(session: &mut HttpSession, interim: &mut u8) -> pingora::Result<()> {
    loop {
        session.read_response().await?;
        let head = session.resp_header().expect("it was just read");
        // No upgrade is ever asked for, and Pingora undoes no transfer coding but chunked.
        let mut codings = head.headers.get_all(TRANSFER_ENCODING).iter();
        if head.status == StatusCode::SWITCHING_PROTOCOLS
            || codings.any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
            || *interim > MAX_INTERIM_REPLIES
        {
            return Err(pingora::Error::new(ErrorType::InvalidHTTPHeader));
        }
        if !head.status.is_informational() {
            return Ok(());
        }
        *interim += 1;
    }
}
