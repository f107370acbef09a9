//! Posts a webhook when a job ends, following the Standard Webhooks specification.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};

use super::Time;
use super::store::{Event, Store};
use crate::config::catalog::Notify;
use crate::net::http_client::{Fetch, Request};
use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;

pub(super) const TIMEOUT: Duration = Duration::from_secs(15);
/// Backoff before each further attempt, in seconds: about three days in all.
const BACKOFF_SECONDS: [u64; 11] = [
    1, 5, 30, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400,
];

/// Makes one delivery attempt. `to` comes from the current policy, so that the secret is never
/// stored and can be rotated.
pub(super) async fn deliver(store: &dyn Store, event: Event, to: Option<Notify>) {
    let (failure, is_final) = match to {
        // Retry: another replica's policy may have it, or this one's after a reload.
        None => (Some("its operation has no `notify` here".to_owned()), false),
        Some(to) => match post(&event, &to).await {
            Ok(status) if status.is_success() => (None, true),
            Ok(status) => (
                Some(format!("the receiver answered {status}")),
                status == StatusCode::GONE,
            ),
            Err(why) => (Some(why), false),
        },
    };
    let pause = BACKOFF_SECONDS
        .get(event.attempts - 1)
        .filter(|_| !is_final);
    let result = match (&failure, pause) {
        (None, _) => "delivered",
        (Some(_), Some(_)) => "failed",
        (Some(_), None) => "abandoned",
    };
    METRICS
        .notifications
        .with_label_values(&[event.source.api.as_str(), &event.source.operation, result])
        .inc();
    if let Some(why) = failure {
        log::event(
            "notify_failed",
            &format!("attempt {} at {} {result}: {why}", event.attempts, event.id),
        );
    }
    let pause =
        pause.map(|seconds| Duration::from_secs(*seconds).mul_f64(rand::random_range(1.0..1.1)));
    // If this write is lost the event is sent again, and the receiver can deduplicate it by its id.
    let _ = store.reschedule_event(&event.id, pause).await;
}

async fn post(event: &Event, to: &Notify) -> Result<StatusCode, String> {
    let timestamp = Time::now().0 / 1000;
    let signature = hmac::sign(
        &to.key,
        &[
            format!("{}.{timestamp}.", event.id).as_bytes(),
            &event.payload,
        ]
        .concat(),
    );
    let mut request =
        Request::new(Method::POST, to.endpoint.target()).map_err(|failure| failure.to_string())?;
    request.add_user_agent();
    request.add_header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let headers = [
        ("webhook-id", event.id.clone()),
        ("webhook-timestamp", timestamp.to_string()),
        (
            "webhook-signature",
            format!("v1,{}", BASE64_STANDARD.encode(signature)),
        ),
    ];
    for (name, value) in headers {
        request.add_header(
            name,
            HeaderValue::try_from(value).map_err(|error| error.to_string())?,
        );
    }
    request.body = event.payload.clone().into();
    let fetch = Fetch {
        basic: None,
        trust: to.endpoint.trust().clone(),
        max_bytes: 1024 * 1024,
        timeout: TIMEOUT,
    };
    Ok(fetch
        .send(&to.endpoint, &request)
        .await
        .map_err(|error| error.to_string())?
        .head
        .status)
}
