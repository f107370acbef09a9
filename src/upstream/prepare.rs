//! Builds the backend's request from the caller's.

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderName, Method};
use percent_encoding::percent_decode_str;
use pingora::http::RequestHeader;

use super::RequestSource;
use super::headers::{forward_headers, is_same_to_cgi};
use super::mapped::Mapped;
use crate::config::catalog::{Carrier, HttpOperation, LoginSettings, OperationKind, RouteMatch};
use crate::formats::header_name::SpelledName;
use crate::formats::json::Value;
use crate::formats::urlencoded::{self, encode_value};
use crate::net::Client;
use crate::net::http_client::Request;
use crate::rest::contract::may_give;
use crate::rest::mapping::{Conflict, MappingError, PAGE, Reads, Sent, Unclear};
use crate::rest::route::Segment;
use crate::rest::target::Part;
use crate::telemetry::RequestId;

/// A caller's request that has been routed and admitted.
pub struct Input<'a> {
    pub matched: RouteMatch<'a, 'a>,
    pub head: &'a RequestHeader,
    pub client: &'a Client,
    pub id: &'a RequestId,
    pub body: Bytes,
    /// The claims of the caller's token, as JSON.
    pub claims: Option<&'a str>,
    /// Which page of a list is wanted.
    pub page: Option<&'a Value<'a>>,
}

impl<'a> Input<'a> {
    pub(super) fn new(
        matched: RouteMatch<'a, 'a>,
        source: &'a impl RequestSource,
        claims: Option<&'a str>,
        body: Bytes,
    ) -> Self {
        Self {
            matched,
            head: source.head(),
            client: source.client(),
            id: source.id(),
            body,
            claims,
            page: None,
        }
    }

    /// The names and values of the route's parameters. Values are still percent-encoded.
    pub fn params(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.matched.route.params(self.matched.path)
    }

    /// The query as it was sent.
    pub fn query(&self) -> Option<&'a str> {
        self.head.uri.query()
    }

    pub fn sent(&self) -> Sent<'_> {
        Sent {
            method: self.head.method.as_str(),
            path: self.head.uri.path(),
            params: self.params().collect(),
            query: self.query().unwrap_or_default(),
            headers: &self.head.headers,
            body: &self.body,
            claims: self.claims,
        }
    }

    /// An object of the variables that come from the request, as far as they are read.
    pub fn variables(&self, reads: &Reads) -> Result<Value<'_>, InvalidInput> {
        let mut variables = self.sent().view(reads)?;
        self.page
            .into_iter()
            .for_each(|page| variables.insert(PAGE.0, page.clone()));
        Ok(variables)
    }
}

