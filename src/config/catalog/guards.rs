//! Compiles `auth` and `limits`. An operation's override its API's, key by key.

use super::settings::issuers::Issuers;
use crate::auth::Rule;
use crate::config::policy::{Auth, LimitsPolicy};
use crate::formats::yaml::KeyRef;
use crate::limits::{Limits, RateLimit};

/// The `auth` in force for an API or an operation.
#[derive(Debug, Clone)]
pub(super) enum Access {
    Open,
    Token(Rule),
    /// It has a mistake, so the catalog will not be served.
    Broken,
}

impl Access {
    /// An API's own `auth`. An API is never open unless it says so.
    pub fn of_api(auth: Option<&Auth>, issuers: &Issuers<'_>, at: &KeyRef<'_>) -> Self {
        if auth.is_none() {
            at.report_with_help(
                "the API does not state its `auth`",
                "add `auth: { issuer: NAME, audience: NAME }`, or `auth: none` to open it to all",
            );
            return Self::Broken;
        }
        Self::Open.overridden(auth, issuers, at)
    }

    pub fn overridden(&self, auth: Option<&Auth>, issuers: &Issuers<'_>, at: &KeyRef<'_>) -> Self {
        let policy = match auth {
            None => return self.clone(),
            Some(Auth::None) => return Self::Open,
            Some(Auth::Token(policy)) => policy,
        };
        let inherited = match self {
            Self::Token(rule) => Some(rule),
            Self::Open | Self::Broken => None,
        };
        let missing = |key: &str, help: &str| {
            if !matches!(self, Self::Broken) {
                at.key(key)
                    .report_with_help(format!("`auth` has no `{key}`"), help);
            }
        };

        let issuers = match (&policy.issuer, inherited) {
            (Some(names), _) => issuers.find_all(&names.0, &at.key("issuer")),
            (None, Some(rule)) => Some(rule.issuers.clone()),
            (None, None) => {
                missing("issuer", "name one of the `issuers` in gateway.yaml");
                None
            }
        };
        let audience = policy
            .audience
            .as_ref()
            .or(inherited.map(|rule| &rule.audience));
        let audience = audience.filter(|audience| !audience.is_empty());
        if audience.is_none() {
            missing(
                "audience",
                "without one, a token meant for any other service would open this API",
            );
        }
        let mut scopes = inherited
            .map(|rule| rule.scopes.clone())
            .unwrap_or_default();
        for scope in policy.scopes.iter().flatten() {
            if !scopes.contains(&scope.0) {
                scopes.push(scope.0.clone());
            }
        }
        match (issuers, audience.cloned()) {
            (Some(issuers), Some(audience)) => Self::Token(Rule {
                issuers,
                audience,
                scopes,
            }),
            _ => Self::Broken,
        }
    }

    pub fn into_rule(self) -> Option<Rule> {
        match self {
            Self::Token(rule) => Some(rule),
            Self::Open | Self::Broken => None,
        }
    }
}

/// Overrides inherited `limits`, which are written at `inherited_at`, with an API's or an operation's own.
pub(super) fn override_limits(
    (inherited, inherited_at): (&LimitsPolicy, &KeyRef<'_>),
    (own, at): (Option<&LimitsPolicy>, &KeyRef<'_>),
) -> LimitsPolicy {
    let Some(own) = own else {
        return inherited.clone();
    };
    let rate = own.rate.or(inherited.rate);
    let rate_was_left_out = [at, inherited_at]
        .iter()
        .any(|at| at.key("rate").was_left_out());
    if own.burst.is_some() && rate.is_none() && !rate_was_left_out {
        at.key("burst")
            .report("`burst` has no effect without `rate`");
    }
    let types_at = at.key("content_types");
    if own.content_types.as_ref().is_some_and(Vec::is_empty) && !types_at.has_left_out_parts() {
        types_at.report_with_help(
            "`content_types` lists no type",
            "to refuse every body, set `request_body: 0`",
        );
    }
    LimitsPolicy {
        request_body: own.request_body.or(inherited.request_body),
        response_body: own.response_body.or(inherited.response_body),
        timeout: own.timeout.or(inherited.timeout),
        content_types: own
            .content_types
            .clone()
            .or_else(|| inherited.content_types.clone()),
        rate,
        burst: own.burst.or(inherited.burst),
    }
}

/// The limits that a policy sets, with `default` for whatever it leaves out.
pub(super) fn limits(policy: LimitsPolicy, default: Limits) -> Limits {
    Limits {
        request_body: policy
            .request_body
            .map_or(default.request_body, |size| size.0),
        response_body: policy
            .response_body
            .map_or(default.response_body, |size| size.0),
        timeout: policy.timeout.map_or(default.timeout, |period| period.0),
        content_types: policy.content_types.unwrap_or(default.content_types),
        rate: policy.rate.map(|rate| RateLimit {
            count: rate.count,
            period: rate.period,
            burst: policy.burst.unwrap_or(rate.count),
        }),
    }
}
