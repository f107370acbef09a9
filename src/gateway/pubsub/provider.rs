//! A WebSocket to a backend (RFC 6455, 4.1). Each caller has its own, so none waits for another.

use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_EXTENSIONS, UPGRADE};
use http::{HeaderValue, Method, StatusCode};
use tokio::time::timeout_at;
use tungstenite::handshake::client::generate_key;
use tungstenite::handshake::derive_accept_key;

use super::guard::Guard;
use super::peer::Peer;
use crate::formats::websocket::Role;
use crate::gateway::state::RuntimeState;
use crate::gateway::transport::Downstream;
use crate::limits::Limits;
use crate::net::http_client::{Exchange, Failure, FailureKind, Piece, Request};
use crate::problem::Outcome;
use crate::telemetry::RequestId;
use crate::upstream::{Attempt, Attempts, Destination, caller_name};

const KEY: &str = "Sec-WebSocket-Key";

/// Adds the headers of a WebSocket handshake to a request.
pub(super) fn ask(request: &mut Request) {
    request.add_header(CONNECTION, HeaderValue::from_static("Upgrade"));
    request.add_header(UPGRADE, HeaderValue::from_static("websocket"));
    request.add_header("Sec-WebSocket-Version", HeaderValue::from(13));
    request.add_header(
        KEY,
        HeaderValue::try_from(generate_key()).expect("base64 is ASCII"),
    );
}

/// The socket of an exchange that has been answered with 101.
pub(super) fn switch(
    exchange: Exchange,
    request: &Request,
    limits: &Limits,
) -> Result<Peer, Failure> {
    let (key, reply) = (
        request.head().header(KEY).expect("it was asked with one"),
        &exchange.head().headers,
    );
    let is_accepted = reply
        .get(SEC_WEBSOCKET_ACCEPT)
        .is_some_and(|accept| *accept == derive_accept_key(key.as_bytes()));
    if !is_accepted || reply.contains_key(SEC_WEBSOCKET_EXTENSIONS) {
        return Err(exchange
            .failure(FailureKind::NotWebSocket)
            .because("a wrong Sec-WebSocket-Accept, or an extension"));
    }
    let (socket, start, secrets) = exchange.take_over();
    let mut peer = Peer::new(
        socket,
        Role::Client,
        limits.response_body,
        limits.timeout,
        secrets,
    );
    peer.reader.feed(&start);
    Ok(peer)
}

/// Opens a socket to the provider of an API that has `stream`, and then does `work`, which counts against
/// the backend's `concurrency` and `timeout` as the handshake does.
pub(super) async fn open<T>(
    runtime: &RuntimeState,
    guard: &Guard,
    downstream: &Downstream<'_>,
    work: impl AsyncFnOnce(Peer) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let matched = guard.matched(runtime).expect("only an API has a provider");
    let (operation, limits) = (runtime.operation(matched), &matched.operation.limits);
    let endpoint = &matched.api.backend.endpoint;
    let mut request = Request::new(Method::GET, endpoint.target())?;
    ask(&mut request);
    request.add_user_agent();
    request.add_header("X-Forwarded-For", downstream.client.header_value());
    request.add_header(RequestId::HEADER, downstream.id.header_value());
    let destination = Destination {
        idempotent: true,
        ..operation.destination()
    };
    let mut attempts = Attempts::begin(operation.upstream, destination, &request, guard.caller())
        .await?
        .for_caller(|| caller_name(guard.identity().map(AsRef::as_ref), guard.caller()));
    // Whatever became of the handshake, no message has been sent.
    let unsent = |failure| Failure {
        outcome: Outcome::NotSent,
        ..failure
    };
    let ((), exchange) = attempts.run(&mut Upgrade).await.map_err(unsent)?;
    let peer = switch(exchange, &request, limits).map_err(unsent)?;
    let late = Failure::new(attempts.timed_out(), Outcome::Unknown);
    timeout_at(attempts.deadline(), work(peer))
        .await
        .unwrap_or(Err(late))
}

/// Sends the handshake, and waits for the backend's 101.
struct Upgrade;

impl Attempt for Upgrade {
    type Output = ();

    async fn make(
        &mut self,
        attempts: &mut Attempts<'_>,
        exchange: &mut Exchange,
    ) -> Result<(), Failure> {
        exchange.write(&[], true)?;
        let answered = timeout_at(attempts.deadline(), async {
            while !matches!(exchange.next(true).await?, Piece::Head) {}
            Ok(())
        });
        (answered.await).unwrap_or_else(|_| Err(exchange.failure(attempts.timed_out())))?;
        attempts.observe_response(exchange.head(), &[])?;
        match exchange.head().status {
            StatusCode::SWITCHING_PROTOCOLS => Ok(()),
            status => Err(exchange.failure(FailureKind::NotWebSocket).because(status)),
        }
    }
}
