//! The statements that list and count jobs.

use rusqlite::{Connection, Result, Row, params};

use super::clock::Clock;
use super::connection::Cached;
use super::rows::{self, job_columns};
use super::usage;
use crate::jobs::store::record::to_json;
use crate::jobs::store::{Filter, Group, StoreStats};
use crate::jobs::{Job, Time};

macro_rules! jobs_where {
    ($rest:literal) => {
        concat!(
            "SELECT ",
            job_columns!(),
            " FROM jobs
             WHERE coalesce(status = ?1, 1) AND coalesce(api = ?2, 1) AND coalesce(expires > ?3, 1) ",
            $rest,
            " LIMIT ?4"
        )
    };
}

pub(super) fn list(db: &Connection, clock: Clock, filter: &Filter) -> Result<Vec<Job>> {
    let status = filter.status.map(|status| status.name());
    let (now, limit) = (clock.now(), filter.limit.try_into().unwrap_or(i64::MAX));
    let Some(owner) = &filter.owner else {
        let sql = jobs_where!("ORDER BY seq DESC");
        return db.all(sql, params![status, filter.api, now, limit], |row| {
            rows::job(row, clock)
        });
    };
    let sql = jobs_where!(
        "AND caller = ?5 AND number < ?6
         AND audience IS NOT NULL AND audience IN (SELECT value FROM json_each(?7))
         AND NOT EXISTS (SELECT 1 FROM json_each(scopes)
                         WHERE value NOT IN (SELECT value FROM json_each(?8)))
         ORDER BY number DESC"
    );
    let values = params![
        status,
        filter.api,
        now,
        limit,
        owner.caller,
        filter.before.unwrap_or(i64::MAX),
        to_json(&owner.audiences),
        to_json(&owner.scopes)
    ];
    db.all(sql, values, |row| rows::job(row, clock))
}

pub(super) fn stats(db: &Connection) -> Result<StoreStats> {
    let sql = "SELECT api, operation, status, count(*), min(created) FROM (
                   SELECT api, operation, status, created FROM jobs WHERE finished IS NULL
                   UNION ALL
                   SELECT api, operation, status, created FROM jobs WHERE status = 'unknown'
               ) GROUP BY api, operation, status";
    let group = |row: &Row| {
        Ok(Group {
            api: row.get(0)?,
            operation: row.get(1)?,
            status: rows::status(row, 2)?,
            count: row.get::<_, i64>(3)? as u64,
            oldest: Time(row.get(4)?),
        })
    };
    let events: Option<i64> = db.first("SELECT count(*) FROM events", [], |row| row.get(0))?;
    Ok(StoreStats {
        groups: db.all(sql, [], group)?,
        bytes: usage::total(db)?,
        events: events.unwrap_or(0) as u64,
    })
}
