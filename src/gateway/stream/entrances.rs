//! The requests that lead to topics: a handshake, a subscription to events, or a publication.

use http::header::CACHE_CONTROL;
use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::guard::{Guard, JOB_EVENTS_METRICS};
use super::refusal::Refusal;
use super::{Handshake, OpenStream, Transport, provider, publish};
use crate::catalog::{NoRoute, RouteMatch, StreamEndpoint};
use crate::gateway::Gateway;
use crate::gateway::head::reply_head;
use crate::gateway::inbound::{Downstream, left};
use crate::gateway::live::RuntimeState;
use crate::gateway::refusal::RequestError;
use crate::gateway::stages::LogContext;
use crate::json::{Member, Value};
use crate::streams::frames::TEXT;
use crate::streams::jobs::{JobUpdate, Options, Subscription};
use crate::streams::{BadMessage, Envelope};

/// The route of the jobs topic.
pub(in crate::gateway) const JOB_EVENTS: &str = "/jobs/events";

/// A request to an API that has `stream`.
pub(in crate::gateway) async fn serve(
    gateway: &Gateway,
    live: &RuntimeState,
    inbound: &mut Downstream<'_>,
    (found, entrance): (RouteMatch<'_, '_>, StreamEndpoint),
    progress: &mut LogContext<'_>,
) -> Result<(), RequestError> {
    let mut guard = admit(
        live,
        inbound,
        Some(found),
        entrance == StreamEndpoint::Socket,
        progress,
    )
    .await?;
    let names = found
        .route
        .params(found.path)
        .map(|(_, name)| percent_decode_str(name).decode_utf8_lossy());
    let topic: String = names.map(|name| format!("/{name}")).collect();
    match entrance {
        StreamEndpoint::Socket => accept_socket(live, inbound, guard),
        StreamEndpoint::Publish => {
            publish::serve(&gateway.budget, live, inbound, &mut guard, topic).await
        }
        StreamEndpoint::Subscribe | StreamEndpoint::Query => {
            subscribe(live, inbound, guard, topic).await
        }
    }
}

/// A request to [`JOB_EVENTS`], for a WebSocket or for events.
pub(in crate::gateway) async fn serve_jobs(
    gateway: &Gateway,
    live: &RuntimeState,
    inbound: &mut Downstream<'_>,
    progress: &mut LogContext<'_>,
) -> Result<(), RequestError> {
    if live.issuers().is_empty() {
        // Open jobs are never listed, and there can be no others.
        return Err(NoRoute::NotFound.into());
    } else if !matches!(inbound.head().method, Method::GET | Method::HEAD) {
        return Err(NoRoute::MethodNotAllowed {
            allow: "GET, HEAD".to_owned(),
        }
        .into());
    }
    (progress.api, progress.operation, progress.metrics) =
        (Some("jobs"), Some("events"), Some(&*JOB_EVENTS_METRICS));
    let is_socket = Handshake::is_asked(inbound);
    let mut guard = admit(live, inbound, None, is_socket, progress).await?;
    let Some(identity) = guard.identity().filter(|_| !is_socket).cloned() else {
        return accept_socket(live, inbound, guard);
    };
    let options = Options::read(&query(inbound)?)?;
    guard.stay_open(live)?;
    let jobs = Some(Subscription::start(
        &gateway.jobs,
        &identity.lasting_name,
        options,
    ));
    start_events(
        inbound,
        OpenStream {
            transport: Transport::Events,
            guard,
            backend: None,
            jobs,
        },
    )?;
    let subscribed = [b"data: ", &*JobUpdate::Subscribed.to_json(), b"\n\n"].concat();
    inbound.write(subscribed.into()).await
}

/// Authenticates and counts a request. A socket may leave its credentials to its messages.
async fn admit(
    live: &RuntimeState,
    inbound: &Downstream<'_>,
    found: Option<RouteMatch<'_, '_>>,
    is_socket: bool,
    progress: &mut LogContext<'_>,
) -> Result<Guard, RequestError> {
    let mut guard = Guard::new(found, &inbound.client);
    guard.read(live, &inbound.head().headers).await?;
    progress.identity = guard.identity().cloned();
    if !is_socket && !guard.is_let_in(live) {
        return Err(crate::auth::Denied::NoToken.into());
    }
    guard.count(live).await?;
    Ok(guard)
}

