//! A call that lasts as long as its request does.

use bytes::Bytes;
use http::{HeaderValue, StatusCode};

use super::admitted::Admitted;
use super::head::{Reply, reply_head};
use super::inbound::Downstream;
use super::refusal::RequestError;
use super::relay;
use super::stream::Tunnel;
use crate::backend::Framing;
use crate::cache::Cacheability;
use crate::call::{self, Output};
use crate::limits::Load;

pub(super) async fn pass_through(
    inbound: &mut Downstream<'_>,
    mut call: Admitted<'_>,
) -> Result<(), RequestError> {
    let operation = call.found.operation;
    let tunnel = Tunnel::asked(inbound, call.live, call.caller)?;
    let (start, framing) = match operation.needs_body {
        true => (
            call.upload.read_whole(inbound, &mut call.lease).await?,
            Framing::Whole,
        ),
        false => call.upload.read_start(inbound, &mut call.lease).await?,
    };
    let variables = match operation.response() {
        Some(_) => Some(Box::pin(call.reply_variables(inbound, start.clone())).await?),
        None => None,
    };
    let mut request = match operation.request {
        Some(_) => Box::pin(call.read_input(inbound, start, call::prepare)).await?,
        None => call::prepare(inbound.input(call.found, start))?,
    };
    request.framing = framing;
    if operation.needs_body {
        request.forget_coding();
    }
    if let Some(tunnel) = &tunnel {
        tunnel.pass_on(inbound, call.found.api, &mut request);
    }
    let attempts = call.begin(inbound, &request).await?;
    let switched = relay::run(inbound, &mut call, variables.as_ref(), attempts, &request).await?;
    match tunnel.zip(switched) {
        Some((tunnel, switched)) => {
            Box::pin(tunnel.join(inbound, (call.live, call.found), &request, *switched)).await
        }
        None => Ok(()),
    }
}

pub(super) async fn translate(
    inbound: &mut Downstream<'_>,
    mut call: Admitted<'_>,
) -> Result<(), RequestError> {
    let json = call.upload.read_whole(inbound, &mut call.lease).await?;
    let request = call.read_input(inbound, json, call::prepare).await?;
    let attempts = call.begin(inbound, &request).await?;
    let reply = call::execute(attempts, &mut call.lease).await?;
    let cache_control = Cacheability::of_reply(&reply, true).cache_control();
    call.lease.free(request);
    let load = Load::Translation(reply.body.len());
    let output = call.read_reply(inbound, load, move |found| {
        let soap = found.operation.kind.soap().expect("it is translated");
        call::translate(soap, &reply, found.operation.limits.response_body)
    });
    let output = output.await??;
    match output {
        Output::Json { bytes, drift } => {
            drift.report(&call.state.metrics);
            let json = HeaderValue::from_static("application/json");
            let limits = cache_control
                .iter()
                .map(|value| (&b"Cache-Control"[..], value));
            let headers = [(&b"Content-Type"[..], &json)].into_iter().chain(limits);
            let reply = Reply::new(StatusCode::OK, headers);
            inbound.start_borrowed(Reply {
                length: Some(bytes.len() as u64),
                ..reply
            })?;
            inbound.write_whole(bytes.into()).await
        }
        Output::Nothing => {
            inbound
                .reply(reply_head(StatusCode::NO_CONTENT, None), Bytes::new())
                .await
        }
    }
}
