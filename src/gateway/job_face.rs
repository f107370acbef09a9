//! Jobs under an older contract: `job.async`, `job.pending` and `job_action`.

use std::sync::Arc;

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use http::{HeaderName, HeaderValue, StatusCode};
use tokio::time::Instant;

use super::admitted::Admitted;
use super::answer::{self, Extra};
use super::inbound::Downstream;
use super::jobs_api::{self, CANCEL_WAIT, NoSuchJob, NotFinished};
use super::refusal::RequestError;
use super::stored::Refused;
use crate::call::{BufferedResponse, Input, InvalidInput, cannot_map};
use crate::catalog::{JobAction, OperationKind};
use crate::expr::Scope;
use crate::jobs::store::{Filter, StoreError};
use crate::jobs::{Job, Jobs};
use crate::json::{self, Value};
use crate::limits::Load;
use crate::mapping::{ANY_JOB, REQUEST};
use crate::policy::JobActionKind;
use crate::telemetry::log;

const MAX_MEMO: usize = 64 * 1024;

/// What an older contract makes of a request for a job.
pub(super) struct CompatReplies {
    /// What `pending` reads.
    pub variables: Value<'static>,
    pub is_async: bool,
    /// What the job keeps for `job.request`.
    memo: Option<Vec<u8>>,
}

impl CompatReplies {
    pub fn of(input: &Input<'_>) -> Result<Self, InvalidInput> {
        let job = input.found.operation.job.as_ref();
        let variables = job.map_or(Ok(Value::Null), |job| input.variables(&job.face_reads))?;
        let is_async = (job.and_then(|job| job.is_async.as_ref()))
            .map_or(Ok(false), |condition| {
                condition.test(&Scope::of(&variables))
            })
            .map_err(|error| InvalidInput::Unmappable(error.into()))?;
        let memo = (job.map(|job| &job.remembered))
            .filter(|reads| !reads.0.is_empty())
            .zip(variables.get(REQUEST.0))
            .map(|(reads, request)| reads.prune(&[REQUEST.0], request.to_owned_value()).to_vec());
        Ok(Self {
            variables: variables.into_owned(),
            is_async,
            memo,
        })
    }

    pub fn take_memo(&mut self) -> Result<Option<Vec<u8>>, Refused> {
        match self.memo.take() {
            Some(memo) if memo.len() > MAX_MEMO => Err(Refused::TooMuchToKeep(MAX_MEMO)),
            memo => Ok(memo),
        }
    }
}

pub(super) async fn send_pending(
    inbound: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    job: &Job,
    variables: Value<'static>,
    extra: Extra<'_>,
) -> Result<(), RequestError> {
    let mut plain = document(StatusCode::ACCEPTED, job);
    plain.headers.extend(extra.iter().map(|(name, value)| {
        (
            name.parse::<HeaderName>().expect("the name is a constant"),
            value.clone(),
        )
    }));
    let (parts, view, load) = (plain.parts(), job.view(), Load::Reply(variables.size()));
    let mapped = call.read_reply(inbound, load, move |found| {
        let (mut variables, mut view) = (variables.to_owned_value(), view.clone());
        let request = variables.get(REQUEST.0);
        view.insert(
            REQUEST.0,
            request.map_or(Value::Null, Value::to_owned_value),
        );
        variables.insert(ANY_JOB.0, view);
        let pending = found
            .operation
            .job
            .as_ref()
            .and_then(|job| job.pending.as_ref());
        let mapped =
            pending
                .expect("it has `pending`")
                .apply(parts.clone(), None, &variables, false);
        mapped
            .map(BufferedResponse::from)
            .map_err(|error| error.to_string())
    });
    let mapped = match mapped.await {
        Err(RequestError::Problem(problem)) => Err(problem.detail.to_string()),
        mapped => mapped?,
    };
    // The job is accepted, so its caller must hear of it even if the mapping fails.
    let answer = mapped.unwrap_or_else(|why| {
        log::event(
            "mapping_failed",
            &format!("{}.{}: {why}", job.api, job.operation),
        );
        plain
    });
    answer::send(inbound, &answer, &[]).await
}

fn document(status: StatusCode, job: &Job) -> BufferedResponse {
    let mut answer = BufferedResponse::new(status, Some("application/json"), job.to_json());
    answer
        .headers
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    answer
}

