//! The statements of a job's lifecycle: submit, adopt, start, end, settle and delete.

use std::time::Duration;

use rusqlite::{Connection, Result, Row, params};

use super::clock::Clock;
use super::connection::Cached;
use super::rows::{self, AFTER_JOB, INPUT, OUTPUT, REPLY, job_columns};
use super::usage;
use crate::formats::cacheability::Reusable;
use crate::formats::digest::Digest;
use crate::jobs::store::record::{self, to_json};
use crate::jobs::store::{
    Lease, MIN_KEY_LIFE, Reuse, Settlement, Submission, Submitted, Work, millis,
};
use crate::jobs::{Ending, Job, Status, Time};

/// Looks for an earlier job under the submission's idempotency key or, if it has none, its cache
/// key.
pub(super) fn find_earlier(
    db: &Connection,
    clock: Clock,
    submission: &Submission,
) -> Result<Option<Submitted>> {
    let job = &submission.job;
    let key = match (submission.key, submission.reuse) {
        (Some(key), _) => key,
        (None, Some(reuse)) => return Ok(reusable(db, clock, job, reuse)?.map(Submitted::Reused)),
        (None, None) => return Ok(None),
    };
    let sql = "SELECT input, job FROM idempotency_keys WHERE name = ? AND NOT is_free AND (expires IS NULL OR expires > ?)";
    let found = db.first(sql, params![key.name.0, clock.now()], |row| {
        Ok((Digest(row.get(0)?), row.get::<_, String>(1)?))
    })?;
    Ok(match found {
        Some((input, _)) if input != key.input && !key.older_inputs.contains(&input) => {
            Some(Submitted::Conflict)
        }
        Some((_, id)) => Some(get(db, clock, &id)?.map_or(Submitted::Gone, Submitted::Repeated)),
        None => None,
    })
}

/// Checks the quotas and inserts the job. The submission's head and documents must be encrypted
/// already.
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
    if let Err(full) = quotas.check(usage::of(db, &job.caller, *quotas)?, input.body.size) {
        return Ok(Submitted::NoRoom(full));
    }

    // Each caller counts its own jobs, and a job without `auth` has a random number, so that a
    // number reveals nothing about other callers' jobs.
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
            millis(submission.keep),
            submission.plan_digest.0,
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
            "INSERT INTO idempotency_keys (name, input, job, caller) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET input = ?2, job = ?3, expires = NULL, is_free = 0",
            params![key.name.0, key.input.0, job.id, job.caller],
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

/// Finds a job that the cache may reuse. It takes two queries, so that neither reads the many jobs
/// that are too old to reuse.
fn reusable(db: &Connection, clock: Clock, job: &Job, reuse: Reuse) -> Result<Option<Job>> {
    let ended = concat!(
        "SELECT ", job_columns!(), " FROM jobs WHERE cache_key = ? AND finished IS NOT NULL AND since > ?2 - ?3 AND expires > ?2
         AND (caller = ?4 OR is_shareable) ORDER BY since DESC LIMIT 1"
    );
    let under_way = concat!(
        "SELECT ",
        job_columns!(),
        " FROM jobs INDEXED BY jobs_by_cache_key
         WHERE cache_key = ? AND finished IS NULL AND caller = ? AND NOT cancel_requested LIMIT 1"
    );
    let read = |row: &Row| rows::job(row, clock);
    match db.first(
        ended,
        params![reuse.key.0, clock.now(), reuse.ttl.map(millis), job.caller],
        read,
    )? {
        None => db.first(under_way, params![reuse.key.0, job.caller], read),
        found => Ok(found),
    }
}

pub(super) fn get(db: &Connection, clock: Clock, id: &str) -> Result<Option<Job>> {
    Ok(db
        .first(
            concat!("SELECT ", job_columns!(), " FROM jobs WHERE id = ?"),
            [id],
            |row| rows::job(row, clock),
        )?
        .filter(|job| !job.has_expired()))
}

