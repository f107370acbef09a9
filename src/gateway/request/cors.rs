//! The CORS stage. It comes before the guards, since a browser sends a preflight with no token.

use bytes::Bytes;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{Method, StatusCode};

use super::cross_site::CrossSite;
use crate::config::catalog::Catalog;
use crate::gateway::transport::{Downstream, reply_head};
use crate::upstream::RequestError;

/// Records which CORS headers any reply gets. Returns whether the request is a preflight that the gateway answers.
pub fn admit(catalog: &Catalog, downstream: &mut Downstream<'_>, path: &str) -> bool {
    let Some(cors) = catalog.cors_at(path) else {
        return false;
    };
    downstream.cors = Some(cors.grant_for(&downstream.head().headers).cloned());
    let head = downstream.head();
    head.method == Method::OPTIONS
        && head.headers.contains_key(ORIGIN)
        && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

/// Answers a preflight. An allowed origin may use any method and headers. The guards check the request itself, and
/// the page can then read why it was refused.
pub async fn answer_preflight(downstream: &mut Downstream<'_>) -> Result<(), RequestError> {
    let Some(Some(grant)) = &downstream.cors else {
        return Err(CrossSite::Origin.into());
    };
    let mut head = reply_head(StatusCode::NO_CONTENT, None);
    let mut add = |name, value| {
        head.append_header(name, value)
            .expect("the header is valid")
    };
    add(ACCESS_CONTROL_MAX_AGE, grant.max_age.as_secs().into());
    for (asked, allowed) in [
        (ACCESS_CONTROL_REQUEST_METHOD, ACCESS_CONTROL_ALLOW_METHODS),
        (ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_ALLOW_HEADERS),
    ] {
        for value in downstream.head().headers.get_all(&asked) {
            add(allowed.clone(), http::HeaderValue::clone(value));
        }
        add(VARY, asked.into());
    }
    downstream.reply(head, Bytes::new()).await
}
