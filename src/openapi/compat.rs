//! The replies that an operation has because the gateway answers it, or because of its mappings.

use std::collections::BTreeMap;

use utoipa::openapi::schema::{ObjectBuilder, SchemaType, Type};
use utoipa::openapi::{ContentBuilder, Ref, RefOr, Response, ResponseBuilder, Schema};

use super::jobs::problem;
use crate::config::catalog::{Operation, OperationKind};
use crate::config::policy::JobActionKind;
use crate::problem::Code;
use crate::rest::mapping::CALLER;

pub(super) fn replies(kind: &OperationKind) -> BTreeMap<String, RefOr<Response>> {
    let reply = |status: &str, description, media_type, schema: RefOr<Schema>| {
        let content = ContentBuilder::new().schema(Some(schema)).build();
        (
            status.to_owned(),
            ResponseBuilder::new()
                .description(description)
                .content(media_type, content)
                .into(),
        )
    };
    let no_job = problem(
        Code::NotFound,
        "There is no such job, or it is another caller's.",
    );
    let anything = || {
        ObjectBuilder::new()
            .schema_type(SchemaType::AnyValue)
            .into()
    };
    match kind {
        OperationKind::Job(action) if action.deed == JobActionKind::Output => BTreeMap::from([
            reply("200", "The job's output.", "*/*", anything()),
            reply(
                "default",
                "Any other reply of the job's operation.",
                "*/*",
                anything(),
            ),
            problem(Code::JobNotFinished, "The job has not ended."),
            no_job,
        ]),
        OperationKind::Job(_) => BTreeMap::from([
            reply(
                "200",
                "The job.",
                "application/json",
                Ref::from_schema_name("Job").into(),
            ),
            no_job,
        ]),
        _ => {
            let members = [
                ("access_token", Type::String),
                ("token_type", Type::String),
                ("refresh_token", Type::String),
                ("expires_in", Type::Integer),
            ];
            let tokens = members
                .into_iter()
                .fold(ObjectBuilder::new(), |tokens, (name, kind)| {
                    tokens
                        .property(name, ObjectBuilder::new().schema_type(kind))
                        .required(name)
                });
            BTreeMap::from([
                reply(
                    "200",
                    "A token, to be sent as `Authorization: Bearer`.",
                    "application/json",
                    tokens.into(),
                ),
                problem(Code::Unauthenticated, "The name or the password is wrong."),
                problem(Code::RateLimited, "There have been too many failed logins."),
            ])
        }
    }
}

pub(super) fn problems(operation: &Operation) -> Vec<(String, RefOr<Response>)> {
    let reads_claims = operation.auth.is_some()
        && operation
            .request
            .as_ref()
            .is_some_and(|request| request.reads.touches(&[CALLER.0]));
    let may_fail = operation
        .response()
        .is_some_and(|response| response.failed.is_some());
    let each = [
        (
            reads_claims,
            Code::Forbidden,
            "The token lacks a scope or a claim.",
        ),
        (
            may_fail,
            Code::BackendFailed,
            "The backend says that the call failed.",
        ),
    ];
    each.into_iter()
        .filter(|(applies, ..)| *applies)
        .map(|(_, code, description)| problem(code, description))
        .collect()
}
