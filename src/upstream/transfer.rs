//! Sends a call whose bodies may be larger than memory. Each goes between the backend and a spool.

use std::io;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout_at};

use super::login::REFUSAL_PEEK_BYTES;
use super::{Attempt, Attempts};
use crate::limits::{BodyDecoder, BodyError, YieldBudget};
use crate::net::http_client::{Exchange, Failure, FailureKind, Piece, Reply};
use crate::problem::Outcome;
use crate::storage::spool::{Body, PIECE, Writer};
use crate::telemetry::log;

const RETRY_WRITE_AFTER: Duration = Duration::from_millis(500);

/// Where a reply's body goes, and how large it may be.
#[derive(Clone, Copy)]
pub struct BodySink<'a> {
    pub folder: &'a Path,
    pub limit: u64,
    /// Whether the body is decompressed, to be parsed. Otherwise it is stored as it arrives.
    pub is_read: bool,
}

/// A reply whose body may be on disk.
#[derive(Clone)]
pub struct ReceivedBody {
    /// The reply, with all of a small body or the start of a large one.
    pub reply: Reply,
    pub body: Body,
}

/// Sends `body`, and takes the whole reply.
pub async fn transfer(
    attempts: &mut Attempts<'_>,
    body: &Body,
    sink: BodySink<'_>,
) -> Result<ReceivedBody, Failure> {
    let (received, exchange) = attempts.run(&mut Spooled { body, sink }).await?;
    exchange.release();
    Ok(received)
}

struct Spooled<'a> {
    body: &'a Body,
    sink: BodySink<'a>,
}

impl Attempt for Spooled<'_> {
    type Output = ReceivedBody;

    async fn make(
        &mut self,
        attempts: &mut Attempts<'_>,
        exchange: &mut Exchange,
    ) -> Result<ReceivedBody, Failure> {
        let received = timeout_at(attempts.deadline(), once(exchange, self.body, self.sink)).await;
        let received = received.map_err(|_| exchange.failure(attempts.timed_out()))??;
        if attempts.opens_reply() {
            return Box::pin(open(attempts, exchange, received, self.sink)).await;
        }
        attempts.observe_response(&received.reply.head, &received.reply.body)?;
        Ok(received)
    }
}

/// Decrypts and verifies a reply, and spools the result in its place.
async fn open(
    attempts: &mut Attempts<'_>,
    exchange: &mut Exchange,
    ReceivedBody { reply, body }: ReceivedBody,
    sink: BodySink<'_>,
) -> Result<ReceivedBody, Failure> {
    let reply = attempts.open_reply(exchange, reply, Some(body)).await?;
    // The limit has been applied to the reply as it came.
    let mut output = Output::new(BodySink {
        limit: u64::MAX,
        ..sink
    });
    for piece in reply.body.chunks(PIECE) {
        output.write(piece).await.expect("it has no limit");
    }
    let (start, body) = output.finish().await;
    Ok(ReceivedBody {
        reply: Reply {
            body: start,
            ..reply
        },
        body,
    })
}

async fn once(
    exchange: &mut Exchange,
    body: &Body,
    sink: BodySink<'_>,
) -> Result<ReceivedBody, Failure> {
    let unreadable = |exchange: &Exchange, error: io::Error| Failure {
        cause: Some(error.to_string()),
        ..exchange.failure(FailureKind::InputLost)
    };
    let refused = |error| Failure::new(FailureKind::Body(error), Outcome::Answered);
    let mut input = body
        .open()
        .await
        .map_err(|error| unreadable(exchange, error))?;
    let (mut decoder, mut output) = (None, Output::new(sink));
    while !exchange.is_done() {
        if exchange.wants_body() {
            let piece = input
                .next()
                .await
                .map_err(|error| unreadable(exchange, error))?;
            exchange.write(&piece, input.is_done())?;
        }
        match (exchange.next(true).await?, &mut decoder) {
            (Piece::Head, _) if sink.is_read && !exchange.is_done() => {
                let headers = &exchange.head().headers;
                decoder = Some(BodyDecoder::new(headers, sink.limit).map_err(refused)?);
            }
            (Piece::Body(piece), None) => output.write(&piece).await.map_err(refused)?,
            (Piece::Body(piece), Some(decoder)) => {
                for part in decoder.parts(&piece) {
                    let decoded = std::mem::take(decoder.decode(part).map_err(refused)?);
                    let masked = exchange.mask_decoded(decoded.into(), false);
                    output.write(&masked).await.map_err(refused)?;
                }
            }
            (Piece::Head | Piece::Sent, _) => {}
        }
    }
    if let Some(decoder) = &mut decoder {
        let rest = exchange.mask_decoded(decoder.finish().map_err(refused)?, true);
        output.write(&rest).await.map_err(refused)?;
    }
    let (start, body) = output.finish().await;
    let reply = match sink.is_read {
        true => exchange.decoded_reply(start),
        false => exchange.raw_reply(start),
    };
    Ok(ReceivedBody { reply, body })
}

/// A reply's body on its way to a spool.
struct Output {
    writer: Writer,
    limit: u64,
    /// The start of the body, by which a login can tell a refusal.
    start: Vec<u8>,
}

impl Output {
    fn new(sink: BodySink<'_>) -> Self {
        Self {
            writer: Writer::new(sink.folder),
            limit: sink.limit,
            start: Vec::new(),
        }
    }

    async fn write(&mut self, piece: &[u8]) -> Result<(), BodyError> {
        YieldBudget::of("jobs").spend(piece.len()).await;
        self.writer.push(piece);
        if self.writer.size() > self.limit {
            return Err(BodyError::TooLarge { limit: self.limit });
        }
        let wanted = REFUSAL_PEEK_BYTES - self.start.len();
        self.start
            .extend_from_slice(&piece[..piece.len().min(wanted)]);
        let mut waiting = Waiting::default();
        while let Err(error) = self.writer.spill().await {
            waiting.for_space(&error).await;
        }
        Ok(())
    }

    /// Finishes the spool. Returns the body's start, or all of a small one, and the body itself.
    async fn finish(mut self) -> (Bytes, Body) {
        let mut waiting = Waiting::default();
        loop {
            match self.writer.finish().await {
                Ok(body) => return (body.in_memory().cloned().unwrap_or(self.start.into()), body),
                Err(error) => waiting.for_space(&error).await,
            }
        }
    }
}

/// Waits for disk space. The backend has done its work, so its reply is held up for as long as the deadline allows.
#[derive(Default)]
struct Waiting {
    has_logged: bool,
}

impl Waiting {
    async fn for_space(&mut self, error: &io::Error) {
        if !std::mem::replace(&mut self.has_logged, true) {
            log::event(
                "store_failed",
                &format!("a job's output cannot be written, and is waiting: {error}"),
            );
        }
        sleep(RETRY_WRITE_AFTER).await;
    }
}
