//! The headers that belong to one connection, and not to the message that it carries.

use http::header::CONNECTION;
use http::{HeaderMap, HeaderName};

/// Whether a header describes one connection or one message's framing, so that no policy may set it.
pub fn is_for_one_hop(name: &HeaderName) -> bool {
    is_hop_by_hop(name) || matches!(name.as_str(), "host" | "content-length" | "expect")
}

/// Whether a proxy must not forward this header (RFC 9110, 7.6.1). Trailers are not relayed, so neither
/// is `Trailer`. The name is in lower case.
pub fn is_hop_by_hop(name: impl AsRef<[u8]>) -> bool {
    matches!(
        name.as_ref(),
        b"connection"
            | b"keep-alive"
            | b"proxy-authenticate"
            | b"proxy-authorization"
            | b"proxy-connection"
            | b"te"
            | b"trailer"
            | b"transfer-encoding"
            | b"upgrade"
    )
}

/// Whether any `Connection` line says `close`. Pingora reads only the first.
pub fn says_close(headers: &HeaderMap) -> bool {
    (headers.get_all(CONNECTION).iter()).any(|line| has_option(line.as_bytes(), "close"))
}

/// Whether the value of a `Connection` header lists this option.
pub fn has_option(line: &[u8], wanted: &str) -> bool {
    let mut options = line.split(|&byte| byte == b',');
    options.any(|option| option.trim_ascii().eq_ignore_ascii_case(wanted.as_bytes()))
}

/// The number in a `Content-Length`. It is digits alone, where `parse` would also take a sign.
pub fn stated_length(value: &[u8]) -> Option<u64> {
    let digits = str::from_utf8(value.trim_ascii()).ok()?;
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}
