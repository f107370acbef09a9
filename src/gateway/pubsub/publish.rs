//! Publishing by POST.
//!
//! The provider's own frames are not documented, so none is interpreted. A ping follows the
//! message, and its pong shows that the provider has read that far.

use std::time::Duration;

use http::StatusCode;
use tokio::time::timeout;

use super::ending::NORMAL;
use super::guard::Guard;
use super::message::{BadMessage, Envelope};
use super::peer::{Peer, ReadOutcome};
use super::provider;
use crate::formats::json::{self, Outline, Value};
use crate::formats::websocket::{Close, Event, PING, TEXT};
use crate::gateway::request::body;
use crate::gateway::request::respond::send_json;
use crate::gateway::state::RuntimeState;
use crate::gateway::transport::Downstream;
use crate::limits::{BodyError, Budget};
use crate::net::http_client::{Failure, FailureKind};
use crate::problem::Outcome;
use crate::upstream::RequestError;

/// How long to wait for the provider's reply, once it has read the message.
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);

/// Publishes a request's body on a socket of its own, and answers 202 with the provider's reply.
pub(super) async fn serve(
    budget: &Budget,
    runtime: &RuntimeState,
    downstream: &mut Downstream<'_>,
    guard: &mut Guard,
    topic: String,
) -> Result<(), RequestError> {
    let limits = &guard
        .matched(runtime)
        .expect("only an API takes events")
        .operation
        .limits;
    let caller = guard.caller().clone();
    let mut reservation = budget.reservation(&caller);
    let bytes = body::admit(downstream, limits)?
        .read_whole(downstream, &mut reservation)
        .await?;
    let bytes = json::as_utf8(&bytes);
    let (composed, waits) = compose(&topic, Outline::parse(&bytes).map_err(BadMessage::from)?)?;
    let envelope = Envelope::parse(&composed)?;
    let (message, mut text) = (envelope.check()?, Vec::new());
    guard.authorize(runtime, &message)?;
    guard.write_for_backend(runtime, &message, &mut text);
    reservation.grow(composed.len() + text.len())?;

    let reply = provider::open(runtime, guard, downstream, async |mut peer| {
        let reply = send_and_confirm(&mut peer, &text, waits).await;
        tokio::spawn(async move { peer.close(&Close::new(NORMAL, "")).await });
        reply
    });
    let reply = reply.await?;
    let reply = reply.as_deref().map_or(Value::Null, |frame| {
        json::parse_message(frame).unwrap_or_else(|_| Value::String(String::from_utf8_lossy(frame)))
    });
    let document = Value::Object(vec![("reply".into(), reply)]);
    send_json(downstream, StatusCode::ACCEPTED, document.to_vec(), &[]).await
}

/// Builds the PUBLISH message for a body, and says whether to wait for its acknowledgement.
fn compose(topic: &str, mut body: Outline<'_>) -> Result<(Vec<u8>, bool), BadMessage> {
    let mut event = None;
    for ((key, _), text) in body.value.members().iter().zip(body.texts) {
        match &**key {
            "event" => event = Some(("event", text)),
            "publishOptions" => {}
            _ => {
                let detail = format!(
                    "the key `{key:.64}` is unknown; expected `event`, and perhaps `publishOptions`"
                );
                return Err(BadMessage::at(
                    json::pointer_segment(&format!("{key:.64}")),
                    detail,
                ));
            }
        }
    }
    let options = body
        .value
        .remove("publishOptions")
        .filter(|options| *options != Value::Null);
    let mut options = options.unwrap_or(Value::Object(Vec::new()));
    if options.get("async").is_none() {
        options.insert("async", Value::Bool(false));
    }
    let waits = options.get("async").and_then(Value::scalar_text) != Some("true");
    let options = options.to_text();
    let members = event.into_iter().chain([("publishOptions", &*options)]);
    Ok((Envelope::compose("PUBLISH", topic, members), waits))
}

/// Sends the message, and returns the provider's first frame if one comes in time.
async fn send_and_confirm(
    peer: &mut Peer,
    message: &[u8],
    waits: bool,
) -> Result<Option<Vec<u8>>, Failure> {
    peer.send(TEXT, message);
    peer.send(PING, b"");
    let mut reply = None;
    while let Some(frame) = next_frame(peer).await? {
        reply.get_or_insert(frame);
    }
    if reply.is_none() && waits {
        reply = timeout(REPLY_TIMEOUT, next_frame(peer))
            .await
            .unwrap_or(Ok(None))?;
    }
    Ok(reply)
}

/// Reads the provider's next message. `None` is a pong.
async fn next_frame(peer: &mut Peer) -> Result<Option<Vec<u8>>, Failure> {
    loop {
        let kind = match peer.next_event() {
            Ok(Some(Event::Message(_, frame))) => return Ok(Some(frame.into())),
            Ok(Some(Event::Pong)) => return Ok(None),
            Ok(Some(Event::Ping(_))) => continue,
            Ok(None) if peer.drive(true).await != ReadOutcome::Gone => continue,
            Ok(None | Some(Event::Close(_))) => FailureKind::HungUp,
            Ok(Some(Event::TooLarge)) => FailureKind::Body(BodyError::TooLarge {
                limit: peer.reader.limit,
            }),
            Err(_) => FailureKind::NotWebSocket,
        };
        return Err(Failure::new(kind, Outcome::Unknown));
    }
}