/// Returns the job and its `seq`, if it has ended.
pub(super) fn finished(db: &Connection, clock: Clock, id: &str) -> Result<Option<(Job, i64)>> {
    let sql = concat!(
        "SELECT ",
        job_columns!(),
        ", seq FROM jobs WHERE id = ? AND finished IS NOT NULL"
    );
    db.first(sql, [id], |row| {
        Ok((rows::job(row, clock)?, row.get(AFTER_JOB)?))
    })
}

/// Takes the unfinished jobs whose holder is not among `living`.
pub(super) fn adopt(
    db: &Connection,
    clock: Clock,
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
            let job = rows::job(row, clock)?;
            let lease = Lease {
                id: job.id.clone(),
                fence: row.get(AFTER_JOB + 1)?,
            };
            let work = Work {
                job,
                lease,
                plan_digest: Digest(row.get(AFTER_JOB + 2)?),
                batch: row.get(AFTER_JOB + 3)?,
                cancel_requested: row.get(AFTER_JOB + 4)?,
            };
            Ok((row.get::<_, i64>(AFTER_JOB)?, work))
        },
    )?;
    adopted.sort_by_key(|(seq, _)| *seq);
    Ok(adopted.into_iter().map(|(_, work)| work).collect())
}

/// Returns the job's `seq` and whether it is to be cancelled, if the lease is still valid.
pub(super) fn held(db: &Connection, lease: &Lease) -> Result<Option<(i64, bool)>> {
    let sql =
        "SELECT seq, cancel_requested FROM jobs WHERE id = ? AND fence = ? AND finished IS NULL";
    db.first(sql, params![lease.id, lease.fence], |row| {
        Ok((row.get(0)?, row.get(1)?))
    })
}

pub(super) fn start(db: &Connection, clock: Clock, seq: i64) -> Result<Job> {
    let sql = concat!(
        "UPDATE jobs SET status = 'running', started = ?, since = ? WHERE seq = ? RETURNING ",
        job_columns!()
    );
    db.first(sql, [Time::now().0, clock.now(), seq], |row| {
        rows::job(row, clock)
    })?
    .ok_or(rusqlite::Error::QueryReturnedNoRows)
}

/// Marks the job `queued` again, and returns it if its status has changed.
pub(super) fn requeue(
    db: &Connection,
    clock: Clock,
    seq: i64,
    waited: Option<Duration>,
) -> Result<Option<Job>> {
    let sql = "UPDATE jobs SET since = ? - ? WHERE seq = ?";
    db.change(sql, params![clock.now(), waited.map(millis), seq])?;
    let sql = concat!(
        "UPDATE jobs SET status = 'queued', started = NULL WHERE seq = ? AND status = 'running' RETURNING ",
        job_columns!()
    );
    db.first(sql, [seq], |row| rows::job(row, clock))
}

/// Ends the job. Returns it, and the files to remove after the commit.
pub(super) fn end(
    db: &Connection,
    clock: Clock,
    seq: i64,
    ending: &Ending,
) -> Result<(Job, Vec<String>)> {
    let sql = concat!(
        "UPDATE jobs SET status = ?2, finished = ?3, since = ?7, expires = iif(?2 = 'unknown', NULL, ?7 + keep), error = ?4, holder = NULL,
         cache_key = iif(?5, cache_key, NULL), is_shareable = ?6 WHERE seq = ?1 RETURNING ", job_columns!(), ", notifies"
    );
    let (now, reusable) = (clock.now(), ending.reusable);
    let values = params![
        seq,
        ending.status.name(),
        Time::now().0,
        ending.error.as_ref().map(to_json),
        reusable > Reusable::No,
        reusable == Reusable::ByAll,
        now
    ];
    let ended = db.first(sql, values, |row| {
        Ok((rows::job(row, clock)?, row.get(AFTER_JOB)?))
    })?;
    let (job, notifies): (Job, bool) = ended.ok_or(rusqlite::Error::QueryReturnedNoRows)?;

    let files = match ending.keeps_input {
        true => rows::delete_bodies(db, seq, &[OUTPUT, REPLY])?,
        false => rows::delete_bodies(db, seq, &[INPUT, OUTPUT, REPLY])?,
    };
    for (kind, answer) in [
        (OUTPUT, Some(&ending.answer)),
        (REPLY, ending.raw_reply.as_ref()),
    ] {
        if let Some(answer) = answer {
            rows::insert_body(db, seq, kind, &record::answer_head(answer), &answer.body)?;
        }
    }
    // The key lasts at least as long as the job, and an `unknown` job never expires.
    db.change(
        "UPDATE idempotency_keys SET is_free = ?2, expires = iif(?4 IS NULL, 0, max(?3 + ?4, jobs.expires))
         FROM jobs WHERE seq = ?1 AND name = idempotency_key AND job = id",
        params![seq, ending.frees_key(), now, ending.keeps_key().then_some(millis(MIN_KEY_LIFE))],
    )?;
    if notifies {
        let (id, payload) = (
            record::notification_id(),
            record::notification_payload(&job),
        );
        db.change(
            "INSERT INTO events (id, api, operation, payload, due, caller) VALUES (?, ?, ?, ?, ?, ?)",
            params![id, job.api, job.operation, payload, now, job.caller],
        )?;
    }
    Ok((job, files))
}

