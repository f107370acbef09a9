//! Reads a whole request, invokes its operation, and sends the whole reply.

use crate::gateway::request::{Admitted, respond};
use crate::gateway::transport::Downstream;
use crate::upstream::cache::Lookup;
use crate::upstream::{Invoked, RequestError, invoke};

pub async fn run(
    downstream: &mut Downstream<'_>,
    mut call: Admitted<'_>,
) -> Result<(), RequestError> {
    let body = call.read_body(downstream).await?;
    match invoke(&call.operation, (downstream, body), &mut call.caller).await? {
        Invoked::Direct(response) => respond::send_direct(downstream, response).await,
        Invoked::Mapped(response) => respond::send(downstream, &response, &[]).await,
        Invoked::Cached(response, lookup) => {
            // The request that fetched the reply has been charged for it already.
            let is_charged = matches!(lookup, Lookup::Miss { .. });
            let bytes = response.body.in_memory().filter(|_| !is_charged);
            let reservation = &mut call.caller.reservation;
            let _shared = bytes.map(|bytes| reservation.share(bytes)).transpose()?;
            if bytes.is_some() {
                reservation.grow(response.body.memory_to_send())?;
            }
            respond::send(downstream, &response, &lookup.headers()).await
        }
    }
}
