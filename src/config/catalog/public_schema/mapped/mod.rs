//! Applies an operation's mappings, paging and `job.pending` to a signature that describes its backend.

mod reply;
mod request;
mod schemas;

use super::definitions::Definitions;
use super::json::{Json, anything};
use super::signature::Signature;
use crate::config::catalog::Operation;

/// `backend_input` is the schema of what the operation's `request` mapping must make, if that is known.
pub(super) fn apply(
    mut signature: Signature,
    operation: &Operation,
    backend_input: Option<Json>,
    definitions: &Definitions,
) -> Signature {
    let has_mappings = operation.request.is_some()
        || operation.reply.is_some()
        || operation.paging.is_some()
        || !operation.reads.0.is_empty()
        || (operation.job.as_ref()).is_some_and(|job| job.pending.is_some());
    if has_mappings {
        let backend_input = backend_input.unwrap_or(anything());
        request::apply(&mut signature, operation, backend_input, definitions);
        reply::apply(&mut signature, operation, definitions);
    }
    signature
}
