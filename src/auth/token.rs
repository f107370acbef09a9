//! The parts of a token, and the claims that it must make.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::Algorithm;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::{IssuerSettings, Key};
use crate::limits::Caller;
use crate::net::Client;

/// The leeway for `nbf`. Issuers set it to their own present, which may be a little ahead of ours.
/// `exp` gets none.
const CLOCK_SKEW_SECONDS: f64 = 5.0;

/// The claims in which issuers say what kind of token they have signed, or were asked about.
const KIND_CLAIMS: [&str; 6] = [
    "token_use",
    "token_usage",
    "token_type",
    "tokenName",
    "typ",
    "type",
];

/// The kinds that are not access tokens, without any `token` at the end.
const OTHER_KINDS: [&str; 6] = ["id", "refresh", "offline", "logout", "dpop", "pop"];

/// The member of `events` that marks a logout token (OpenID Connect Back-Channel Logout, 2.4).
const LOGOUT_EVENT: &str = "http://schemas.openid.net/event/backchannel-logout";

/// Why a token is refused. The messages go into a header, so they hold no quotes, and they
/// repeat nothing from the token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidToken {
    #[error("the request has several Authorization headers; expected one")]
    Several,
    #[error("the token is not a signed JWT")]
    Malformed,
    #[error("the token is empty, too long, or not printable ASCII")]
    Unreadable,
    #[error("the issuer says that the token is not active")]
    Inactive,
    #[error("the token is opaque, and could be from several issuers; name its API with ?api=")]
    Ambiguous,
    #[error("the token is marked as something other than a bearer access token")]
    Kind,
    #[error("the token is bound by cnf to a key or certificate that the request does not prove")]
    Unproven,
    #[error("the token's algorithm is not that of the issuer's key")]
    Algorithm,
    #[error("the token's kid names no key of the issuer")]
    UnknownKey,
    #[error("the token's signature does not match")]
    Signature,
    #[error("the token's iss is missing or is not this API's issuer")]
    Issuer,
    #[error("the token's aud is missing or does not include this API")]
    Audience,
    #[error("the token has no valid exp")]
    NoExpiry,
    #[error("the token has expired")]
    Expired,
    #[error("the token's nbf has not come yet")]
    NotYetValid,
    #[error("the token names no subject")]
    NoSubject,
}

/// The caller and the claims of a verified token.
#[derive(Debug)]
pub struct Identity {
    pub caller: Caller,
    /// The caller as JSON of its `iss` and subject, which stays the same if the policy renames the
    /// issuer.
    pub stable_name: String,
    /// All the claims, as JSON.
    pub claims: String,
    pub audiences: Vec<String>,
    pub scopes: Vec<String>,
    /// Seconds since the Unix epoch.
    pub expires: f64,
    /// The `x5t#S256` of the client certificate that it is bound to (RFC 8705, 3.1).
    pub certificate: Option<String>,
}

/// A token whose signature has not been checked.
pub(super) struct Token<'a> {
    pub algorithm: Algorithm,
    pub key_id: Option<String>,
    signed: &'a str,
    claims: &'a str,
    signature: &'a str,
}

/// A JWT's header. `jku`, `jwk` and `x5u` are never read: keys come from the policy alone (RFC 8725,
/// 3.10).
#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    typ: Option<String>,
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Claimed {
    iss: String,
}

impl<'a> Token<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, InvalidToken> {
        let text = str::from_utf8(text).map_err(|_| InvalidToken::Malformed)?;
        let (signed, signature) = text.rsplit_once('.').ok_or(InvalidToken::Malformed)?;
        let (header, claims) = signed.split_once('.').ok_or(InvalidToken::Malformed)?;
        let header: Header = decode(header)?;
        // We know no extension, so any that is critical must be refused (RFC 7515, 4.1.11).
        if header.crit.is_some() || header.typ.as_deref().is_some_and(is_for_another_use) {
            return Err(InvalidToken::Kind);
        }
        Ok(Self {
            algorithm: header.alg.parse().map_err(|_| InvalidToken::Algorithm)?,
            key_id: header.kid,
            signed,
            claims,
            signature,
        })
    }

    /// Checks the signature against the keys that the token could mean, and then the claims.
    pub fn verify(&self, keys: &[Key], issuer: &IssuerSettings) -> Result<Identity, InvalidToken> {
        if issuer.algorithm.is_some_and(|only| only != self.algorithm) {
            return Err(InvalidToken::Algorithm);
        }
        let named = keys.iter().filter(|key| match (&key.id, &self.key_id) {
            (Some(id), Some(wanted)) => id == wanted,
            _ => true,
        });
        let mut refusal = InvalidToken::UnknownKey;
        for key in named {
            if key.verifies(self.algorithm, self.signed, self.signature) {
                return identity(self.claims, issuer);
            } else if key.allows(self.algorithm) {
                refusal = InvalidToken::Signature;
            } else if refusal == InvalidToken::UnknownKey {
                refusal = InvalidToken::Algorithm;
            }
        }
        Err(refusal)
    }
}

/// The unverified `iss` of anything that has the shape of a signed JWT. The outer `None` is an opaque
/// token.
pub(super) fn claimed_issuer(text: &[u8]) -> Option<Option<String>> {
    let mut parts = str::from_utf8(text).ok()?.split('.');
    let [Some(header), Some(claims), Some(_), None] = [(); 4].map(|()| parts.next()) else {
        return None;
    };
    decode::<Map<String, Value>>(header).ok()?;
    Some(decode::<Claimed>(claims).ok().map(|claimed| claimed.iss))
}

