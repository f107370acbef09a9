//! Runs a tool: its arguments become a REST request, which takes the pipeline in memory.

use bytes::Bytes;
use http::header::{CONTENT_LOCATION, LOCATION};
use http::{HeaderMap, StatusCode};
use pingora::http::RequestHeader;

use super::tools::bad_arguments;
use super::{Error, Exchange, result};
use crate::config::catalog::mcp::{LONGEST_WAIT, Tool};
use crate::config::catalog::public_schema::json::Json;
use crate::config::catalog::{OperationId, RouteMatch};
use crate::gateway::jobs::api::{self as jobs_api, Action};
use crate::gateway::jobs::prefer::IDEMPOTENCY_KEY;
use crate::gateway::pipeline;
use crate::gateway::request::{error_mapping, inner};
use crate::gateway::transport::in_memory;
use crate::jobs::Job;
use crate::limits::Load;
use crate::problem::{Code, FieldError, Outcome, Problem};
use crate::rest::route::RestCall;
use crate::upstream::{RequestError, RequestSource};

/// What an in-memory request asks for.
pub enum Destination<'a, 'p> {
    Operation(RouteMatch<'a, 'p>),
    /// The output of the job with this id.
    Output(&'p str),
}

/// The whole reply to an in-memory request.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The code and outcome of the problem that it is, if a job has stored that.
    pub stored_problem: Option<(Code, Option<Outcome>)>,
    /// Whether it is the output of an `unknown` job.
    pub is_in_doubt: bool,
}

impl Reply {
    /// The id of the job that goes on, if this is the gateway's 202.
    fn pending_job(&self) -> Option<&str> {
        let id = self
            .headers
            .get(LOCATION)?
            .to_str()
            .ok()?
            .strip_prefix("/jobs/")?;
        let is_own =
            self.status == StatusCode::ACCEPTED && !self.headers.contains_key(CONTENT_LOCATION);
        Job::id_is_guarded(id).filter(|_| is_own).map(|_| id)
    }
}

impl<'a> Exchange<'a, '_, '_> {
    /// Calls the tool at this position. All that goes wrong is a tool error, except what only a new token can mend.
    pub(super) async fn call(
        &mut self,
        index: usize,
        arguments: Json,
        knows_tasks: bool,
    ) -> Result<Json, Error> {
        let tool = &self.api().tools().all[index];
        self.record_as(tool);
        let (head, call, path) = match self.prepare(index, arguments).await {
            Ok(prepared) => prepared,
            Err(error) => return self.call_failed(tool, None, error).await,
        };
        let operation = &self.api().operations[tool.operation];
        let matched = match inner::route(&self.runtime.catalog, operation, (&call, &path)) {
            Ok(matched) => matched,
            Err(unfit) => {
                return self
                    .call_failed(tool, None, unfit_value(unfit).into())
                    .await;
            }
        };
        self.log_context.route = Some((matched.api, matched.route));
        // The inner request is charged for its own copy of the body, and this one is dropped as that is made.
        self.reservation.shrink(call.body.capacity());
        let reply = match self
            .request(Destination::Operation(matched), head, call.body.into())
            .await
        {
            Ok(reply) => reply,
            Err(error) => return self.call_failed(tool, Some(matched), error).await,
        };
        match reply.pending_job() {
            Some(id) if knows_tasks && let Ok((job, _)) = self.find_job(id).await => {
                Ok(self.new_task(&job))
            }
            Some(id) => Ok(result::pending(id, operation.job.is_some())),
            None => self.result_of(index, reply).await,
        }
    }

    /// Makes the log and the metrics name the tool's operation.
    fn record_as(&mut self, tool: &Tool) {
        let id = OperationId {
            api: self.target.index,
            operation: tool.operation,
        };
        let matched = self.runtime.catalog.matched(id);
        self.log_context.operation = Some(&matched.operation.name);
        self.log_context.metrics = Some(&self.runtime.state_of(&matched).metrics);
    }

    /// Makes the REST request: its head, the call that holds its body, and its whole path.
    async fn prepare(
        &mut self,
        index: usize,
        arguments: Json,
    ) -> Result<(RequestHeader, RestCall, String), RequestError> {
        let (api, target) = (self.api(), self.target.clone());
        // A refusal of the arguments would tell of a tool that the caller may not see.
        self.access.check(api, &api.tools().all[index])?;
        let load = Load::Request(arguments.size());
        let making = self.reservation.run(load, move || {
            let (api, tools) = (target.api(), target.api().tools());
            tools.request(api, &tools.all[index], arguments.borrowed())
        });
        let mut call = self
            .downstream
            .unless_caller_leaves(making)
            .await??
            .map_err(bad_arguments)?;

        let mut outer = self.downstream.head().headers.clone();
        outer.remove(IDEMPOTENCY_KEY);
        outer.remove("prefer");
        // A proxy in front may have set a header that the policy trusts, so no argument replaces one.
        (call.headers).retain(|(name, _)| {
            !outer.contains_key(name) || inner::describes_message(&name.to_lowercase())
        });
        if api.operations[api.tools().all[index].operation]
            .job
            .is_some()
        {
            call.headers.push((
                "prefer".to_owned(),
                format!("wait={}", LONGEST_WAIT.as_secs()),
            ));
        }
        let path = inner::normal_path(api, &call).map_err(unfit_value)?;
        let head = inner::head(&outer, &call, &path).map_err(unfit_value)?;
        Ok((head, call, path))
    }

