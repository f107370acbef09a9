//! The headers that belong to one connection, and not to the message that it carries.

use http::header::CONNECTION;
use http::{HeaderMap, HeaderName};

/// Whether a header describes one connection or one message's framing, so that no policy may set it.
pub fn is_for_one_hop(name: &HeaderName) -> bool {
    is_hop_by_hop(name) || matches!(name.as_str(), "host" | "content-length" | "expect")
}

/// Whether a proxy must not forward this header (RFC 9110, 7.6.1). Trailers are not relayed, so neither
/// is `Trailer`.
pub fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Whether any `Connection` line says `close`. Pingora reads only the first.
pub fn says_close(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(CONNECTION).iter();
    lines
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"))
}
