//! Follows a batch through the backend's own status, output and cancel calls.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::reply::CallResult;
use super::{Halt, Run};
use crate::config::catalog::{InternalCall, Poll};
use crate::formats::expr::Scope;
use crate::formats::json::{self, Value};
use crate::jobs::{JobOutcome, JobPlan, Status};
use crate::limits::Load;
use crate::net::http_client::{Framing, QueueKey};
use crate::problem::{Code, Outcome, Problem};
use crate::rest::mapping::RESPONSE;
use crate::upstream::{self, Attempts, BodySink};

/// Backing off stops here, unless `every` is longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How often the output may be refused outright before that is taken as final.
const MAX_OUTPUT_REFUSALS: u32 = 3;

/// What a polled job's steps share.
struct Batch<'a> {
    run: &'a Run,
    plan: &'a Arc<JobPlan>,
    poll: &'a Poll,
    variables: Option<Arc<str>>,
    /// As JSON. Empty until the backend has given it.
    id: &'a str,
}

/// What one round of asking came to.
enum Round {
    Running,
    Ended(JobOutcome),
    /// It says nothing about the batch.
    Failed(String),
    OutputRefused(String),
}

impl Run {
    /// Reads the first reply, and returns the batch's id as JSON.
    pub(super) async fn accept(
        &self,
        plan: &Arc<JobPlan>,
        poll: &Poll,
        variables: Option<Arc<str>>,
        heard: CallResult,
    ) -> Result<String, JobOutcome> {
        let batch = Batch {
            run: self,
            plan,
            poll,
            variables,
            id: "",
        };
        let status = match &heard {
            CallResult::Reply(answer) => answer.status,
            CallResult::Problem(..) => return Err(heard.into_verdict()),
        };
        if !status.is_success() {
            let is_refusal =
                status.is_client_error() && !matches!(status.as_u16(), 401 | 403 | 407 | 408);
            let problem =
                Problem::new(Code::BackendInvalidReply, "reply_status", heard.complaint())
                    .with_outcome(Outcome::Answered);
            return Err(match is_refusal {
                true => JobOutcome::failed(batch.message(&heard, &heard.complaint()).await),
                false => JobOutcome::Problem(Status::Failed, problem),
            });
        }
        let id = batch.evaluate(Some(&heard), |_, poll, scope| {
            match poll
                .accepted
                .as_ref()
                .map_or(Ok(true), |accepted| accepted.test(scope))?
            {
                true => match poll.id.evaluate(scope)? {
                    Value::Null => Err(poll.id.error("gave null; expected the batch's id")),
                    id => Ok(Some(id.to_text())),
                },
                false => Ok(None),
            }
        });
        match id
            .await
            .map_err(|why| JobOutcome::Problem(Status::Unknown, why))?
        {
            Ok(Some(id)) => Ok(id),
            Ok(None) => Err(JobOutcome::failed(
                batch.message(&heard, "the backend refused the batch").await,
            )),
            Err(error) => Err(JobOutcome::unknown(
                Code::MappingFailed,
                batch.public(&format!(
                    "the backend's first reply does not say whether a batch began: {error}"
                )),
            )),
        }
    }

    pub(super) async fn poll(
        &self,
        plan: &Arc<JobPlan>,
        poll: &Poll,
        variables: Option<Arc<str>>,
        id: &str,
    ) -> Result<JobOutcome, Halt> {
        let batch = Batch {
            run: self,
            plan,
            poll,
            variables,
            id,
        };
        // Shutdown may cut any of this short: the next process asks again.
        tokio::select! {
            biased;
            () = self.must_leave() => Err(Halt::Left),
            verdict = batch.follow() => Ok(verdict),
        }
    }
}

