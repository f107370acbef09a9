//! The statements that take a job through its life.

use rusqlite::{Connection, Result, params};

use super::rows::{self, AFTER_JOB, Cached, INPUT, OUTPUT, job_columns};
use crate::jobs::ending::Reusable;
use crate::jobs::store::record::{self, to_json};
use crate::jobs::store::{Lease, MIN_KEY_LIFE, Reuse, Settlement, Submission, Submitted, Work};
use crate::jobs::{Ending, Job, Status, Time, notify};
use crate::spool::Digest;

/// What the submission's key, or else the cache, has to say to it.
pub(super) fn earlier(db: &Connection, submission: &Submission) -> Result<Option<Submitted>> {
    let job = &submission.job;
    let key = match (submission.key, submission.reuse) {
        (Some(key), _) => key,
        (None, Some(reuse)) => return Ok(reusable(db, job, reuse)?.map(Submitted::Reused)),
        (None, None) => return Ok(None),
    };
    let sql = "SELECT input, job FROM idempotency_keys WHERE name = ? AND (expires IS NULL OR expires > ?)";
    let found = db.first(sql, params![key.name.0, job.created.0], |row| {
        Ok((Digest(row.get(0)?), row.get::<_, String>(1)?))
    })?;
    Ok(match found {
        Some((input, _)) if input != key.input && !key.older_inputs.contains(&input) => {
            Some(Submitted::Conflict)
        }
        Some((_, id)) => Some(get(db, &id)?.map_or(Submitted::Gone, Submitted::Repeated)),
        None => None,
    })
}

/// The submission's head and documents are sealed already.
pub(super) fn add(db: &Connection, holder: i64, submission: &Submission) -> Result<Submitted> {
    let Submission {
        job,
        input,
        key,
        reuse,
        quotas,
        ..
    } = submission;
    let unfinished: Option<i64> = db.first(
        "SELECT unfinished FROM callers WHERE caller = ?",
        [&job.caller],
        |row| row.get(0),
    )?;
    if unfinished.unwrap_or(0) as u64 >= quotas.unfinished_per_caller {
        return Ok(Submitted::TooManyJobs);
    }
    if stored_bytes(db)?.saturating_add(input.body.size) > quotas.bytes {
        return Ok(Submitted::TooManyBytes);
    }

    // Each caller counts its own jobs, and an open one has a random number, so that a number says nothing of others' work.
    let sql = "INSERT INTO callers VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE SET last_number = last_number + ?2, unfinished = unfinished + 1 RETURNING last_number";
    let counted: Option<i64> = db.first(sql, params![job.caller, job.access.is_some()], |row| {
        row.get(0)
    })?;
    let number = counted
        .filter(|_| job.access.is_some())
        .unwrap_or_else(|| rand::random_range(1..=i32::MAX).into());
    for document in &submission.documents {
        db.change(
            "INSERT OR REPLACE INTO documents VALUES (?, ?, ?)",
            params![
                document.digest.0,
                document.needs.map(|digest| digest.0),
                document.content
            ],
        )?;
    }
    db.change(
        "INSERT INTO jobs (id, number, api, operation, caller, audience, scopes, request_id, status, created, keep, terms, idempotency_key, cache_key, notifies, holder, memo)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            job.id,
            number,
            job.api,
            job.operation,
            job.caller,
            job.access.as_ref().map(|access| &access.audience),
            to_json(&job.access.as_ref().map_or(&[][..], |access| &access.scopes)),
            job.request_id,
            job.created.0,
            Time(0).plus(submission.keep).0,
            submission.terms.0,
            key.map(|key| key.name.0),
            reuse.map(|reuse| reuse.key.0),
            submission.notifies,
            holder,
            submission.memo,
        ],
    )?;
    rows::insert_body(db, db.last_insert_rowid(), INPUT, &input.head, &input.body)?;
    if let Some(key) = key {
        db.change(
            "INSERT INTO idempotency_keys VALUES (?1, ?2, ?3, NULL) ON CONFLICT DO UPDATE SET input = ?2, job = ?3, expires = NULL",
            params![key.name.0, key.input.0, job.id],
        )?;
    }
    Ok(Submitted::New(
        Job {
            number,
            ..job.clone()
        },
        Lease {
            id: job.id.clone(),
            fence: 1,
        },
    ))
}

