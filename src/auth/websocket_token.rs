//! A token in a WebSocket handshake from a browser, which can set no header there but the list of
//! subprotocols: `new WebSocket(url, ["bearer", token])`.

use http::HeaderMap;
use http::header::SEC_WEBSOCKET_PROTOCOL;

/// A handshake's `Sec-WebSocket-Protocol`, split into the token and the subprotocols.
pub struct OfferedToken<'h> {
    pub token: Option<&'h str>,
    /// The real subprotocols.
    pub protocols: Vec<&'h str>,
}

impl<'h> OfferedToken<'h> {
    /// The item that comes before the token.
    pub const MARK: &'static str = "bearer";

    pub fn read(headers: &'h HeaderMap) -> Self {
        let values = headers.get_all(SEC_WEBSOCKET_PROTOCOL).into_iter();
        let lists = values.filter_map(|value| value.to_str().ok());
        let mut offered = lists.flat_map(|list| list.split(',')).map(str::trim);
        let (mut token, mut protocols) = (None, Vec::new());
        while let Some(protocol) = offered.next() {
            match protocol.eq_ignore_ascii_case(Self::MARK) {
                true => token = offered.next(),
                false => protocols.push(protocol),
            }
        }
        Self { token, protocols }
    }
}
