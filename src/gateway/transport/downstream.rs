//! One request from a caller, and the channel for its reply.

use std::borrow::Cow;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use pingora::http::{RequestHeader, ResponseHeader};
use pingora::server::ShutdownWatch;
use tokio::time::Instant;

use super::{BadBody, Reply, WriteQueue, http1, http2, in_memory, left, reply_head};
use crate::gateway::allowance::Receipt;
use crate::limits::{HIGH_WATER, YieldBudget, min_rate, within, without_waiting};
use crate::net::{BufferedSocket, Client, Cors, Grant, TrustedProxies, Wake};
use crate::problem::{self, Code, Outcome, Problem};
use crate::soap::Version;
use crate::telemetry::RequestId;
use crate::telemetry::capture::Part;
use crate::upstream::{RequestError, RequestSource, mock};

/// The size above which a reply is flushed while its memory is still reserved, since a slow reader keeps it in
/// memory.
const SMALL_REPLY: usize = 16 * 1024;

/// The caller's side of one request, whatever its protocol.
pub struct Downstream<'a> {
    pub id: RequestId,
    pub client: Cow<'a, Client>,
    pub write_queue: WriteQueue<'a>,
    /// How long the caller may stall.
    pub stall_timeout: Duration,
    /// `Some` on a path that has `cors`, with what the request's origin is granted.
    pub cors: Option<Option<Grant>>,
    /// The code and outcome to record, if the reply is the stored problem of a job.
    pub stored_problem: Option<(Code, Option<Outcome>)>,
    /// Whether the reply is the output of a job that failed, which has kept its own failure.
    pub is_of_failed_job: bool,
    /// Whether the reply is the output of an `unknown` job, whose work may have been done.
    pub is_in_doubt: bool,
    /// Whether a reload has changed the reply's mapping, so that the backend's `ETag` may name an older body.
    pub is_remapped: bool,
    /// Whether it stands for the call of an MCP tool, whose idempotency key is always the gateway's to keep.
    pub is_tool_call: bool,
    /// The caller's share of the worker, once the caller is known.
    pub yield_budget: YieldBudget,
    /// What the request has taken of its caller's rate and quota. The reply's headers say what is left.
    pub receipt: Option<Box<Receipt>>,
    /// Whether the request has failed, so that its reply is copied whatever status a mapping gives it.
    pub has_failed: bool,
    /// The start of the request's body, in case the request fails.
    body_copy: Part,
    /// The start of a reply that is an error.
    reply_copy: Option<Box<Part>>,
    protocol: Protocol<'a>,
    shutdown: &'a ShutdownWatch,
    is_broken: bool,
    was_invited: bool,
    /// How far the body has fallen behind the minimum rate.
    lag: Duration,
}

pub enum Protocol<'a> {
    Http1(&'a mut http1::Channel, &'a BufferedSocket),
    Http2(&'a mut http2::Channel, &'a http2::Backlog),
    InMemory(&'a mut in_memory::Channel),
}

/// Runs the same expression on any protocol's channel.
macro_rules! on_channel {
    ($protocol:expr, $channel:ident => $action:expr) => {
        match $protocol {
            Protocol::Http1($channel, _) => $action,
            Protocol::Http2($channel, _) => $action,
            Protocol::InMemory($channel) => $action,
        }
    };
}

impl<'a> Downstream<'a> {
    pub fn new(
        protocol: Protocol<'a>,
        client: &'a Client,
        stall_timeout: Duration,
        shutdown: &'a ShutdownWatch,
    ) -> Self {
        Self {
            id: RequestId::random(),
            client: Cow::Borrowed(client),
            write_queue: match protocol {
                Protocol::Http1(_, socket) => WriteQueue::Http1(socket),
                Protocol::Http2(_, backlog) => WriteQueue::Http2(backlog),
                Protocol::InMemory(_) => WriteQueue::InMemory,
            },
            stall_timeout,
            cors: None,
            stored_problem: None,
            is_of_failed_job: false,
            is_in_doubt: false,
            is_remapped: false,
            is_tool_call: false,
            yield_budget: YieldBudget::default(),
            receipt: None,
            has_failed: false,
            body_copy: Part::default(),
            reply_copy: None,
            is_broken: !on_channel!(&protocol, channel => channel.has_head()),
            protocol,
            shutdown,
            was_invited: false,
            lag: Duration::ZERO,
        }
    }

