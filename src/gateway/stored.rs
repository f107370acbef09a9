//! A call that becomes a job: it is stored, and its caller gets the reply or, failing that in time, 202.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, StatusCode};
use tokio::time::Instant;

use super::admitted::Admitted;
use super::answer::{self, header};
use super::inbound::Downstream;
use super::prefer::{self, Preferences};
use super::refusal::RequestError;
use super::{job_face as face, job_input, jobs_api};
use crate::cache::Lookup;
use crate::call::InvalidInput;
use crate::catalog::{CacheSettings, JobSettings};
use crate::jobs::store::{
    Ended, IdempotencyKey, Input, NoRoom, Reuse, StoreError, Submission, Submitted,
};
use crate::jobs::{Access, Job, Jobs, Status, StoredCall, Time};
use crate::problem::{Outcome, Problem};

/// A keyed call without `job` is waited for past its own timeout, so that the caller gets that problem.
const TIME_TO_STORE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum Refused {
    #[error("this Idempotency-Key was used with another input")]
    KeyConflict,
    #[error("this Idempotency-Key's call has been made, and its job has been deleted")]
    JobGone,
    #[error("the caller has {0} jobs that have not ended, which is the limit")]
    TooManyJobs(u64),
    #[error("the caller has {0} calls waiting for their jobs, which is the limit")]
    TooManyWaiting(usize),
    #[error(transparent)]
    NoRoom(NoRoom),
    #[error("what a job keeps of its request may have {0} bytes at most")]
    TooMuchToKeep(usize),
}

pub(super) async fn run(
    inbound: &mut Downstream<'_>,
    mut call: Admitted<'_>,
    jobs: &Arc<Jobs>,
) -> Result<(), RequestError> {
    if call.found.api.forwards_credentials() {
        return Err(InvalidInput::Unstorable.into());
    }
    let key_name =
        prefer::idempotency_key(&inbound.head().headers)?.map(|key| call.key(false, &[key]));
    let mut prepared = job_input::read(inbound, &mut call, jobs).await?;
    let (operation, program) = (call.found.operation, call.live.program(&call.found));
    let cache = call.cache(inbound).map(|settings| {
        (
            settings,
            call.key(
                settings.shared,
                &[&program.digest.0, &prepared.cache_input.0],
            ),
        )
    });

    // A call with a key always gets a job of its own, which the key can lead back to.
    let lookup_in = cache.filter(|_| key_name.is_none());
    if let Some((settings, key)) = lookup_in
        && let Some(id) = call.live.cache.job(key)
        && let Some((ended, hit)) = cached_output(&call, jobs, &id, settings).await?
    {
        return send_hit(inbound, &mut call, &ended, hit).await;
    }

    let is_async = prepared.face.is_async;
    let mut submission = Submission {
        memo: prepared.face.take_memo()?,
        job: new_job(inbound, &call),
        keep: operation
            .job
            .as_ref()
            .map_or(JobSettings::DEFAULT_KEEP, |job| job.keep),
        notifies: operation
            .job
            .as_ref()
            .is_some_and(|job| job.notify.is_some()),
        terms: program.digest,
        documents: Vec::new(),
        input: Input {
            head: StoredCall::to_bytes(&prepared.request, prepared.variables),
            body: prepared.body,
        },
        key: key_name.map(|name| IdempotencyKey {
            name,
            input: prepared.input.digest,
            older_inputs: prepared.input.older,
        }),
        reuse: cache.map(|(settings, key)| Reuse {
            key,
            ttl: Some(settings.ttl),
        }),
        quotas: jobs.quotas,
    };
    let preferences = Preferences::read(&inbound.head().headers);
    let wait = operation
        .job
        .as_ref()
        .map_or(operation.limits.timeout + TIME_TO_STORE, |job| {
            preferences.shorten(if is_async { Duration::ZERO } else { job.wait })
        });
    // One caller's waiting calls may hold half of the connections.
    let most = call
        .live
        .catalog
        .settings
        .descriptors()
        .public
        .connections
        .div_ceil(2);
    let waiter = (!wait.is_zero()).then(|| jobs.waiters.admit(call.caller, most));
    let wait = match (&waiter, &operation.job) {
        (Some(Err(_)), Some(_)) => Duration::ZERO,
        (Some(Err(_)), None) => return Err(Refused::TooManyWaiting(most).into()),
        _ => wait,
    };
    let mut extra = Vec::new();
    let submitted = loop {
        let Some((settings, key)) = lookup_in else {
            break jobs.submit(program, submission, wait).await;
        };
        let earlier = match jobs.submit(program, submission.clone(), wait).await {
            Ok(Submitted::Reused(job)) if job.finished.is_some() => job,
            other => break other,
        };
        if let Some((ended, hit)) = cached_output(&call, jobs, &earlier.id, settings).await? {
            call.live.cache.remember_job(key, &earlier.id, settings.ttl);
            return send_hit(inbound, &mut call, &ended, hit).await;
        }
        // The store goes by `ttl` alone, and the backend gave this output a shorter life.
        submission.reuse = Some(Reuse { key, ttl: None });
    };
    let is_new = matches!(submitted, Ok(Submitted::New(..)));
    let (job, lookup) = match submitted.map_err(refusal)? {
        Submitted::New(job, _) => (job, Some(Lookup::Miss { stored: false })),
        Submitted::Repeated(job) => {
            extra.push(("Idempotent-Replayed", HeaderValue::from_static("true")));
            (job, None)
        }
        Submitted::Reused(job) => (job, Some(Lookup::Merged)),
        Submitted::NoMemory(over) => return Err(over.into()),
        Submitted::Conflict => return Err(Refused::KeyConflict.into()),
        Submitted::Gone => return Err(Refused::JobGone.into()),
        Submitted::TooManyJobs => {
            return Err(Refused::TooManyJobs(jobs.quotas.unfinished_per_caller).into());
        }
        Submitted::NoRoom(full) => return Err(Refused::NoRoom(full).into()),
    };
    if let Some(lookup) = lookup.filter(|_| cache.is_some()) {
        call.state.metrics.count_lookup(lookup.name());
        extra.extend(lookup.headers());
    }

    // A contract that answers at once has one form of reply, even for a job that has already ended.
    let is_always_pending = operation
        .job
        .as_ref()
        .is_some_and(|job| job.pending.is_some() && (is_async || job.wait.is_zero()));
    let ended = match job.status.has_ended() && !is_always_pending {
        true => Some(jobs.ended(&job.id).await?.ok_or(Refused::JobGone)?),
        false if wait.is_zero() && is_new => None,
        false => wait_or_promise(inbound, jobs, &job, wait, operation.job.is_some()).await?,
    };
    let Some(ended) = ended else {
        let job = if wait.is_zero() {
            job
        } else {
            jobs.get(&job.id).await.ok().flatten().unwrap_or(job)
        };
        extra.extend([
            ("Location", header(format!("/jobs/{}", job.id))),
            ("Retry-After", HeaderValue::from(1)),
        ]);
        extra.extend(preferences.respond_async.then(|| {
            (
                "Preference-Applied",
                HeaderValue::from_static("respond-async"),
            )
        }));
        if (operation.job.as_ref()).is_some_and(|job| job.pending.is_some()) {
            let variables = prepared.face.variables;
            return face::send_pending(inbound, &mut call, &job, variables, &extra).await;
        }
        return answer::send_json(inbound, StatusCode::ACCEPTED, job.to_json(), &extra).await;
    };
    extra.push((
        "Content-Location",
        header(format!("/jobs/{}/output", job.id)),
    ));
    let room = call
        .lease
        .wait_to_grow(ended.answer.body.memory_to_send())
        .await;
    room.map_err(|over| Problem::from(over).with_outcome(Outcome::Answered))?;
    answer::send_output(inbound, &ended, &extra).await
}

