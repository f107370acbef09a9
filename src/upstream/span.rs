//! The span of one attempt at a call.

use std::time::Instant;

use http::StatusCode;

use crate::net::http_client::{Endpoint, Failure, Request};
use crate::telemetry::trace::{self, Context, Span, SpanKind, TRACEPARENT};

/// A client span, which ends when it is dropped.
pub(super) struct CallSpan {
    span: Span,
    started: Instant,
}

impl CallSpan {
    /// Starts a span if the request is in a sampled trace. Also returns the request with its new trace context.
    pub fn start(request: &Request) -> Option<(Box<Self>, Box<Request>)> {
        let traceparent = trace::is_on().then(|| request.head().header(TRACEPARENT))??;
        let parent = Context::parse(traceparent).filter(|parent| parent.is_sampled)?;
        let (context, method) = (parent.child(), request.head().method.as_str());
        let mut span = Span::new(SpanKind::Client, method.to_owned(), context, Some(parent));
        span.text("http.request.method", method);
        let mut request = Box::new(request.clone());
        request.remove_header(TRACEPARENT);
        request.add_header(TRACEPARENT, context.header_value());
        Some((
            Box::new(Self {
                span,
                started: Instant::now(),
            }),
            request,
        ))
    }

    /// Records the backend's address. The path and the query are left out, since a policy may put secrets there.
    pub fn connected(&mut self, to: &Endpoint) {
        let port = to.url().port_or_known_default().unwrap_or_default();
        self.span
            .text("server.address", to.url().host_str())
            .number("server.port", port);
    }

    pub fn answered(&mut self, status: StatusCode) {
        self.span
            .number("http.response.status_code", status.as_u16());
        if status.as_u16() >= 400 {
            self.span.fail(status.as_str());
        }
    }

    pub fn failed(&mut self, failure: &Failure) {
        self.span.fail(failure.kind.reason());
    }
}

impl Drop for CallSpan {
    fn drop(&mut self) {
        trace::finish(std::mem::take(&mut self.span), self.started.elapsed());
    }
}
