//! How long a connection to a backend may be idle and still be reused.
//!
//! A call that crosses the backend's own close has an unknown outcome and cannot be sent again. So
//! the limit starts low, and rises only as the backend states a timeout or is seen to keep
//! connections open.

use std::time::{Duration, Instant};

use super::ReplyHead;

/// The limit before anything is known.
const FIRST_LIMIT: Duration = Duration::from_millis(150);
/// A backend that restarts closes connections of any age, which must not end all reuse.
const LOWEST_LIMIT: Duration = Duration::from_millis(20);
const HIGHEST_LIMIT: Duration = Duration::from_secs(3);
/// How long a close lowers the limit, since it may have been a restart and no timeout.
const CLOSE_MEMORY: Duration = Duration::from_secs(60);

/// What has been observed of a backend's keep-alive timeout.
#[derive(Default)]
pub(super) struct KeepAlive {
    /// The longest idle time after which a connection was still open.
    longest_open: Duration,
    /// The shortest idle time after which one was found closed, and when that is forgotten.
    shortest_closed: Option<(Duration, Instant)>,
}

impl KeepAlive {
    /// The longest idle time after which a connection is still reused.
    pub fn max_idle(&self, stated_timeout: Option<Duration>, now: Instant) -> Duration {
        let limit = match stated_timeout {
            Some(timeout) => timeout * 3 / 4,
            None => safe_part(self.longest_open).max(FIRST_LIMIT),
        };
        let ceiling = self.recent_close(now).map_or(HIGHEST_LIMIT, safe_part);
        limit.min(ceiling.clamp(LOWEST_LIMIT, HIGHEST_LIMIT))
    }

    /// Whether a connection that stays open for longer would still raise the limit.
    pub fn is_learning(&self) -> bool {
        safe_part(self.longest_open) < HIGHEST_LIMIT
    }

    pub fn note_open(&mut self, idle: Duration) {
        self.longest_open = self.longest_open.max(idle);
    }

    pub fn note_closed(&mut self, idle: Duration, now: Instant) {
        self.longest_open = self.longest_open.min(idle);
        if self.recent_close(now).is_none_or(|known| idle <= known) {
            self.shortest_closed = Some((idle, now + CLOSE_MEMORY));
        }
    }

    fn recent_close(&self, now: Instant) -> Option<Duration> {
        let (idle, forgotten_at) = self.shortest_closed?;
        (now < forgotten_at).then_some(idle)
    }
}

/// Under half of an observed idle time, since a server may close late: gunicorn looks once a
/// second, so with a timeout of one second it can keep a connection for two.
fn safe_part(observed: Duration) -> Duration {
    observed * 2 / 5
}

/// The `timeout` of a `Keep-Alive` header.
pub(super) fn stated_timeout(head: &ReplyHead) -> Option<Duration> {
    let lines = head.values("keep-alive");
    let parameters =
        lines.flat_map(|line| str::from_utf8(line).unwrap_or_default().split([',', ';']));
    parameters
        .filter_map(|parameter| parameter.split_once('='))
        .filter(|(name, _)| name.trim().eq_ignore_ascii_case("timeout"))
        .filter_map(|(_, seconds)| seconds.trim().trim_matches('"').parse::<f32>().ok())
        .filter_map(|seconds| Duration::try_from_secs_f32(seconds.min(3600.0)).ok())
        .min()
}