pub(super) async fn act(
    inbound: &mut Downstream<'_>,
    mut call: Admitted<'_>,
    action: &JobAction,
    jobs: &Arc<Jobs>,
) -> Result<(), RequestError> {
    let (operation, body) = (
        call.found.operation,
        call.upload.read_whole(inbound, &mut call.lease).await?,
    );
    let read = call.read_input(inbound, body, |input| {
        let OperationKind::Job(action) = &input.found.operation.kind else {
            unreachable!("it acts on a job")
        };
        let variables = input.variables(&input.found.operation.reads)?.into_owned();
        let key = action.job.text(&Scope::of(&variables));
        Ok((
            key.map_err(|error| InvalidInput::Unmappable(error.into()))?,
            variables,
        ))
    });
    let (key, mut variables) = read.await?;
    let mut job = find(&call, jobs, &key.ok_or(NoSuchJob)?, action.is_by_number).await?;

    if action.deed == JobActionKind::Cancel && !job.status.has_ended() {
        jobs.cancel(&job.id, Instant::now() + CANCEL_WAIT).await?;
        job = jobs.get(&job.id).await?.ok_or(NoSuchJob)?;
    }
    let answer = match action.deed {
        JobActionKind::Status | JobActionKind::Cancel => document(StatusCode::OK, &job),
        JobActionKind::Output if !job.status.has_ended() => {
            return Err(NotFinished(job.status).into());
        }
        JobActionKind::Output => output(&mut call, jobs, &job).await?,
    };
    if operation.response().is_some() {
        let mut view = job.view();
        if operation.reads.touches(&[ANY_JOB.0, REQUEST.0]) {
            let memo = jobs.store().await?.memo(&job.id).await?.unwrap_or_default();
            view.insert(
                REQUEST.0,
                json::parse_translated(&memo).map_or(Value::Null, Value::into_owned),
            );
        }
        variables.insert(ANY_JOB.0, view);
    }
    let answer = call
        .map_own_reply(inbound, &Arc::new(variables), answer)
        .await?;
    call.lease
        .wait_to_grow(answer.body.memory_to_send())
        .await?;
    answer::send(inbound, &answer, &[]).await
}

/// An API that makes jobs answers for its own alone.
async fn find(
    call: &Admitted<'_>,
    jobs: &Jobs,
    key: &str,
    is_by_number: bool,
) -> Result<Job, RequestError> {
    let job = match (is_by_number, call.identity, jobs.store_if_any().await?) {
        (true, Some(identity), Some(store)) => {
            let number: i64 = key.parse().map_err(|_| NoSuchJob)?;
            let filter = Filter {
                owner: Some(jobs_api::owner(identity)),
                before: Some(number.saturating_add(1)),
                limit: 1,
                ..Filter::default()
            };
            store
                .list(filter)
                .await?
                .pop()
                .filter(|job| job.number == number)
        }
        (true, ..) => None,
        (false, ..) => jobs.get(key).await?,
    };
    let api = call.found.api;
    let job = job
        .filter(|job| {
            job.api == api.name
                || api
                    .operations
                    .iter()
                    .all(|operation| operation.job.is_none())
        })
        .ok_or(NoSuchJob)?;
    jobs_api::check_access(&job, call.identity)?;
    Ok(job)
}

async fn output(
    call: &mut Admitted<'_>,
    jobs: &Jobs,
    job: &Job,
) -> Result<BufferedResponse, RequestError> {
    let (operation, mut answer) = (
        call.found.operation,
        BufferedResponse::clone(&jobs.ended(&job.id).await?.ok_or(NoSuchJob)?.answer),
    );
    // As at /jobs: a backend's page must not run as the gateway's origin.
    answer
        .headers
        .insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    answer
        .headers
        .insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    if answer.body.in_memory().is_none()
        && operation
            .response()
            .is_some_and(|mapping| mapping.needs_body())
    {
        if answer.body.size > operation.limits.response_body {
            return Err(cannot_map(format!(
                "it is larger than {} bytes",
                operation.limits.response_body
            ))
            .into());
        }
        call.lease.grow(answer.body.size as usize)?;
        answer.body = answer.body.load().await.map_err(StoreError::from)?;
    }
    Ok(answer)
}
