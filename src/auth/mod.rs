//! Bearer tokens (RFC 6750) that are signed JWTs (RFC 7519), checked as RFC 8725 advises.

mod issuer;
mod key;
mod keyring;
mod token;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use http::header::AUTHORIZATION;

pub use issuer::Issuer;
pub use key::{BadKey, Key};
pub use token::{Identity, InvalidToken};

use crate::backend::Trust;

/// An issuer as the policy describes it.
#[derive(Debug, Clone)]
pub struct IssuerSettings {
    /// Its key under `issuers`.
    pub name: Arc<str>,
    /// The `iss` claim of its tokens.
    pub issuer: String,
    /// The claim that names the caller.
    pub subject_claim: String,
    /// The only algorithm allowed, if the policy names one.
    pub algorithm: Option<jsonwebtoken::Algorithm>,
    pub keys: KeySource,
}

#[derive(Debug, Clone)]
pub enum KeySource {
    Fixed(Key),
    Published(PublishedKeys),
}

/// A JWKS that is fetched.
#[derive(Debug, Clone)]
pub struct PublishedKeys {
    /// `None` finds it by OIDC discovery.
    pub jwks: Option<String>,
    pub trust: Trust,
    pub refresh: Duration,
}

/// What an operation asks of a token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    /// An index into the catalog's issuers.
    pub issuer: usize,
    pub audience: String,
    /// The token needs all of them.
    pub scopes: Vec<String>,
}

/// Why a request may not go on.
#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("the request has no bearer token; expected `Authorization: Bearer <token>`")]
    NoToken,
    #[error(transparent)]
    Invalid(#[from] InvalidToken),
    #[error("the token lacks the scope `{missing}`")]
    Scope { missing: String, needed: String },
    #[error("the issuer's signing keys could not be fetched, so no token can be checked yet")]
    KeysUnavailable,
}

impl Rule {
    /// Finds who the request comes from. `issuer` is the one that the rule names.
    pub async fn authenticate(
        &self,
        issuer: &Issuer,
        headers: &HeaderMap,
    ) -> Result<Arc<Identity>, Denied> {
        let identity = issuer.verify(bearer_token(headers)?).await?;
        identity.check_audience(&self.audience)?;
        Ok(identity)
    }

    pub fn authorize(&self, identity: &Identity) -> Result<(), Denied> {
        identity.check_scopes(&self.scopes)
    }
}

impl Identity {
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

/// Finds who a request comes from where no rule names an issuer. The token's own `iss` only
/// chooses whose keys to try, and nothing is checked of its audience.
pub async fn identify(
    issuers: &[Arc<Issuer>],
    headers: &HeaderMap,
) -> Result<Arc<Identity>, Denied> {
    let token = bearer_token(headers)?;
    let claimed = if issuers.len() > 1 {
        Some(token::Token::parse(token)?.claimed_issuer()?)
    } else {
        None
    };
    let mut refusal = InvalidToken::Issuer.into();
    for issuer in issuers.iter().filter(|issuer| {
        claimed
            .as_ref()
            .is_none_or(|claimed| issuer.is_named(claimed))
    }) {
        match issuer.verify(token).await {
            Ok(identity) => return Ok(identity),
            Err(denied) => refusal = denied,
        }
    }
    Err(refusal)
}

fn bearer_token(headers: &HeaderMap) -> Result<&[u8], Denied> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let value = values.next().ok_or(Denied::NoToken)?;
    if values.next().is_some() {
        return Err(InvalidToken::Several.into());
    }
    match value.as_bytes().split_at_checked("Bearer ".len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => Ok(token.trim_ascii()),
        _ => Err(Denied::NoToken),
    }
}