fn accept_socket(
    live: &RuntimeState,
    inbound: &mut Downstream<'_>,
    mut guard: Guard,
) -> Result<(), RequestError> {
    if !Handshake::is_asked(inbound) {
        return Err(Refusal::NoHandshake.into());
    }
    let handshake = Handshake::read(inbound)?;
    guard.await_credentials(live)?;
    guard.stay_open(live)?;
    handshake.accept(inbound, reply_head(StatusCode::SWITCHING_PROTOCOLS, None))?;
    inbound.sequel = Some(Box::new(OpenStream {
        transport: Transport::Socket,
        guard,
        backend: None,
        jobs: None,
    }));
    Ok(())
}

async fn subscribe(
    live: &RuntimeState,
    inbound: &mut Downstream<'_>,
    mut guard: Guard,
    topic: String,
) -> Result<(), RequestError> {
    let mut options = Value::Object(query(inbound)?);
    options.members().iter().try_for_each(check_type)?;
    let sql = options.remove("sql").map(|sql| sql.to_text());
    let options = options.to_text();
    let members = [("subscribeOptions", &*options)]
        .into_iter()
        .chain(sql.as_deref().map(|sql| ("sql", sql)));
    let composed = Envelope::compose("SUBSCRIBE", &topic, members);
    let envelope = Envelope::parse(&composed)?;
    let (message, mut text) = (envelope.check()?, Vec::new());
    guard.authorize(live, &message)?;
    message.write(guard.for_backend(live), guard.subscriber(live), &mut text);
    guard.stay_open(live)?;

    let backend = provider::open(live, &guard, inbound, async |peer| Ok(peer)).await?;
    backend.send(TEXT, &text);
    start_events(
        inbound,
        OpenStream {
            transport: Transport::Events,
            guard,
            backend: Some(backend),
            jobs: None,
        },
    )
}

/// The types that OpenAPI gives them. The provider could only refuse one after the reply has begun.
fn check_type((name, value): &Member<'_>) -> Result<(), BadMessage> {
    let text = value.as_str().unwrap_or_default();
    let digits = text.strip_prefix('-').unwrap_or(text);
    let expected = match &**name {
        "base" | "lossy" | "droppable" | "shineThrough" | "preserveBlocks"
            if text.parse::<bool>().is_err() =>
        {
            "true or false"
        }
        "pulseInterval" | "queueSize" | "baseDrainTimeout"
            if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            "an integer"
        }
        _ => return Ok(()),
    };
    Err(BadMessage::at(
        format!("/subscribeOptions/{name}"),
        format!("`{name}` must be {expected}"),
    ))
}

/// Values stay text, since the protocol takes integers and booleans quoted.
fn query(inbound: &Downstream<'_>) -> Result<Vec<Member<'static>>, BadMessage> {
    let query = inbound.head().uri.query().unwrap_or_default();
    let mut members = indexmap::IndexMap::new();
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()).into_owned() {
        if name == "access_token" {
            return Err(BadMessage::at(
                "",
                "a token is not taken from the query; send it as `Authorization: Bearer <token>`",
            ));
        } else if members.insert(name.clone(), value).is_some() {
            return Err(BadMessage::at(
                "",
                format!("the query parameter `{name:.64}` is given twice"),
            ));
        }
    }
    Ok(members
        .into_iter()
        .map(|(name, value)| (name.into(), Value::String(value.into())))
        .collect())
}

fn start_events(inbound: &mut Downstream<'_>, sequel: OpenStream) -> Result<(), RequestError> {
    let mut head = reply_head(StatusCode::OK, Some("text/event-stream"));
    head.insert_header(CACHE_CONTROL, "no-store")
        .map_err(left)?;
    // Or an nginx in front would hold the events back.
    head.insert_header("X-Accel-Buffering", "no")
        .map_err(left)?;
    inbound.start_reply(head)?;
    inbound.sequel = (inbound.head().method != Method::HEAD).then(|| Box::new(sequel));
    Ok(())
}