    /// Makes an in-memory request on behalf of this one, with the same client and id.
    pub fn in_memory<'i>(&'i self, channel: &'i mut in_memory::Channel) -> Downstream<'i> {
        Downstream {
            id: self.id.clone(),
            ..Downstream::new(
                Protocol::InMemory(channel),
                &self.client,
                self.stall_timeout,
                self.shutdown,
            )
        }
    }

    /// Takes the client's address from the forwarding headers, if the peer is a trusted proxy.
    pub fn apply_forwarded(&mut self, proxies: &TrustedProxies) {
        let head = self.try_head();
        if let Some(client) =
            head.and_then(|head| proxies.client_behind(&self.client, &head.headers))
        {
            self.client = Cow::Owned(client);
        }
    }

    /// Takes the request out of its caller's quota and usage.
    pub fn give_call_back(&mut self) {
        if let Some(receipt) = &mut self.receipt {
            receipt.give_back();
        }
    }

    /// Whether the connection must close, because the start of its next message is unknown.
    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    /// A watch that changes when this process is to stop serving.
    pub fn shutdown(&self) -> ShutdownWatch {
        self.shutdown.clone()
    }

    /// Whether the connection can switch protocols: it carries this request alone, and nothing has followed the
    /// head.
    pub fn can_switch(&self) -> bool {
        matches!(&self.protocol, Protocol::Http1(channel, _) if !channel.has_more)
    }

    /// Takes the connection after a 101, which ends the request.
    pub fn take_over(&mut self) -> BufferedSocket {
        let Protocol::Http1(channel, socket) = &mut self.protocol else {
            unreachable!("only HTTP/1 can switch");
        };
        **channel = http1::Channel::new(socket);
        self.is_broken = true;
        socket.clone()
    }

    /// The request's head. Panics if the head was refused.
    pub fn head(&self) -> &RequestHeader {
        on_channel!(&self.protocol, channel => channel.head())
    }

    pub fn head_mut(&mut self) -> &mut RequestHeader {
        on_channel!(&mut self.protocol, channel => channel.head_mut())
    }

    pub fn try_head(&self) -> Option<&RequestHeader> {
        on_channel!(&self.protocol, channel => channel.has_head()).then(|| self.head())
    }

    /// The reply's status, once it has one.
    pub fn status(&self) -> Option<StatusCode> {
        on_channel!(&self.protocol, channel => channel.status())
    }

    /// The bytes of body that were read, and that were written.
    pub fn body_sizes(&self) -> (usize, usize) {
        on_channel!(&self.protocol, channel => channel.body_sizes())
    }

    pub fn is_body_done(&mut self) -> bool {
        on_channel!(&mut self.protocol, channel => channel.is_body_done())
    }

    /// A copy of the request's head, and of the start of what has been read of its body.
    pub fn copy_request(&mut self) -> Option<Part> {
        let head = self.try_head()?;
        let headers = (head.headers.iter()).map(|(name, value)| (name.as_ref(), value));
        let copy = Part::request((&head.method, head.raw_path()), headers);
        let mut copy = copy.with_body_of(&self.body_copy);
        copy.has_ended = self.is_body_done();
        Some(copy)
    }

    /// The start of the reply, if that was an error.
    pub fn take_reply_copy(&mut self) -> Option<Part> {
        let mut copy = *self.reply_copy.take()?;
        (copy.has_ended, copy.is_error) = (true, true);
        Some(copy)
    }

    fn copies_reply(&self, status: StatusCode) -> bool {
        self.has_failed || status.as_u16() >= 400
    }

    /// Answers `Expect: 100-continue`, once.
    pub async fn send_continue(&mut self) -> Result<(), RequestError> {
        let was_waiting = match &mut self.protocol {
            _ if self.was_invited => false,
            Protocol::Http1(channel, socket) => channel.send_continue(socket),
            Protocol::Http2(channel, _) => channel.send_continue().await?,
            Protocol::InMemory(_) => false,
        };
        self.was_invited = true;
        if was_waiting {
            self.flush().await?;
        }
        Ok(())
    }

    /// The next piece of the body, which may be empty. Safe to cancel.
    pub async fn read_body(&mut self) -> Result<Bytes, RequestError> {
        let stall_timeout = self.stall_timeout;
        let piece = within(
            || Instant::now() + stall_timeout,
            pin!(self.read_body_or_hang_up(true)),
        )
        .await;
        piece.ok_or(BadBody::Stalled(stall_timeout))?
    }

