//! Streams a pass-through's request and reply at once, in constant memory.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use pingora::http::ResponseHeader;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::gateway::request::Admitted;
use crate::gateway::request::body::Upload;
use crate::gateway::transport::{BadBody, Downstream, Reply, left, reply_head};
use crate::limits::{HIGH_WATER, min_rate};
use crate::net::http_client::{Exchange, Failure, FailureKind, Framing, Piece, Request};
use crate::storage::spool::BodyCopy;
use crate::upstream::login::REFUSAL_PEEK_BYTES;
use crate::upstream::{self, Attempt, Attempts, RequestError, Variables};

/// The request's body, which outlasts one attempt.
struct Source {
    upload: Upload,
    /// A copy of the body so far, if a retry after a new login may need it.
    copy: Option<Box<BodyCopy>>,
}

/// Builds the head of the caller's reply from the backend's.
struct Head<'c, 'a> {
    call: &'c mut Admitted<'a>,
    /// The variables of the `response` mapping, if there is one. It changes only headers.
    variables: Option<&'c Variables>,
}

impl Head<'_, '_> {
    async fn start(
        &mut self,
        downstream: &mut Downstream<'_>,
        exchange: &Exchange,
    ) -> Result<(), RequestError> {
        if let Some(head) = exchange.plain_head().filter(|_| self.variables.is_none())
            && let Some(headers) = upstream::reply_headers(head)
        {
            return downstream.start_borrowed(Reply {
                reason: Some(head.reason()),
                length: head.length,
                ..Reply::new(head.status, headers)
            });
        }
        let head = Box::pin(self.of(downstream, exchange)).await?;
        downstream.start_reply(head)
    }

    async fn of(
        &mut self,
        downstream: &mut Downstream<'_>,
        exchange: &Exchange,
    ) -> Result<ResponseHeader, RequestError> {
        let api_path = &self.call.operation.matched.api.path;
        let head = upstream::reply_head(api_path, exchange.endpoint().url(), exchange.head());
        let Some(variables) = self.variables else {
            return Ok(head);
        };
        let parts = (head.status, head.headers.clone(), Bytes::new());
        let plain = Ok(upstream::BufferedResponse::from(parts));
        let mut steps = self.call.steps(downstream);
        let answer = steps.reshape(variables, plain, |reshaping, plain| reshaping.apply(plain));
        let answer = answer.await??;
        let mut mapped = reply_head(head.status, None);
        answer
            .headers
            .iter()
            .try_for_each(|(name, value)| mapped.append_header(name, value).map(drop))
            .map_err(left)?;
        Ok(mapped)
    }
}

/// Relays a call. If the backend switches protocols, returns the exchange and the unsent head for the caller.
pub async fn run(
    downstream: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    variables: Option<&Variables>,
    mut attempts: Attempts<'_>,
    request: &Request,
) -> Result<Option<Box<(Exchange, ResponseHeader)>>, RequestError> {
    let source = Source {
        upload: std::mem::take(&mut call.upload),
        copy: attempts.wants_copy().then(Box::default),
    };
    let mut relay = Relay {
        downstream,
        request,
        source,
        head: Head { call, variables },
        is_retry: false,
    };
    let (relayed, mut exchange) = attempts.run(&mut relay).await?;
    if let Err(error) = relayed {
        // The backend goes on working, so the call keeps its permit. Otherwise hanging up would evade the cap.
        let _ = Box::pin(timeout_at(attempts.deadline(), exchange.drain())).await;
        return Err(error);
    }
    if exchange.status() == Some(StatusCode::SWITCHING_PROTOCOLS) {
        let head = Box::pin(relay.head.of(relay.downstream, &exchange)).await?;
        return Ok(Some(Box::new((exchange, head))));
    }
    exchange.release();
    Ok(None)
}

/// A streamed call.
struct Relay<'c, 'a, 'd> {
    downstream: &'c mut Downstream<'d>,
    request: &'c Request,
    source: Source,
    head: Head<'c, 'a>,
    is_retry: bool,
}

impl Attempt for Relay<'_, '_, '_> {
    /// An error on the caller's side is a result, since only the backend's failures may be retried.
    type Output = Result<(), RequestError>;

    const IS_RELAYED: bool = true;

    async fn make(
        &mut self,
        attempts: &mut Attempts<'_>,
        exchange: &mut Exchange,
    ) -> Result<Self::Output, Failure> {
        if let Some(copy) = self.source.copy.as_mut().filter(|_| self.is_retry) {
            Box::pin(copy.rewind())
                .await
                .map_err(|error| lost(exchange, error))?;
        }
        self.is_retry = true;
        exchange.write(&self.request.body, self.request.framing == Framing::Whole)?;
        match pump(
            self.downstream,
            &mut self.source,
            &mut self.head,
            exchange,
            attempts,
        )
        .await
        {
            Ok(relayed) => relayed.map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }
}

