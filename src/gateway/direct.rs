//! A call that lasts as long as its request does.

use bytes::Bytes;
use http::StatusCode;

use super::admitted::Admitted;
use super::inbound::{Inbound, reply_head};
use super::refusal::Stop;
use super::relay;
use crate::call::{self, Output};
use crate::catalog::SoapOperation;

pub(super) async fn pass_through(
    inbound: &mut Inbound<'_>,
    mut call: Admitted<'_>,
) -> Result<(), Stop> {
    let (start, framing) = call.upload.read_start(inbound, &mut call.lease).await?;
    let mut request = call::prepare(inbound.input(call.found, start))?;
    request.framing = framing;
    let attempts = call.begin(inbound, &request).await?;
    relay::run(inbound, call.upload, call.found.api, attempts, &request).await
}

pub(super) async fn translate(
    inbound: &mut Inbound<'_>,
    mut call: Admitted<'_>,
    soap: &SoapOperation,
) -> Result<(), Stop> {
    let json = call.upload.read_whole(inbound, &mut call.lease).await?;
    let request = call::prepare(inbound.input(call.found, json))?;
    call.lease.grow(request.body.len())?;
    let attempts = call.begin(inbound, &request).await?;
    let reply = call::execute(attempts, &mut call.lease).await?;
    let output = call::translate(soap, reply, call.found.operation.limits.response_body).await?;
    call.state.metrics.count_drift(output.drift());
    match output {
        Output::Json { bytes, .. } => {
            inbound
                .reply(
                    reply_head(StatusCode::OK, Some("application/json")),
                    bytes.into(),
                )
                .await
        }
        Output::Nothing => {
            inbound
                .reply(reply_head(StatusCode::NO_CONTENT, None), Bytes::new())
                .await
        }
    }
}
