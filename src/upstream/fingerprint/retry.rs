//! The request headers that may differ between a call and its retry, and so are no part of an idempotency key's input.

const NAMES: &[&str] = &[
    // Tracing.
    "b3",
    "baggage",
    "correlation-context",
    "elastic-apm-traceparent",
    "grpc-trace-bin",
    "newrelic",
    "request-context",
    "sentry-trace",
    "sw8",
    "traceparent",
    "tracestate",
    "x-cloud-trace-context",
    "x-dynatrace",
    "x-ot-span-context",
    // The time of sending, and the time that is left.
    "date",
    "grpc-timeout",
    "request-timeout",
    "x-amz-date",
    "x-date",
    "x-ms-date",
    "x-queue-start",
    "x-request-start",
    "x-request-timeout",
    "x-request-timestamp",
    "x-timestamp",
    // Credentials and proofs that are renewed.
    "authorization",
    "dpop",
    "signature",
    "signature-input",
    "x-amz-security-token",
    "x-csrf-token",
    "x-csrftoken",
    "x-nonce",
    "x-signature",
    "x-xsrf-token",
    // The client, and how it wants to be answered.
    "accept-encoding",
    "cache-control",
    "idempotency-key",
    "postman-token",
    "pragma",
    "prefer",
    "priority",
    "user-agent",
    // The body's form. The body itself is compared.
    "content-digest",
    "content-encoding",
    "content-md5",
    "content-type",
    "digest",
    "repr-digest",
    // The route through proxies. The host and the client's certificate are compared as the gateway has verified them.
    "cdn-loop",
    "cf-connecting-ip",
    "cf-ray",
    "client-cert",
    "forwarded",
    "via",
    "x-amz-cf-id",
    "x-azure-ref",
    "x-real-ip",
    "x-varnish",
];
const PREFIXES: &[&str] = &[
    "amz-sdk-",
    "ot-tracer-",
    "x-b3-",
    "x-datadog-",
    "x-envoy-",
    "x-forwarded-",
    "x-instana-",
    "x-newrelic-",
    "x-stainless-",
];
/// The endings of headers that hold a request id or a retry count, under any vendor's prefix.
const SUFFIXES: &[&str] = &[
    "attempt",
    "attempt-count",
    "attempt-number",
    "attempts",
    "correlation-id",
    "correlationid",
    "request-id",
    "requestid",
    "retries",
    "retry",
    "retry-count",
    "span-id",
    "trace-id",
    "traceid",
];

/// Whether a header may differ on a retry. `name` is in lower case.
pub(super) fn changes_on_retry(name: &str) -> bool {
    let ends_in = |suffix: &&str| {
        name.strip_suffix(suffix)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('-'))
    };
    NAMES.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SUFFIXES.iter().any(ends_in)
}
