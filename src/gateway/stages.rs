//! The way of a request through the gateway. The order is the policy: nothing of the body is read,
//! and the backend is not touched, until every guard before has passed.

use std::sync::Arc;

use super::admitted::{Admitted, Way};
use super::inbound::Inbound;
use super::live::Live;
use super::refusal::Stop;
use super::{Gateway, auth_api, body, cached, cors, direct, jobs_api, path, stored, validate};
use crate::auth::Identity;
use crate::catalog::{Kind, NoRoute};
use crate::limits::Caller;
use crate::problem::Problem;
use crate::telemetry::metrics::OperationMetrics;

/// What is known of a request so far, for its metrics and its log line.
#[derive(Default)]
pub(super) struct Progress<'a> {
    pub api: Option<&'a str>,
    pub operation: Option<&'a str>,
    pub metrics: Option<&'a OperationMetrics>,
    pub identity: Option<Arc<Identity>>,
    /// A problem that was sent in another form than a problem document.
    pub answered: Option<Problem>,
}

pub(super) async fn run<'a>(
    gateway: &Gateway,
    live: &'a Live,
    inbound: &mut Inbound<'_>,
    progress: &mut Progress<'a>,
) -> Result<(), Stop> {
    // Route, by the one form of the path that guards and backend will all see.
    let uri = inbound.head().uri.clone();
    let path = path::normalise(uri.path());
    if cors::admit(
        &live.catalog,
        inbound,
        path.as_deref().unwrap_or(uri.path()),
    ) {
        return Box::pin(cors::answer_preflight(inbound)).await;
    }
    let path = path?;
    let found = match live.catalog.find(&inbound.head().method, &path) {
        Err(NoRoute::Reserved) if let Some(below) = jobs_api::below(&path) => {
            return jobs_api::serve(live, &gateway.jobs, inbound, below, progress).await;
        }
        Err(NoRoute::Reserved | NoRoute::NotFound)
            if let Some(endpoint) = auth_api::Endpoint::at(&path) =>
        {
            return Box::pin(auth_api::serve(
                live,
                &gateway.budget,
                inbound,
                endpoint,
                progress,
            ))
            .await;
        }
        Err(NoRoute::Reserved) => return live.docs.serve(inbound, &path).await,
        found => found?,
    };
    let (operation, (upstream, state)) = (found.operation, live.state_of(&found));
    progress.api = Some(&found.api.name);
    progress.operation = Some(&operation.name);
    progress.metrics = Some(&state.metrics);

    // Authenticate and authorize.
    let anonymous = Caller::at(inbound.client.address);
    let (mut caller, mut identity) = (&anonymous, None);
    if let Some(rule) = &operation.auth {
        let verified = rule
            .authenticate(live.issuers(), &inbound.head().headers, &anonymous)
            .await?;
        let verified = &**progress.identity.insert(verified);
        rule.authorize(verified)?;
        (caller, identity) = (&verified.caller, Some(verified));
    }

    // Limit: the rate, and then whatever the headers say of the body.
    if let Some(limiter) = &state.limiter {
        limiter.check(caller)?;
    }
    let mut upload = body::admit(inbound, &operation.limits)?;
    let mut lease = gateway.budget.lease(caller);

    // Validate, where the policy gives schemas. A WSDL's own are checked as the envelope is written.
    if let Some(interface) = &operation.interface {
        Box::pin(validate::run(
            inbound,
            found,
            interface,
            &mut upload,
            &mut lease,
        ))
        .await?;
    }

    // Call the backend, and reply. The rarer ways are boxed, to keep every request's future small.
    let call = Admitted {
        live,
        found,
        upstream,
        state,
        caller,
        identity,
        upload,
        lease,
    };
    match (call.way(inbound), &operation.kind) {
        (Way::Stored, _) => Box::pin(stored::run(inbound, call, &gateway.jobs)).await,
        (Way::Cached(settings), _) => cached::run(inbound, call, settings).await,
        (Way::Direct, Kind::Http(_)) => direct::pass_through(inbound, call).await,
        (Way::Direct, Kind::Soap(soap)) => direct::translate(inbound, call, soap).await,
    }
}
