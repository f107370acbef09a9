//! Which headers cross the gateway, in each direction.

use http::header::{CONNECTION, CONTENT_LOCATION, LOCATION, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Version};
use pingora::http::ResponseHeader;
use url::{Position, Url};

use super::Input;
use super::cookies::public_cookie;
use crate::net::hop_by_hop::is_hop_by_hop;
use crate::net::http_client::{Field, ReplyHead, Request};
use crate::telemetry::RequestId;
use crate::telemetry::trace::{Context, TRACEPARENT, TRACESTATE};

/// Copies the caller's headers, in their own case, and then adds the gateway's. Ours come last so
/// that a caller cannot remove them by naming them in `Connection`.
pub(super) fn forward_headers(input: &Input<'_>, request: &mut Request) {
    let headers = &input.head.headers;
    let options = connection_options(headers);
    let mut spellings = input.head.case_header_iter();
    let mapping = input
        .matched
        .operation
        .request
        .as_ref()
        .and_then(|request| request.headers.as_ref());
    let keeps_own = mapping.is_none_or(|own| !own.replaces_all());
    for (name, value) in headers {
        let spelling = spellings.next();
        if is_hop_by_hop(name)
            || is_withheld(name.as_str())
            || options.contains(name)
            || matches!(name.as_str(), TRACEPARENT | TRACESTATE)
            || !(keeps_own || name.as_str().starts_with("content-"))
        {
            continue;
        }
        match spelling {
            Some((spelling, _)) => request.add_header(spelling.clone(), value.clone()),
            None => request.add_header(name, value.clone()),
        }
    }
    request.add_header("X-Forwarded-For", input.client.header_value());
    request.add_header(
        "X-Forwarded-Proto",
        HeaderValue::from_static(input.client.scheme()),
    );
    if let Some(host) = input.client.host(headers) {
        request.add_header("X-Forwarded-Host", host.clone());
    }
    if let Some(certificate) = &input.client.certificate {
        request.add_header("Client-Cert", certificate.header_value.clone());
    }
    identify(input, request);
}

/// Adds the request id and the trace context.
pub(super) fn identify(input: &Input<'_>, request: &mut Request) {
    request.add_header(RequestId::HEADER, input.id.header_value());
    let headers = &input.head.headers;
    let parent = Context::of_caller(headers);
    match (Context::of_request(headers, input.id), parent) {
        (Some(own), _) => request.add_header(TRACEPARENT, own.header_value()),
        (None, Some(_)) => request.add_header(TRACEPARENT, headers[TRACEPARENT].clone()),
        (None, None) => {}
    }
    // `tracestate` means nothing without its `traceparent` (Trace Context, 3.3).
    for state in parent.iter().flat_map(|_| headers.get_all(TRACESTATE)) {
        request.add_header(TRACESTATE, state.clone());
    }
}

/// The head of a backend's reply, as the caller is to get it.
pub fn reply_head(api_path: &str, backend: &Url, from_backend: &ResponseHeader) -> ResponseHeader {
    let mut head = from_backend.clone();
    head.set_version(Version::HTTP_11);
    let options = connection_options(&from_backend.headers);
    for name in from_backend.headers.keys() {
        if is_not_relayed(name.as_ref()) || options.contains(name) {
            head.remove_header(name);
        } else if (name == LOCATION || name == CONTENT_LOCATION)
            && let Some(location) = public_location(api_path, backend, &from_backend.headers[name])
        {
            let replaced = head.insert_header(name, location);
            replaced.expect("a URL's path is a header value");
        } else if name == SET_COOKIE {
            rewrite_cookies(api_path, backend, &mut head);
        }
    }
    head
}

fn rewrite_cookies(api_path: &str, backend: &Url, head: &mut ResponseHeader) {
    let own = head.headers.get_all(SET_COOKIE);
    let public =
        |own: &HeaderValue| public_cookie(api_path, backend, own).unwrap_or_else(|| own.clone());
    let public: Vec<_> = own.iter().map(public).collect();
    if own.iter().ne(&public) {
        head.remove_header(&SET_COOKIE);
        for cookie in public {
            let added = head.append_header("Set-Cookie", cookie);
            added.expect("it is a header value");
        }
    }
}

