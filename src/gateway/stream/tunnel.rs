//! A WebSocket through a plain HTTP API. Its handshake is guarded as any request is, and its messages
//! are not read.

use http::HeaderValue;
use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use pingora::http::ResponseHeader;

use super::guard::Guard;
use super::{Handshake, OpenStream, Transport, provider};
use crate::auth::offer::OfferedToken;
use crate::backend::{Exchange, Request};
use crate::catalog::{Api, RouteMatch};
use crate::gateway::inbound::Downstream;
use crate::gateway::live::RuntimeState;
use crate::gateway::refusal::RequestError;
use crate::limits::{Caller, StreamPermit};

/// A caller's handshake that is on its way to the backend.
pub(in crate::gateway) struct Tunnel {
    handshake: Handshake,
    permit: StreamPermit,
}

impl Tunnel {
    /// `None` if the request is no handshake.
    pub fn asked(
        inbound: &mut Downstream<'_>,
        live: &RuntimeState,
        caller: &Caller,
    ) -> Result<Option<Box<Self>>, RequestError> {
        if !Handshake::is_asked(inbound) {
            return Ok(None);
        }
        Ok(Some(Box::new(Self {
            handshake: Handshake::read(inbound)?,
            permit: live.admit_stream(caller)?,
        })))
    }

    /// Makes the backend's request a handshake too.
    pub fn pass_on(&self, inbound: &Downstream<'_>, api: &Api, request: &mut Request) {
        let text = |text: String| HeaderValue::try_from(text).expect("it comes from a header");
        provider::ask(request);
        let protocols = &self.handshake.protocols;
        if !protocols.is_empty() {
            request.add_header(SEC_WEBSOCKET_PROTOCOL, text(protocols.join(", ")));
        }
        let headers = &inbound.head().headers;
        if let Some(token) = OfferedToken::read(headers)
            .token
            .filter(|_| api.forwards_credentials() && !headers.contains_key(AUTHORIZATION))
        {
            request.add_header(AUTHORIZATION, text(format!("Bearer {token}")));
        }
    }

    /// Accepts the caller's handshake, now that the backend has answered `request` with 101.
    pub async fn join(
        self,
        inbound: &mut Downstream<'_>,
        (live, found): (&RuntimeState, RouteMatch<'_, '_>),
        request: &Request,
        (exchange, head): (Exchange, ResponseHeader),
    ) -> Result<(), RequestError> {
        let backend = provider::switch(exchange, request, &found.operation.limits)?;
        let mut guard = Guard::new(Some(found), &inbound.client);
        guard.permit = Some(self.permit);
        guard.read(live, &inbound.head().headers).await?;
        self.handshake.accept(inbound, head)?;
        inbound.sequel = Some(Box::new(OpenStream {
            transport: Transport::Tunnel,
            guard,
            backend: Some(backend),
            jobs: None,
        }));
        Ok(())
    }
}
