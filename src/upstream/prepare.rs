//! Builds the backend's request from the caller's.

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderName, Method};
use pingora::http::RequestHeader;

use super::headers::is_same_to_cgi;
use super::mapped::Mapped;
use super::{RequestSource, http_request, soap_request};
use crate::config::catalog::{Carrier, LoginSettings, OperationKind, RouteMatch};
use crate::formats::header_name::SpelledName;
use crate::formats::json::Value;
use crate::formats::urlencoded::encode_value;
use crate::net::Client;
use crate::net::http_client::Request;
use crate::rest::mapping::{Conflict, MappingError, PAGE, Reads, Sent, Unclear};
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
            http_request::prepare(operation, &input, mapped.as_ref())?
        }
        OperationKind::Soap(operation) => {
            soap_request::prepare(operation, &input, mapped.as_ref())?
        }
        OperationKind::Job(_) | OperationKind::IssueToken(_) | OperationKind::Stream(_) => {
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
        Carrier::Query(name) => http_request::refuse_repeats(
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
        Carrier::Header { .. } | Carrier::Cookie(_) | Carrier::Envelope(_) => Ok(()),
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
