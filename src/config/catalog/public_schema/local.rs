//! The messages of an operation that the gateway answers by itself: `job_action` and `issue_token`.

use http::Method;

use super::json::{anything, array, object, reference, text, typed};
use super::signature::{Content, JSON, Messages, Replies, Reply};
use super::{jobs, problems};
use crate::config::catalog::{Operation, OperationKind};
use crate::config::policy::JobActionKind;
use crate::rest::route::Route;

pub(super) fn messages(operation: &Operation, route: &Route, method: &Method) -> Messages {
    Messages {
        parameters: super::http::path_parameters(route),
        body: super::http::body(&operation.limits, method).filter(|_| operation.needs_body),
        replies: replies(&operation.kind),
    }
}

fn replies(kind: &OperationKind) -> Replies {
    let any_body = |description| Reply::new(description, Content::of("*/*", anything()));
    match kind {
        OperationKind::Job(action) if action.kind == JobActionKind::Output => Replies::from([
            any_body("The job's output.").at("200"),
            any_body("Any other reply of the job's operation.").at("default"),
            jobs::not_finished(),
            jobs::not_found(),
        ]),
        OperationKind::Job(_) => Replies::from([
            Reply::new("The job.", Content::of(JSON, reference(jobs::JOB))).at("200"),
            jobs::not_found(),
        ]),
        _ => {
            let members = [
                ("access_token", "string"),
                ("token_type", "string"),
                ("refresh_token", "string"),
                ("expires_in", "integer"),
            ];
            let tokens = object([
                ("type", text("object")),
                ("required", array(members.map(|(name, _)| text(name)))),
                (
                    "properties",
                    object(members.map(|(name, kind)| (name, typed(kind)))),
                ),
            ]);
            let description = "A token, to be sent as `Authorization: Bearer`.";
            let token = Reply::new(description, Content::of(JSON, tokens)).at("200");
            Replies::from_iter([token].into_iter().chain(problems::of_login()))
        }
    }
}
