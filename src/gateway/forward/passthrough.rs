//! A call that lasts as long as its request does.

use bytes::Bytes;
use http::{HeaderValue, StatusCode};

use super::stream_body;
use crate::gateway::pubsub::Tunnel;
use crate::gateway::request::Admitted;
use crate::gateway::transport::{Downstream, Reply, RequestError, reply_head};
use crate::limits::Load;
use crate::net::http_client::Framing;
use crate::upstream::{self, Output};

pub async fn pass_through(
    downstream: &mut Downstream<'_>,
    mut call: Admitted<'_>,
) -> Result<(), RequestError> {
    let operation = call.matched.operation;
    let tunnel = Tunnel::asked(downstream, call.runtime, call.caller)?;
    let (start, framing) = match operation.needs_body {
        true => (
            call.upload
                .read_whole(downstream, &mut call.reservation)
                .await?,
            Framing::Whole,
        ),
        false => {
            call.upload
                .read_start(downstream, &mut call.reservation)
                .await?
        }
    };
    let variables = match operation.response() {
        Some(_) => Some(Box::pin(call.reply_variables(downstream, start.clone())).await?),
        None => None,
    };
    let mut request = match operation.request {
        Some(_) => Box::pin(call.read_input(downstream, start, upstream::prepare)).await?,
        None => upstream::prepare(downstream.input(call.matched, start))?,
    };
    request.framing = framing;
    if operation.needs_body {
        request.forget_coding();
    }
    if let Some(tunnel) = &tunnel {
        tunnel.pass_on(downstream, call.matched.api, &mut request);
    }
    let attempts = call.begin(downstream, &request).await?;
    let switched = stream_body::run(
        downstream,
        &mut call,
        variables.as_ref(),
        attempts,
        &request,
    )
    .await?;
    match tunnel.zip(switched) {
        Some((tunnel, switched)) => {
            Box::pin(tunnel.join(
                downstream,
                (call.runtime, call.matched),
                &request,
                *switched,
            ))
            .await
        }
        None => Ok(()),
    }
}

pub async fn translate(
    downstream: &mut Downstream<'_>,
    mut call: Admitted<'_>,
) -> Result<(), RequestError> {
    let json = call
        .upload
        .read_whole(downstream, &mut call.reservation)
        .await?;
    let request = call.read_input(downstream, json, upstream::prepare).await?;
    let attempts = call.begin(downstream, &request).await?;
    let reply = upstream::execute(attempts, &mut call.reservation).await?;
    let cache_control = reply.cacheability(true).cache_control();
    call.reservation.free(request);
    let load = Load::Translation(reply.body.len());
    let output = call.read_reply(downstream, load, move |matched| {
        let soap = matched.operation.kind.soap().expect("it is translated");
        upstream::translate(soap, &reply, matched.operation.limits.response_body)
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
            downstream.start_borrowed(Reply {
                length: Some(bytes.len() as u64),
                ..reply
            })?;
            downstream.write_whole(bytes.into()).await
        }
        Output::Nothing => {
            downstream
                .reply(reply_head(StatusCode::NO_CONTENT, None), Bytes::new())
                .await
        }
    }
}
