//! One request and its reply, on one connection.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::{Method, StatusCode};
use pingora::http::ResponseHeader;

use super::connection_login::{Handshake, Leg};
use super::proxy::Relay;
use super::redact::SecretRedactor;
use super::reply::{ReadError, ReplyHead, ReplyReader};
use super::truncation::{End, TruncationDetector};
use super::{Address, Endpoint, Failure, FailureKind, Request, Secrets, keep_alive};
use crate::formats::cacheability::Cacheability;
use crate::limits::{BodyDecoder, BodyError, HIGH_WATER, MemoryReservation};
use crate::net::http1_writer::{Body, WrongLength};
use crate::net::{BufferedSocket, Wake};
use crate::problem::Outcome;
use crate::storage::tls::TlsStream;
use crate::telemetry::capture::{Part, Tap};

/// A backend's reply, read whole.
#[derive(Debug, Clone)]
pub struct Reply {
    pub head: ResponseHeader,
    pub body: Bytes,
    pub from: Arc<Address>,
    /// Whether it may be truncated: only the connection's close ended it, and its format marks no end.
    pub may_be_cut: bool,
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
    /// Copies the exchange, in case its call fails or is being captured. It sees neither the credentials that a login inserts into
    /// the body, nor the secrets in the reply.
    pub tap: Option<Box<Tap>>,
    /// Boxed, since it is large and an exchange is moved often.
    reader: Box<ReplyReader>,
    pub(super) address: Arc<Address>,
    socket: BufferedSocket,
    /// How long the connection had been idle. `None` for a new one.
    pub(super) idle: Option<Duration>,
    pub(super) handshake: Option<Box<Handshake>>,
    body: Body,
    /// The credentials that are still to be inserted into the body, with their offsets. The next one is last.
    insertions: Vec<(u64, Bytes)>,
    /// The bytes of the body that have been queued, without those credentials.
    written: u64,
    /// What is left of the body that is sent in place of the one that is written.
    sealed: Option<Bytes>,
    masks_body_later: bool,
    relay: Option<Box<Relay>>,
    redactor: Option<Box<SecretRedactor>>,
    truncation: Option<Box<TruncationDetector>>,
    may_be_cut: bool,
    /// The bytes that the connection had sent before this exchange.
    sent_before: u64,
    upload: Upload,
    answered: bool,
}

/// The state of the request's body.
#[derive(PartialEq)]
enum Upload {
    Open,
    Ended,
    /// The backend closed its side. It may have replied first, so reading goes on.
    Refused,
}

impl Exchange {
    /// Queues the request's head. `idle` is how long the connection was in the pool.
    pub(super) fn start(
        address: Arc<Address>,
        socket: BufferedSocket,
        idle: Option<Duration>,
        request: &Request,
    ) -> Self {
        let (method, upgrade) = (&request.head().method, request.head().header("upgrade"));
        let proxy = address.endpoint.proxy().filter(|_| socket.is_relayed());
        let relay = proxy.map(|proxy| Relay::new(proxy, method));
        let body = socket.append(|queue| {
            queue.reserve(1024 + request.body.len().min(HIGH_WATER));
            request.write_head(&address.endpoint, relay.as_deref(), queue)
        });
        Self {
            tap: None,
            handshake: None,
            reader: Box::new(ReplyReader::new(method == Method::HEAD, upgrade.is_some())),
            body,
            address,
            insertions: request.insertions().rev().collect(),
            written: 0,
            sealed: request.sealed().cloned(),
            masks_body_later: (request.signed.as_ref())
                .is_some_and(|signed| signed.masks_body_later),
            redactor: request
                .signed
                .as_ref()
                .and_then(|signed| signed.secrets.clone())
                .map(|secrets| Box::new(SecretRedactor::new(secrets))),
            relay,
            truncation: None,
            may_be_cut: false,
            idle,
            sent_before: socket.sent(),
            socket,
            upload: Upload::Open,
            answered: false,
        }
    }

    /// Whether the connection is still open. Valid only before anything has been sent on it.
    pub fn is_still_open(&mut self) -> bool {
        self.socket.is_quiet()
    }

    /// Whether more of the request's body should be written now.
    pub fn wants_body(&self) -> bool {
        self.upload == Upload::Open && self.socket.queued() < HIGH_WATER
    }