/// Two queries, so that neither reads the many jobs that are kept and are too old to reuse.
fn reusable(db: &Connection, job: &Job, reuse: Reuse) -> Result<Option<Job>> {
    let ended = concat!(
        "SELECT ", job_columns!(), " FROM jobs WHERE cache_key = ? AND finished > ? AND expires > ? AND (caller = ? OR is_shareable)
         ORDER BY finished DESC LIMIT 1"
    );
    let under_way = concat!(
        "SELECT ",
        job_columns!(),
        " FROM jobs INDEXED BY jobs_by_cache_key
         WHERE cache_key = ? AND finished IS NULL AND caller = ? AND NOT cancel_requested LIMIT 1"
    );
    match db.first(
        ended,
        params![reuse.key.0, reuse.since.0, job.created.0, job.caller],
        rows::job,
    )? {
        None => db.first(under_way, params![reuse.key.0, job.caller], rows::job),
        found => Ok(found),
    }
}

pub(super) fn get(db: &Connection, id: &str) -> Result<Option<Job>> {
    Ok(db
        .first(
            concat!("SELECT ", job_columns!(), " FROM jobs WHERE id = ?"),
            [id],
            rows::job,
        )?
        .filter(|job| !job.has_expired()))
}

/// The job and its row, if it has ended.
pub(super) fn finished(db: &Connection, id: &str) -> Result<Option<(Job, i64)>> {
    let sql = concat!(
        "SELECT ",
        job_columns!(),
        ", seq FROM jobs WHERE id = ? AND finished IS NOT NULL"
    );
    db.first(sql, [id], |row| Ok((rows::job(row)?, row.get(AFTER_JOB)?)))
}

pub(super) fn stored_bytes(db: &Connection) -> Result<u64> {
    Ok(db
        .first("SELECT bytes FROM totals", [], |row| row.get::<_, i64>(0))?
        .unwrap_or(0) as u64)
}

/// Takes the jobs that none of the `living` holds.
pub(super) fn adopt(
    db: &Connection,
    holder: i64,
    living: &[i64],
    limit: usize,
) -> Result<Vec<Work>> {
    let sql = concat!(
        "UPDATE jobs SET holder = ?1, fence = fence + 1
         WHERE seq IN (SELECT seq FROM jobs INDEXED BY jobs_unfinished WHERE finished IS NULL
                       AND (holder IS NULL OR holder NOT IN (SELECT value FROM json_each(?3))) ORDER BY seq LIMIT ?2)
         RETURNING ", job_columns!(), ", seq, fence, terms, batch, cancel_requested"
    );
    let mut adopted = db.all(
        sql,
        params![holder, limit as i64, to_json(&living)],
        |row| {
            let job = rows::job(row)?;
            let lease = Lease {
                id: job.id.clone(),
                fence: row.get(AFTER_JOB + 1)?,
            };
            let work = Work {
                job,
                lease,
                terms: Digest(row.get(AFTER_JOB + 2)?),
                batch: row.get(AFTER_JOB + 3)?,
                cancel_requested: row.get(AFTER_JOB + 4)?,
            };
            Ok((row.get::<_, i64>(AFTER_JOB)?, work))
        },
    )?;
    adopted.sort_by_key(|(seq, _)| *seq);
    Ok(adopted.into_iter().map(|(_, work)| work).collect())
}

/// The job's row and whether it is to be cancelled, if the lease still holds.
pub(super) fn held(db: &Connection, lease: &Lease) -> Result<Option<(i64, bool)>> {
    let sql =
        "SELECT seq, cancel_requested FROM jobs WHERE id = ? AND fence = ? AND finished IS NULL";
    db.first(sql, params![lease.id, lease.fence], |row| {
        Ok((row.get(0)?, row.get(1)?))
    })
}