/// Applies an operator's decision. Returns the job and the files to remove, or `None` if its state
/// does not allow it.
pub(super) fn settle(
    db: &Connection,
    clock: Clock,
    id: &str,
    settlement: &Settlement,
) -> Result<Option<(Job, Vec<String>)>> {
    let Some((job, seq)) = finished(db, clock, id)?.filter(|(job, _)| !job.has_expired()) else {
        return Ok(None);
    };
    match settlement {
        Settlement::End(ending) if job.status == Status::Unknown => {
            end(db, clock, seq, ending).map(Some)
        }
        Settlement::End(_) => Ok(None),
        Settlement::Retry => retry(db, clock, seq),
    }
}

/// Makes an ended job runnable again. `None` if it has not kept its input, or if its key has made
/// another job since.
fn retry(db: &Connection, clock: Clock, seq: i64) -> Result<Option<(Job, Vec<String>)>> {
    let sql = concat!(
        "UPDATE jobs SET status = iif(batch IS NULL, 'queued', 'running'), started = iif(batch IS NULL, NULL, ?2),
         since = iif(batch IS NULL, NULL, ?3), finished = NULL, expires = NULL, error = NULL, cancel_requested = 0, is_promised = 1
         WHERE seq = ?1 AND EXISTS (SELECT 1 FROM bodies WHERE job = ?1 AND kind = 'input')
         AND (idempotency_key IS NULL OR status = 'unknown'
              OR EXISTS (SELECT 1 FROM idempotency_keys WHERE name = idempotency_key AND job = id))
         RETURNING ", job_columns!()
    );
    let values = [seq, Time::now().0, clock.now()];
    let Some(job) = db.first(sql, values, |row| rows::job(row, clock))? else {
        return Ok(None);
    };
    db.change(
        "UPDATE idempotency_keys SET expires = NULL, is_free = 0 FROM jobs WHERE seq = ? AND name = idempotency_key AND job = id",
        [seq],
    )?;
    Ok(Some((job, rows::delete_bodies(db, seq, &[OUTPUT, REPLY])?)))
}

/// Deletes a job before it expires, and returns the files to remove.
pub(super) fn forget(db: &Connection, clock: Clock, seq: i64) -> Result<Vec<String>> {
    // The key of an `unknown` job has no expiry yet.
    db.change(
        "UPDATE idempotency_keys SET expires = ?2 + max(?3, keep)
         FROM jobs WHERE seq = ?1 AND status = 'unknown' AND name = idempotency_key AND job = id",
        [seq, clock.now(), millis(MIN_KEY_LIFE)],
    )?;
    delete(db, &[seq])
}

/// Deletes jobs, and returns the files to remove.
pub(super) fn delete(db: &Connection, jobs: &[i64]) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for seq in jobs {
        files.extend(rows::delete_bodies(db, *seq, &[INPUT, OUTPUT, REPLY])?);
        db.change("DELETE FROM jobs WHERE seq = ?", [seq])?;
    }
    Ok(files)
}
