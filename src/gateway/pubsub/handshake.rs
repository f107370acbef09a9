//! A caller's opening handshake (RFC 6455, 4.2).

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL,
    SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Version};
use pingora::http::ResponseHeader;
use tungstenite::handshake::derive_accept_key;

use super::refusal::Refusal;
use crate::auth::websocket_token::OfferedToken;
use crate::gateway::request::cross_site::CrossSite;
use crate::gateway::transport::{Downstream, left};
use crate::net::is_cross_site;
use crate::upstream::RequestError;

/// A valid handshake that has not been answered yet.
pub struct Handshake {
    accept: String,
    /// The subprotocols that it offers, apart from its token.
    pub(super) protocols: Vec<String>,
    offers_token: bool,
}

impl Handshake {
    pub fn is_requested(downstream: &Downstream<'_>) -> bool {
        let head = downstream.head();
        head.method == Method::GET
            && head.version == Version::HTTP_11
            && has_token(&head.headers, UPGRADE, "websocket")
    }

    pub fn read(downstream: &mut Downstream<'_>) -> Result<Self, RequestError> {
        let has_no_early_data = downstream.is_body_done() && downstream.can_switch();
        let headers = &downstream.head().headers;
        if !Self::is_requested(downstream)
            || !has_token(headers, CONNECTION, "upgrade")
            || !has_token(headers, SEC_WEBSOCKET_VERSION, "13")
        {
            return Err(Refusal::NoHandshake.into());
        }
        let is_nonce = |key: &&HeaderValue| {
            BASE64_STANDARD
                .decode(key)
                .is_ok_and(|nonce| nonce.len() == 16)
        };
        let key = headers.get(SEC_WEBSOCKET_KEY).filter(is_nonce);
        let key = key.ok_or(Refusal::BadHandshake(
            "its Sec-WebSocket-Key is not 16 bytes in base64",
        ))?;
        if !has_no_early_data {
            return Err(Refusal::BadHandshake("more was sent before it was answered").into());
        }
        // Browsers apply no CORS to sockets, so the origins that `cors` leaves out are refused here.
        if matches!(downstream.cors, Some(None)) && is_cross_site(&downstream.client, headers) {
            return Err(CrossSite::Origin.into());
        }
        let OfferedToken { token, protocols } = OfferedToken::read(headers);
        Ok(Self {
            accept: derive_accept_key(key.as_bytes()),
            protocols: protocols.into_iter().map(str::to_owned).collect(),
            offers_token: token.is_some(),
        })
    }

    /// Completes the handshake. `head` is a 101, which may have chosen a subprotocol.
    pub(super) fn accept(
        self,
        downstream: &mut Downstream<'_>,
        mut head: ResponseHeader,
    ) -> Result<(), RequestError> {
        head.insert_header(UPGRADE, "websocket").map_err(left)?;
        head.insert_header(SEC_WEBSOCKET_ACCEPT, self.accept)
            .map_err(left)?;
        // A browser gives up unless one of its offers is chosen.
        if self.offers_token && !head.headers.contains_key(SEC_WEBSOCKET_PROTOCOL) {
            head.insert_header(SEC_WEBSOCKET_PROTOCOL, OfferedToken::MARK)
                .map_err(left)?;
        }
        downstream.start_reply(head)
    }
}

fn has_token(headers: &HeaderMap, name: HeaderName, word: &str) -> bool {
    let values = headers.get_all(name).into_iter();
    let mut words = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    words.any(|listed| listed.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
}
