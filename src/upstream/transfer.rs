//! A call whose bodies may be larger than memory: each goes between the backend and a spool.

use std::io;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout_at};

use super::Attempts;
use super::login::ENOUGH_TO_JUDGE;
use crate::limits::{BodyDecoder, BodyError, YieldBudget};
use crate::net::http_client::{Exchange, Failure, FailureKind, Piece, Reply};
use crate::problem::Outcome;
use crate::storage::spool::{Body, Writer};
use crate::telemetry::log;

const RETRY_WRITE_AFTER: Duration = Duration::from_millis(500);

/// Where a reply's body goes, and how large it may be.
#[derive(Clone, Copy)]
pub struct BodySink<'a> {
    pub folder: &'a Path,
    pub limit: u64,
    /// Whether it is decompressed, to be read. Else it is kept as it came, to be passed on.
    pub is_read: bool,
}

/// A reply whose body may be on disk.
#[derive(Clone)]
pub struct ReceivedBody {
    /// It holds all of a small body, and the start of a large one.
    pub reply: Reply,
    pub body: Body,
}

/// Sends `body` on an exchange that `attempts` has opened, and takes the whole reply.
pub async fn transfer(
    attempts: &mut Attempts<'_>,
    mut exchange: Exchange,
    body: &Body,
    landing: BodySink<'_>,
) -> Result<ReceivedBody, Failure> {
    loop {
        let landed = timeout_at(attempts.deadline(), once(&mut exchange, body, landing)).await;
        let failure = match landed {
            Ok(Ok(landed)) => {
                exchange.release().await;
                match attempts.observe_response(&landed.reply.head, &landed.reply.body) {
                    Ok(()) => return Ok(landed),
                    Err(refusal) => refusal,
                }
            }
            Ok(Err(failure)) => failure,
            Err(_) => exchange.failure(attempts.timed_out()),
        };
        attempts.try_again_after(failure)?;
        exchange = attempts.open().await?;
    }
}

async fn once(
    exchange: &mut Exchange,
    body: &Body,
    landing: BodySink<'_>,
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
    let (mut intake, mut output) = (None, Output::new(landing));
    while !exchange.is_done() {
        if exchange.wants_body() {
            let piece = input
                .next()
                .await
                .map_err(|error| unreadable(exchange, error))?;
            exchange.write(&piece, input.is_done())?;
        }
        match (exchange.next(true).await?, &mut intake) {
            (Piece::Head, _) if landing.is_read && !exchange.is_done() => {
                let headers = &exchange.head().headers;
                intake = Some(BodyDecoder::new(headers, landing.limit).map_err(refused)?);
            }
            (Piece::Body(piece), None) => output.write(&piece).await.map_err(refused)?,
            (Piece::Body(piece), Some(intake)) => {
                for part in intake.parts(&piece) {
                    let decoded = std::mem::take(intake.decode(part).map_err(refused)?);
                    let masked = exchange.mask_decoded(decoded.into(), false);
                    output.write(&masked).await.map_err(refused)?;
                }
            }
            (Piece::Head | Piece::Sent, _) => {}
        }
    }
    if let Some(intake) = &mut intake {
        let rest = exchange.mask_decoded(intake.finish().map_err(refused)?, true);
        output.write(&rest).await.map_err(refused)?;
    }
    let (start, body) = output.finish().await;
    let reply = match landing.is_read {
        true => exchange.decoded_reply(start),
        false => exchange.reply_as_it_came(start),
    };
    Ok(ReceivedBody { reply, body })
}

/// A reply's body on its way to a spool.
struct Output {
    writer: Writer,
    limit: u64,
    /// Enough for a login to judge the reply by.
    start: Vec<u8>,
}

impl Output {
    fn new(landing: BodySink<'_>) -> Self {
        Self {
            writer: Writer::new(landing.folder),
            limit: landing.limit,
            start: Vec::new(),
        }
    }

    async fn write(&mut self, piece: &[u8]) -> Result<(), BodyError> {
        YieldBudget::of("jobs").spend(piece.len()).await;
        self.writer.push(piece);
        if self.writer.size() > self.limit {
            return Err(BodyError::TooLarge { limit: self.limit });
        }
        let wanted = ENOUGH_TO_JUDGE - self.start.len();
        self.start
            .extend_from_slice(&piece[..piece.len().min(wanted)]);
        let mut waiting = Waiting::default();
        while let Err(error) = self.writer.spill().await {
            waiting.for_room(&error).await;
        }
        Ok(())
    }

    /// The start of the body or all of a small one, and the body.
    async fn finish(mut self) -> (Bytes, Body) {
        let mut waiting = Waiting::default();
        loop {
            match self.writer.finish().await {
                Ok(body) => return (body.in_memory().cloned().unwrap_or(self.start.into()), body),
                Err(error) => waiting.for_room(&error).await,
            }
        }
    }
}

/// The backend has done its work, so a full disk holds its reply up for as long as the deadline allows.
#[derive(Default)]
struct Waiting {
    has_said_so: bool,
}

impl Waiting {
    async fn for_room(&mut self, error: &io::Error) {
        if !std::mem::replace(&mut self.has_said_so, true) {
            log::event(
                "store_failed",
                &format!("a job's output cannot be written, and is waiting: {error}"),
            );
        }
        sleep(RETRY_WRITE_AFTER).await;
    }
}