    /// Queues part of the request's body. The backend cannot take the request for complete until
    /// `last`.
    pub fn write(&mut self, bytes: &[u8], last: bool) -> Result<(), Failure> {
        if let Some(tap) = &mut self.tap {
            tap.request.extend(bytes, last);
        }
        let sealed = self.sealed.as_mut().map(|rest| match last {
            true => std::mem::take(rest),
            false => rest.split_to(bytes.len().min(rest.len())),
        });
        let mut bytes = sealed.as_deref().unwrap_or(bytes);
        let written = self.socket.append(|queue| {
            let end = self.written + bytes.len() as u64;
            while let Some((offset, value)) = self.insertions.pop_if(|(offset, _)| *offset < end) {
                let (before, rest) = bytes.split_at((offset - self.written) as usize);
                self.body.write(before, queue)?;
                self.body.write(&value, queue)?;
                (bytes, self.written) = (rest, offset);
            }
            self.written = end;
            self.body.write(bytes, queue)?;
            if last {
                self.body.end(queue)?;
                self.upload = Upload::Ended;
            }
            Ok(())
        });
        written.map_err(|WrongLength| Failure::new(FailureKind::Unwritable, Outcome::Unknown))
    }

    /// Sends what is queued and, if `read`, reads the reply meanwhile. Safe to cancel.
    pub async fn next(&mut self, read: bool) -> Result<Piece, Failure> {
        // NTLM's next leg needs this connection, so its challenge is held back until the whole request has left.
        let holds_challenge = self.leg() == Some(Leg::Offer)
            && (self.upload == Upload::Open || self.socket.queued() > 0)
            && self.upload != Upload::Refused;
        // Only a reused connection joins a batch. A new one may hold an unasked reply, which would be read before the
        // request had left.
        let joins_batch = self.idle.is_some()
            && self.upload == Upload::Ended
            && !self.answered
            && self.socket.sent() == self.sent_before;
        let Self { reader, socket, .. } = self;
        let socket = &*socket;
        let sending = async {
            if joins_batch {
                socket.join_batch(Wake::UnlessSent).await;
            }
            socket.drain().await
        };
        let answered = self.answered;
        let reading = async {
            if answered {
                return reader.read_body(socket).await.map(Piece::Body);
            }
            let status = reader.read_head(socket).await?.status;
            if holds_challenge && status == StatusCode::UNAUTHORIZED {
                std::future::pending::<()>().await;
            }
            Ok(Piece::Head)
        };
        let piece = tokio::select! {
            biased;
            sent = sending, if socket.queued() > 0 => {
                if sent.is_err() {
                    self.upload = Upload::Refused;
                }
                Ok(Piece::Sent)
            }
            piece = reading, if read => piece,
            else => std::future::pending().await,
        };
        self.answered |= matches!(piece, Ok(Piece::Head));
        let piece = piece.map_err(|error| self.read_failure(error));
        let piece = piece.inspect_err(|failure| {
            if let (FailureKind::HungUp, Some(idle)) = (&failure.kind, self.idle) {
                self.address.pool.note_closed(idle);
            }
        })?;
        if let (Some(relay), Piece::Head) = (&self.relay, &piece) {
            relay.check(self.raw_head())?;
        }
        self.check_end(&piece)?;
        let unmasked = match &piece {
            Piece::Body(bytes) if self.masks_body_later => Some(Piece::Body(bytes.clone())),
            _ => None,
        };
        let piece = self.redact(piece);
        if let Some(mut tap) = self.tap.take() {
            self.capture(&mut tap, &piece);
            self.tap = Some(tap);
        }
        Ok(unmasked.unwrap_or(piece))
    }

    /// Starts to copy the exchange. Of a reply that has begun, only the head may have been read.
    pub fn start_tap(&mut self, mut tap: Box<Tap>) {
        if self.answered {
            self.capture(&mut tap, &Piece::Head);
        }
        self.tap = Some(tap);
    }

    /// The reply's status, once its head has come.
    pub fn status(&self) -> Option<StatusCode> {
        self.answered.then(|| self.text_head().status)
    }

