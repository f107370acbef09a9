//! Pass-through: both bodies streamed at once, in constant memory.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::body::{BadBody, Upload};
use super::inbound::Inbound;
use super::refusal::Stop;
use crate::backend::{Exchange, Failure, FailureKind, Framing, Piece, Request};
use crate::call::{self, Attempts, Destination};
use crate::catalog::Api;
use crate::wire::HIGH_WATER;

pub(super) async fn run(
    inbound: &mut Inbound<'_>,
    mut upload: Upload,
    api: &Api,
    to: Destination<'_>,
    request: &Request,
) -> Result<(), Stop> {
    // A caller that leaves while it is queued gives up its place, and its call is never sent.
    let mut attempts = tokio::select! {
        biased;
        attempts = Attempts::begin(to, request) => attempts?,
        Err(stop) = inbound.read_body_or_hang_up(false) => return Err(stop),
    };
    loop {
        let mut exchange = attempts.open().await?;
        exchange
            .write(&request.body, request.framing == Framing::Whole)
            .await?;
        let clock = Clock::new(&attempts, inbound.patience);
        match pump(inbound, &mut upload, api, &mut exchange, clock).await? {
            Ok(()) => {
                attempts.finish(exchange).await;
                return Ok(());
            }
            Err(failure) => attempts.try_again_after(failure)?,
        }
    }
}

/// Moves bytes both ways until the whole reply is queued for the caller. Each side is read only
/// while the other's queue has room. The inner error is the backend's.
async fn pump(
    inbound: &mut Inbound<'_>,
    upload: &mut Upload,
    api: &Api,
    exchange: &mut Exchange,
    mut clock: Clock,
) -> Result<Result<(), Failure>, Stop> {
    let wire = inbound.wire;
    while !exchange.is_done() {
        let (queued, sent) = (wire.queued(), wire.sent());
        let waits = Waits {
            for_body: exchange.wants_body(),
            for_reader: queued >= HIGH_WATER,
        };
        // The backend is read before the caller is written to, so that whatever of the reply has
        // come leaves in one write.
        tokio::select! {
            biased;
            piece = exchange.next(!waits.for_reader) => match piece {
                Ok(Piece::Sent) => clock.progress(),
                Ok(Piece::Head) => {
                    inbound.start_reply(call::reply_head(&api.path, api.backend.endpoint.url(), exchange.head())).await?;
                    clock.reply_began();
                }
                Ok(Piece::Body(bytes)) => {
                    inbound.write(bytes).await?;
                    clock.progress();
                }
                Err(failure) => return Ok(Err(failure)),
            },
            drained = wire.drain(), if queued > 0 => {
                drained.map_err(|_| Stop::CallerLeft)?;
                clock.progress();
            }
            piece = inbound.read_body_or_hang_up(waits.for_body) => {
                let (piece, is_last) = (piece?, inbound.is_body_done());
                upload.check(&piece, is_last)?;
                exchange.write(&piece, is_last).await?;
                clock.progress();
            }
            () = sleep_until(clock.expiry(waits)) => match clock.blame(waits) {
                Late::Reader if wire.sent() > sent => clock.progress(),
                Late::Reader => return Err(Stop::CallerStalled),
                Late::Body(bad) => return Err(bad.into()),
                Late::Backend(kind) => return Ok(Err(exchange.failure(kind))),
            },
        }
    }
    Ok(Ok(()))
}

/// What the relay needs from the caller just now. If neither, it is waiting for the backend.
#[derive(Clone, Copy)]
struct Waits {
    for_body: bool,
    for_reader: bool,
}

/// Who took too long.
enum Late {
    Reader,
    Body(BadBody),
    Backend(FailureKind),
}

/// Until the reply's head there is one deadline. After it, only silence counts.
struct Clock {
    head_deadline: Option<Instant>,
    last_progress: Instant,
    backend_timeout: Duration,
    caller_patience: Duration,
}

impl Clock {
    fn new(attempts: &Attempts<'_>, caller_patience: Duration) -> Self {
        Self {
            head_deadline: Some(attempts.deadline()),
            last_progress: Instant::now(),
            backend_timeout: attempts.timeout(),
            caller_patience,
        }
    }

    fn progress(&mut self) {
        self.last_progress = Instant::now();
    }

    fn reply_began(&mut self) {
        self.head_deadline = None;
        self.progress();
    }

    fn expiry(&self, waits: Waits) -> Instant {
        let caller = self.last_progress + self.caller_patience;
        match (self.head_deadline, waits.for_body || waits.for_reader) {
            (Some(deadline), true) => deadline.min(caller),
            (Some(deadline), false) => deadline,
            (None, true) => caller,
            (None, false) => self.last_progress + self.backend_timeout,
        }
    }

    fn blame(&self, waits: Waits) -> Late {
        if waits.for_reader {
            Late::Reader
        } else if !waits.for_body {
            Late::Backend(FailureKind::TimedOut(self.backend_timeout))
        } else if self.head_deadline == Some(self.expiry(waits)) {
            Late::Body(BadBody::TooSlow(self.backend_timeout))
        } else {
            Late::Body(BadBody::Stalled(self.caller_patience))
        }
    }
}
