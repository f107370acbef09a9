//! The statements that submit, start and end a job.

use serde_json::json;

use super::bodies::{self, Columns};
use super::{Postgres, damaged, job};
use crate::formats::cacheability::Reusable;
use crate::jobs::store::record::{self, JobRecord, bytes_value, to_json};
use crate::jobs::store::{
    Lease, MIN_KEY_LIFE, QuotaExceeded, Result, StoreError, Submission, Submitted, millis,
};
use crate::jobs::{Ending, Job, Time};
use crate::storage::postgres::Parameters;

impl Postgres {
    pub(super) async fn add(&self, submission: Submission) -> Result<Submitted> {
        let (database, seal) = (&self.database, &self.database.seal);
        for document in &submission.documents {
            let sql = "INSERT INTO documents VALUES ($1, $2, $3, store_ms()) ON CONFLICT (digest) DO UPDATE SET saved = store_ms()";
            let needs = document.needs.as_ref().map(|digest| &digest.0[..]);
            let (digest, content) = (&document.digest.0[..], seal.encrypt(&document.content));
            database.query(sql, &[&digest, &needs, &content]).await?;
        }
        let Submission {
            input,
            key,
            reuse,
            quotas,
            ..
        } = &submission;
        let body = bodies::write(database, &input.body).await?;

        let mut row = json!(JobRecord::from(&submission.job));
        // A job without `auth` keeps this random number, which reveals nothing about other callers'
        // jobs.
        row["number"] = rand::random_range(1..=i32::MAX).into();
        row["keep"] = millis(submission.keep).into();
        row["terms"] = bytes_value(&submission.plan_digest.0);
        row["memo"] = json!(
            submission
                .memo
                .as_ref()
                .map(|memo| bytes_value(&seal.encrypt(memo)))
        );
        row["idempotency_key"] = json!(key.map(|key| bytes_value(&key.name.0)));
        row["cache_key"] = json!(reuse.map(|reuse| bytes_value(&reuse.key.0)));
        row["notifies"] = submission.notifies.into();
        row["holder"] = database.holder().into();

        let lease = Lease {
            id: submission.job.id.clone(),
            fence: 1,
        };
        let claim = self.held.claim(&lease);
        let Columns {
            size,
            digest,
            large,
            bytes,
        } = body;
        let [max_unfinished, max_bytes] = [quotas.unfinished_per_caller, quotas.bytes]
            .map(|max| i64::try_from(max).unwrap_or(i64::MAX));
        let values: Parameters = &[
            &row.to_string(),
            &seal.encrypt(&input.head),
            &size,
            &digest,
            &large,
            &bytes,
            &key.as_ref().map(|key| {
                // The first is the one that is stored.
                let inputs = [&key.input].into_iter().chain(&key.older_inputs);
                Vec::from_iter(inputs.map(|input| &input.0[..]))
            }),
            &reuse.and_then(|reuse| reuse.ttl).map(millis),
            &max_unfinished,
            &max_bytes,
        ];
        let sql = "SELECT * FROM submit($1, (0, '', $2, $3, $4, $5, $6)::bodies, $7, $8, $9, $10)";
        let rows = database
            .query_idempotent(sql, values)
            .await
            .map_err(|error| {
                if !error.is_in_doubt {
                    return error.into();
                }
                self.held.request_audit();
                StoreError::InDoubt(error.to_string())
            })?;
        let found = rows[0].get::<_, Option<&str>>(1).map(job).transpose()?;
        Ok(match (rows[0].get(0), found) {
            ("new", Some(job)) => {
                claim.confirm();
                Submitted::New(job, lease)
            }
            ("repeated", Some(job)) => Submitted::Repeated(job),
            ("reused", Some(job)) => Submitted::Reused(job),
            ("gone", _) => Submitted::Gone,
            ("conflict", _) => Submitted::Conflict,
            ("too_many_jobs", _) => Submitted::TooManyJobs,
            ("too_many_bytes", _) => Submitted::NoRoom(QuotaExceeded::Store),
            ("share_full", _) => Submitted::NoRoom(QuotaExceeded::Share),
            _ => return Err(damaged("the function `submit`")),
        })
    }

    /// Marks the job `running`, but only while the replica's lease has time left. A replica that
    /// froze meanwhile must ask again.
    pub(super) async fn mark_running(&self, lease: &Lease) -> Result<Option<Time>> {
        let sql = "UPDATE jobs SET status = CASE WHEN cancel_requested THEN status ELSE 'running' END,
                                   started = CASE WHEN cancel_requested THEN started ELSE now_ms() END,
                                   since = CASE WHEN cancel_requested THEN since ELSE store_ms() END
                   WHERE id = $1 AND fence = $2 AND finished IS NULL
                   AND EXISTS (SELECT FROM holders WHERE id = holder AND expires > store_ms() + $3)
                   RETURNING CASE WHEN NOT cancel_requested THEN started END";
        let margin = self.database.settings.lease / 3;
        let values: Parameters = &[&lease.id, &lease.fence, &(margin.as_millis() as i64)];
        let (rows, sent) = self.database.timed_query(sql, values).await?;
        if let Some(row) = rows.first() {
            let (started, took) = (row.get::<_, Option<i64>>(0).map(Time), sent.elapsed());
            if started.is_some() && took >= margin {
                return Err(StoreError::Unavailable(format!(
                    "PostgreSQL took {took:.0?} to answer, and a call leaves only within a third of `store.lease`"
                )));
            }
            return Ok(started);
        }
        let sql = "SELECT FROM jobs WHERE id = $1 AND fence = $2 AND finished IS NULL";
        Err(
            match self.database.query(sql, &values[..2]).await?.first() {
                Some(_) => {
                    StoreError::Unavailable("this replica's lease is running out".to_owned())
                }
                None => StoreError::Fenced,
            },
        )
    }

    /// Ends a job. With no fence, it settles an `unknown` job instead.
    pub(super) async fn end_job(
        &self,
        id: &str,
        fence: Option<i64>,
        ending: &Ending,
    ) -> Result<Option<Job>> {
        let body = bodies::write(&self.database, &ending.answer.body).await?;
        let Columns {
            size,
            digest,
            large,
            bytes,
        } = body;
        let reply = match &ending.raw_reply {
            Some(reply) => Some(bodies::write(&self.database, &reply.body).await?),
            None => None,
        };
        let reply = reply.as_ref();
        let values: Parameters = &[
            &id,
            &fence,
            &ending.status.name(),
            &ending.error.as_ref().map(to_json),
            &(ending.reusable > Reusable::No),
            &(ending.reusable == Reusable::ByAll),
            &ending.keeps_key().then_some(millis(MIN_KEY_LIFE)),
            &record::notification_id(),
            &record::answer_head(&ending.answer),
            &size,
            &digest,
            &large,
            &bytes,
            &ending.keeps_input,
            &ending.frees_key(),
            &ending.raw_reply.as_ref().map(record::answer_head),
            &reply.map(|reply| reply.size),
            &reply.map(|reply| reply.digest),
            &reply.and_then(|reply| reply.large),
            &reply.and_then(|reply| reply.bytes),
        ];
        let sql = "SELECT end_job($1, $2, $3, $4, $5, $6, $7, $8, (0, '', $9, $10, $11, $12, $13)::bodies,
                                  $14, $15, (0, '', $16, $17, $18, $19, $20)::bodies)";
        let rows = self.database.query(sql, values).await?;
        rows[0].get::<_, Option<&str>>(0).map(job).transpose()
    }
}