/// The headers of [`reply_head`] without a copy. `None` if one must be rewritten.
pub fn reply_headers(from_backend: &ReplyHead) -> Option<impl Iterator<Item = (&[u8], &[u8])>> {
    let needs_care = |Field { name, value, .. }| match name {
        b"location" | b"content-location" => true,
        b"set-cookie" => value.contains(&b';'),
        b"connection" => {
            !(value.eq_ignore_ascii_case(b"keep-alive") || value.eq_ignore_ascii_case(b"close"))
        }
        _ => false,
    };
    let relayed = from_backend
        .fields()
        .filter(|own| !is_not_relayed(own.name));
    (!from_backend.fields().any(needs_care)).then(|| relayed.map(|own| (own.spelling, own.value)))
}

/// Whether a backend's header, whose name is in lower case, is dropped. `Alt-Svc` names other addresses of the backend,
/// and only the policy grants CORS.
fn is_not_relayed(name: &[u8]) -> bool {
    is_hop_by_hop(name) || name == b"alt-svc" || name.starts_with(b"access-control-")
}

/// Whether two header names are the same to CGI and its successors, which read `_` as `-`.
pub(super) fn is_same_to_cgi(one: &[u8], other: &[u8]) -> bool {
    let folded = |byte: &u8| {
        if *byte == b'_' {
            b'-'
        } else {
            byte.to_ascii_lowercase()
        }
    };
    one.iter().map(folded).eq(other.iter().map(folded))
}

/// The headers that `Connection` marks as hop-by-hop.
fn connection_options(headers: &HeaderMap) -> Vec<HeaderName> {
    let values = headers.get_all(CONNECTION).iter();
    values
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
        .filter(|option| !option.eq_ignore_ascii_case(b"keep-alive"))
        .filter_map(|option| HeaderName::from_bytes(option).ok())
        .collect()
}

/// Whether a caller's header is dropped. These are headers that the gateway has handled or sets itself, and those
/// by which a caller could claim another address, method or path than the ones that were checked.
fn is_withheld(name: &str) -> bool {
    if name.contains('_') {
        // CGI and its successors read `_` as `-`.
        return is_withheld(&name.replace('_', "-"));
    }
    // A WebSocket handshake is made anew, and its subprotocols may hold the caller's token.
    name.starts_with("x-forwarded-")
        || name.starts_with("sec-websocket-")
        || matches!(
            name,
            "authorization"
                | "client-cert"
                | "client-cert-chain"
                | "content-length"
                | "expect"
                | "host"
                | "x-request-id"
                | "forwarded"
                | "proxy"
                | "true-client-ip"
                | "x-client-ip"
                | "x-real-ip"
                | "x-http-method"
                | "x-http-method-override"
                | "x-method-override"
                | "x-original-url"
                | "x-rewrite-url"
        )
}

/// Rewrites a location on the backend as a path on the gateway. `None` if it is relative to the request, or lies
/// elsewhere.
fn public_location(api_path: &str, backend: &Url, location: &HeaderValue) -> Option<String> {
    let location = String::from_utf8_lossy(location.as_bytes());
    if !location.starts_with('/') && Url::parse(&location).is_err() {
        return None;
    }
    let url = backend.join(&location).ok()?;
    // A backend that is wrong about its own scheme or port still names its host.
    if url.host() != backend.host() || (url.port().is_some() && url.port() != backend.port()) {
        return None;
    }
    let path = match path_below(backend.path(), url.path()) {
        Some(below) => format!("{api_path}{below}"),
        None => url.path().to_owned(),
    };
    // Two slashes at the start would name a host.
    Some(format!(
        "/{}{}",
        path.trim_start_matches('/'),
        &url[Position::AfterPath..]
    ))
}

/// What `path` adds to `base`, if it starts with all of its segments.
pub(super) fn path_below<'a>(base: &str, path: &'a str) -> Option<&'a str> {
    let below = path.strip_prefix(base.trim_end_matches('/'));
    below.filter(|below| below.is_empty() || below.starts_with('/'))
}
