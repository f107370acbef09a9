//! Jobs and bodies as rows, and back.

use std::sync::Arc;

use rusqlite::types::Type;
use rusqlite::{Connection, Result, Row, params};
use serde::Deserialize;

use super::clock::Clock;
use super::connection::Cached;
use super::folder::Folder;
use crate::formats::digest::Digest;
use crate::jobs::{Access, Job, Status, Time};
use crate::storage::spool::{Body, BodyLocation, SpoolFile};

pub(super) const INPUT: &str = "input";
pub(super) const OUTPUT: &str = "output";
pub(super) const REPLY: &str = "reply";

/// The columns that [`job`] reads, which a query lists first.
macro_rules! job_columns {
    () => {
        "id, number, api, operation, status, created, started, finished, error, expires, caller, audience, scopes, request_id, since"
    };
}
pub(super) use job_columns;
/// The index of the first column after those.
pub(super) const AFTER_JOB: usize = 15;

pub(super) fn job(row: &Row, clock: Clock) -> Result<Job> {
    let instant = |column| {
        let reading = row.get::<_, Option<i64>>(column)?;
        Ok::<_, rusqlite::Error>(reading.and_then(|reading| clock.instant(reading)))
    };
    let time = |column| Ok::<_, rusqlite::Error>(row.get::<_, Option<i64>>(column)?.map(Time));
    let access = |audience| {
        Ok::<_, rusqlite::Error>(Access {
            audience,
            scopes: from_json(row.get_ref(12)?.as_bytes()?)?,
        })
    };
    Ok(Job {
        id: row.get(0)?,
        number: row.get(1)?,
        api: row.get(2)?,
        operation: row.get(3)?,
        status: status(row, 4)?,
        created: Time(row.get(5)?),
        started: time(6)?,
        finished: time(7)?,
        error: row
            .get_ref(8)?
            .as_bytes_or_null()?
            .map(from_json)
            .transpose()?,
        expires: instant(9)?,
        since: instant(14)?,
        caller: row.get(10)?,
        access: row.get::<_, Option<String>>(11)?.map(access).transpose()?,
        request_id: row.get(13)?,
    })
}

pub(super) fn status(row: &Row, column: usize) -> Result<Status> {
    Status::named(row.get_ref(column)?.as_str()?).ok_or_else(|| damaged("a job's status"))
}

pub(super) fn damaged(what: &str) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Blob, format!("{what} is damaged").into())
}

fn from_json<'j, T: Deserialize<'j>>(json: &'j [u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| damaged("a JSON column"))
}

pub(super) fn insert_body(
    db: &Connection,
    job: i64,
    kind: &str,
    head: &[u8],
    body: &Body,
) -> Result<()> {
    let (file, bytes) = (body.file_name(), body.in_memory().map(|bytes| &bytes[..]));
    let sql = "INSERT INTO bodies (job, kind, head, size, digest, file, bytes) VALUES (?, ?, ?, ?, ?, ?, ?)";
    db.change(
        sql,
        params![
            job,
            kind,
            head,
            body.size as i64,
            body.digest.0,
            file,
            bytes
        ],
    )
    .map(drop)
}

/// A job's head and body of one kind.
pub(super) fn body(
    db: &Connection,
    folder: &Folder,
    id: &str,
    kind: &str,
) -> Result<Option<(Vec<u8>, Body)>> {
    let sql = "SELECT head, size, digest, file, bytes FROM jobs JOIN bodies ON job = seq WHERE id = ? AND kind = ?";
    db.first(sql, [id, kind], |row| {
        let location = match row.get::<_, Option<String>>(3)? {
            Some(name) => BodyLocation::File(Arc::new(SpoolFile::kept(folder.bodies.join(name)))),
            None => BodyLocation::Memory(row.get::<_, Vec<u8>>(4)?.into()),
        };
        Ok((
            row.get(0)?,
            Body {
                size: row.get::<_, i64>(1)? as u64,
                digest: Digest(row.get(2)?),
                location,
            },
        ))
    })
}

/// Deletes a job's bodies, and returns the files to remove after the commit.
pub(super) fn delete_bodies(db: &Connection, job: i64, kinds: &[&str]) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for kind in kinds {
        files.extend(
            db.first(
                "DELETE FROM bodies WHERE job = ? AND kind = ? RETURNING file",
                params![job, kind],
                |row| row.get::<_, Option<String>>(0),
            )?
            .flatten(),
        );
    }
    Ok(files)
}
