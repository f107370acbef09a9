//! The way of a request through the gateway. The order is the policy: nothing of the body is read,
//! and the backend is not touched, until every guard before has passed.

use super::forward::{ForwardMode, buffered, cached, passthrough};
use super::jobs::{api, compat, submit};
use super::request::{Admitted, LogContext, body, cors, cross_site, error_mapping, path, validate};
use super::state::{Gateway, RuntimeState};
use super::transport::{Downstream, RequestError};
use super::{auth_api, pubsub, soap_facade};
use crate::config::catalog::{NoRoute, OperationKind, RouteMatch};
use crate::limits::{Caller, YieldBudget};

pub(super) async fn run<'a>(
    gateway: &Gateway,
    runtime: &'a RuntimeState,
    downstream: &mut Downstream<'_>,
    log_context: &mut LogContext<'a>,
) -> Result<(), RequestError> {
    // Route, by the one form of the path that guards and backend will all see.
    let uri = downstream.head().uri.clone();
    let path = path::normalise(uri.path());
    if cors::admit(
        &runtime.catalog,
        downstream,
        path.as_deref().unwrap_or(uri.path()),
    ) {
        return Box::pin(cors::answer_preflight(downstream)).await;
    }
    let path = path?;
    let matched = match runtime.catalog.find(&downstream.head().method, &path) {
        Err(NoRoute::Reserved) if path == pubsub::JOB_EVENTS => {
            return Box::pin(pubsub::serve_jobs(
                gateway,
                runtime,
                downstream,
                log_context,
            ))
            .await;
        }
        Err(NoRoute::Reserved) if let Some(below) = api::below(&path) => {
            return api::serve(runtime, &gateway.jobs, downstream, below, log_context).await;
        }
        Err(NoRoute::Reserved | NoRoute::NotFound)
            if let Some(endpoint) = auth_api::Endpoint::at(&path) =>
        {
            return Box::pin(auth_api::serve(
                runtime,
                &gateway.budget,
                downstream,
                endpoint,
                log_context,
            ))
            .await;
        }
        Err(NoRoute::Reserved) if let Some(api) = runtime.catalog.soap_facade_at(&path) => {
            return Box::pin(soap_facade::serve(
                gateway,
                runtime,
                downstream,
                api,
                log_context,
            ))
            .await;
        }
        Err(NoRoute::Reserved) => {
            cross_site::admit_to_documents(
                &runtime.catalog.settings,
                &runtime.catalog.apis,
                downstream,
            )?;
            return runtime.docs.serve(downstream, &path).await;
        }
        Err(no_route) => {
            let api = runtime.catalog.api_at(&path);
            let rules = api.and_then(|api| api.errors.as_ref());
            let caller = log_context.caller(downstream);
            let reservation = gateway.budget.reservation(&caller);
            let error =
                error_mapping::prepare(downstream, reservation, rules, None, no_route.into());
            return Err(Box::pin(error).await);
        }
        Ok(matched) => matched,
    };
    log_context.route = Some((matched.api, matched.route));
    let Err(error) = serve(gateway, runtime, downstream, matched, log_context).await else {
        return Ok(());
    };
    let (operation, caller) = (matched.operation, log_context.caller(downstream));
    let reservation = gateway
        .budget
        .reservation(&caller)
        .with_time(operation.limits.timeout);
    let error = error_mapping::prepare(
        downstream,
        reservation,
        operation.reply.as_ref(),
        Some(matched),
        error,
    );
    Err(Box::pin(error).await)
}

/// A request that has found its operation, by a route or in a SOAP envelope.
pub(super) async fn serve<'a>(
    gateway: &Gateway,
    runtime: &'a RuntimeState,
    downstream: &mut Downstream<'_>,
    matched: RouteMatch<'a, '_>,
    log_context: &mut LogContext<'a>,
) -> Result<(), RequestError> {
    let (operation, (upstream, state)) = (matched.operation, runtime.state_of(&matched));
    log_context.api = Some(&matched.api.name);
    log_context.operation = Some(&operation.name);
    log_context.metrics = Some(&state.metrics);

    // With no token to show for it, a call must not be another site's doing.
    if operation.is_open() {
        cross_site::admit(
            &runtime.catalog.settings,
            matched.api.cors.as_ref(),
            downstream,
        )?;
    }

    // A stream's guards are the same, but they stay with its connection.
    if let OperationKind::Stream(entrance) = operation.kind {
        return Box::pin(pubsub::serve(
            gateway,
            runtime,
            downstream,
            (matched, entrance),
            log_context,
        ))
        .await;
    }

    // Authenticate and authorize.
    let anonymous = Caller::at(downstream.client.address);
    let (mut caller, mut identity) = (&anonymous, None);
    if let Some(rule) = &operation.auth {
        let verified = rule
            .authenticate(
                runtime.issuers(),
                &downstream.head().headers,
                &downstream.client,
            )
            .await?;
        downstream.identity =
            (operation.reply.is_some() || !operation.reads.0.is_empty()).then(|| verified.clone());
        let verified = &**log_context.identity.insert(verified);
        rule.authorize(verified)?;
        (caller, identity) = (&verified.caller, Some(verified));
    }

    downstream.yield_budget = YieldBudget::of(caller);

    // Limit: the rate, and then whatever the headers say of the body.
    if let Some(limiter) = &state.limiter {
        limiter.admit(caller).await?;
    }
    let mut call = Admitted {
        runtime,
        matched,
        upstream,
        state,
        caller,
        identity,
        upload: body::admit(downstream, &operation.limits)?,
        reservation: gateway
            .budget
            .reservation(caller)
            .with_time(operation.limits.timeout),
    };

    // Validate, where the policy gives schemas. A WSDL's own are checked as the envelope is written.
    if let Some(interface) = &operation.contract {
        Box::pin(validate::run(downstream, &mut call, interface)).await?;
    }

    // Call the backend, and reply. The rarer ways are boxed, to keep every request's future small.
    downstream.is_remapped = state.is_remapped;
    match (call.forward_mode(downstream), &operation.kind) {
        (_, OperationKind::Job(action)) => {
            Box::pin(compat::act(downstream, call, action, &gateway.jobs)).await
        }
        (_, OperationKind::Login(login)) => {
            Box::pin(auth_api::issue_token(downstream, call, login)).await
        }
        (_, OperationKind::Stream(_)) => unreachable!("it has been served"),
        (ForwardMode::Job, _) => Box::pin(submit::run(downstream, call, &gateway.jobs)).await,
        (ForwardMode::Cached(settings), _) => cached::run(downstream, call, settings).await,
        (ForwardMode::Buffered, _) => Box::pin(buffered::run(downstream, call)).await,
        (ForwardMode::Streaming, OperationKind::Http(_)) => {
            passthrough::pass_through(downstream, call).await
        }
        (ForwardMode::Streaming, OperationKind::Soap(_)) => {
            passthrough::translate(downstream, call).await
        }
    }
}