/// Why no backend request can be built from a caller's.
#[derive(Debug, thiserror::Error)]
pub enum InvalidInput {
    #[error("the query parameter `{0}` is set by the gateway, and cannot be given")]
    FixedParameter(String),
    #[error("the header `{0}` is set by the gateway, and cannot be given")]
    FixedHeader(HeaderName),
    #[error(
        "this API passes on the caller's credentials, which are never stored, so it cannot take an Idempotency-Key"
    )]
    Unstorable,
    #[error("this call keeps the gateway's own session, and is not for callers")]
    OwnCall,
    #[error("a path parameter would make a dot segment of the backend's path")]
    DotSegment,
    #[error("the path and query are too long to pass on")]
    TooLong,
    #[error("the request does not give what its job needs: {0}")]
    ForJob(#[from] crate::formats::expr::EvalError),
    #[error("the request cannot be mapped: {0}")]
    Unmappable(#[from] MappingError),
    #[error(transparent)]
    Conflict(#[from] Conflict),
    #[error(transparent)]
    Unclear(#[from] Unclear),
    #[error(transparent)]
    TooCostly(#[from] crate::rest::json_schema::TooCostly),
    #[error("the body is not valid JSON: {0}")]
    Json(#[from] crate::formats::json::SyntaxError),
    #[error("{}{}", .0[0], if .0.len() > 1 { "; `errors` lists more" } else { "" })]
    Schema(Vec<crate::soap::codec::Violation>),
}

/// Builds the backend's request, without credentials. It is plain data, and can be stored.
pub fn prepare(input: Input<'_>) -> Result<Request, InvalidInput> {
    let (head, api) = (input.head, input.matched.api);
    let mapping = input.matched.operation.request.as_deref();
    let variables = mapping
        .map(|mapping| input.variables(&mapping.reads))
        .transpose()?;
    let mapped = mapping
        .zip(variables.as_ref())
        .map(|(mapping, variables)| Mapped::new(mapping, variables));
    let mut request = match &input.matched.operation.kind {
        OperationKind::Http(operation) => {
            api.login
                .iter()
                .try_for_each(|login| refuse_carrier(login, &input))?;
            pass_through(operation, &input, mapped.as_ref())?
        }
        OperationKind::Soap(operation) => {
            super::soap_request::prepare(operation, &input, mapped.as_ref())?
        }
        OperationKind::Job(_) | OperationKind::Login(_) | OperationKind::Stream(_) => {
            unreachable!("it makes no call of a request")
        }
    };
    if api.forwards_credentials() {
        for value in head.headers.get_all(AUTHORIZATION) {
            request.add_header("Authorization", value.clone());
        }
    }
    Ok(request)
}

/// Refuses a request that has the header or query parameter which carries the login. A caller's `Authorization` and
/// cookies are dropped instead.
fn refuse_carrier(login: &LoginSettings, input: &Input<'_>) -> Result<(), InvalidInput> {
    match &login.carrier {
        Carrier::Query(name) => refuse_repeats(
            &encode_value(name.as_bytes()).to_string(),
            input.query().unwrap_or_default(),
        ),
        Carrier::Header {
            name: SpelledName { name, .. },
            ..
        } if name != AUTHORIZATION
            && input
                .head
                .headers
                .keys()
                .any(|given| is_same_to_cgi(given.as_ref(), name.as_ref())) =>
        {
            Err(InvalidInput::FixedHeader(name.clone()))
        }
        _ => Ok(()),
    }
}

/// Request headers that would make a reply partial, or specific to one client.
pub(super) const NARROWING: [&str; 5] = [
    "accept-encoding",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "range",
];

/// As [`prepare`], for a reply that is cached or stored, and so must be whole and uncompressed.
pub fn prepare_to_keep(input: Input<'_>) -> Result<Request, InvalidInput> {
    let is_http = matches!(input.matched.operation.kind, OperationKind::Http(_));
    let mut request = prepare(input)?;
    if request.head().method == Method::HEAD {
        request.set_method(Method::GET);
    }
    // On a write `If-None-Match` is a condition of the write itself, and stays.
    let is_read = request.head().method == Method::GET;
    NARROWING
        .into_iter()
        .filter(|name| is_http && (is_read || !name.starts_with("if-")))
        .for_each(|name| request.remove_header(name));
    Ok(request)
}

fn pass_through(
    operation: &HttpOperation,
    input: &Input<'_>,
    mapped: Option<&Mapped<'_>>,
) -> Result<Request, InvalidInput> {
    let own = &input.head.method;
    let method = match operation.to.as_ref().and_then(|to| to.method.as_ref()) {
        Some(&Method::GET) if own == Method::HEAD => own,
        method => method.unwrap_or(own),
    };
    let endpoint = &input.matched.api.backend.endpoint;
    let target = target(operation, input, mapped)?;
    if let Some(login) = &input.matched.api.login {
        let below = &target[endpoint.url().path().trim_end_matches('/').len()..];
        let (path, query) = below.split_once('?').unwrap_or((below, ""));
        if login.is_own_call(path, query) {
            return Err(InvalidInput::OwnCall);
        }
    }
    let mut request = Request::new(method.clone(), &target).map_err(|_| InvalidInput::TooLong)?;
    forward_headers(input, &mut request);
    request.body = input.body.clone();
    mapped
        .into_iter()
        .try_for_each(|mapped| mapped.finish_http(input, &mut request))?;
    Ok(request)
}

/// Builds the path and query: the backend's path in place of the API's, then the policy's query, then the caller's.
fn target(
    operation: &HttpOperation,
    input: &Input<'_>,
    mapped: Option<&Mapped<'_>>,
) -> Result<String, InvalidInput> {
    let url = input.matched.api.backend.endpoint.url();
    let mut target = String::with_capacity(url.path().len() + input.head.raw_path().len());
    let mut fixed_query = url.query().unwrap_or_default().to_owned();

    target.push_str(url.path().trim_end_matches('/'));
    match &operation.to {
        None if input.matched.path.is_empty() => url.path().clone_into(&mut target),
        None => target.push_str(input.matched.path),
        Some(to) => {
            fill(&to.path, input, mapped, true, &mut target)?;
            if target
                .split('/')
                .any(|segment| matches!(segment, "." | ".."))
            {
                return Err(InvalidInput::DotSegment);
            }
            if !fixed_query.is_empty() && !to.query.is_empty() {
                fixed_query.push('&');
            }
            fill(&to.query, input, mapped, false, &mut fixed_query)?;
        }
    }

    let own_query = mapped
        .filter(|mapped| mapped.mapping.query.is_some())
        .map(|mapped| mapped.query(input.query().unwrap_or_default()))
        .transpose()?;
    let query = own_query
        .as_deref()
        .map_or(input.query(), |own| Some(own).filter(|own| !own.is_empty()));
    let mut separator = '?';
    if !fixed_query.is_empty() {
        refuse_repeats(&fixed_query, query.unwrap_or_default())?;
        target.push('?');
        target.push_str(&fixed_query);
        separator = '&';
    }
    if let Some(query) = query {
        target.push(separator);
        target.push_str(query);
    }
    Ok(target)
}

/// Writes a template. A value is encoded, so that it fills one segment or query value and no
/// more; only a `{name...}` in a path keeps its slashes.
fn fill(
    template: &[Part],
    input: &Input<'_>,
    mapped: Option<&Mapped<'_>>,
    is_path: bool,
    out: &mut String,
) -> Result<(), InvalidInput> {
    for part in template {
        let name = match part {
            Part::Text(text) => {
                out.push_str(text);
                continue;
            }
            Part::Hole(name) => name,
        };
        if let Some(value) = mapped.map_or(Ok(None), |mapped| mapped.hole(name, is_path))? {
            out.extend(encode_value(value.as_bytes()));
            continue;
        }
        let param = input.params().find(|(param, _)| param == name);
        let (_, value) = param.expect("holes are checked at load");
        let last = input.matched.route.segments.last();
        if is_path && matches!(last, Some(Segment::Rest(rest)) if rest == name) {
            out.push_str(value);
        } else {
            let decoded: Vec<u8> = percent_decode_str(value).collect();
            out.extend(encode_value(&decoded));
        }
    }
    Ok(())
}

/// Refuses a query parameter that the policy sets too, since backends differ on which of two values wins.
fn refuse_repeats(fixed: &str, given: &str) -> Result<(), InvalidInput> {
    let repeated = urlencoded::parse(fixed.as_bytes()).find(|(name, _)| may_give(given, name));
    repeated.map_or(Ok(()), |(name, _)| {
        Err(InvalidInput::FixedParameter(name.into_owned()))
    })
}
