//! The store's own clock, which times everything that expires or falls due.
//!
//! It advances with the monotonic clock, so a wall clock that jumps does not move it. Between two
//! processes it advances by the system's uptime. Across a reboot nothing but the wall clock knows
//! how long the gateway was down, so that time does not count.

use std::time::{Duration, Instant};

use rusqlite::{Connection, Result, params};

use super::connection::Cached;
use crate::jobs::Time;
use crate::jobs::store::{instant_in, millis};

/// A reboot sets the clock back by this much at most, which only keeps things longer.
const SAVE_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(super) struct Clock {
    opened: Instant,
    /// The reading at `opened`, in milliseconds.
    start: i64,
}

impl Clock {
    /// Resumes from the last saved reading.
    pub fn resume(db: &Connection) -> Result<Self> {
        let (time, wall, saved_boot, saved_uptime): (i64, i64, Option<String>, i64) = db
            .query_row("SELECT time, wall, boot, uptime FROM clock", [], |row| {
                row.try_into()
            })?;
        let by_uptime = boot()
            .filter(|(id, _)| saved_boot.as_ref() == Some(id))
            .map_or(0, |(_, uptime)| (uptime - saved_uptime).max(0));
        // A container may report another uptime than its host, so the wall clock is an upper bound.
        let passed = match Time::now().0 - wall {
            by_wall @ 0.. => by_uptime.min(by_wall),
            _ => by_uptime,
        };
        Ok(Self {
            opened: Instant::now(),
            start: time + passed,
        })
    }

    pub fn now(self) -> i64 {
        self.after(Duration::ZERO)
    }

    pub fn after(self, duration: Duration) -> i64 {
        let since_opened = self.opened.elapsed().saturating_add(duration);
        self.start.saturating_add(millis(since_opened))
    }

    pub fn instant(self, reading: i64) -> Option<Instant> {
        instant_in(self.opened, reading.saturating_sub(self.start))
    }

    /// Saves a reading for the next process, if the last one is old or from another boot.
    pub fn save(self, db: &Connection) -> Result<()> {
        let (id, uptime) = boot().unzip();
        let sql = "UPDATE clock SET time = ?1, wall = ?2, boot = ?3, uptime = ?4
                   WHERE time <= ?1 - ?5 OR boot IS NOT ?3";
        let (wall, uptime) = (Time::now().0, uptime.unwrap_or(0));
        db.change(
            sql,
            params![self.now(), wall, id, uptime, millis(SAVE_EVERY)],
        )
        .map(drop)
    }
}

/// The boot id and the uptime in milliseconds, on systems that report them.
fn boot() -> Option<(String, i64)> {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let uptime = std::fs::read_to_string("/proc/uptime").ok()?;
    let seconds: f64 = uptime.split(' ').next()?.parse().ok()?;
    Some((id.trim().to_owned(), (seconds * 1000.0) as i64))
}