    /// Waits until the caller hangs up or, if `wanted`, for the next piece of its body. Safe to cancel.
    pub async fn read_body_or_hang_up(&mut self, wanted: bool) -> Result<Bytes, RequestError> {
        let began = wanted.then(Instant::now);
        let piece =
            on_channel!(&mut self.protocol, channel => channel.read_body_or_hang_up(wanted).await);
        self.is_broken |= piece.is_err();
        let piece = piece?;
        self.body_copy.extend(&piece, false);
        let waited = began.map_or(Duration::ZERO, |began| began.elapsed());
        self.lag = (self.lag + waited).saturating_sub(min_rate::time_for(piece.len() as u64));
        if self.lag > self.stall_timeout && !self.is_body_done() {
            return Err(BadBody::Trickled.into());
        }
        Ok(piece)
    }

    /// Queues the reply's head, which need not have a `Content-Length`.
    pub fn start_reply(&mut self, mut head: ResponseHeader) -> Result<(), RequestError> {
        head.insert_header(RequestId::HEADER, self.id.header_value())
            .map_err(left)?;
        if mock::is_on() {
            head.insert_header("X-Foregate-Mock", "true")
                .map_err(left)?;
        }
        // They are lists, so a backend's own limits stay beside these.
        for (name, value) in self.receipt.iter().filter_map(|it| it.headers()).flatten() {
            head.append_header(name, value).map_err(left)?;
        }
        if let Some(grant) = &self.cors {
            Cors::mark(&mut head, grant.as_ref()).map_err(left)?;
        }
        if self.copies_reply(head.status) {
            let headers = (head.headers.iter()).map(|(name, value)| (name.as_ref(), value));
            self.reply_copy = Some(Box::new(Part::reply(head.status, headers)));
        }
        if let Protocol::InMemory(channel) = &mut self.protocol {
            channel.reply = Some(head);
            return Ok(());
        }
        let headers =
            (head.case_header_iter()).map(|(name, value)| (name.as_slice(), value.as_bytes()));
        self.queue_head(Reply {
            reason: head.get_reason_phrase(),
            ..Reply::new(head.status, headers)
        })
    }