/// Moves bytes both ways until the whole reply is queued for the caller. Each side is read only
/// while the other's queue has room. The inner error is the backend's.
async fn pump(
    downstream: &mut Downstream<'_>,
    source: &mut Source,
    head: &mut Head<'_, '_>,
    exchange: &mut Exchange,
    attempts: &mut Attempts<'_>,
) -> Result<Result<(), Failure>, RequestError> {
    let (write_queue, mut clock) = (
        downstream.write_queue,
        Clock::new(attempts, downstream.stall_timeout),
    );
    // The start of a reply, held back until it is known not to refuse the gateway's login.
    let mut held: Option<Vec<u8>> = None;
    loop {
        let is_enough = |start: &mut Vec<u8>| {
            exchange.is_done()
                || start.len() >= REFUSAL_PEEK_BYTES
                || !(exchange.status()).is_some_and(|status| attempts.reads_body_of(status))
        };
        if let Some(start) = held.take_if(is_enough) {
            if let Err(refusal) = attempts.observe_relayed(exchange, &start) {
                return Ok(Err(refusal));
            }
            head.start(downstream, exchange).await?;
            clock.reply_began();
            if !start.is_empty() {
                downstream.write(start.into()).await?;
            }
        }
        if exchange.is_done() {
            return Ok(Ok(()));
        }
        if let Some(copy) = source
            .copy
            .as_mut()
            .filter(|copy| copy.has_unsent() && exchange.wants_body())
        {
            let piece = Box::pin(copy.next())
                .await
                .map_err(|error| lost(exchange, error))?;
            exchange.write(&piece, copy.has_ended())?;
            continue;
        }
        let (queued, sent) = (write_queue.queued(), write_queue.sent());
        let waits = Waits {
            for_body: exchange.wants_body(),
            for_reader: queued >= HIGH_WATER,
        };
        // The backend is read before the caller is written to, so that whatever of the reply has
        // come leaves in one write.
        tokio::select! {
            biased;
            piece = exchange.next(!waits.for_reader) => match (piece, &mut held) {
                (Ok(Piece::Sent), _) => clock.note_progress(),
                (Ok(Piece::Head), _) if exchange.status() == Some(StatusCode::SWITCHING_PROTOCOLS) => {
                    return Ok(attempts.observe_relayed(exchange, &[]));
                }
                (Ok(Piece::Head), _) => {
                    attempts.tap_error(exchange);
                    held = Some(Vec::new());
                }
                (Ok(Piece::Body(bytes)), Some(start)) => start.extend_from_slice(&bytes),
                (Ok(Piece::Body(bytes)), None) => {
                    downstream.yield_budget.spend(bytes.len()).await;
                    downstream.write(bytes).await?;
                    clock.note_progress();
                }
                (Err(failure), _) => return Ok(Err(failure)),
            },
            drained = write_queue.drain(), if queued > 0 => {
                drained.map_err(|_| RequestError::CallerLeft)?;
                clock.note_progress();
            }
            piece = downstream.read_body_or_hang_up(waits.for_body) => {
                let piece = piece?;
                // A body that keeps coming would never let the timer below be polled.
                clock.check_upload()?;
                downstream.yield_budget.spend(piece.len()).await;
                source.send(piece, downstream.is_body_done(), exchange).await?;
                clock.note_progress();
            }
            () = async { sleep_until(clock.expiry(waits)).await } => match clock.blame(waits) {
                Late::Reader if min_rate::time_for(write_queue.sent() - sent) >= downstream.stall_timeout => {
                    clock.note_progress();
                }
                Late::Reader => return Err(RequestError::CallerStalled),
                Late::Body(bad) => return Err(bad.into()),
                Late::Backend(kind) => return Ok(Err(exchange.failure(kind))),
            },
        }
    }
}

impl Source {
    async fn send(
        &mut self,
        piece: Bytes,
        is_last: bool,
        exchange: &mut Exchange,
    ) -> Result<(), RequestError> {
        self.upload.check(&piece, is_last)?;
        if let Some(copy) = &mut self.copy {
            Box::pin(copy.push(&piece, is_last))
                .await
                .map_err(|error| lost(exchange, error))?;
        }
        Ok(exchange.write(&piece, is_last)?)
    }
}

fn lost(exchange: &Exchange, error: std::io::Error) -> Failure {
    exchange.failure(FailureKind::InputLost).because(error)
}

/// What the relay is waiting for from the caller. If neither, it is waiting for the backend.
#[derive(Clone, Copy)]
struct Waits {
    for_body: bool,
    for_reader: bool,
}

/// The side that has timed out.
enum Late {
    Reader,
    Body(BadBody),
    Backend(FailureKind),
}

/// The relay's timeouts. Until the reply's head there is one deadline, and after it only an idle timeout.
struct Clock {
    head_deadline: Option<Instant>,
    /// When bytes last moved. The clock is read only once there is a wait.
    last_progress: Option<Instant>,
    backend_timeout: Duration,
    caller_stall_timeout: Duration,
}

impl Clock {
    fn new(attempts: &Attempts<'_>, caller_stall_timeout: Duration) -> Self {
        Self {
            head_deadline: Some(attempts.deadline()),
            last_progress: None,
            backend_timeout: attempts.timeout(),
            caller_stall_timeout,
        }
    }

    fn note_progress(&mut self) {
        self.last_progress = None;
    }

    fn reply_began(&mut self) {
        self.head_deadline = None;
        self.note_progress();
    }

    fn expiry(&mut self, waits: Waits) -> Instant {
        let last_progress = *self.last_progress.get_or_insert_with(Instant::now);
        let caller = last_progress + self.caller_stall_timeout;
        match (self.head_deadline, waits.for_body || waits.for_reader) {
            (Some(deadline), true) => deadline.min(caller),
            (Some(deadline), false) => deadline,
            (None, true) => caller,
            (None, false) => last_progress + self.backend_timeout,
        }
    }

    fn check_upload(&self) -> Result<(), BadBody> {
        match self.head_deadline {
            Some(deadline) if Instant::now() >= deadline => {
                Err(BadBody::TooSlow(self.backend_timeout))
            }
            _ => Ok(()),
        }
    }

    fn blame(&mut self, waits: Waits) -> Late {
        if waits.for_reader {
            Late::Reader
        } else if !waits.for_body {
            Late::Backend(FailureKind::TimedOut(self.backend_timeout))
        } else if Some(self.expiry(waits)) == self.head_deadline {
            Late::Body(BadBody::TooSlow(self.backend_timeout))
        } else {
            Late::Body(BadBody::Stalled(self.caller_stall_timeout))
        }
    }
}
