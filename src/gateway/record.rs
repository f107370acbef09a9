//! A request from its start to its end, and what is recorded of it.

use std::time::Instant;

use super::Gateway;
use super::connection::{BadHead, Handler};
use super::inbound::Downstream;
use super::refusal::RequestError;
use super::stages::{self, LogContext};
use super::stream;
use crate::problem::Code;
use crate::telemetry::log::{self, Access};
use crate::telemetry::trace::{self, Context, Span, SpanKind};

/// The status that is recorded for a caller that left before any reply, as nginx has it.
const CALLER_LEFT: u16 = 499;

impl Handler for Gateway {
    async fn handle(&self, inbound: &mut Downstream<'_>, head: Result<(), BadHead>) {
        let started = Instant::now();
        let live = self.live.load_full();
        inbound.apply_forwarded(&live.catalog.settings.trusted_proxies);
        let context = inbound
            .try_head()
            .and_then(|head| Context::of_request(&head.headers, &inbound.id));
        let parent = context.and_then(|_| Context::of_caller(&inbound.head().headers));
        let mut progress = LogContext::default();
        let served = match head {
            Ok(()) => stages::run(self, &live, inbound, &mut progress).await,
            Err(bad) => Err(bad.into()),
        };
        let sequel = inbound.sequel.take().filter(|_| served.is_ok());
        let stop = match sequel {
            Some(_) => None,
            None => inbound.conclude(served).await.err(),
        };

        let duration = started.elapsed();
        let status = inbound
            .status()
            .map_or(CALLER_LEFT, |status| status.as_u16());
        let problem = stop.as_ref().and_then(RequestError::problem);
        let metrics = progress.metrics.unwrap_or(&self.unrouted);
        metrics.count_request(status, duration);
        let (code, outcome) = problem
            .map(|problem| (problem.code, problem.outcome))
            .or(inbound.stored_problem)
            .unzip();
        if let Some(code) = code {
            metrics.count_refusal(code);
        }
        let (is_logged, sampled) = (
            live.catalog.settings.access_log,
            context.filter(|context| context.is_sampled),
        );
        if is_logged || sampled.is_some() {
            let trace_id = context.map(|context| hex::encode(context.trace));
            let (issuer, subject) = progress
                .identity
                .as_ref()
                .and_then(|who| who.names())
                .unzip();
            let (bytes_in, bytes_out) = inbound.body_sizes();
            let access = Access {
                trace_id: trace_id.as_deref(),
                request_id: inbound.id.as_str(),
                client: inbound.client.as_str(),
                client_cert: inbound
                    .client
                    .certificate
                    .as_ref()
                    .map(|cert| &*cert.subject),
                method: inbound.try_head().map(|head| head.method.as_str()),
                path: inbound.try_head().map(|head| head.uri.path()),
                api: progress.api,
                operation: progress.operation,
                issuer,
                subject,
                status,
                duration_ms: duration.as_micros() as f64 / 1000.0,
                bytes_in,
                bytes_out,
                code: code.map(Code::name),
                reason: stop.as_ref().map(RequestError::reason),
                outcome: outcome.flatten(),
                cause: problem.and_then(|problem| problem.cause.as_deref()),
            };
            if is_logged {
                log::access(&access);
            }
            if let Some(context) = sampled {
                let route = progress.route.map(|(api, route)| api.full_path(route));
                trace::finish(
                    span(&access, inbound.client.scheme(), route, context, parent),
                    duration,
                );
            }
        }
        if let Some(sequel) = sequel {
            Box::pin(stream::run_session(self, live, inbound, sequel)).await;
        }
    }
}

/// With the attributes of OpenTelemetry's conventions for HTTP servers.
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
