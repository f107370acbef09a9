//! Checks a request against its operation's schemas, whichever way it then takes to the backend.

use std::sync::Arc;

use super::Admitted;
use crate::gateway::transport::{Downstream, RequestError};
use crate::rest::contract::RestContract;

/// A body that streams is left to the call's upload, which withholds its end unless all of it passes.
pub async fn run(
    downstream: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    interface: &Arc<RestContract>,
) -> Result<(), RequestError> {
    let (head, matched, upload) = (downstream.head(), call.matched, &mut call.upload);
    let query = head.uri.query().unwrap_or_default();
    interface.check_head(matched.route.params(matched.path), query, &head.headers)?;
    if interface.input.bodies.is_none() {
        return Ok(());
    }
    let is_expected = matched.route.carries_body(&head.method);
    if upload.is_empty(downstream).await? {
        return Ok(interface.check_no_body(is_expected)?);
    }
    let headers = &downstream.head().headers;
    let Some(body) = interface.choose_body(headers)? else {
        return Ok(());
    };
    if let Some(watch) = interface.watch(body, headers)? {
        upload.watch(watch);
        return Ok(());
    }
    let (bytes, interface) = (
        upload.hold(downstream, &mut call.reservation).await?,
        interface.clone(),
    );
    let checked = call.read_input(downstream, bytes, move |input| {
        Ok(interface.check_body(body, &input.head.headers, &input.body))
    });
    Ok(checked.await??)
}
