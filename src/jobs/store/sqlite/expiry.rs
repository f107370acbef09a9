//! The statements that delete expired jobs, keys and change records.

use rusqlite::{Connection, Result};

use super::clock::Clock;
use super::connection::Cached;
use super::lifecycle;

/// How many jobs and keys are deleted in one transaction, since other writes wait behind it.
const BATCH: i64 = 500;

/// Deletes one batch. Returns the files to remove, and whether more may be left.
pub(super) fn sweep(db: &Connection, clock: Clock) -> Result<(Vec<String>, bool)> {
    clock.save(db)?;
    let now = clock.now();
    db.change("DELETE FROM news WHERE expires <= ?", [now])?;
    let sql = "DELETE FROM idempotency_keys
               WHERE name IN (SELECT name FROM idempotency_keys WHERE expires <= ? LIMIT ?)";
    let keys = db.change(sql, [now, BATCH])?;
    let sql = "SELECT seq FROM jobs WHERE expires <= ? LIMIT ?";
    let jobs = db.all(sql, [now, BATCH], |row| row.get(0))?;
    let has_more = keys.max(jobs.len()) as i64 == BATCH;
    Ok((lifecycle::delete(db, &jobs)?, has_more))
}
