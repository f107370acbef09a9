//! The JSON that both stores keep and pass between processes: a job, the head of its output, and
//! its notification.

use std::time::Instant;

use http::{HeaderName, HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{instant_in, millis};
use crate::formats::cacheability::Cacheability;
use crate::jobs::{Access, Job, Status, Time, headers};
use crate::storage::spool::Body;
use crate::upstream::BufferedResponse;

/// A job as JSON. Its fields have the names of the columns.
#[derive(Serialize, Deserialize)]
pub(super) struct JobRecord {
    id: String,
    number: i64,
    api: String,
    operation: String,
    status: Status,
    created: i64,
    started: Option<i64>,
    finished: Option<i64>,
    /// JSON.
    error: Option<String>,
    /// Milliseconds from now, since each process has its own monotonic clock.
    expires_in: Option<i64>,
    since_in: Option<i64>,
    caller: String,
    audience: Option<String>,
    scopes: Vec<String>,
    request_id: String,
}

impl From<&Job> for JobRecord {
    fn from(job: &Job) -> Self {
        let (job, now) = (job.clone(), Instant::now());
        let from_now = |instant: Instant| millis(instant - now) - millis(now - instant);
        let access = job.access.map(|access| (access.audience, access.scopes));
        let (audience, scopes) = access.unzip();
        Self {
            id: job.id,
            number: job.number,
            api: job.api,
            operation: job.operation,
            status: job.status,
            created: job.created.0,
            started: job.started.map(|time| time.0),
            finished: job.finished.map(|time| time.0),
            error: job.error.as_ref().map(to_json),
            expires_in: job.expires.map(from_now),
            since_in: job.since.map(from_now),
            caller: job.caller,
            audience,
            scopes: scopes.unwrap_or_default(),
            request_id: job.request_id,
        }
    }
}

pub(super) fn job(json: &str) -> Option<Job> {
    let record: JobRecord = serde_json::from_str(json).ok()?;
    let error = record.error.map(|error| serde_json::from_str(&error));
    let (scopes, instant) = (record.scopes, |millis| instant_in(Instant::now(), millis));
    Some(Job {
        id: record.id,
        number: record.number,
        api: record.api,
        operation: record.operation,
        status: record.status,
        created: Time(record.created),
        started: record.started.map(Time),
        finished: record.finished.map(Time),
        error: error.transpose().ok()?,
        expires: record.expires_in.and_then(instant),
        since: record.since_in.and_then(instant),
        caller: record.caller,
        access: record.audience.map(|audience| Access { audience, scopes }),
        request_id: record.request_id,
    })
}

#[derive(Serialize, Deserialize)]
struct ResponseHead {
    status: u16,
    headers: headers::Stored,
    /// An output that was stored without it is not reused by the cache.
    cacheability: Option<Cacheability>,
}

pub(super) fn answer_head(answer: &BufferedResponse) -> Vec<u8> {
    let head = ResponseHead {
        status: answer.status.as_u16(),
        headers: headers::to_stored(answer.headers.iter()),
        cacheability: Some(answer.cacheability),
    };
    to_json(&head).into_bytes()
}

pub(super) fn answer(head: &[u8], body: Body) -> Option<BufferedResponse> {
    let head: ResponseHead = serde_json::from_slice(head).ok()?;
    let header =
        |(name, value): (String, HeaderValue)| Some((HeaderName::try_from(name).ok()?, value));
    let headers = headers::from_stored(head.headers)?.into_iter().map(header);
    Some(BufferedResponse {
        status: StatusCode::from_u16(head.status).ok()?,
        headers: headers.collect::<Option<_>>()?,
        body,
        cacheability: head.cacheability.unwrap_or(Cacheability::NEVER),
    })
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("strings and numbers serialise")
}

/// Bytes in JSON, as PostgreSQL reads them.
pub(super) fn bytes_value(bytes: &[u8]) -> Value {
    format!("\\x{}", hex::encode(bytes)).into()
}

/// Generates a notification's id, which stays the same across its attempts.
pub(super) fn notification_id() -> String {
    format!("msg_{}", hex::encode(rand::random::<[u8; 16]>()))
}

/// The body of the notification that a job has ended.
pub(super) fn notification_payload(job: &Job) -> Vec<u8> {
    let payload = json!({"type": format!("job.{}", job.status.name()), "timestamp": job.finished, "data": job});
    payload.to_string().into_bytes()
}
