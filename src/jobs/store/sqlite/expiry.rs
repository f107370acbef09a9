//! The statements that delete what has been kept for long enough.

use rusqlite::{Connection, Result};

use super::clock::Clock;
use super::life;
use super::rows::Cached;

/// How many jobs and keys expire in one transaction, which others are waiting behind.
const AT_ONCE: i64 = 500;

/// Gives the files to remove, and whether there may be more to sweep.
pub(super) fn sweep(db: &Connection, clock: Clock) -> Result<(Vec<String>, bool)> {
    clock.save(db)?;
    let now = clock.now();
    db.change("DELETE FROM news WHERE expires <= ?", [now])?;
    let sql = "DELETE FROM idempotency_keys
               WHERE name IN (SELECT name FROM idempotency_keys WHERE expires <= ? LIMIT ?)";
    let keys = db.change(sql, [now, AT_ONCE])?;
    let sql = "SELECT seq FROM jobs WHERE expires <= ? LIMIT ?";
    let jobs = db.all(sql, [now, AT_ONCE], |row| row.get(0))?;
    let has_more = keys.max(jobs.len()) as i64 == AT_ONCE;
    Ok((life::delete(db, &jobs)?, has_more))
}
