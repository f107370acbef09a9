//! Liveness checks for one end of a stream. They run periodically on byte counts, so that no
//! message has to read the clock.

use std::time::Duration;

use tokio::time::Instant;

pub(super) struct Health {
    /// How long the peer may read nothing, or leave a ping unanswered.
    pub stall_timeout: Duration,
    /// Whether the peer has sent anything, or was not being read, since the last check.
    pub is_active: bool,
    sent: u64,
    blocked_since: Option<Instant>,
    pinged_at: Option<Instant>,
}

#[derive(PartialEq)]
pub(super) enum Liveness {
    Healthy,
    /// It has been idle, and should be pinged.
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
            is_active: true,
            sent: 0,
            blocked_since: None,
            pinged_at: None,
        }
    }

    /// Judges the peer from the bytes `queued` for it, and the total `sent` to it.
    pub fn check(&mut self, queued: usize, sent: u64) -> Liveness {
        let has_read_some = std::mem::replace(&mut self.sent, sent) != sent;
        if queued == 0 || has_read_some {
            self.blocked_since = None;
        }
        // A ping would wait behind what is queued.
        if std::mem::take(&mut self.is_active) || queued > 0 {
            self.pinged_at = None;
            let blocked = (queued > 0).then(|| {
                self.blocked_since
                    .get_or_insert_with(Instant::now)
                    .elapsed()
            });
            return if blocked >= Some(self.stall_timeout) {
                Liveness::Stalled
            } else {
                Liveness::Healthy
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