impl Batch<'_> {
    async fn follow(&self) -> JobOutcome {
        let (poll, timeout) = (self.poll, self.plan.terms.timeout);
        let started = (self.run.work.job.since).map_or_else(Instant::now, Instant::from_std);
        let (mut failing_since, mut failures, mut refusals) = (None, 0, 0);
        let mut pause = poll.every;
        loop {
            // Thousands of jobs may be waiting, so none holds a reply meanwhile.
            self.run.last_reply.lock().take();
            let round = async {
                // Jitter, so that the jobs which one restart resumes do not stay in step.
                sleep(
                    pause
                        .mul_f64(rand::random_range(1.0..1.1))
                        .min(timeout.saturating_sub(started.elapsed())),
                )
                .await;
                Box::pin(self.round()).await
            };
            let round = tokio::select! {
                biased;
                () = self.run.cancel_requested() => return Box::pin(self.cancel()).await,
                round = round => round,
            };
            let complaint = match round {
                Round::Ended(verdict) => return verdict,
                Round::OutputRefused(why) if refusals + 1 == MAX_OUTPUT_REFUSALS => {
                    let detail =
                        format!("the batch succeeded, and its output cannot be fetched: {why}");
                    return JobOutcome::Problem(
                        Status::Unknown,
                        Problem::new(Code::BackendInvalidReply, "reply_status", detail)
                            .with_outcome(Outcome::Answered),
                    );
                }
                Round::OutputRefused(why) => {
                    refusals += 1;
                    Some(why)
                }
                Round::Failed(why) => Some(why),
                Round::Running => None,
            };
            (failing_since, failures) = if complaint.is_some() {
                (failing_since.or(Some(Instant::now())), failures + 1)
            } else {
                (None, 0)
            };
            let lately = complaint
                .map(|why| self.public(&format!("; the last status call failed: {why}")))
                .unwrap_or_default();
            if started.elapsed() >= timeout {
                return JobOutcome::unknown(
                    Code::BackendTimeout,
                    format!("the batch had not ended after {timeout:?}{lately}"),
                );
            }
            if failing_since.is_some_and(|since| since.elapsed() >= poll.patience) {
                return JobOutcome::unknown(
                    Code::BackendUnreachable,
                    format!(
                        "the batch could not be followed for {:?}{lately}",
                        poll.patience
                    ),
                );
            }
            // A batch is seen to end within about a tenth of the time that it took.
            let backed_off = poll
                .every
                .saturating_mul(1 << failures.min(16))
                .max(started.elapsed() / 10);
            pause = backed_off
                .min(LONGEST_PAUSE)
                .min(poll.patience)
                .max(poll.every);
        }
    }

    async fn round(&self) -> Round {
        let read = self.run.reading_sink(self.plan);
        let heard = match self.ask(|poll| Some(&poll.status), None, read).await {
            Ok(Some(heard)) if heard.success().is_some() => heard,
            Ok(Some(heard)) => return Round::Failed(heard.complaint()),
            Ok(None) => {
                return Round::Failed("a value that the status call needs is null".to_owned());
            }
            Err(why) => return Round::Failed(why),
        };
        let succeeded = self.evaluate(Some(&heard), |_, poll, scope| {
            let succeeded = || {
                poll.succeeded
                    .as_ref()
                    .map_or(Ok(true), |succeeded| succeeded.test(scope))
            };
            poll.done.test(scope)?.then(succeeded).transpose()
        });
        // A reply that is too costly to read would be so at each round.
        let succeeded = match succeeded.await {
            Ok(succeeded) => succeeded,
            Err(why) => return Round::Ended(JobOutcome::Problem(Status::Unknown, why)),
        };
        match (succeeded, &self.poll.output) {
            (Err(error), _) => Round::Failed(error),
            (Ok(None), _) => Round::Running,
            (Ok(Some(false)), _) => Round::Ended(JobOutcome::failed(
                self.message(&heard, "the batch ended badly").await,
            )),
            (Ok(Some(true)), None) => Round::Ended(heard.into_verdict()),
            (Ok(Some(true)), Some(_)) => match self
                .ask(
                    |poll| poll.output.as_ref(),
                    Some(&heard),
                    if self.plan.soap.is_some() {
                        read
                    } else {
                        self.run.output_sink(self.plan)
                    },
                )
                .await
            {
                Ok(None) => Round::Ended(heard.into_verdict()),
                Ok(Some(output)) if output.success().is_some() => {
                    Round::Ended(output.into_verdict())
                }
                Ok(Some(output)) if output.is_refusal() => Round::OutputRefused(output.complaint()),
                Ok(Some(output)) => Round::Failed(output.complaint()),
                Err(why) => Round::Failed(why),
            },
        }
    }

    async fn cancel(&self) -> JobOutcome {
        if self.poll.cancel.is_none() {
            return self.run.cancelled();
        }
        let landing = self.run.reading_sink(self.plan);
        let heard = self.ask(|poll| poll.cancel.as_ref(), None, landing).await;
        let is_confirmed =
            heard.is_ok_and(|heard| heard.is_some_and(|heard| heard.success().is_some()));
        // The batch may have ended first, whatever the backend says to the cancelling.
        match self.round().await {
            Round::Ended(verdict)
                if !is_confirmed || matches!(verdict, JobOutcome::Answered(_)) =>
            {
                verdict
            }
            _ if is_confirmed => JobOutcome::cancelled(Outcome::Answered),
            _ => self.run.cancelled(),
        }
    }

    /// Makes one of the poll's calls. `None` if a hole in it is null.
    async fn ask(
        &self,
        choose: fn(&Poll) -> Option<&InternalCall>,
        last: Option<&CallResult>,
        landing: BodySink<'_>,
    ) -> Result<Option<CallResult>, String> {
        let (plan, request_id) = (self.plan, self.run.work.job.request_id.clone());
        let call = choose(self.poll).expect("the poll has that call");
        let request = self.evaluate(last, move |plan, poll, scope| {
            let call = choose(poll).expect("the poll has that call");
            let address = plan.soap.as_ref().and_then(|soap| soap.address.as_ref());
            upstream::prepare_internal(call, scope, &plan.endpoint, address, &request_id)
        });
        let Some(mut request) = request.await.map_err(|why| why.detail.to_string())?? else {
            return Ok(None);
        };
        let body = std::mem::take(&mut request.body);
        request.framing = Framing::Stored(body.len() as u64);
        // An output may be large, so it has as long as the job had.
        let timeout = if !landing.is_read {
            plan.terms.timeout
        } else {
            plan.terms.call_timeout
        };
        let upstream = plan.upstream();
        let to = plan
            .destination(upstream, call.soap(), timeout, true)
            .map_err(|failure| failure.to_string())?;
        let caller = self.run.work.job.caller.as_str();
        let slot = upstream
            .backend
            .limiter
            .wait(QueueKey::Polls(caller.into()))
            .await;
        let mut attempts = Attempts::in_slot(to, &request, slot).for_caller(|| caller);
        let exchange = attempts
            .open()
            .await
            .map_err(|failure| failure.to_string())?;
        let landed = upstream::transfer(&mut attempts, exchange, &body.into(), landing)
            .await
            .map_err(|failure| failure.to_string())?;
        Ok(Some(self.run.read_result(plan, call.soap(), landed).await))
    }

    /// The inner error is the expressions'. The outer one says why they could not be run.
    async fn evaluate<T: Send + 'static, E: ToString>(
        &self,
        heard: Option<&CallResult>,
        evaluate: impl Fn(&JobPlan, &Poll, &Scope) -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<Result<T, String>, Problem> {
        let (job, id) = (self.run.work.job.view(), self.id.to_owned());
        let (variables, own) = (self.variables.clone().unwrap_or_default(), heard.cloned());
        let load = Load::Reply(variables.len() + heard.map_or(0, CallResult::size));
        let work = move |plan: &JobPlan, bytes: bytes::Bytes| {
            let [stored, id] = [&*variables, &id]
                .map(|text| json::parse_reply(text.as_bytes()).unwrap_or(Value::Null));
            let response = own.as_ref().map_or(Value::Null, |heard| heard.view(&bytes));
            let response = plan.reads.prune(&[RESPONSE.0], response);
            let of_request = ["request", "caller"]
                .into_iter()
                .filter_map(|name| Some((name, stored.get(name)?)));
            let scope =
                Scope::new(of_request.chain([("job", &job), ("id", &id), (RESPONSE.0, &response)]));
            let poll = plan.poll.as_deref().expect("it has a batch");
            evaluate(plan, poll, &scope).map_err(|error| error.to_string())
        };
        let body = heard.and_then(CallResult::body);
        let evaluated = self.run.within_budget(self.plan, load, body, work).await;
        Ok(evaluated?.0)
    }

    /// The backend's own words for what went wrong, or else these.
    async fn message(&self, heard: &CallResult, otherwise: &str) -> String {
        let said = self.evaluate(Some(heard), |_, poll, scope| {
            poll.error
                .as_ref()
                .map_or(Ok(None), |error| error.text(scope))
        });
        let said = said.await.ok().and_then(Result::ok).flatten();
        self.public(
            said.as_deref()
                .filter(|said| !said.trim().is_empty())
                .unwrap_or(otherwise),
        )
    }

    fn public(&self, text: &str) -> String {
        upstream::public_message(
            text,
            self.plan.endpoint.url().host_str().unwrap_or_default(),
        )
    }
}
