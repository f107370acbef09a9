//! Tells whether two requests have the same input, for idempotency keys and the cache.

use http::Method;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use memchr::memmem;

use super::prepare::NARROWING;
use super::{Input, InvalidInput, soap_request};
use crate::catalog::SoapOperation;
use crate::spool::{Digest, Hasher};

/// Claims that differ between two tokens of one caller.
const PER_TOKEN: [&str; 4] = ["exp", "iat", "jti", "nbf"];
/// Headers that never reach a backend, or that differ between two sendings of one request.
const PER_SENDING: [&str; 13] = [
    "accept-encoding",
    "authorization",
    "b3",
    "baggage",
    "cache-control",
    "content-length",
    "content-type",
    "expect",
    "pragma",
    "traceparent",
    "tracestate",
    "x-forwarded-for",
    "x-request-id",
];

/// What a request asks for, when its body is at hand.
pub fn of_input(input: &Input<'_>) -> Result<Digest, InvalidInput> {
    let operation = input.found.operation;
    match operation
        .kind
        .soap()
        .filter(|_| operation.request.is_none() && !operation.needs_body)
    {
        Some(soap) => of_soap(soap, input),
        None => {
            let mut fingerprint = HttpFingerprint::new(input);
            fingerprint.update(&input.body);
            Ok(fingerprint.finish())
        }
    }
}

/// A SOAP operation's input, whatever the order and layout of its JSON. The envelope would not
/// do, since it can hold a random message id or boundary.
fn of_soap(operation: &SoapOperation, input: &Input<'_>) -> Result<Digest, InvalidInput> {
    soap_request::with_value(operation, input, |mut value, violations| {
        value.sort_keys();
        if violations.is_empty() {
            Ok(Digest::of(&value.to_vec()))
        } else {
            Err(InvalidInput::Schema(violations))
        }
    })
}

/// Adds what the operation's expressions read of the request's head, and of its caller.
pub fn with_reads(rest: Digest, input: &Input<'_>) -> Result<Digest, InvalidInput> {
    let reads = &input.found.operation.keyed_reads;
    if reads.0.is_empty() {
        return Ok(rest);
    }
    let mut variables = input.variables(reads)?;
    for claim in PER_TOKEN
        .iter()
        .filter(|claim| !reads.names(&["caller"], claim))
    {
        variables
            .get_mut("caller")
            .and_then(|claims| claims.remove(claim));
    }
    variables.sort_keys();
    let mut hasher = Hasher::default();
    hasher.field(rest.0).field(variables.to_vec());
    Ok(hasher.finish())
}

/// Adds the headers that a backend gets, but for those `withheld`, since its reply may vary by any.
/// None reaches a SOAP backend, but through an expression.
pub fn with_headers(rest: Digest, input: &Input<'_>, withheld: &[&str]) -> Digest {
    let operation = input.found.operation;
    let reads_all = || {
        operation
            .reads
            .below(&["request", "headers"])
            .any(<[_]>::is_empty)
    };
    if operation.kind.soap().is_some() && !reads_all() {
        return rest;
    }
    let is_read = matches!(input.head.method, Method::GET | Method::HEAD);
    let counts = |name: &str| {
        !(PER_SENDING.contains(&name)
            || withheld.contains(&name)
            || (is_read && NARROWING.contains(&name)))
    };
    let mut headers: Vec<_> = input
        .head
        .headers
        .iter()
        .filter(|(name, _)| counts(name.as_str()))
        .collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    let mut hasher = Hasher::default();
    hasher.field(rest.0);
    if let Some(certificate) = &input.client.certificate {
        hasher.field(&certificate.header_value);
    }
    for (name, value) in headers {
        hasher.field(name).field(value);
    }
    hasher.finish()
}

/// An HTTP request's method, path, query and body. The body is taken piece by piece.
pub struct HttpFingerprint {
    hasher: Hasher,
    /// A client picks a new one for each sending of the same form, so it is left out.
    boundary: Option<Vec<u8>>,
    /// The end of the last piece, where a boundary may have begun.
    tail: Vec<u8>,
    /// How many bytes have been hashed, and where among them the boundaries stood.
    length: u64,
    cuts: Hasher,
}

impl HttpFingerprint {
    pub fn new(input: &Input<'_>) -> Self {
        let header = |name| {
            input
                .head
                .headers
                .get(name)
                .map_or(&b""[..], |value| value.as_bytes())
        };
        let content_type = std::str::from_utf8(header(CONTENT_TYPE))
            .ok()
            .and_then(|text| text.parse::<mime::Mime>().ok());
        let form = content_type.as_ref().and_then(|parsed| {
            Some((
                parsed.essence_str(),
                parsed
                    .get_param(mime::BOUNDARY)
                    .filter(|boundary| !boundary.as_str().is_empty())?,
            ))
        });
        let method = if input.head.method == Method::HEAD {
            "GET"
        } else {
            input.head.method.as_str()
        };
        let mut hasher = Hasher::default();
        hasher
            .field(method)
            .field(input.found.path)
            .field(input.query().unwrap_or_default())
            .field(header(CONTENT_ENCODING));
        hasher.field(form.map_or(header(CONTENT_TYPE), |(essence, _)| essence.as_bytes()));
        let boundary = form.map(|(_, boundary)| format!("--{boundary}").into_bytes());
        Self {
            hasher,
            boundary,
            tail: Vec::new(),
            length: 0,
            cuts: Hasher::default(),
        }
    }

    pub fn update(&mut self, piece: &[u8]) {
        let Some(boundary) = &self.boundary else {
            return self.hasher.update(piece);
        };
        self.tail.extend_from_slice(piece);
        let mut done = 0;
        for start in memmem::find_iter(&self.tail, boundary) {
            self.hasher.update(&self.tail[done..start]);
            self.length += (start - done) as u64;
            self.cuts.update(&self.length.to_le_bytes());
            done = start + boundary.len();
        }
        let safe = done.max(self.tail.len().saturating_sub(boundary.len() - 1));
        self.hasher.update(&self.tail[done..safe]);
        self.length += (safe - done) as u64;
        self.tail.drain(..safe);
    }

    pub fn finish(mut self) -> Digest {
        self.hasher.update(&self.tail);
        if self.boundary.is_some() {
            self.hasher.update(&self.cuts.finish().0);
        }
        self.hasher.finish()
    }
}
