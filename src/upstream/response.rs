//! A whole reply for a caller, in a form that can be cached or stored.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::Output;
use crate::formats::cacheability::Cacheability;
use crate::problem::{self, Problem};
use crate::rest::mapping::Parts;
use crate::storage::spool::Body;

/// What describes one transfer of a reply, or what the gateway says itself.
const NOT_KEPT: [&str; 6] = [
    "accept-ranges",
    "cache-status",
    "content-length",
    "date",
    "preference-applied",
    "x-request-id",
];

#[derive(Debug, Clone)]
pub struct BufferedResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Body,
    pub cacheability: Cacheability,
}

impl BufferedResponse {
    pub fn new(
        status: StatusCode,
        content_type: Option<&'static str>,
        body: impl Into<Bytes>,
    ) -> Self {
        let headers = content_type
            .map(|name| (CONTENT_TYPE, HeaderValue::from_static(name)))
            .into_iter()
            .collect();
        (status, headers, body.into()).into()
    }

    /// An HTTP backend's reply, whose head is the one that the caller is to get.
    pub fn relayed(head: &pingora::http::ResponseHeader, body: Body) -> Self {
        let kept = head
            .headers
            .iter()
            .filter(|(name, _)| !NOT_KEPT.contains(&name.as_str()));
        Self {
            status: head.status,
            headers: kept
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            body,
            cacheability: Cacheability::UNLIMITED,
        }
    }

    /// The same, under further limits on its reuse.
    pub fn restricted(mut self, limits: Cacheability) -> Self {
        self.cacheability = self.cacheability.and(limits);
        self
    }

    /// Tells downstream caches of these limits, in a reply that has none of the backend's headers.
    pub fn with_cache_control(mut self, limits: Cacheability) -> Self {
        self.headers
            .extend(limits.cache_control().map(|value| (CACHE_CONTROL, value)));
        self
    }

    pub fn of_problem(problem: &Problem, request_id: &str) -> Self {
        let mut answer = Self::new(
            problem.status,
            Some(problem::CONTENT_TYPE),
            problem.to_json(request_id),
        );
        answer.headers.extend(
            HeaderValue::from_str(request_id)
                .map(|id| (HeaderName::from_static("x-request-id"), id)),
        );
        answer
    }

    /// The same without what would let its reader into a session at the backend.
    pub fn without_cookies(mut self) -> Self {
        self.headers.remove(SET_COOKIE);
        self
    }

    /// A body on disk is left out.
    pub fn parts(&self) -> Parts {
        (
            self.status,
            self.headers.clone(),
            self.body.in_memory().cloned().unwrap_or_default(),
        )
    }

    /// The backend's or a mapping's, or else a strong one that is made from the bytes.
    pub fn entity_tag(&self) -> HeaderValue {
        if let Some(own) = self.headers.get(http::header::ETAG) {
            return own.clone();
        }
        let mut tag = [b'"'; 34];
        hex::encode_to_slice(&self.body.digest.0[..16], &mut tag[1..33])
            .expect("16 bytes make 32 digits");
        HeaderValue::from_bytes(&tag).expect("digits are a header value")
    }

    /// The size of the body, if that is in memory.
    pub fn size(&self) -> usize {
        self.body.in_memory().map_or(0, Bytes::len)
    }

    /// About how much memory it holds.
    pub fn weight(&self) -> u32 {
        let headers: usize = self
            .headers
            .iter()
            .map(|(name, value)| name.as_str().len() + value.len() + 100)
            .sum();
        u32::try_from(512 + headers + self.size()).unwrap_or(u32::MAX)
    }
}

impl From<Parts> for BufferedResponse {
    fn from((status, headers, body): Parts) -> Self {
        Self {
            status,
            headers,
            body: body.into(),
            cacheability: Cacheability::UNLIMITED,
        }
    }
}

impl From<Output> for BufferedResponse {
    fn from(output: Output) -> Self {
        match output {
            Output::Json { bytes, .. } => {
                Self::new(StatusCode::OK, Some("application/json"), bytes)
            }
            Output::Nothing => Self::new(StatusCode::NO_CONTENT, None, Bytes::new()),
        }
    }
}

impl Cacheability {
    /// Puts these limits on what was made from the reply. An error can hold its content too.
    pub fn restrict(
        self,
        result: Result<BufferedResponse, Problem>,
    ) -> Result<BufferedResponse, Problem> {
        match result {
            Ok(answer) => Ok(answer.restricted(self)),
            Err(problem) => Err(problem.restricted(self)),
        }
    }

    pub fn of_result(result: &Result<BufferedResponse, Problem>) -> Self {
        match result {
            Ok(answer) => answer.cacheability,
            Err(problem) => problem.cacheability,
        }
    }
}
