//! Checks a request against its operation's schemas, whichever way it then takes to the backend.

use std::sync::Arc;

use super::body::Upload;
use super::inbound::Inbound;
use super::refusal::Stop;
use crate::catalog::Found;
use crate::interface::Interface;
use crate::limits::Lease;
use crate::turn::{LARGE_REQUEST, aside};

/// A body that streams is left to `upload`, which withholds its end unless all of it passes.
pub(super) async fn run(
    inbound: &mut Inbound<'_>,
    found: Found<'_, '_>,
    interface: &Arc<Interface>,
    upload: &mut Upload,
    lease: &mut Lease<'_>,
) -> Result<(), Stop> {
    let head = inbound.head();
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
    let bytes = upload.hold(inbound, lease).await?;
    let headers = &inbound.head().headers;
    if bytes.len() < LARGE_REQUEST {
        return Ok(interface.check_body(body, headers, &bytes)?);
    }
    let (interface, headers) = (interface.clone(), headers.clone());
    Ok(aside(move || interface.check_body(body, &headers, &bytes)).await?)
}