    /// Serves a request in memory.
    pub(super) async fn request(
        &mut self,
        destination: Destination<'a, '_>,
        head: RequestHeader,
        body: Bytes,
    ) -> Result<Reply, RequestError> {
        let limit = self.target.endpoint().result_size;
        let mut channel = in_memory::Channel::new(head, body, limit, self.reservation.split_off());
        let mut inner = self.downstream.in_memory(&mut channel);
        inner.is_tool_call = true;
        let (gateway, runtime) = (self.gateway, self.runtime);
        let served = match destination {
            Destination::Operation(matched) => Box::pin(pipeline::serve(
                gateway,
                runtime,
                &mut inner,
                matched,
                self.log_context,
            ))
            .await
            .map(drop),
            Destination::Output(id) => {
                Box::pin(jobs_api::serve(
                    runtime,
                    &gateway.jobs,
                    &mut inner,
                    (Action::Output, id),
                    self.log_context,
                ))
                .await
            }
        };
        let is_in_doubt = inner.is_in_doubt;
        let (id, receipt, stored_problem) =
            (inner.id.clone(), inner.receipt.take(), inner.stored_problem);
        let is_of_failed_job = inner.is_of_failed_job;
        (self.downstream.id, self.downstream.receipt) = (id, receipt);
        self.downstream.is_of_failed_job = is_of_failed_job;
        let body = served.and_then(|()| channel.take_reply_body());
        self.reservation = channel.reservation;
        match (body, channel.reply) {
            (Ok(body), Some(head)) => Ok(Reply {
                status: head.status,
                headers: head.headers.clone(),
                body,
                stored_problem,
                is_in_doubt,
            }),
            (Err(RequestError::Problem(problem)), Some(head))
                if problem.reason == "reply_too_large" =>
            {
                Err(too_large(head.status, &head.headers, limit).into())
            }
            (Err(error), _) => Err(error),
            (Ok(_), None) => unreachable!("a request that is served has a reply"),
        }
    }

    /// The result of the tool at this position, for its operation's reply.
    pub(super) async fn result_of(&mut self, index: usize, reply: Reply) -> Result<Json, Error> {
        self.log_context.status = Some(reply.status);
        self.downstream.stored_problem = reply.stored_problem;
        self.downstream.has_failed = reply.status.as_u16() >= 400;
        let (target, load) = (self.target.clone(), Load::Reply(reply.body.len()));
        let writing = self.reservation.run(load, move || {
            let tools = target.api().tools();
            result::of_reply(tools, &tools.all[index], &reply)
        });
        match self.downstream.unless_caller_leaves(writing).await? {
            Ok(result) => Ok(result),
            Err(exhausted) => {
                self.call_failed(&self.api().tools().all[index], None, exhausted.into())
                    .await
            }
        }
    }

    /// The tool error for a call's problem. `matched` is there if the operation itself has had the call.
    pub(super) async fn call_failed(
        &mut self,
        tool: &Tool,
        matched: Option<RouteMatch<'_, '_>>,
        error: RequestError,
    ) -> Result<Json, Error> {
        let problem = match error {
            RequestError::Problem(problem) if problem.code != Code::Unauthenticated => problem,
            other => return Err(other.into()),
        };
        let errors = problem.errors.iter().map(|error| FieldError {
            pointer: matched.map_or(error.pointer.clone(), |_| tool.pointer(&error.pointer)),
            detail: error.detail.clone(),
        });
        let problem = problem.clone().with_errors(errors.collect());
        // `errors` may be there to keep a fault's details from callers.
        let rules = matched.and_then(|matched| matched.operation.reply.as_ref());
        let (budget, own) = (&self.gateway.budget, problem.clone().into());
        let mapped = error_mapping::prepare(
            self.downstream,
            self.log_context,
            budget,
            (rules, matched),
            own,
        )
        .await;
        let document = match &mapped.replacement {
            Some(replacement) => replacement.parts().2,
            None => problem.to_json(self.downstream.id.as_str()).into(),
        };
        let result = result::of_problem(
            tool,
            &problem,
            &document,
            self.target.endpoint().result_size,
        );
        self.problem = Some(problem);
        Ok(result)
    }
}

fn unfit_value(unfit: inner::Unfit) -> Problem {
    Problem::invalid("bad_arguments", unfit.to_string())
}

fn too_large(status: StatusCode, headers: &HeaderMap, limit: u64) -> Problem {
    let stored = (headers
        .get(CONTENT_LOCATION)
        .and_then(|path| path.to_str().ok()))
    .filter(|path| path.starts_with("/jobs/"))
    .map(|path| format!(" An HTTP client can read all of it at {path}."));
    let detail = format!(
        "The call {}, but its reply is larger than the limit of {limit} bytes, so none of it is shown. Ask for less, if the operation allows that.{}",
        if status.is_success() {
            "succeeded"
        } else {
            "failed"
        },
        stored.unwrap_or_default(),
    );
    Problem::new(Code::BackendInvalidReply, "result_too_large", detail)
        .with_outcome(Outcome::Answered)
}
