//! A call whose bodies may be larger than memory: each goes between the backend and a spool.

use std::io;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout_at};

use super::Attempts;
use super::login::ENOUGH_TO_JUDGE;
use crate::backend::{Exchange, Failure, FailureKind, Piece, Reply};
use crate::limits::{BodyError, Budget, Caller, Intake};
use crate::spool::{Body, Writer};
use crate::telemetry::log;

const RETRY_WRITE_AFTER: Duration = Duration::from_millis(500);

/// Where a reply's body goes, and how large it may be.
#[derive(Clone, Copy)]
pub enum Landing<'a> {
    /// Decompressed, to be read.
    Memory { limit: u64 },
    /// As it came, to be passed on.
    Spool { folder: &'a Path, limit: u64 },
}

pub enum Landed {
    Memory(Reply),
    /// The reply itself holds only the start of the body.
    Spool(Reply, Body),
}

/// Sends `body` on an exchange that `attempts` has opened, and takes the whole reply.
pub async fn transfer(
    mut attempts: Attempts<'_>,
    mut exchange: Exchange,
    body: &Body,
    landing: Landing<'_>,
) -> Result<Landed, Failure> {
    loop {
        let landed = timeout_at(attempts.deadline(), once(&mut exchange, body, landing)).await;
        let failure = match landed {
            Ok(Ok(landed)) => {
                exchange.release().await;
                let (Landed::Memory(reply) | Landed::Spool(reply, _)) = &landed;
                match attempts.hear(&reply.head, &reply.body) {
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
    landing: Landing<'_>,
) -> Result<Landed, Failure> {
    let unreadable = |exchange: &Exchange, error: io::Error| Failure {
        cause: Some(error.to_string()),
        ..exchange.failure(FailureKind::InputLost)
    };
    let refused = |exchange: &Exchange, error| exchange.failure(FailureKind::Body(error));
    let mut input = body
        .open()
        .await
        .map_err(|error| unreadable(exchange, error))?;
    // The backend's `concurrency` bounds how many of these there are, and no caller is waiting on a budget.
    let (budget, nobody) = (Budget::new(u64::MAX, u64::MAX), Caller::at([0; 4].into()));
    let mut lease = budget.lease(&nobody);
    let (mut intake, mut writer, mut start) = (None, None, Vec::new());
    while !exchange.is_done() {
        if exchange.wants_body() {
            let piece = input
                .next()
                .await
                .map_err(|error| unreadable(exchange, error))?;
            exchange.write(&piece, input.is_done())?;
        }
        match (exchange.next(true).await?, landing) {
            (Piece::Body(piece), Landing::Memory { limit }) => {
                let intake = match &mut intake {
                    Some(intake) => intake,
                    None => intake.insert(
                        Intake::new(&exchange.head().headers, limit)
                            .map_err(|error| refused(exchange, error))?,
                    ),
                };
                intake
                    .keep(&piece, &mut lease)
                    .map_err(|error| refused(exchange, error))?;
            }
            (Piece::Body(piece), Landing::Spool { folder, limit }) => {
                let writer = writer.get_or_insert_with(|| Writer::new(folder));
                writer.push(&piece);
                if !exchange.head().status.is_success() && start.len() < ENOUGH_TO_JUDGE {
                    start.extend_from_slice(&piece);
                }
                if writer.size() > limit {
                    return Err(refused(exchange, BodyError::TooLarge { limit }));
                }
                let mut waiting = Waiting::default();
                while let Err(error) = writer.spill().await {
                    waiting.for_room(&error).await;
                }
            }
            (Piece::Head | Piece::Sent, _) => {}
        }
    }
    if let Landing::Memory { .. } = landing {
        let body = intake
            .as_mut()
            .map(Intake::finish)
            .transpose()
            .map_err(|error| refused(exchange, error))?;
        return Ok(Landed::Memory(exchange.reply(body.unwrap_or_default())));
    }
    let reply = exchange.reply_as_it_came(start.into());
    let Some(mut writer) = writer else {
        return Ok(Landed::Spool(reply, Bytes::new().into()));
    };
    let mut waiting = Waiting::default();
    loop {
        match writer.finish().await {
            Ok(body) => return Ok(Landed::Spool(reply, body)),
            Err(error) => waiting.for_room(&error).await,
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
