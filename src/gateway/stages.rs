//! The way of a request through the gateway. The order is the policy: nothing of the body is read,
//! and the backend is not touched, until every guard before has passed.

use std::sync::Arc;

use super::admitted::{Admitted, ForwardMode};
use super::inbound::Downstream;
use super::live::RuntimeState;
use super::refusal::RequestError;
use super::{
    Gateway, auth_api, body, browsers, cached, cors, direct, errors, job_face, jobs_api, path,
    soap_face, stored, stream, validate, whole,
};
use crate::auth::Identity;
use crate::catalog::{Api, NoRoute, OperationKind, Route, RouteMatch};
use crate::limits::Caller;
use crate::telemetry::metrics::OperationMetrics;
use crate::turn::YieldBudget;

/// What is known of a request so far, for its metrics and its log line.
#[derive(Default)]
pub(super) struct LogContext<'a> {
    pub api: Option<&'a str>,
    pub operation: Option<&'a str>,
    pub route: Option<(&'a Api, &'a Route)>,
    pub metrics: Option<&'a OperationMetrics>,
    pub identity: Option<Arc<Identity>>,
}

impl LogContext<'_> {
    /// Whom the request counts against, as far as that is known.
    pub fn caller(&self, inbound: &Downstream<'_>) -> Caller {
        let known = self
            .identity
            .as_ref()
            .map(|identity| identity.caller.clone());
        known.unwrap_or_else(|| Caller::at(inbound.client.address))
    }
}

pub(super) async fn run<'a>(
    gateway: &Gateway,
    live: &'a RuntimeState,
    inbound: &mut Downstream<'_>,
    progress: &mut LogContext<'a>,
) -> Result<(), RequestError> {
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
        Err(NoRoute::Reserved) if path == stream::JOB_EVENTS => {
            return Box::pin(stream::serve_jobs(gateway, live, inbound, progress)).await;
        }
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
        Err(NoRoute::Reserved) if let Some(api) = live.catalog.soap_facade_at(&path) => {
            return Box::pin(soap_face::serve(gateway, live, inbound, api, progress)).await;
        }
        Err(NoRoute::Reserved) => {
            browsers::admit_to_documents(&live.catalog.settings, &live.catalog.apis, inbound)?;
            return live.docs.serve(inbound, &path).await;
        }
        Err(no_route) => {
            let api = live.catalog.api_at(&path);
            let rules = api.and_then(|api| api.errors.as_ref());
            let caller = progress.caller(inbound);
            let lease = gateway.budget.reservation(&caller);
            let stop = errors::prepare(inbound, lease, rules, None, no_route.into());
            return Err(Box::pin(stop).await);
        }
        Ok(found) => found,
    };
    progress.route = Some((found.api, found.route));
    let Err(stop) = serve(gateway, live, inbound, found, progress).await else {
        return Ok(());
    };
    let (operation, caller) = (found.operation, progress.caller(inbound));
    let lease = gateway
        .budget
        .reservation(&caller)
        .with_time(operation.limits.timeout);
    let stop = errors::prepare(inbound, lease, operation.reply.as_ref(), Some(found), stop);
    Err(Box::pin(stop).await)
}

/// A request that has found its operation, by a route or in a SOAP envelope.
pub(super) async fn serve<'a>(
    gateway: &Gateway,
    live: &'a RuntimeState,
    inbound: &mut Downstream<'_>,
    found: RouteMatch<'a, '_>,
    progress: &mut LogContext<'a>,
) -> Result<(), RequestError> {
    let (operation, (upstream, state)) = (found.operation, live.state_of(&found));
    progress.api = Some(&found.api.name);
    progress.operation = Some(&operation.name);
    progress.metrics = Some(&state.metrics);

    // With no token to show for it, a call must not be another site's doing.
    if operation.is_open() {
        browsers::admit(&live.catalog.settings, found.api.cors.as_ref(), inbound)?;
    }

    // A stream's guards are the same, but they stay with its connection.
    if let OperationKind::Stream(entrance) = operation.kind {
        return Box::pin(stream::serve(
            gateway,
            live,
            inbound,
            (found, entrance),
            progress,
        ))
        .await;
    }

    // Authenticate and authorize.
    let anonymous = Caller::at(inbound.client.address);
    let (mut caller, mut identity) = (&anonymous, None);
    if let Some(rule) = &operation.auth {
        let verified = rule
            .authenticate(live.issuers(), &inbound.head().headers, &inbound.client)
            .await?;
        inbound.identity =
            (operation.reply.is_some() || !operation.reads.0.is_empty()).then(|| verified.clone());
        let verified = &**progress.identity.insert(verified);
        rule.authorize(verified)?;
        (caller, identity) = (&verified.caller, Some(verified));
    }

    inbound.yield_budget = YieldBudget::of(caller);

    // Limit: the rate, and then whatever the headers say of the body.
    if let Some(limiter) = &state.limiter {
        limiter.admit(caller).await?;
    }
    let mut call = Admitted {
        live,
        found,
        upstream,
        state,
        caller,
        identity,
        upload: body::admit(inbound, &operation.limits)?,
        lease: gateway
            .budget
            .reservation(caller)
            .with_time(operation.limits.timeout),
    };

    // Validate, where the policy gives schemas. A WSDL's own are checked as the envelope is written.
    if let Some(interface) = &operation.contract {
        Box::pin(validate::run(inbound, &mut call, interface)).await?;
    }

    // Call the backend, and reply. The rarer ways are boxed, to keep every request's future small.
    inbound.is_remapped = state.is_remapped;
    match (call.forward_mode(inbound), &operation.kind) {
        (_, OperationKind::Job(action)) => {
            Box::pin(job_face::act(inbound, call, action, &gateway.jobs)).await
        }
        (_, OperationKind::Login(login)) => {
            Box::pin(auth_api::issue_token(inbound, call, login)).await
        }
        (_, OperationKind::Stream(_)) => unreachable!("it has been served"),
        (ForwardMode::Job, _) => Box::pin(stored::run(inbound, call, &gateway.jobs)).await,
        (ForwardMode::Cached(settings), _) => cached::run(inbound, call, settings).await,
        (ForwardMode::Buffered, _) => Box::pin(whole::run(inbound, call)).await,
        (ForwardMode::Streaming, OperationKind::Http(_)) => {
            direct::pass_through(inbound, call).await
        }
        (ForwardMode::Streaming, OperationKind::Soap(_)) => direct::translate(inbound, call).await,
    }
}
