//! Checks a request against its operation's schemas, whichever way it then takes to the backend.

use std::sync::Arc;

use super::admitted::Admitted;
use super::inbound::Downstream;
use super::refusal::RequestError;
use crate::interface::RestContract;

/// A body that streams is left to the call's upload, which withholds its end unless all of it passes.
pub(super) async fn run(
    inbound: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    interface: &Arc<RestContract>,
) -> Result<(), RequestError> {
    let (head, found, upload) = (inbound.head(), call.found, &mut call.upload);
    let query = head.uri.query().unwrap_or_default();
    interface.check_head(found.route.params(found.path), query, &head.headers)?;
    if interface.input.bodies.is_none() {
        return Ok(());
    }
    let is_expected = found.route.carries_body(&head.method);
    if upload.is_empty(inbound).await? {
        return Ok(interface.check_no_body(is_expected)?);
    }
    let headers = &inbound.head().headers;
    let Some(body) = interface.choose_body(headers)? else {
        return Ok(());
    };
    if let Some(watch) = interface.watch(body, headers)? {
        upload.watch(watch);
        return Ok(());
    }
    let (bytes, interface) = (
        upload.hold(inbound, &mut call.lease).await?,
        interface.clone(),
    );
    let checked = call.read_input(inbound, bytes, move |input| {
        Ok(interface.check_body(body, &input.head.headers, &input.body))
    });
    Ok(checked.await??)
}