pub(super) fn start(db: &Connection, seq: i64) -> Result<Job> {
    let sql = concat!(
        "UPDATE jobs SET status = 'running', started = ? WHERE seq = ? RETURNING ",
        job_columns!()
    );
    db.first(sql, [Time::now().0, seq], rows::job)?
        .ok_or(rusqlite::Error::QueryReturnedNoRows)
}

/// Returns the job, and the files that can go.
pub(super) fn end(db: &Connection, seq: i64, ending: &Ending) -> Result<(Job, Vec<String>)> {
    let sql = concat!(
        "UPDATE jobs SET status = ?2, finished = ?3, expires = ?3 + keep, error = ?4, holder = NULL,
         cache_key = iif(?5, cache_key, NULL), is_shareable = ?6 WHERE seq = ?1 RETURNING ", job_columns!(), ", idempotency_key, notifies"
    );
    let (now, reusable) = (Time::now(), ending.reusable);
    let values = params![
        seq,
        ending.status.name(),
        now.0,
        ending.error.as_ref().map(to_json),
        reusable > Reusable::No,
        reusable == Reusable::ByAll
    ];
    let ended = db.first(sql, values, |row| {
        Ok((
            rows::job(row)?,
            row.get::<_, Option<[u8; 32]>>(AFTER_JOB)?,
            row.get(AFTER_JOB + 1)?,
        ))
    })?;
    let (job, key, notifies): (Job, _, bool) = ended.ok_or(rusqlite::Error::QueryReturnedNoRows)?;

    // An operator may yet send an unknown job again, so that one keeps its input.
    let files = rows::delete_bodies(
        db,
        seq,
        if ending.status == Status::Unknown {
            &[OUTPUT]
        } else {
            &[INPUT, OUTPUT]
        },
    )?;
    rows::insert_body(
        db,
        seq,
        OUTPUT,
        &record::answer_head(&ending.answer),
        &ending.answer.body,
    )?;
    if let Some(key) = key {
        let expires = if ending.frees_key() {
            now
        } else {
            now.plus(MIN_KEY_LIFE).max(job.expires.unwrap_or(now))
        };
        db.change(
            "UPDATE idempotency_keys SET expires = ? WHERE name = ? AND job = ?",
            params![expires.0, key, job.id],
        )?;
    }
    if notifies {
        let (id, payload) = (notify::event_id(), notify::payload(&job));
        db.change(
            "INSERT INTO events (id, api, operation, payload, due) VALUES (?, ?, ?, ?, ?)",
            params![id, job.api, job.operation, payload, now.0],
        )?;
    }
    Ok((job, files))
}

/// `None` if the job is not `unknown`; otherwise the job, and the files that can go.
pub(super) fn settle(
    db: &Connection,
    id: &str,
    settlement: &Settlement,
) -> Result<Option<(Job, Vec<String>)>> {
    let Some(seq) = db.first(
        "SELECT seq FROM jobs WHERE id = ? AND status = 'unknown'",
        [id],
        |row| row.get(0),
    )?
    else {
        return Ok(None);
    };
    if let Settlement::End(ending) = settlement {
        return end(db, seq, ending).map(Some);
    }
    db.change(
        "UPDATE jobs SET status = iif(batch IS NULL, 'queued', 'running'), started = iif(batch IS NULL, NULL, ?2),
         finished = NULL, expires = NULL, error = NULL, cancel_requested = 0 WHERE seq = ?1",
        [seq, Time::now().0],
    )?;
    db.change("UPDATE idempotency_keys SET expires = NULL WHERE name = (SELECT idempotency_key FROM jobs WHERE seq = ?) AND job = ?", params![seq, id])?;
    let files = rows::delete_bodies(db, seq, &[OUTPUT])?;
    Ok(get(db, id)?.map(|job| (job, files)))
}

/// Returns the files that can go.
pub(super) fn delete(db: &Connection, jobs: &[i64]) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for seq in jobs {
        db.change("DELETE FROM jobs WHERE seq = ?", [seq])?;
        files.extend(rows::delete_bodies(db, *seq, &[INPUT, OUTPUT])?);
    }
    Ok(files)
}
