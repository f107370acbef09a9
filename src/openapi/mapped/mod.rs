//! What callers send and get once an operation's mappings have had their say.
//!
//! An operation is first described as if it had none. Its part of the finished document is then rewritten,
//! since only there do the schemas of a WSDL and those of a policy have one form.

mod reply;
mod request;
mod schemas;

use self::schemas::{Components, Json};
use crate::config::catalog::Operation;
use crate::formats::json::Value;

/// The extensions that lead from a document's operation to its [`Mapped`], and hold its backend's input.
pub(super) const INDEX: &str = "x-mapped";
pub(super) const BACKEND_INPUT: &str = "x-backend-input";

/// One method of one route.
pub(super) struct Mapped<'c> {
    pub operation: &'c Operation,
    /// Each parameter's name in the route, and in the document.
    pub params: Vec<(String, String)>,
    pub takes_body: bool,
}

pub(super) fn has_mappings(operation: &Operation) -> bool {
    operation.request.is_some()
        || operation.reply.is_some()
        || operation.paging.is_some()
        || !operation.reads.0.is_empty()
        || operation
            .job
            .as_ref()
            .is_some_and(|job| job.pending.is_some())
}

pub(super) fn rewrite(document: &mut Json, all: &[Mapped<'_>]) {
    let Value::Object(top) = document else { return };
    let mut parts = top
        .iter_mut()
        .filter(|(key, _)| key == "paths" || key == "components");
    let (Some((_, Value::Object(paths))), Some((_, components))) = (parts.next(), parts.next())
    else {
        return;
    };
    let schemas = Components(components.get("schemas").unwrap_or(&Value::Null));
    for (_, item) in paths {
        let Value::Object(methods) = item else {
            continue;
        };
        for (_, described) in methods {
            let Some(mapped) = described
                .remove(INDEX)
                .and_then(|index| all.get(index.scalar_text()?.parse::<usize>().ok()?))
            else {
                continue;
            };
            request::rewrite(described, mapped, schemas);
            reply::rewrite(
                described,
                mapped.operation,
                schemas,
                components.get("responses").unwrap_or(&Value::Null),
            );
        }
    }
}

/// The schema under the first media type of a request's body, or of a reply.
fn schema_of(message: &Json) -> Option<&Json> {
    message.get("content")?.members().first()?.1.get("schema")
}
