//! The way of a request through the gateway. The order is the policy: nothing of the body is read,
//! and the backend is not touched, until every guard before has passed.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;

use super::inbound::{Inbound, reply_head};
use super::live::Live;
use super::refusal::Stop;
use super::{body, path, relay};
use crate::auth::Identity;
use crate::call::{self, Destination, Output};
use crate::catalog::{Kind, NoRoute};
use crate::limits::{Budget, Caller};
use crate::telemetry::metrics::OperationMetrics;

/// What is known of a request so far, for its metrics and its log line.
#[derive(Default)]
pub(super) struct Progress<'a> {
    pub api: Option<&'a str>,
    pub operation: Option<&'a str>,
    pub metrics: Option<&'a OperationMetrics>,
    pub identity: Option<Arc<Identity>>,
}

pub(super) async fn run<'a>(
    live: &'a Live,
    budget: &Budget,
    inbound: &mut Inbound<'_>,
    progress: &mut Progress<'a>,
) -> Result<(), Stop> {
    // Route, by the one form of the path that guards and backend will all see.
    let uri = inbound.head().uri.clone();
    let path = path::normalise(uri.path())?;
    let found = match live.catalog.find(&inbound.head().method, &path) {
        Err(NoRoute::Reserved) => return live.docs.serve(inbound, &path).await,
        found => found?,
    };
    let (operation, (backend, state)) = (found.operation, live.state_of(&found));
    progress.api = Some(&found.api.name);
    progress.operation = Some(&operation.name);
    progress.metrics = Some(&state.metrics);

    // Authenticate and authorize.
    let anonymous = Caller::at(inbound.client.address);
    let mut caller = &anonymous;
    if let Some(rule) = &operation.auth {
        let identity = rule
            .authenticate(live.issuer(rule), &inbound.head().headers)
            .await?;
        let identity = progress.identity.insert(identity);
        rule.authorize(identity)?;
        caller = &identity.caller;
    }

    // Limit: the rate, and then whatever the headers say of the body.
    if let Some(limiter) = &state.limiter {
        limiter.check(caller)?;
    }
    let mut upload = body::admit(inbound, &operation.limits)?;
    let mut lease = budget.lease(caller);

    // Call the backend, and reply.
    let to = Destination {
        backend,
        operation,
        duration: &state.metrics.backend_duration,
    };
    match &operation.kind {
        Kind::Http(_) => {
            let (start, framing) = upload.read_start(inbound, &mut lease).await?;
            let mut request = call::prepare(inbound.input(found, start))?;
            request.framing = framing;
            relay::run(inbound, upload, found.api, to, &request).await
        }
        Kind::Soap(soap) => {
            let json = upload.read_whole(inbound, &mut lease).await?;
            let request = call::prepare(inbound.input(found, json))?;
            lease.grow(request.body.len())?;
            let reply = call::execute(to, &request, &mut lease).await?;
            match call::translate(found, soap, reply).await? {
                Output::Json { bytes, drift } => {
                    state.metrics.count_drift(drift.by_kind());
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
    }
}
