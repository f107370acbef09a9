//! From the caller's request to the backend's.

use std::net::IpAddr;

use bytes::Bytes;
use http::{HeaderValue, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use pingora::http::RequestHeader;
use url::form_urlencoded;

use super::headers::forward_headers;
use crate::backend::Request;
use crate::catalog::{Found, HttpOperation, Kind, Segment};
use crate::policy::Part;
use crate::telemetry::RequestId;

/// All but RFC 3986's unreserved characters.
const VALUE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// The far end of a caller's connection.
#[derive(Debug, Clone)]
pub struct Client {
    pub address: IpAddr,
    text: HeaderValue,
}

impl Client {
    pub fn new(address: IpAddr) -> Self {
        let address = address.to_canonical();
        let text = HeaderValue::try_from(address.to_string()).expect("an address is ASCII");
        Self { address, text }
    }

    pub fn as_str(&self) -> &str {
        self.text.to_str().expect("an address is ASCII")
    }

    pub fn header_value(&self) -> HeaderValue {
        self.text.clone()
    }
}

/// A caller's request, routed and let in.
pub struct Input<'a> {
    pub found: Found<'a, 'a>,
    pub head: &'a RequestHeader,
    pub client: &'a Client,
    pub id: &'a RequestId,
    pub body: Bytes,
}

impl<'a> Input<'a> {
    /// The names and values of the route's parameters. Values are still percent-encoded.
    pub fn params(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.found.route.params(self.found.path)
    }

    /// The query as it was sent.
    pub fn query(&self) -> Option<&'a str> {
        self.head.uri.query()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidInput {
    #[error("the query parameter `{0}` is set by the gateway, and cannot be given")]
    FixedParameter(String),
    #[error("a path parameter would make a dot segment of the backend's path")]
    DotSegment,
    #[error("the path and query are too long to pass on")]
    TooLong,
    #[error("the body is not valid JSON: {0}")]
    Json(#[from] crate::json::SyntaxError),
    #[error("{}{}", .0[0], if .0.len() > 1 { "; `errors` lists more" } else { "" })]
    Schema(Vec<crate::codec::Violation>),
}

pub fn prepare(input: Input<'_>) -> Result<Request, InvalidInput> {
    match &input.found.operation.kind {
        Kind::Http(operation) => pass_through(operation, input),
        Kind::Soap(operation) => super::soap_request::prepare(operation, &input),
    }
}

fn pass_through(operation: &HttpOperation, input: Input<'_>) -> Result<Request, InvalidInput> {
    let own = &input.head.method;
    let method = match operation.to.as_ref().and_then(|to| to.method.as_ref()) {
        Some(&Method::GET) if own == Method::HEAD => own,
        method => method.unwrap_or(own),
    };
    let endpoint = &input.found.api.backend.endpoint;
    let mut request = Request::new(method.clone(), endpoint, &target(operation, &input)?)
        .map_err(|_| InvalidInput::TooLong)?;
    forward_headers(&input, &mut request);
    request.body = input.body;
    Ok(request)
}

/// The backend's path in place of the API's; then the policy's query, and then the caller's.
fn target(operation: &HttpOperation, input: &Input<'_>) -> Result<String, InvalidInput> {
    let url = input.found.api.backend.endpoint.url();
    let mut target = String::with_capacity(url.path().len() + input.head.raw_path().len());
    let mut fixed_query = url.query().unwrap_or_default().to_owned();

    target.push_str(url.path().trim_end_matches('/'));
    match &operation.to {
        None if input.found.path.is_empty() => url.path().clone_into(&mut target),
        None => target.push_str(input.found.path),
        Some(to) => {
            fill(&to.path, input, true, &mut target);
            if target
                .split('/')
                .any(|segment| matches!(segment, "." | ".."))
            {
                return Err(InvalidInput::DotSegment);
            }
            if !fixed_query.is_empty() && !to.query.is_empty() {
                fixed_query.push('&');
            }
            fill(&to.query, input, false, &mut fixed_query);
        }
    }

    let mut separator = '?';
    if !fixed_query.is_empty() {
        refuse_repeats(&fixed_query, input.query().unwrap_or_default())?;
        target.push('?');
        target.push_str(&fixed_query);
        separator = '&';
    }
    if let Some(query) = input.query() {
        target.push(separator);
        target.push_str(query);
    }
    Ok(target)
}

/// Writes a template. A value is encoded, so that it fills one segment or query value and no
/// more; only a `{name...}` in a path keeps its slashes.
fn fill(template: &[Part], input: &Input<'_>, is_path: bool, out: &mut String) {
    for part in template {
        let name = match part {
            Part::Text(text) => {
                out.push_str(text);
                continue;
            }
            Part::Hole(name) => name,
        };
        let param = input.params().find(|(param, _)| param == name);
        let (_, value) = param.expect("holes are checked at load");
        let last = input.found.route.segments.last();
        if is_path && matches!(last, Some(Segment::Rest(rest)) if rest == name) {
            out.push_str(value);
        } else {
            let decoded: Vec<u8> = percent_decode_str(value).collect();
            out.extend(percent_encode(&decoded, VALUE));
        }
    }
}

/// Backends differ on which of two values wins, and on whether case and `;` matter.
fn refuse_repeats(fixed: &str, given: &str) -> Result<(), InvalidInput> {
    let given = given.replace(';', "&");
    for (name, _) in form_urlencoded::parse(fixed.as_bytes()) {
        if form_urlencoded::parse(given.as_bytes()).any(|(own, _)| own.eq_ignore_ascii_case(&name))
        {
            return Err(InvalidInput::FixedParameter(name.into_owned()));
        }
    }
    Ok(())
}
