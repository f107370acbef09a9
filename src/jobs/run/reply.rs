//! A backend's reply to a job, as an answer for the caller and as `response` for expressions.

use bytes::Bytes;
use pingora::http::ResponseHeader;

use super::Run;
use crate::backend::Reply;
use crate::cache::Cacheability;
use crate::call::{self, Answer, Landed};
use crate::catalog::SoapOperation;
use crate::jobs::{Program, Status, Verdict};
use crate::json::{self, Value};
use crate::mapping::response_view;
use crate::problem::{Code, Problem};
use crate::spool::Body;

pub(super) enum Heard {
    /// Whatever its status.
    Reply(Answer),
    /// A SOAP fault, or a SOAP reply that cannot be read, and what the job is if it ends so.
    Problem(Status, Problem),
}

/// A reply as the backend sent it.
pub(super) struct RawReply {
    head: ResponseHeader,
    /// A [`Body`] needs a digest, which is worked out only if the reply is stored.
    bytes: Bytes,
    spooled: Option<Body>,
}

impl RawReply {
    pub fn into_answer(self) -> Answer {
        let body = self.spooled.unwrap_or_else(|| self.bytes.into());
        Answer::relayed(&self.head, body).without_cookies()
    }
}

impl Run {
    /// Reads a reply, and keeps it in case the job ends as `unknown`.
    pub(super) async fn hear(
        &self,
        program: &Program,
        soap: Option<&SoapOperation>,
        landed: Landed,
    ) -> Heard {
        let (reply, spooled) = match &landed {
            Landed::Memory(reply) => (reply, None),
            Landed::Spool(reply, body) => (reply, Some(body.clone())),
        };
        *self.last_reply.lock() = Some(Box::new(RawReply {
            head: reply.head.clone(),
            bytes: reply.body.clone(),
            spooled,
        }));
        Heard::new(program, soap, landed).await
    }

    /// Checks a verdict against the reply that it came from.
    pub(super) fn judge(&self, verdict: Verdict) -> Verdict {
        match &*self.last_reply.lock() {
            Some(reply) => verdict.judged_by(reply.head.status),
            None => verdict,
        }
    }
}

impl Heard {
    async fn new(program: &Program, soap: Option<&SoapOperation>, landed: Landed) -> Self {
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
        // With no fault to go by, only these say that the call was turned away.
        let is_turned_away =
            matches!(reply.head.status.as_u16(), 300..=302 | 305..=499 | 501 | 503);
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
        match limits.restrict(result) {
            Ok(answer) => Self::Reply(answer),
            Err(problem) if problem.code == Code::SoapFault || is_turned_away => {
                Self::Problem(Status::Failed, problem)
            }
            Err(problem) => Self::Problem(Status::Unknown, problem),
        }
    }

    pub fn success(&self) -> Option<&Answer> {
        match self {
            Self::Reply(answer) => answer.status.is_success().then_some(answer),
            Self::Problem(..) => None,
        }
    }

    /// Whether the backend has said no, and not just that it cannot answer now.
    pub fn is_refusal(&self) -> bool {
        let status = match self {
            Self::Reply(answer) => answer.status,
            Self::Problem(_, problem) => problem.status,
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
            Self::Problem(_, problem) => response_view(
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
            Self::Problem(_, problem) => problem.detail.to_string(),
        }
    }

    pub fn into_verdict(self) -> Verdict {
        match self {
            Self::Reply(answer) => Verdict::Answered(answer.into()),
            Self::Problem(status, problem) => Verdict::Problem(status, problem),
        }
    }
}
