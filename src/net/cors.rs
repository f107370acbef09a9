//! The sites whose pages may call an API, and the headers that tell a browser so (the Fetch
//! standard's CORS protocol).

use std::str::FromStr;
use std::time::Duration;

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS,
    ORIGIN, REFERER, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue};
use pingora::http::ResponseHeader;
use url::{Position, Url};

use super::Client;
use super::hosts::name_in;

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

/// Whether a browser has made the request for a page of another origin. Other clients send neither header.
///
/// `Sec-Fetch-Site` also marks the images and links that have no `Origin`, and outlasts a proxy that changes `Host`.
pub fn is_cross_site(client: &Client, headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get(FETCH_SITE) {
        return site != "same-origin" && site != "none";
    }
    headers.get(ORIGIN).is_some_and(|origin| {
        let host = client.host(headers).and_then(|host| host.to_str().ok());
        !authority(origin)
            .zip(host)
            .is_some_and(|(own, host)| own.eq_ignore_ascii_case(host))
    })
}

fn authority(origin: &HeaderValue) -> Option<&str> {
    Some(origin.to_str().ok()?.split_once("://")?.1)
}

/// A scheme, host and port, as a browser writes them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(HeaderValue);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| url.has_host() && matches!(&url[Position::BeforePath..], "" | "/"));
        url.filter(|_| !text.contains(['*', '@']))
            .and_then(|url| HeaderValue::from_str(&url[..Position::BeforePath]).ok())
            .map(Self)
            .ok_or("an origin such as https://app.example.com, with no path and no `*`")
    }
}

/// What one origin may do.
#[derive(Debug, Clone)]
pub struct Grant {
    pub origin: Origin,
    /// Whether its pages may send cookies and client certificates.
    pub credentials: bool,
    /// How long a browser may remember a preflight.
    pub max_age: Duration,
}

/// The origins that may call an API.
#[derive(Debug, Clone, Default)]
pub struct Cors(pub Vec<Grant>);

impl Cors {
    /// The union of several APIs' grants. `None` if it is empty.
    pub fn union<'a>(all: impl Iterator<Item = &'a Self>) -> Option<Self> {
        let mut grants: Vec<_> = all.flat_map(|cors| &cors.0).cloned().collect();
        grants.sort_by_key(|grant| !grant.credentials);
        (!grants.is_empty()).then_some(Self(grants))
    }

    /// The grant for the request's `Origin`.
    pub fn grant_for(&self, request: &HeaderMap) -> Option<&Grant> {
        let origin = request.get(ORIGIN)?;
        self.0.iter().find(|grant| grant.origin.0 == origin)
    }

    /// Whether the page that caused a request is of a named origin. Only `Referer` shows that of an image or a link.
    pub fn names_sender(&self, request: &HeaderMap) -> bool {
        match request
            .get(REFERER)
            .filter(|_| !request.contains_key(ORIGIN))
        {
            None => self.grant_for(request).is_some(),
            Some(page) => self.0.iter().any(|grant| {
                let path = page.as_bytes().strip_prefix(grant.origin.0.as_bytes());
                path.is_some_and(|path| path.starts_with(b"/"))
            }),
        }
    }

    /// Whether a `Host` header has the name of one of the origins, as behind that site's own development server.
    pub fn names_host(&self, host: &str) -> bool {
        let mut named = self.0.iter().filter_map(|grant| authority(&grant.origin.0));
        named.any(|own| name_in(own).eq_ignore_ascii_case(name_in(host)))
    }

    /// Adds the CORS headers to a reply from a path that is open to some origins. `grant` is that of
    /// its request.
    pub fn mark(reply: &mut ResponseHeader, grant: Option<&Grant>) -> pingora::Result<()> {
        reply.remove_header(&ACCESS_CONTROL_ALLOW_ORIGIN);
        reply.remove_header(&ACCESS_CONTROL_ALLOW_CREDENTIALS);
        reply.append_header(VARY, HeaderValue::from_static("Origin"))?;
        let Some(grant) = grant else { return Ok(()) };
        if grant.credentials {
            // With credentials, `*` is only a header's name.
            let names: Vec<_> = reply.headers.keys().map(HeaderName::as_str).collect();
            reply.insert_header(ACCESS_CONTROL_EXPOSE_HEADERS, names.join(", "))?;
            reply.insert_header(ACCESS_CONTROL_ALLOW_CREDENTIALS, "true")?;
        } else {
            reply.insert_header(ACCESS_CONTROL_EXPOSE_HEADERS, "*")?;
        }
        reply.insert_header(ACCESS_CONTROL_ALLOW_ORIGIN, grant.origin.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_takes_the_form_that_browsers_send() {
        for (written, sent) in [
            ("HTTPS://App.Example.com:443/", "https://app.example.com"),
            ("http://localhost:3000", "http://localhost:3000"),
            ("https://bücher.example", "https://xn--bcher-kva.example"),
            ("capacitor://localhost", "capacitor://localhost"),
        ] {
            assert_eq!(written.parse::<Origin>().unwrap().0, sent);
        }
        for wrong in [
            "*",
            "null",
            "a.example",
            "https://*.a.example",
            "https://a.example/app",
            "https://a.example?b",
            "https://u@a.example",
            "localhost:3000",
        ] {
            assert!(wrong.parse::<Origin>().is_err(), "{wrong}");
        }
    }
}
