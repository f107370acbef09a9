//! A backend's reply to a job, as an answer for the caller and as `response` for expressions.

use crate::backend::Reply;
use crate::cache::Cacheability;
use crate::call::{self, Answer, Landed};
use crate::catalog::SoapOperation;
use crate::jobs::{Program, Status, Verdict};
use crate::json::{self, Value};
use crate::mapping::response_view;
use crate::problem::Problem;

pub(super) enum Heard {
    /// Whatever its status.
    Reply(Answer),
    /// A SOAP fault, or a SOAP reply that cannot be read.
    Problem(Problem),
}

impl Heard {
    pub async fn new(program: &Program, soap: Option<&SoapOperation>, landed: Landed) -> Self {
        let public = |reply: &Reply| {
            let mut head = call::reply_head(
                &program.terms.api_path,
                reply.from.endpoint.url(),
                &reply.head,
            );
            // Each batch is another resource at the backend, so two of them may have the same tag.
            if program.poll.is_some() {
                head.remove_header(&http::header::ETAG);
            }
            head
        };
        let (Landed::Memory(reply) | Landed::Spool(reply, _)) = &landed;
        let limits = Cacheability::of_reply(reply);
        let result = match (landed, soap) {
            (Landed::Memory(reply), Some(soap)) => {
                call::translate(soap, reply, program.terms.response_body)
                    .await
                    .inspect(|output| program.metrics.count_drift(output.drift()))
                    .map(|output| Answer::from(output).with_cache_control(limits))
                    .map_err(Problem::from)
            }
            (Landed::Memory(reply), None) => {
                Ok(Answer::relayed(&public(&reply), reply.body.into()))
            }
            (Landed::Spool(reply, body), _) => Ok(Answer::relayed(&public(&reply), body)),
        };
        limits
            .restrict(result)
            .map_or_else(Self::Problem, Self::Reply)
    }

    pub fn success(&self) -> Option<&Answer> {
        match self {
            Self::Reply(answer) => answer.status.is_success().then_some(answer),
            Self::Problem(_) => None,
        }
    }

    /// Whether the backend has said no, and not just that it cannot answer now.
    pub fn is_refusal(&self) -> bool {
        let status = match self {
            Self::Reply(answer) => answer.status,
            Self::Problem(problem) => problem.status,
        };
        (status.is_client_error() || status.is_redirection())
            && !matches!(status.as_u16(), 401 | 403 | 407 | 408 | 409 | 425 | 429)
    }

    pub fn view(&self) -> Value<'_> {
        static NO_HEADERS: std::sync::LazyLock<http::HeaderMap> =
            std::sync::LazyLock::new(http::HeaderMap::new);
        match self {
            Self::Reply(answer) => response_view(
                answer.status,
                &answer.headers,
                answer.body.in_memory().map_or(&[], |bytes| bytes),
                None,
            ),
            Self::Problem(problem) => response_view(
                problem.status,
                &NO_HEADERS,
                &[],
                problem
                    .fault
                    .as_ref()
                    .and_then(|fault| json::parse(fault).ok()),
            ),
        }
    }

    /// Says what came, for a reply that is no success.
    pub fn complaint(&self) -> String {
        match self {
            Self::Reply(answer) => format!(
                "the backend answered with HTTP status {}",
                answer.status.as_u16()
            ),
            Self::Problem(problem) => problem.detail.to_string(),
        }
    }

    pub fn into_verdict(self) -> Verdict {
        match self {
            Self::Reply(answer) => Verdict::Answered(answer.into()),
            Self::Problem(problem) => Verdict::Problem(Status::Failed, problem),
        }
    }
}
