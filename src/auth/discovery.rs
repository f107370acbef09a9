//! Fetches the documents that an issuer publishes: its metadata and its key set.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::net::http_client::{Fetch, FetchError};
use crate::storage::Trust;

pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: u64 = 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum BadDocument {
    #[error("fetching the {0}: {1}")]
    Fetch(&'static str, FetchError),
    #[error("the {0} is not valid: {1}")]
    Invalid(&'static str, serde_json::Error),
    #[error("the discovery document is for the issuer `{0:.200}`, which differs from the policy's")]
    OtherIssuer(String),
    #[error("the discovery document has no `{0}`")]
    Missing(&'static str),
    #[error("the discovery document of an HTTPS issuer names a `{0}` that is not on HTTPS")]
    Downgrade(&'static str),
}

/// The URL under `member` in the issuer's metadata (OpenID Connect Discovery 1.0, section 4).
pub(super) async fn discover(
    issuer: &str,
    member: &'static str,
    trust: &Trust,
) -> Result<String, BadDocument> {
    let url = format!(
        "{}/.well-known/openid-configuration",
        issuer.trim_end_matches('/')
    );
    let found: Map<String, Value> = get("discovery document", &url, trust).await?;
    let text = |name| {
        let text = found.get(name).and_then(Value::as_str);
        text.map(str::to_owned).ok_or(BadDocument::Missing(name))
    };
    let (named, url) = (text("issuer")?, text(member)?);
    if named != issuer {
        return Err(BadDocument::OtherIssuer(named));
    }
    if issuer.starts_with("https:") && !url.starts_with("https:") {
        return Err(BadDocument::Downgrade(member));
    }
    Ok(url)
}

/// Fetches a JSON document. `what` names it in errors.
pub(super) async fn get<T: DeserializeOwned>(
    what: &'static str,
    url: &str,
    trust: &Trust,
) -> Result<T, BadDocument> {
    let json = fetcher(trust).get(url).await;
    let json = json.map_err(|error| BadDocument::Fetch(what, error))?;
    serde_json::from_slice(&json).map_err(|error| BadDocument::Invalid(what, error))
}

pub(super) fn fetcher(trust: &Trust) -> Fetch {
    Fetch {
        basic: None,
        trust: trust.clone(),
        max_bytes: MAX_DOCUMENT_BYTES,
        timeout: TIMEOUT,
    }
}