/// Waits for a job to end. If it has not, it must from now on outlast an outage of its backend, since
/// its caller gets 202 or has left.
async fn wait_or_promise(
    inbound: &mut Downstream<'_>,
    jobs: &Jobs,
    job: &Job,
    wait: Duration,
    yields: bool,
) -> Result<Option<Arc<Ended>>, RequestError> {
    // The job is accepted, so a store that cannot be read just now must not look like a refusal.
    let ended = match wait.is_zero() {
        true => Ok(None),
        false => jobs_api::wait(inbound, jobs, &job.id, Instant::now() + wait, yields)
            .await
            .map(|ended| ended.ok().flatten()),
    };
    if matches!(ended, Ok(Some(_))) || jobs.promise(job).await {
        return ended;
    }
    ended?;
    let failed = jobs.wait(&job.id, Instant::now() + TIME_TO_STORE).await;
    Ok(failed.ok().flatten())
}

/// An ended job, if its output is still fresh and may go to this caller.
async fn cached_output(
    call: &Admitted<'_>,
    jobs: &Jobs,
    id: &str,
    settings: CacheSettings,
) -> Result<Option<(Arc<Ended>, Lookup)>, StoreError> {
    Ok(jobs.ended(id).await?.and_then(|ended| {
        let hit = Lookup::hit(&ended.answer, ended.job.time_in_status(), settings.ttl)?;
        let is_anothers = ended.job.caller != call.caller_name();
        let is_allowed = ended.answer.cacheability.allows_reuse(is_anothers);
        is_allowed.then_some((ended, hit))
    }))
}

/// A hit may be another caller's job, of which nothing but the output is shown.
async fn send_hit(
    inbound: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    ended: &Ended,
    hit: Lookup,
) -> Result<(), RequestError> {
    call.state.metrics.count_lookup(hit.name());
    call.lease
        .wait_to_grow(ended.answer.body.memory_to_send())
        .await?;
    answer::send(inbound, &ended.answer, &hit.headers()).await
}

/// A plain 503 invites the caller to try again, which is not safe if the job may run.
fn refusal(error: StoreError) -> Problem {
    match error {
        StoreError::InDoubt(_) => Problem::from(error).with_outcome(Outcome::Unknown),
        _ => error.into(),
    }
}

fn new_job(inbound: &Downstream<'_>, call: &Admitted<'_>) -> Job {
    let rule = call.found.operation.auth.as_ref();
    Job {
        id: Job::new_id(rule.is_some()),
        number: 0,
        api: call.found.api.name.clone(),
        operation: call.found.operation.name.clone(),
        status: Status::Queued,
        created: Time::now(),
        started: None,
        finished: None,
        error: None,
        expires: None,
        since: None,
        caller: call.caller_name().into_owned(),
        access: rule.map(|rule| Access {
            audience: rule.audience.clone(),
            scopes: rule.scopes.clone(),
        }),
        request_id: inbound.id.as_str().to_owned(),
    }
}
