//! Bearer tokens (RFC 6750): signed JWTs, checked as RFC 8725 advises, and opaque ones. [`local`]
//! issues our own.

mod bounded_semaphore;
mod discovery;
mod failure_limiter;
mod introspection;
mod issuer;
mod key;
mod keyring;
pub mod local;
mod scope;
mod select_issuer;
mod token;
pub mod websocket_token;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use http::header::AUTHORIZATION;

pub use introspection::IntrospectionSettings;
pub use issuer::Issuer;
pub use key::Key;
pub use select_issuer::verify;
pub use token::{Identity, InvalidToken};

use crate::limits::Caller;
use crate::net::Client;
use crate::storage::Trust;
use local::LocalSettings;
pub use scope::Scope;

/// An issuer as the policy describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct IssuerSettings {
    /// Its key under `issuers`.
    pub name: Arc<str>,
    /// The `iss` claim of its tokens.
    pub issuer: String,
    /// The first of these that a token has names the caller.
    pub subject_claims: Vec<String>,
    /// The only algorithm allowed, if the policy names one.
    pub algorithm: Option<jsonwebtoken::Algorithm>,
    pub keys: KeySource,
    pub introspection: Option<IntrospectionSettings>,
}

impl IssuerSettings {
    /// Whether it accepts opaque tokens with no prefix to tell them from another issuer's.
    pub fn lacks_prefix(&self) -> bool {
        (self.introspection.as_ref()).is_some_and(|settings| settings.prefix.is_none())
    }
}

/// Where an issuer's verification keys come from.
#[derive(Debug, Clone, PartialEq)]
pub enum KeySource {
    Fixed(Key),
    Published(PublishedKeys),
    Local(LocalSettings),
    /// Every token is introspected.
    None,
}

/// Where an issuer's JWKS is fetched from, and how often.
#[derive(Debug, Clone, PartialEq)]
pub struct PublishedKeys {
    /// `None` finds it by OIDC discovery.
    pub jwks: Option<String>,
    pub trust: Trust,
    pub refresh: Duration,
}

/// What an operation requires of a token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    /// Indexes into the catalog's issuers. A token from any of them will do.
    pub issuers: Vec<usize>,
    pub audience: String,
    /// The token needs all of them.
    pub scopes: Vec<String>,
}

/// Why a request is not authenticated or not authorised.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Denied {
    #[error("the request has no bearer token; expected `Authorization: Bearer <token>`")]
    NoToken,
    #[error(transparent)]
    Invalid(#[from] InvalidToken),
    #[error("the token lacks the scope `{missing}`")]
    Scope { missing: String, needed: String },
    #[error("the issuer's signing keys could not be fetched, so no token can be checked yet")]
    KeysUnavailable,
    #[error("the issuer could not be asked about the token")]
    IntrospectionFailed { cause: String },
    #[error("the issuer is being asked about too many unknown tokens")]
    IntrospectionBusy,
}

impl Rule {
    /// Verifies the request's token and its audience. `issuers` are the catalog's.
    pub async fn authenticate(
        &self,
        issuers: &[Arc<Issuer>],
        headers: &HeaderMap,
        client: &Client,
    ) -> Result<Arc<Identity>, Denied> {
        let is_named = |index| self.issuers.contains(&index);
        let identity = verify(issuers, is_named, bearer_token(headers)?, client).await?;
        identity.check_audience(&self.audience)?;
        Ok(identity)
    }

    /// Checks that the token has the rule's scopes.
    pub fn authorize(&self, identity: &Identity) -> Result<(), Denied> {
        identity.check_scopes(&self.scopes)
    }
}

impl Identity {
    /// Its issuer's name in the policy, and its subject.
    pub fn names(&self) -> Option<(&str, &str)> {
        match &self.caller {
            Caller::Subject { issuer, subject } => Some((issuer, subject)),
            Caller::Address(_) => None,
        }
    }

    pub fn check_audience(&self, audience: &str) -> Result<(), Denied> {
        match self.audiences.iter().any(|own| own == audience) {
            true => Ok(()),
            false => Err(InvalidToken::Audience.into()),
        }
    }

    pub fn check_scopes(&self, needed: &[String]) -> Result<(), Denied> {
        match needed.iter().find(|s| !self.scopes.contains(s)) {
            None => Ok(()),
            Some(missing) => Err(Denied::Scope {
                missing: missing.clone(),
                needed: needed.join(" "),
            }),
        }
    }
}

/// Verifies the request's token against any issuer, where no rule names one. Its audience is not
/// checked.
pub async fn identify(
    issuers: &[Arc<Issuer>],
    headers: &HeaderMap,
    client: &Client,
) -> Result<Arc<Identity>, Denied> {
    verify(issuers, |_| true, bearer_token(headers)?, client).await
}

fn bearer_token(headers: &HeaderMap) -> Result<&[u8], Denied> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let Some(value) = values.next() else {
        let offered = websocket_token::OfferedToken::read(headers).token;
        return offered.map(str::as_bytes).ok_or(Denied::NoToken);
    };
    if values.next().is_some() {
        return Err(InvalidToken::Several.into());
    }
    match value.as_bytes().split_at_checked("Bearer ".len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => Ok(token.trim_ascii()),
        _ => Err(Denied::NoToken),
    }
}
