//! A backend's reply to a job, as a response for the caller and as `response` for expressions.

use std::sync::Arc;

use http::StatusCode;
use http::header::ETAG;
use pingora::http::ResponseHeader;

use super::Run;
use crate::config::catalog::SoapOperation;
use crate::formats::json::{self, Value};
use crate::jobs::{JobOutcome, JobPlan, Status};
use crate::limits::Load;
use crate::net::http_client::Reply;
use crate::problem::{Code, Problem};
use crate::rest::mapping::response_view;
use crate::soap::codec::Drift;
use crate::storage::spool::Body;
use crate::upstream::{self, BufferedResponse, ReceivedBody, Response};

/// The result of a job's call that the backend answered.
#[derive(Clone)]
pub(super) enum CallResult {
    /// A reply with any status.
    Reply(BufferedResponse),
    /// A SOAP fault or an unreadable SOAP reply, with the status that the job gets if it ends on it.
    Problem(Status, Problem),
}

/// A reply as the backend sent it.
pub(super) struct RawReply {
    head: ResponseHeader,
    body: Body,
}

impl RawReply {
    pub fn into_answer(self) -> BufferedResponse {
        BufferedResponse::relayed(&self.head, self.body).without_cookies()
    }
}

impl Run {
    /// Reads a reply, and keeps it in case the job ends as `unknown`.
    pub(super) async fn read_result(
        &self,
        plan: &Arc<JobPlan>,
        soap: Option<&SoapOperation>,
        received: ReceivedBody,
    ) -> CallResult {
        let head = &received.reply.head;
        *self.last_reply.lock() = Some(Box::new(RawReply {
            head: head.clone(),
            body: received.body.clone(),
        }));
        // Without a fault, only these statuses show that the backend did not act on the call.
        let was_rejected = matches!(head.status.as_u16(), 300..=302 | 305..=499 | 501 | 503);
        let result = match soap {
            Some(soap) => self.translate(plan, soap.clone(), received).await,
            None => read_reply(&received.reply, None, plan).map(|(mut response, _)| {
                // Each batch is another resource at the backend, so two of them may have the same tag.
                if plan.poll.is_some() {
                    response.headers.remove(ETAG);
                }
                response.with_body(received.body)
            }),
        };
        match result {
            Ok(answer) => CallResult::Reply(answer),
            Err(problem) if problem.code == Code::SoapFault || was_rejected => {
                CallResult::Problem(Status::Failed, problem)
            }
            Err(problem) => CallResult::Problem(Status::Unknown, problem),
        }
    }

    async fn translate(
        &self,
        plan: &Arc<JobPlan>,
        soap: SoapOperation,
        ReceivedBody { reply, body }: ReceivedBody,
    ) -> Result<BufferedResponse, Problem> {
        let load = Load::Translation(body.size as usize);
        let limits = reply.cacheability(true);
        let translated = self.within_budget(plan, load, Some(&body), move |plan, body| {
            let reply = Reply {
                body,
                ..reply.clone()
            };
            read_reply(&reply, Some(&soap), plan).map(|(response, drift)| (response.into(), drift))
        });
        let (translated, _reservation) = translated.await.map_err(|why| why.restricted(limits))?;
        let (mut answer, drift) = translated?;
        drift.report(&plan.metrics);
        self.move_to_disk(&mut answer).await;
        Ok(answer)
    }

    /// The status of the backend's last reply.
    pub(super) fn last_status(&self) -> Option<StatusCode> {
        self.last_reply
            .lock()
            .as_ref()
            .map(|reply| reply.head.status)
    }
}

fn read_reply(
    reply: &Reply,
    soap: Option<&SoapOperation>,
    plan: &JobPlan,
) -> Result<(Response, Drift), Problem> {
    upstream::read_reply(
        reply,
        soap,
        &plan.stored.api_path,
        plan.stored.response_body,
    )
}

impl CallResult {
    pub fn body(&self) -> Option<&Body> {
        match self {
            Self::Reply(answer) => Some(&answer.body),
            Self::Problem(..) => None,
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Reply(answer) => answer.body.size as usize,
            Self::Problem(_, problem) => problem.size(),
        }
    }

    pub fn success(&self) -> Option<&BufferedResponse> {
        match self {
            Self::Reply(answer) => answer.status.is_success().then_some(answer),
            Self::Problem(..) => None,
        }
    }

    /// Whether the backend has refused the call for good, as opposed to being unable to answer now.
    pub fn is_refusal(&self) -> bool {
        let status = match self {
            Self::Reply(answer) => answer.status,
            Self::Problem(_, problem) => problem.status,
        };
        (status.is_client_error() || status.is_redirection())
            && !matches!(status.as_u16(), 401 | 403 | 407 | 408 | 409 | 425 | 429)
    }

    /// The value of `response` in expressions. `bytes` are those of its [body](Self::body).
    pub fn view<'h>(&'h self, bytes: &'h [u8]) -> Value<'h> {
        static NO_HEADERS: std::sync::LazyLock<http::HeaderMap> =
            std::sync::LazyLock::new(http::HeaderMap::new);
        match self {
            Self::Reply(answer) => response_view(answer.status, &answer.headers, bytes, None),
            Self::Problem(_, problem) => response_view(
                problem.status,
                &NO_HEADERS,
                &[],
                problem
                    .fault
                    .as_ref()
                    .and_then(|fault| json::parse_reply(fault).ok()),
            ),
        }
    }

    /// Describes a reply that is not a success.
    pub fn describe_error(&self) -> String {
        match self {
            Self::Reply(answer) => format!(
                "the backend answered with HTTP status {}",
                answer.status.as_u16()
            ),
            Self::Problem(_, problem) => problem.detail.to_string(),
        }
    }

    pub fn into_outcome(self) -> JobOutcome {
        match self {
            Self::Reply(answer) => JobOutcome::Answered(answer.into()),
            Self::Problem(status, problem) => JobOutcome::Problem(status, problem),
        }
    }
}
