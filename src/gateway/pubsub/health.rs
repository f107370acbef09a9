//! Whether the other end is still there. It is judged now and then from counts of bytes, so that no
//! message has to read the clock.

use std::time::Duration;

use tokio::time::Instant;

pub(super) struct Health {
    /// How long it may take nothing, or leave a ping unanswered.
    pub stall_timeout: Duration,
    /// Whether it has sent anything, or could not be listened to, since the last check.
    pub is_excused: bool,
    sent: u64,
    blocked_since: Option<Instant>,
    pinged_at: Option<Instant>,
}

#[derive(PartialEq)]
pub(super) enum Liveness {
    Well,
    /// It is to be pinged.
    Quiet,
    /// It has stopped reading.
    Stalled,
    /// It has not answered a ping.
    Silent,
}

impl Health {
    pub fn new(stall_timeout: Duration) -> Self {
        Self {
            stall_timeout,
            is_excused: true,
            sent: 0,
            blocked_since: None,
            pinged_at: None,
        }
    }

    /// `queued` bytes wait for it, and it has been `sent` so many in all.
    pub fn check(&mut self, queued: usize, sent: u64) -> Liveness {
        let has_taken_some = std::mem::replace(&mut self.sent, sent) != sent;
        if queued == 0 || has_taken_some {
            self.blocked_since = None;
        }
        // A ping would wait behind what is queued.
        if std::mem::take(&mut self.is_excused) || queued > 0 {
            self.pinged_at = None;
            let blocked = (queued > 0).then(|| {
                self.blocked_since
                    .get_or_insert_with(Instant::now)
                    .elapsed()
            });
            return if blocked >= Some(self.stall_timeout) {
                Liveness::Stalled
            } else {
                Liveness::Well
            };
        }
        match self.pinged_at.map(|at| at.elapsed() >= self.stall_timeout) {
            Some(true) => Liveness::Silent,
            Some(false) => Liveness::Quiet,
            None => {
                self.pinged_at = Some(Instant::now());
                Liveness::Quiet
            }
        }
    }
}