    /// As [`start_reply`](Self::start_reply), but without a copy of the head where possible.
    pub fn start_borrowed<'h>(
        &mut self,
        reply: Reply<'h, impl Iterator<Item = (&'h [u8], &'h [u8])>>,
    ) -> Result<(), RequestError> {
        if self.cors.is_some()
            || mock::is_on()
            || self.copies_reply(reply.status)
            || matches!(self.protocol, Protocol::InMemory(_))
        {
            return self.start_reply(reply.into_owned().map_err(left)?);
        }
        let Some(added) = self.receipt.as_ref().and_then(|it| it.headers()) else {
            return self.queue_head(reply);
        };
        // The cast shortens the borrow to that of the added headers.
        let own = (reply.headers).map(|header| header as (&[u8], &[u8]));
        let added = added
            .iter()
            .map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        self.queue_head(Reply {
            reason: reply.reason,
            length: reply.length,
            ..Reply::new(reply.status, own.chain(added))
        })
    }

    /// Queues a finished head on the connection.
    fn queue_head<'h>(
        &mut self,
        reply: Reply<'h, impl Iterator<Item = (&'h [u8], &'h [u8])>>,
    ) -> Result<(), RequestError> {
        let must_close = self.must_close();
        match &mut self.protocol {
            Protocol::Http1(channel, socket) => {
                channel.start_reply(socket, reply, &self.id, must_close);
                Ok(())
            }
            Protocol::Http2(channel, _) => channel.start_reply(reply, &self.id),
            Protocol::InMemory(_) => unreachable!("it keeps the whole head"),
        }
    }

    fn must_close(&self) -> bool {
        self.is_broken || self.shutdown.has_changed().unwrap_or(true)
    }

    /// Queues a piece of the reply's body.
    pub async fn write(&mut self, piece: Bytes) -> Result<(), RequestError> {
        if let Some(copy) = &mut self.reply_copy {
            copy.extend(&piece, false);
        }
        match &mut self.protocol {
            Protocol::Http1(channel, socket) => channel.write(socket, &piece),
            Protocol::Http2(channel, _) => channel.write(piece).await,
            Protocol::InMemory(channel) => channel.write(piece).await,
        }
    }

    /// Queues the reply's body, and sends it as it goes if it is large.
    pub async fn write_whole(&mut self, mut body: Bytes) -> Result<(), RequestError> {
        while body.len() > HIGH_WATER {
            self.write(body.split_to(HIGH_WATER)).await?;
            self.flush().await?;
            self.yield_budget.spend(HIGH_WATER).await;
        }
        let is_small = body.len() <= SMALL_REPLY;
        self.write(body).await?;
        if is_small { Ok(()) } else { self.flush().await }
    }

    /// Sends a whole reply. `head` is from [`reply_head`].
    pub async fn reply(
        &mut self,
        mut head: ResponseHeader,
        body: Bytes,
    ) -> Result<(), RequestError> {
        if head.status != StatusCode::NO_CONTENT {
            head.set_content_length(body.len()).map_err(left)?;
        }
        self.start_reply(head)?;
        self.write_whole(body).await
    }

    /// [Concludes](Self::conclude) a request that has been served, and whose handler is about to return.
    pub async fn finish(&mut self) -> Result<(), RequestError> {
        if let Protocol::Http1(channel, socket) = &self.protocol
            && channel.must_close()
        {
            socket.send_rest_with_close();
        }
        self.conclude(Ok(())).await
    }

    /// Sends the rest of the reply, or the problem that took its place. A reply that had begun is
    /// cut off with no end mark, so that it cannot pass for whole.
    pub async fn conclude(&mut self, served: Result<(), RequestError>) -> Result<(), RequestError> {
        let ended = match &served {
            Ok(()) => match &mut self.protocol {
                Protocol::Http1(channel, socket) => channel.end_reply(socket),
                Protocol::Http2(channel, _) => channel.end_reply().await,
                Protocol::InMemory(_) => Ok(()),
            },
            Err(RequestError::Problem(problem)) if self.status().is_none() => {
                Box::pin(self.refuse(problem)).await
            }
            Err(RequestError::Problem(_)) => {
                self.is_broken = true;
                Ok(())
            }
            Err(RequestError::CallerLeft | RequestError::CallerStalled) => {
                self.is_broken = true;
                return served;
            }
        };
        if let Protocol::Http1(_, socket) = self.protocol {
            socket.join_batch(Wake::Always).await;
        }
        let sent = ended.and(self.flush().await);
        self.is_broken |= sent.is_err();
        served.and(sent)
    }

    /// Skips the rest of a refused request's body if it has already arrived, which saves the connection.
    pub fn skip_arrived_body(&mut self) {
        let mut skipped = 0;
        while !self.is_broken && !self.is_body_done() && skipped < HIGH_WATER {
            match without_waiting(self.read_body_or_hang_up(true)) {
                Some(Ok(piece)) => skipped += piece.len() + 1,
                _ => break,
            }
        }
    }

    async fn refuse(&mut self, problem: &Problem) -> Result<(), RequestError> {
        self.skip_arrived_body();
        let mut head = reply_head(problem.status, Some(problem::CONTENT_TYPE));
        for (name, value) in &problem.headers {
            head.append_header(name, value).map_err(left)?;
        }
        self.reply(head, problem.to_json(self.id.as_str()).into())
            .await
    }

    /// Sends what is queued, for as long as the caller keeps up.
    pub async fn flush(&self) -> Result<(), RequestError> {
        loop {
            let before = self.write_queue.sent();
            match within(
                || Instant::now() + self.stall_timeout,
                pin!(self.write_queue.drain()),
            )
            .await
            {
                Some(sent) => return sent.map_err(left),
                None if min_rate::time_for(self.write_queue.sent() - before)
                    < self.stall_timeout =>
                {
                    return Err(RequestError::CallerStalled);
                }
                None => {}
            }
        }
    }
}

impl RequestSource for Downstream<'_> {
    fn head(&self) -> &RequestHeader {
        self.head()
    }

    fn client(&self) -> &Client {
        &self.client
    }

    fn id(&self) -> &RequestId {
        &self.id
    }

    fn soap_version(&self) -> Option<Version> {
        match &self.protocol {
            Protocol::InMemory(channel) => channel.soap_version,
            Protocol::Http1(..) | Protocol::Http2(..) => None,
        }
    }

    async fn hang_up(&mut self) -> RequestError {
        match self.read_body_or_hang_up(false).await {
            Err(error) => error,
            Ok(_) => pending().await,
        }
    }
}
