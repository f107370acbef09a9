//! Passes an HTTP request through to its backend, or opens a WebSocket tunnel to it.

use super::stream_body;
use crate::gateway::pubsub::{Served, Tunnel};
use crate::gateway::request::Admitted;
use crate::gateway::transport::Downstream;
use crate::net::http_client::Framing;
use crate::upstream::{self, OnHangUp};

pub async fn run(downstream: &mut Downstream<'_>, mut call: Admitted<'_>) -> Served {
    let (matched, to) = (call.operation.matched, call.operation.destination());
    let operation = matched.operation;
    let tunnel = Tunnel::requested(downstream, call.runtime, call.caller.key)?;
    let (start, framing) = match operation.needs_body {
        true => (call.read_body(downstream).await?, Framing::Whole),
        false => {
            (call
                .upload
                .read_start(downstream, &mut call.caller.reservation))
            .await?
        }
    };
    let mut steps = call.steps(downstream);
    let variables = match operation.response() {
        Some(_) => Some(Box::pin(steps.reply_variables(start.clone())).await?),
        None => None,
    };
    let mut request = match operation.request {
        Some(_) => Box::pin(steps.read_input(start, upstream::prepare)).await?,
        None => upstream::prepare(steps.input(start))?,
    };
    request.framing = framing;
    if operation.needs_body {
        request.forget_coding();
    }
    if let Some(tunnel) = &tunnel {
        tunnel.forward_handshake(steps.source, matched.api, &mut request);
    }
    let attempts = steps.begin(to, &request, OnHangUp::LeaveQueue).await??;
    let switched = stream_body::run(
        downstream,
        &mut call,
        variables.as_ref(),
        attempts,
        &request,
    )
    .await?;
    let Some((tunnel, switched)) = tunnel.zip(switched) else {
        return Ok(None);
    };
    Box::pin(tunnel.join(downstream, (call.runtime, matched), &request, *switched)).await
}
