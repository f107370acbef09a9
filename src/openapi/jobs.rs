//! The jobs API, which is the same for every catalog, and what a job operation adds to its own.

use utoipa::openapi::header::HeaderBuilder;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::schema::{ObjectBuilder, Type};
use utoipa::openapi::security::SecurityRequirement;
use utoipa::openapi::{ContentBuilder, Ref, RefOr, Response, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};

use super::{problems, streams};
use crate::config::catalog::{JobSettings, Operation};
use crate::jobs::{Job, JobError, JobList, Status};
use crate::problem::Code;

#[derive(OpenApi)]
#[openapi(
    paths(routes::list, routes::status, routes::delete, routes::output),
    components(schemas(Job, JobError, JobList, Status)),
    tags((name = "jobs", description = "Calls that outlive their connection. A job needs the same token as the call that made it.")),
)]
struct JobsApi;

#[expect(
    dead_code,
    reason = "utoipa describes a route by a function, and the gateway has its own router"
)]
mod routes {
    use super::{Job, JobList, Status};

    /// List the caller's own jobs, newest first
    #[utoipa::path(get, path = "/jobs", tag = "jobs", operation_id = "jobs.list",
        params(
            ("status" = Option<Status>, Query),
            ("api" = Option<String>, Query),
            ("limit" = Option<u32>, Query, minimum = 1, maximum = 500, description = "Default: 50."),
            ("before" = Option<i64>, Query, description = "Only jobs with a lower `number`."),
        ),
        responses((status = 200, description = "One page.", body = JobList)),
    )]
    fn list() {}

    /// See how a job is doing
    #[utoipa::path(get, path = "/jobs/{id}", tag = "jobs", operation_id = "jobs.status",
        params(("id" = String, Path, pattern = "^(job|open)_[0-9a-f]{32}$"), ("Prefer" = Option<String>, Header, nullable = false, description = "`wait=N` waits up to N seconds, at most 300, for the job to end.")),
        responses((status = 200, description = "The job.", body = Job)),
    )]
    fn status() {}

    /// Cancel a job, or forget one that has ended
    #[utoipa::path(delete, path = "/jobs/{id}", tag = "jobs", operation_id = "jobs.delete",
        params(("id" = String, Path, pattern = "^(job|open)_[0-9a-f]{32}$")),
        responses(
            (status = 200, description = "The job has ended. It is `unknown` if the backend did not confirm the cancelling.", body = Job),
            (status = 202, description = "The cancelling is under way.", body = Job),
            (status = 204, description = "The job and its output are gone."),
        ),
    )]
    fn delete() {}

    /// Get the reply that the call would have had
    #[utoipa::path(get, path = "/jobs/{id}/output", tag = "jobs", operation_id = "jobs.output",
        params(("id" = String, Path, pattern = "^(job|open)_[0-9a-f]{32}$"), ("Prefer" = Option<String>, Header, nullable = false, description = "`wait=N` waits up to N seconds, at most 300, for the job to end.")),
        responses(
            (status = 200, description = "The operation's result.", content((serde_json::Value = "application/json"), ("*/*")), headers(("ETag" = String))),
            (status = 304, description = "It has the tag that `If-None-Match` gave."),
            (status = "default", description = "Any other reply of the operation, its errors included.", content((serde_json::Value = "application/json"), ("*/*"))),
        ),
    )]
    fn output() {}
}

/// `security` lists each kind of token that opens some job, and an empty one if some need none.
pub(super) fn document(
    security: &[SecurityRequirement],
    is_guarded: bool,
) -> utoipa::openapi::OpenApi {
    let mut document = JobsApi::openapi();
    match is_guarded {
        true => document
            .paths
            .paths
            .insert("/jobs/events".to_owned(), streams::job_events()),
        false => document.paths.paths.shift_remove("/jobs"),
    };
    for (path, item) in &mut document.paths.paths {
        let is_list = !path.contains("{id}");
        for operation in item.get.iter_mut().chain(&mut item.delete) {
            operation.security = Some(
                security
                    .iter()
                    .filter(|requirement| {
                        !is_list || **requirement != SecurityRequirement::default()
                    })
                    .cloned()
                    .collect(),
            );
            let applies = |code| match code {
                Code::Unauthenticated => is_guarded,
                Code::Forbidden => is_guarded && !is_list,
                Code::RateLimited => path != "/jobs",
                _ => matches!(code, Code::InvalidRequest | Code::Overloaded),
            };
            let own = [
                (
                    !is_list,
                    Code::NotFound,
                    "There is no such job, or it is another caller's.",
                ),
                (
                    path.ends_with("output"),
                    Code::JobNotFinished,
                    "The job has not ended.",
                ),
            ];
            let own = own
                .into_iter()
                .filter(|(applies, ..)| *applies)
                .map(|(_, code, description)| problem(code, description));
            operation
                .responses
                .responses
                .extend(problems::shared(applies).chain(own));
        }
    }
    document
}

pub(super) fn problem(code: Code, description: &str) -> (String, RefOr<Response>) {
    (
        code.status().as_str().to_owned(),
        problems::reply(description, code.status(), code, None).into(),
    )
}

/// The headers that steer a job.
pub(super) fn parameters(job: Option<&JobSettings>) -> impl Iterator<Item = ParameterBuilder> {
    let header = |name: &str, description: String, schema: ObjectBuilder| {
        ParameterBuilder::new()
            .name(name)
            .parameter_in(ParameterIn::Header)
            .description(Some(description))
            .schema(Some(schema.schema_type(Type::String)))
    };
    let prefer = job.map(|job| {
        header(
            "Prefer",
            format!(
                "`respond-async`, or `wait=N` in seconds, shortens the wait of {:?}.",
                job.wait
            ),
            ObjectBuilder::new(),
        )
    });
    let key = job.map(|_| {
        let description =
            "Makes it safe to send again: the same key and input get the same job.".to_owned();
        header(
            "Idempotency-Key",
            description,
            ObjectBuilder::new()
                .min_length(Some(1))
                .max_length(Some(255)),
        )
    });
    prefer.into_iter().chain(key)
}

/// The replies that an operation has because it is a job.
pub(super) fn replies(operation: &Operation) -> Vec<(String, RefOr<Response>)> {
    let Some(job) = &operation.job else {
        return Vec::new();
    };
    let location = HeaderBuilder::new()
        .schema(Some(ObjectBuilder::new().schema_type(Type::String)))
        .description(Some("Where the job is: `/jobs/{id}`."));
    let accepted = ResponseBuilder::new()
        .description(format!("The call is stored as a job, and had not ended within {:?}. Its reply will be at `/jobs/{{id}}/output`.", job.wait))
        .header("Location", location.build())
        .content("application/json", ContentBuilder::new().schema(Some(Ref::from_schema_name(Job::name()))).build());
    let mut replies = vec![
        ("202".to_owned(), accepted.into()),
        problem(
            Code::JobGone,
            "The `Idempotency-Key`'s job has been deleted.",
        ),
        problem(
            Code::JobFailed,
            "The job failed or was cancelled, or the `Idempotency-Key` was used with another input.",
        ),
    ];
    replies.extend(problems::shared(|code| code == Code::RateLimited));
    replies
}
