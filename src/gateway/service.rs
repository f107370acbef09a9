//! Serves one request from its head to its last byte, and records it in the metrics, the log and a span.

use std::pin::pin;
use std::time::Instant;

use super::request::{ErrorReply, LogContext, failure, respond};
use super::state::Gateway;
use super::transport::{BadHead, Downstream, Handler};
use super::{pubsub, router};
use crate::problem::Code;
use crate::telemetry::capture::trail::{self, Trail};
use crate::telemetry::diagnosis::milliseconds;
use crate::telemetry::log::{self, Access};
use crate::telemetry::trace::{self, Context, Span, SpanKind};
use crate::upstream::RequestError;

/// The status that is recorded for a caller that left before any reply, as nginx has it.
const CALLER_LEFT: u16 = 499;

impl Handler for Gateway {
    async fn handle(&self, downstream: &mut Downstream<'_>, head: Result<(), BadHead>) {
        let started = Instant::now();
        let runtime = self.runtime.load_full();
        downstream.apply_forwarded(&runtime.catalog.settings.trusted_proxies);
        let context = downstream
            .try_head()
            .and_then(|head| Context::of_request(&head.headers, &downstream.id));
        let parent = context.and_then(|_| Context::of_caller(&downstream.head().headers));
        let mut log_context = LogContext::default();
        let (served, trail) = match head {
            Ok(()) => {
                let routed = pin!(router::route(self, &runtime, downstream, &mut log_context));
                trail::follow(routed).await
            }
            Err(bad) => (Err(bad.into()), Trail::default()),
        };
        let (open_stream, error) = match served {
            Ok(Some(open_stream)) => (Some(open_stream), None),
            Ok(None) => (None, downstream.finish().await.err()),
            Err(reply) => (None, Box::pin(send_error(downstream, reply)).await),
        };

        let duration = started.elapsed();
        let status = downstream.status().map_or(CALLER_LEFT, |sent| {
            log_context.status.unwrap_or(sent).as_u16()
        });
        let problem = error.as_ref().and_then(RequestError::problem);
        let metrics = log_context.metrics.unwrap_or(&self.unrouted);
        metrics.count_request(status, duration);
        let (code, outcome) = problem
            .map(|problem| (problem.code, problem.outcome))
            .or(downstream.stored_problem)
            .unzip();
        if let Some(code) = code {
            metrics.count_refusal(code);
        }
        problem.inspect(|problem| metrics.count_fault(&problem.culprit));
        let diagnosis = (status >= 400 || code.is_some())
            .then(|| failure::record(downstream, &log_context, (status, error.as_ref()), trail));
        let (is_logged, sampled) = (
            runtime.catalog.settings.access_log,
            context.filter(|context| context.is_sampled),
        );
        if is_logged || sampled.is_some() {
            let trace_id = context.map(|context| hex::encode(context.trace));
            let (issuer, subject) = log_context
                .identity
                .as_ref()
                .and_then(|who| who.names())
                .unzip();
            let (bytes_in, bytes_out) = downstream.body_sizes();
            let access = Access {
                trace_id: trace_id.as_deref(),
                request_id: downstream.id.as_str(),
                client: downstream.client.as_str(),
                client_cert: downstream
                    .client
                    .certificate
                    .as_ref()
                    .map(|cert| &*cert.subject),
                method: downstream.try_head().map(|head| head.method.as_str()),
                path: downstream.try_head().map(|head| head.uri.path()),
                api: log_context.api,
                operation: log_context.operation,
                issuer,
                subject,
                status,
                duration_ms: milliseconds(duration),
                bytes_in,
                bytes_out,
                code: code.map(Code::name),
                reason: error.as_ref().map(RequestError::reason),
                outcome: outcome.flatten(),
                cause: problem.and_then(|problem| problem.cause.as_deref()),
                diagnosis: diagnosis.as_ref(),
            };
            if is_logged {
                log::access(&access);
            }
            if let Some(context) = sampled {
                let route = log_context.route.map(|(api, route)| api.full_path(route));
                trace::finish(
                    span(&access, downstream.client.scheme(), route, context, parent),
                    duration,
                );
            }
        }
        if let Some(open_stream) = open_stream {
            Box::pin(pubsub::run_session(self, runtime, downstream, open_stream)).await;
        }
    }
}

/// Sends the reply for an error, unless another reply has begun. Returns the error to record.
async fn send_error(downstream: &mut Downstream<'_>, reply: ErrorReply) -> Option<RequestError> {
    downstream.has_failed = true;
    let Some(response) = reply.replacement.filter(|_| downstream.status().is_none()) else {
        return downstream.conclude(Err(reply.error)).await.err();
    };
    downstream.skip_arrived_body();
    let sent = respond::send(downstream, &response, &[]).await;
    // The request's own error is recorded, whether or not its reply arrives.
    let _ = downstream.conclude(sent).await;
    drop(reply.reservation);
    Some(reply.error)
}

/// The request's span, with the attributes of OpenTelemetry's conventions for HTTP servers.
fn span(
    access: &Access<'_>,
    scheme: &str,
    route: Option<String>,
    context: Context,
    parent: Option<Context>,
) -> Span {
    const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    let method = access.method.filter(|method| METHODS.contains(method));
    let name = format!(
        "{} {}",
        method.unwrap_or("HTTP"),
        route.as_deref().unwrap_or_default()
    );
    let mut span = Span::new(
        SpanKind::Server,
        name.trim_end().to_owned(),
        context,
        parent,
    );
    span.text("http.request.method", method.unwrap_or("_OTHER"))
        .text("http.route", route.as_deref())
        .text("url.scheme", scheme)
        // The id of an open job is all that it takes to read the job.
        .text(
            "url.path",
            access.path.filter(|path| !path.contains("open_")),
        )
        .text("client.address", access.client)
        .number("http.response.status_code", access.status)
        .text("foregate.request_id", access.request_id)
        .text("foregate.api", access.api)
        .text("foregate.operation", access.operation)
        .text("foregate.code", access.code)
        .text("foregate.reason", access.reason);
    if let Some(diagnosis) = access.diagnosis {
        span.text("foregate.fault_code", diagnosis.fault_code.as_deref())
            .text("foregate.fault_name", diagnosis.fault_name);
    }
    // A reply that was cut short has a problem behind its good status.
    if access.status >= 500 || (access.status < 400 && access.code.is_some()) {
        span.fail(
            &access
                .code
                .map_or_else(|| access.status.to_string(), str::to_owned),
        );
    }
    span
}