/// The current time in seconds since the Unix epoch, as `exp` has it.
pub(super) fn now() -> f64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_secs_f64()
}

/// Whether a header's `typ` (RFC 8725, 3.11), or one of the [`KIND_CLAIMS`], names no bearer access token.
fn is_for_another_use(kind: &str) -> bool {
    let kind = kind.to_ascii_lowercase();
    let kind = kind.trim_start_matches("application/");
    let name = kind.rsplit(':').next().unwrap_or(kind);
    let name = name
        .trim_end_matches("token")
        .trim_end_matches(['_', '-', ' ']);
    (kind.ends_with("+jwt") && kind != "at+jwt") || OTHER_KINDS.contains(&name)
}

/// The thumbprint in `cnf` (RFC 7800). No other kind of confirmation can be checked here.
fn bound_certificate(claims: &Map<String, Value>) -> Result<Option<String>, InvalidToken> {
    match claims.get("cnf") {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Object(methods))
            if methods.len() == 1
                && let Some(Value::String(thumbprint)) = methods.get("x5t#S256") =>
        {
            Ok(Some(thumbprint.trim_end_matches('=').to_owned()))
        }
        Some(_) => Err(InvalidToken::Unproven),
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Result<T, InvalidToken> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    json.and_then(|json| serde_json::from_slice(&json).ok())
        .ok_or(InvalidToken::Malformed)
}

fn identity(encoded: &str, issuer: &IssuerSettings) -> Result<Identity, InvalidToken> {
    let text = BASE64_URL_SAFE_NO_PAD
        .decode(encoded)
        .ok()
        .and_then(|json| String::from_utf8(json).ok());
    let text = text.ok_or(InvalidToken::Malformed)?;
    let claims: Map<String, Value> =
        serde_json::from_str(&text).map_err(|_| InvalidToken::Malformed)?;
    Identity::from_claims(&claims, text, issuer)
}

impl Identity {
    /// Checks claims that a signature or introspection has authenticated. `text` is their JSON.
    pub(super) fn from_claims(
        claims: &Map<String, Value>,
        text: String,
        issuer: &IssuerSettings,
    ) -> Result<Self, InvalidToken> {
        if claims.get("iss").and_then(Value::as_str) != Some(&issuer.issuer) {
            return Err(InvalidToken::Issuer);
        }
        let mut kinds = KIND_CLAIMS
            .iter()
            .flat_map(|claim| strings(claims.get(*claim)));
        let logout = claims.get("events").and_then(|all| all.get(LOGOUT_EVENT));
        if logout.is_some() || kinds.any(|kind| is_for_another_use(&kind)) {
            return Err(InvalidToken::Kind);
        }
        let expires = claims.get("exp").and_then(Value::as_f64);
        let expires = expires.ok_or(InvalidToken::NoExpiry)?;
        if expires <= now() {
            return Err(InvalidToken::Expired);
        }
        if let Some(start) = claims.get("nbf")
            && start
                .as_f64()
                .is_none_or(|start| start > now() + CLOCK_SKEW_SECONDS)
        {
            return Err(InvalidToken::NotYetValid);
        }
        let mut named = issuer.subject_claims.iter();
        let found =
            named.find_map(|claim| Some((claim, claims.get(claim).filter(|it| !it.is_null())?)));
        let (subject_claim, subject) = found.ok_or(InvalidToken::NoSubject)?;
        let subject: std::sync::Arc<str> = match subject {
            Value::String(name) if !name.is_empty() => name.as_str().into(),
            Value::Number(id) if !id.is_f64() => id.to_string().into(),
            _ => return Err(InvalidToken::NoSubject),
        };

        let mut scopes = Vec::new();
        for claim in ["scope", "scp", "roles"] {
            match claims.get(claim) {
                Some(Value::String(list)) => scopes.extend(list.split(' ').map(str::to_owned)),
                other => scopes.extend(strings(other)),
            }
        }
        Ok(Self {
            stable_name: serde_json::json!({"iss": issuer.issuer, subject_claim: &*subject})
                .to_string(),
            claims: text,
            caller: Caller::Subject {
                issuer: issuer.name.clone(),
                subject,
            },
            audiences: strings(claims.get("aud")).collect(),
            scopes,
            expires,
            certificate: bound_certificate(claims)?,
        })
    }

    /// Checks that a token which is bound to a certificate has come with that one.
    pub(super) fn check_possession(&self, client: &Client) -> Result<(), InvalidToken> {
        let shown = client.certificate.as_ref().map(|shown| &shown.thumbprint);
        match &self.certificate {
            Some(bound) if Some(bound) != shown => Err(InvalidToken::Unproven),
            _ => Ok(()),
        }
    }
}

/// A claim that is one string or an array of them.
fn strings(claim: Option<&Value>) -> impl Iterator<Item = String> {
    let items = match claim {
        Some(Value::Array(items)) => items.as_slice(),
        Some(one) => std::slice::from_ref(one),
        None => &[],
    };
    items.iter().filter_map(Value::as_str).map(str::to_owned)
}
