//! The CORS stage. It comes before the guards, since a browser sends a preflight with no token.

use bytes::Bytes;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{Method, StatusCode};

use super::browsers::CrossSite;
use super::head::reply_head;
use super::inbound::Downstream;
use super::refusal::RequestError;
use crate::catalog::Catalog;

/// Has the reply marked for its origin, whatever it turns out to be. Returns whether the request
/// is a preflight that is ours to answer.
pub(super) fn admit(catalog: &Catalog, inbound: &mut Downstream<'_>, path: &str) -> bool {
    let Some(cors) = catalog.cors_at(path) else {
        return false;
    };
    inbound.cors = Some(cors.grant_for(&inbound.head().headers).cloned());
    let head = inbound.head();
    head.method == Method::OPTIONS
        && head.headers.contains_key(ORIGIN)
        && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

/// A named origin may send whatever it asks to. The guards judge the request itself, and the page
/// can then read why it was refused.
pub(super) async fn answer_preflight(inbound: &mut Downstream<'_>) -> Result<(), RequestError> {
    let Some(Some(grant)) = &inbound.cors else {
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
        for value in inbound.head().headers.get_all(&asked) {
            add(allowed.clone(), http::HeaderValue::clone(value));
        }
        add(VARY, asked.into());
    }
    inbound.reply(head, Bytes::new()).await
}
