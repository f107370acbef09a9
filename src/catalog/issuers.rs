//! `issuers`, with their keys read and checked.

use std::time::Duration;

use indexmap::IndexMap;
use jsonwebtoken::{Algorithm, AlgorithmFamily};

use crate::auth::{IssuerSettings, Key, KeySource, PublishedKeys};
use crate::backend::{Endpoint, Trust};
use crate::policy::{File, GatewayPolicy, IssuerPolicy, Place, suggest};

const DEFAULT_REFRESH: Duration = Duration::from_secs(300);

pub(super) struct Issuers<'a> {
    /// `None` for one that has a mistake.
    by_name: IndexMap<&'a str, Option<IssuerSettings>>,
    at: Place<'a>,
}

impl<'a> Issuers<'a> {
    pub fn compile(file: &'a File<GatewayPolicy>) -> Self {
        let at = file.source.top().key("issuers");
        let by_name = (file.policy.issuers.iter().flatten())
            .map(|(name, policy)| (name.as_str(), compile(name, policy, &at.key(name))))
            .collect();
        Self { by_name, at }
    }

    /// The index of the issuer that is named at `at`.
    pub fn find(&self, name: &str, at: &Place<'_>) -> Option<usize> {
        let index = self.by_name.get_index_of(name);
        if index.is_none() && !self.at.key(name).was_left_out() {
            let message = format!("`issuers` in gateway.yaml has no `{}`", at.written());
            at.report_with_help(message, suggest(name, self.by_name.keys()));
        }
        index
    }

    pub fn into_settings(self) -> Vec<IssuerSettings> {
        self.by_name.into_values().flatten().collect()
    }
}

/// The authorities in the `ca` key under `at`, or else the system's.
pub(super) fn trust(ca: Option<&str>, at: &Place<'_>) -> Trust {
    let private = ca.and_then(|ca| {
        at.key("ca")
            .check(Trust::from_ca_file(&at.source.resolve(ca)))
    });
    private.unwrap_or_default()
}

fn compile(name: &str, policy: &IssuerPolicy, at: &Place<'_>) -> Option<IssuerSettings> {
    let issuer = policy.issuer.clone().filter(|issuer| !issuer.is_empty());
    if issuer.is_none() {
        let message = format!("the issuer `{name}` needs `issuer`: the `iss` claim of its tokens");
        at.key("issuer").report(message);
    }
    let keys = key_source(policy, at);
    let algorithm = policy.algorithm.as_deref();
    let algorithm =
        algorithm.and_then(|name| only_algorithm(name, keys.as_ref(), &at.key("algorithm")));
    Some(IssuerSettings {
        name: name.into(),
        issuer: issuer?,
        subject_claim: policy.subject.clone().unwrap_or_else(|| "sub".to_owned()),
        algorithm,
        keys: keys?,
    })
}

fn key_source(policy: &IssuerPolicy, at: &Place<'_>) -> Option<KeySource> {
    let key = match (&policy.secret, &policy.public_key, &policy.jwks) {
        (Some(secret), None, None) => at.key("secret").check(Key::from_secret(&secret.0)),
        (None, Some(path), None) => {
            let at = at.key("public_key");
            let pem = std::fs::read(at.source.resolve(path));
            let pem = pem.map_err(|error| format!("the key's file cannot be read: {error}"));
            at.check(Key::from_pem(&at.check(pem)?))
        }
        (None, None, _) => return published_keys(policy, at).map(KeySource::Published),
        _ => {
            at.report("an issuer takes only one of `jwks`, `public_key` and `secret`");
            return None;
        }
    };
    for (unused, given) in [
        ("ca", policy.ca.is_some()),
        ("refresh", policy.refresh.is_some()),
    ] {
        if given {
            let message =
                format!("`{unused}` has no effect, since this issuer's key is not fetched");
            at.key(unused).report(message);
        }
    }
    key.map(KeySource::Fixed)
}

fn published_keys(policy: &IssuerPolicy, at: &Place<'_>) -> Option<PublishedKeys> {
    let trust = trust(policy.ca.as_deref(), at);
    if let Some(url) = &policy.jwks {
        at.key("jwks").check(Endpoint::parse(url, trust.clone()))?;
    } else if ["jwks", "public_key", "secret"]
        .iter()
        .any(|&key| at.key(key).was_left_out())
    {
        return None;
    } else if let Err(error) = Endpoint::parse(policy.issuer.as_ref()?, trust.clone()) {
        at.key("issuer").report_with_help(
            format!("keys cannot be discovered from `issuer`: {error}"),
            "give `jwks`, `public_key` or `secret`",
        );
        return None;
    }
    Some(PublishedKeys {
        jwks: policy.jwks.clone(),
        trust,
        refresh: policy.refresh.map_or(DEFAULT_REFRESH, |period| period.0),
    })
}

fn only_algorithm(name: &str, keys: Option<&KeySource>, at: &Place<'_>) -> Option<Algorithm> {
    use AlgorithmFamily::{Ec, Ed, Hmac, Rsa};
    let fits = |algorithm: &Algorithm| match keys {
        Some(KeySource::Fixed(key)) => key.allows(*algorithm),
        Some(KeySource::Published(_)) => algorithm.family() != Hmac,
        None => true,
    };
    let algorithm = name.parse().ok().filter(fits);
    if algorithm.is_none() {
        let all = [Hmac, Rsa, Ec, Ed]
            .iter()
            .flat_map(AlgorithmFamily::algorithms);
        let fitting = all
            .filter(|algorithm| fits(algorithm))
            .map(|a| format!("{a:?}"));
        let message = format!(
            "`{}` is not an algorithm for this issuer's keys",
            at.written()
        );
        at.report_with_help(
            message,
            format!("expected one of: {}", Vec::from_iter(fitting).join(", ")),
        );
    }
    algorithm
}
