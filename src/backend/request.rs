//! A request to a backend, before it is sent.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderName, HeaderValue, Method};
use pingora::http::{IntoCaseHeaderName, RequestHeader};

use super::{Address, Endpoint, Failure, FailureKind, Secrets};

/// Until it is signed it is plain data, which holds no credentials and can be stored.
#[derive(Debug, Clone)]
pub struct Request {
    head: RequestHeader,
    /// The body, or as much of it as is at hand.
    pub body: Bytes,
    pub framing: Framing,
    /// Where in the body a login puts its credentials.
    pub blank: Option<u64>,
    pub signed: Option<Box<Signed>>,
}

/// What a login adds to a request, besides headers and a query.
#[derive(Debug, Clone)]
pub struct Signed {
    pub filling: Bytes,
    /// Where the session lives, if the backend has named another place for it.
    pub address: Option<Arc<Address>>,
    /// What the reply must not show.
    pub secrets: Option<Arc<Secrets>>,
}

/// How much of a request's body is known before it is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// All of it. It leaves with an exact `Content-Length`.
    Whole,
    /// Its length. The body is elsewhere, and can be read from there again.
    Stored(u64),
    /// Its start and its length.
    Sized(u64),
    /// Its start alone.
    Chunked,
}

impl Request {
    /// A request with no body. `target` is a path and query.
    pub fn new(method: Method, endpoint: &Endpoint, target: &str) -> Result<Self, Failure> {
        let head = RequestHeader::build(method, target.as_bytes(), Some(12))
            .map_err(|_| Failure::not_sent(FailureKind::Unwritable))?;
        let mut request = Self {
            head,
            body: Bytes::new(),
            framing: Framing::Whole,
            blank: None,
            signed: None,
        };
        request.add_header(HOST, endpoint.host().clone());
        Ok(request)
    }

    pub fn head(&self) -> &RequestHeader {
        &self.head
    }

    /// Adds a header, in the case that its name is given in. The framing headers are added on
    /// sending.
    pub fn add_header(&mut self, name: impl IntoCaseHeaderName, value: HeaderValue) {
        let added = self.head.append_header(name, value);
        added.expect("header names are constants or have been parsed");
    }

    pub fn add_user_agent(&mut self) {
        self.add_header(
            USER_AGENT,
            HeaderValue::from_static(concat!("foregate/", env!("CARGO_PKG_VERSION"))),
        );
    }

    pub fn remove_header(&mut self, name: &str) {
        self.head.remove_header(name);
    }

    /// Sets these in place of any of the same names.
    pub fn replace_headers(&mut self, headers: &[(HeaderName, HeaderValue)]) {
        headers
            .iter()
            .for_each(|(name, _)| self.remove_header(name.as_str()));
        headers
            .iter()
            .for_each(|(name, value)| self.add_header(name, value.clone()));
    }

    /// For a body that has been decompressed since its headers were copied.
    pub fn forget_coding(&mut self) {
        self.head.remove_header(&CONTENT_ENCODING);
    }

    pub fn set_method(&mut self, method: Method) {
        self.head.set_method(method);
    }

    pub fn set_target(&mut self, target: &str) -> Result<(), Failure> {
        let set = self.head.set_raw_path(target.as_bytes());
        set.map_err(|_| Failure::not_sent(FailureKind::Unwritable))
    }

    /// What is put into the body as it leaves, and where.
    pub(super) fn insertion(&self) -> Option<(u64, Bytes)> {
        Some((self.blank?, self.signed.as_ref()?.filling.clone()))
    }

    pub(super) fn framed_head(&self, to: &Endpoint) -> pingora::Result<Box<RequestHeader>> {
        let mut head = Box::new(self.head.clone());
        if head.headers.get(HOST) != Some(to.host()) {
            head.insert_header(HOST, to.host())?;
        }
        let inserted = self.insertion().map_or(0, |(_, filling)| filling.len());
        // RFC 9110, 8.6: a length of zero is stated only where the method expects a body.
        let expects_body = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        match self.framing {
            Framing::Whole if self.body.is_empty() && !expects_body => {}
            Framing::Whole => head.insert_header(CONTENT_LENGTH, self.body.len() + inserted)?,
            Framing::Stored(0) if !expects_body => {}
            Framing::Sized(length) | Framing::Stored(length) => {
                head.insert_header(CONTENT_LENGTH, length + inserted as u64)?
            }
            Framing::Chunked => head.insert_header(TRANSFER_ENCODING, "chunked")?,
        }
        Ok(head)
    }
}
