//! Validates a request against its operation's JSON Schemas, in every forward mode.

use std::sync::Arc;

use super::Admitted;
use crate::gateway::transport::Downstream;
use crate::rest::contract::RestContract;
use crate::upstream::RequestError;

/// Validates the request. A streamed body is checked by the call's upload, which withholds its end unless all of it
/// passes.
pub async fn run(
    downstream: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    contract: &Arc<RestContract>,
) -> Result<(), RequestError> {
    let (head, matched, upload) = (downstream.head(), call.operation.matched, &mut call.upload);
    let query = head.uri.query().unwrap_or_default();
    contract.check_head(matched.route.params(matched.path), query, &head.headers)?;
    if contract.input.bodies.is_none() {
        return Ok(());
    }
    let is_expected = matched.route.carries_body(&head.method);
    if upload.is_empty(downstream).await? {
        return Ok(contract.check_no_body(is_expected)?);
    }
    let headers = &downstream.head().headers;
    let Some(body) = contract.choose_body(headers)? else {
        return Ok(());
    };
    if let Some(validator) = contract.stream_validator(body, headers)? {
        upload.validate_with(validator);
        return Ok(());
    }
    let (bytes, contract) = (
        upload
            .hold(downstream, &mut call.caller.reservation)
            .await?,
        contract.clone(),
    );
    let mut steps = call.steps(downstream);
    let checked = steps.read_input(bytes, move |input| {
        Ok(contract.check_body(body, &input.head.headers, &input.body))
    });
    Ok(checked.await??)
}
