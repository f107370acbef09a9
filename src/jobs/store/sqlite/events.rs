//! The statements that hand out and reschedule notifications.

use std::time::Duration;

use rusqlite::{Connection, Result, Row, params};

use super::clock::Clock;
use super::connection::Cached;
use crate::jobs::store::{Event, Source};

/// Lists the operations that have events due. It reads only each one's first event, however many
/// are waiting behind it.
pub(super) fn sources(db: &Connection, clock: Clock) -> Result<Vec<Source>> {
    let sql = "WITH RECURSIVE firsts (event) AS (
                   SELECT (SELECT rowid FROM events ORDER BY api, operation, due LIMIT 1)
                   UNION ALL
                   SELECT coalesce(
                       (SELECT rowid FROM events WHERE api = e.api AND operation > e.operation ORDER BY operation, due LIMIT 1),
                       (SELECT rowid FROM events WHERE api > e.api ORDER BY api, operation, due LIMIT 1))
                   FROM firsts JOIN events e ON e.rowid = event)
               SELECT api, operation FROM firsts CROSS JOIN events ON events.rowid = event WHERE due <= ? ORDER BY due";
    db.all(sql, [clock.now()], |row| {
        Ok(Source {
            api: row.get(0)?,
            operation: row.get(1)?,
        })
    })
}

pub(super) fn take(
    db: &Connection,
    clock: Clock,
    source: &Source,
    limit: usize,
    retry_after: Duration,
) -> Result<Vec<Event>> {
    let sql = "UPDATE events SET due = ?, attempts = attempts + 1
               WHERE id IN (SELECT id FROM events WHERE api = ? AND operation = ? AND due <= ? ORDER BY due LIMIT ?)
               RETURNING id, payload, attempts";
    let event = |row: &Row| {
        Ok(Event {
            id: row.get(0)?,
            source: source.clone(),
            payload: row.get(1)?,
            attempts: row.get::<_, u32>(2)? as usize,
        })
    };
    let (due, Source { api, operation }) = (clock.after(retry_after), source);
    let values = params![due, api, operation, clock.now(), limit as i64];
    db.all(sql, values, event)
}

pub(super) fn reschedule(db: &Connection, id: &str, due: Option<i64>) -> Result<()> {
    match due {
        Some(due) => db.change("UPDATE events SET due = ? WHERE id = ?", params![due, id]),
        None => db.change("DELETE FROM events WHERE id = ?", [id]),
    }
    .map(drop)
}
