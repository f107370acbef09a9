//! How a job ends: its status, and the reply that its caller gets.

use super::{JobError, Status};
use crate::backend::{Failure, FailureKind};
pub use crate::cache::Reusable;
use crate::call::Answer;
use crate::problem::{Code, Outcome, Problem};

#[derive(Debug, Clone)]
pub struct Ending {
    pub status: Status,
    pub error: Option<JobError>,
    pub answer: Answer,
    /// Those of its problem, for the log alone.
    pub reason: Option<&'static str>,
    pub cause: Option<String>,
    /// Whether the cache may give the answer to its own caller again, and to others.
    pub reusable: Reusable,
}

impl Ending {
    /// The caller is told that a call which never left is safe to try again, so its key must let it.
    pub(super) fn frees_key(&self) -> bool {
        let outcome = self.error.as_ref().and_then(|error| error.outcome);
        self.status == Status::Failed && outcome == Some(Outcome::NotSent)
    }

    pub fn not_reusable(self) -> Self {
        Self {
            reusable: Reusable::No,
            ..self
        }
    }
}

/// An ending that is still to be written out for the request that made the job.
pub enum Verdict {
    Answered(Box<Answer>),
    Problem(Status, Problem),
}

impl Verdict {
    pub fn failed(detail: String) -> Self {
        Self::Problem(
            Status::Failed,
            Problem::new(Code::JobFailed, "job_failed", detail).with_outcome(Outcome::Answered),
        )
    }

    pub fn cancelled(outcome: Outcome) -> Self {
        Self::Problem(
            Status::Cancelled,
            Problem::new(Code::JobFailed, "job_cancelled", "the job was cancelled")
                .with_outcome(outcome),
        )
    }

    pub fn unknown(code: Code, detail: impl Into<String>) -> Self {
        Self::Problem(
            Status::Unknown,
            Problem::new(code, "job_unknown", detail.into()).with_outcome(Outcome::Unknown),
        )
    }

    pub fn into_ending(self, request_id: &str) -> Ending {
        match self {
            Self::Problem(status, problem) => Ending {
                status,
                error: Some((&problem).into()),
                answer: Answer::of_problem(&problem, request_id),
                reason: Some(problem.reason),
                cause: problem.cause.clone(),
                reusable: Reusable::No,
            },
            Self::Answered(answer) => {
                let is_error = answer.status.is_client_error() || answer.status.is_server_error();
                let error = is_error.then(|| JobError {
                    code: Code::JobFailed.name().to_owned(),
                    detail: format!(
                        "the backend answered with HTTP status {}",
                        answer.status.as_u16()
                    ),
                    outcome: Some(Outcome::Answered),
                });
                let reusable = match answer.status.is_success() {
                    true => answer.cacheability.reusable(),
                    false => Reusable::No,
                };
                Ending {
                    status: if is_error {
                        Status::Failed
                    } else {
                        Status::Succeeded
                    },
                    error,
                    answer: answer.without_cookies(),
                    reason: None,
                    cause: None,
                    reusable,
                }
            }
        }
    }
}

impl From<Result<Answer, Problem>> for Verdict {
    fn from(result: Result<Answer, Problem>) -> Self {
        result.map_or_else(
            |problem| Self::Problem(Status::Failed, problem),
            |answer| Self::Answered(answer.into()),
        )
    }
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        // Half a reply does not say how the work went.
        let status = match (failure.outcome, &failure.kind) {
            (Outcome::Unknown, _)
            | (Outcome::Answered, FailureKind::TimedOut(_) | FailureKind::Truncated) => {
                Status::Unknown
            }
            _ => Status::Failed,
        };
        Self::Problem(status, failure.into())
    }
}