    fn capture(&mut self, tap: &mut Tap, piece: &Piece) {
        if let Piece::Head = piece {
            let headers = self
                .head()
                .headers
                .iter()
                .map(|(name, value)| (name.as_ref(), value));
            tap.start_reply(Part::reply(self.head().status, headers));
        }
        if let Some(reply) = &mut tap.reply {
            reply.extend(
                if let Piece::Body(bytes) = piece {
                    bytes
                } else {
                    &[]
                },
                self.is_done(),
            );
        }
    }

    /// Fails if a reply that ends with its connection has ended too soon.
    fn check_end(&mut self, piece: &Piece) -> Result<(), Failure> {
        match (piece, &mut self.truncation) {
            (Piece::Head, _) if self.reader.ends_with_close() => {
                self.truncation = Some(TruncationDetector::of(&self.raw_head().headers))
            }
            (Piece::Body(bytes), Some(truncation)) => {
                truncation.follow(bytes);
                match self.reader.has_ended().then(|| truncation.end()) {
                    Some(End::Cut) => return Err(self.failure(FailureKind::Truncated)),
                    Some(End::Unsure)
                        if self.socket.tls(TlsStream::has_ended_abruptly) == Some(true) =>
                    {
                        let cause = "it has no length, and TLS ended with no close_notify";
                        return Err(self.failure(FailureKind::Truncated).because(cause));
                    }
                    Some(End::Unsure) => self.may_be_cut = true,
                    Some(End::Whole) | None => {}
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn redact(&mut self, piece: Piece) -> Piece {
        match (self.redactor.as_deref_mut(), piece) {
            (Some(redactor), Piece::Head) => {
                redactor.take_head(self.reader.head.as_ref().expect("it was just read"));
                Piece::Head
            }
            (Some(redactor), Piece::Body(bytes)) => {
                Piece::Body(redactor.take_piece(bytes, self.reader.has_ended()))
            }
            (_, piece) => piece,
        }
    }

    /// The endpoint that the request was sent to.
    pub fn endpoint(&self) -> &Endpoint {
        &self.address.endpoint
    }

    /// The reply's head. Panics before [`Piece::Head`].
    pub fn head(&self) -> &ResponseHeader {
        self.masked_head().unwrap_or_else(|| self.raw_head())
    }

    /// The same as text, which costs far less. `None` if something in it is masked.
    pub fn plain_head(&self) -> Option<&ReplyHead> {
        self.masked_head().is_none().then(|| self.text_head())
    }

    /// The reply's head, with nothing masked or removed.
    pub(super) fn raw_head(&self) -> &ResponseHeader {
        self.text_head().mapped()
    }

    fn masked_head(&self) -> Option<&ResponseHeader> {
        self.redactor.as_ref()?.head()
    }

    fn text_head(&self) -> &ReplyHead {
        self.reader.head.as_ref().expect("the head has been read")
    }

    /// The reply with this body, and with its headers as the backend sent them.
    pub fn raw_reply(&mut self, body: Bytes) -> Reply {
        let masked = self.masked_head().cloned();
        let head = masked.or_else(|| Some(self.reader.head.as_mut()?.take_mapped()));
        Reply {
            head: head.expect("the head has been read"),
            body,
            from: self.address.clone(),
            may_be_cut: self.may_be_cut,
        }
    }

    /// The reply with this body, which has been decompressed if it was compressed, and then masked.
    pub fn decoded_reply(&mut self, body: Bytes) -> Reply {
        let mut reply = self.raw_reply(body);
        if reply.head.remove_header(&CONTENT_ENCODING).is_some() {
            reply.head.remove_header(&CONTENT_LENGTH);
        }
        reply
    }

    /// Masks the secrets in a whole body.
    pub fn mask(&self, body: Bytes) -> Bytes {
        match &self.redactor {
            Some(redactor) => redactor.whole_body(body),
            None => body,
        }
    }

    /// Masks the secrets that a compressed body shows once it is decompressed, piece by piece.
    pub fn mask_decoded(&mut self, piece: Bytes, is_last: bool) -> Bytes {
        let is_due = self.masks_once_decoded();
        match self.redactor.as_deref_mut().filter(|_| is_due) {
            Some(redactor) => redactor.decoded().take_piece(piece, is_last),
            None => piece,
        }
    }

    fn masks_once_decoded(&self) -> bool {
        !self.masks_body_later && self.head().headers.contains_key(CONTENT_ENCODING)
    }

    /// Waits for the reply's head or for the connection's close, if the backend has been given the
    /// whole request.
    pub async fn drain(&mut self) {
        let is_with_backend = self.upload == Upload::Ended && self.socket.sent() > self.sent_before;
        while is_with_backend && !self.answered && self.next(true).await.is_ok() {}
    }

    /// Whether the whole reply has been read.
    pub fn is_done(&self) -> bool {
        self.answered && self.reader.has_ended()
    }

    /// A failure at the point that this exchange has reached.
    pub fn failure(&self, kind: FailureKind) -> Failure {
        let outcome = if self.answered {
            Outcome::Answered
        } else if self.socket.sent() > self.sent_before {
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
        reservation: &mut MemoryReservation<'_>,
    ) -> Result<Reply, Failure> {
        let refused = |error: BodyError| Failure::new(FailureKind::Body(error), Outcome::Answered);
        let mut decoder = None;
        while !self.is_done() {
            if self.wants_body() {
                let (now, later) = body.split_at(body.len().min(HIGH_WATER));
                self.write(now, later.is_empty())?;
                body = later;
                reservation.turn().spend(now.len()).await;
            }
            match (self.next(true).await?, &mut decoder) {
                (Piece::Head, _) if !self.is_done() => {
                    decoder =
                        Some(BodyDecoder::of_reply(&self.head().headers, limit).map_err(refused)?);
                }
                (Piece::Body(bytes), Some(decoder)) => {
                    decoder.keep(&bytes, reservation).await.map_err(refused)?;
                }
                _ => {}
            }
        }
        let body = decoder.map(|mut decoder| decoder.finish_kept(reservation));
        let body = body.transpose().map_err(refused)?.unwrap_or_default();
        let body = match self.redactor.is_some() && self.masks_once_decoded() {
            true => self.mask(body),
            false => body,
        };
        Ok(self.decoded_reply(body))
    }

    /// Takes the connection after a 101, with the bytes that followed the head and the secrets to mask.
    pub fn take_over(self) -> (BufferedSocket, Bytes, Option<Arc<Secrets>>) {
        (
            self.socket,
            self.reader.into_rest(),
            self.redactor.map(|redactor| redactor.secrets()),
        )
    }

    /// Ends the exchange, and returns its connection to the pool if that can be reused.
    pub fn release(self) {
        if !self.leaves_connection_usable() {
            return;
        }
        let owner = self
            .handshake
            .as_ref()
            .map(|own| own.owner_after(self.raw_head()));
        let stated_timeout = keep_alive::stated_timeout(self.text_head());
        let (owner, is_new) = (owner.unwrap_or_default(), self.idle.is_none());
        (self.address.pool).put(self.socket, owner, stated_timeout, is_new);
    }

    /// Ends the exchange, and takes its connection if that can be reused.
    pub(super) fn into_socket(self) -> Option<BufferedSocket> {
        self.leaves_connection_usable().then_some(self.socket)
    }

    /// Whether the whole request has left, and the whole reply has come and does not close the connection.
    fn leaves_connection_usable(&self) -> bool {
        self.upload == Upload::Ended
            && self.socket.queued() == 0
            && self.reader.leaves_connection_usable()
    }

    fn read_failure(&self, error: ReadError) -> Failure {
        let kind = match error {
            ReadError::Closed | ReadError::Broken(_) if self.answered => FailureKind::Truncated,
            ReadError::Closed | ReadError::Broken(_) => FailureKind::HungUp,
            ReadError::Malformed(_) | ReadError::Head(_) => FailureKind::Malformed,
        };
        let of_tls = (self.socket).tls(|tls| Some((tls.failure()?, tls.was_never_accepted())));
        match of_tls.flatten() {
            Some((cause, true)) => Failure::not_sent(FailureKind::Tls).because(cause),
            Some((cause, false)) => self.failure(kind).because(cause),
            None => self.failure(kind).because(error),
        }
    }
}

impl Reply {
    /// The limits on its reuse. Every backend reply that may be cached, stored or shared is judged here.
    pub fn cacheability(&self, is_soap: bool) -> Cacheability {
        let limits = match is_soap {
            true => Cacheability::of_soap_headers(&self.head.headers),
            false => Cacheability::of_headers(&self.head.headers),
        };
        match self.may_be_cut {
            true => limits.and(Cacheability::NEVER),
            false => limits,
        }
    }
}
