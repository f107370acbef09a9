//! Tokens from an OAuth 2 server (RFC 6749).

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method};
use url::form_urlencoded;

use super::credential::Issued;
use super::{ConsentStore, Credential, LoginError, MAX_REPLY_BYTES, TIMEOUT};
use crate::config::catalog::OAuth2;
use crate::formats::expr::Scope;
use crate::formats::json::Value;
use crate::net::http_client::{Fetch, Reply, Request};
use crate::rest::mapping::{pairs_view, response_view};

/// The error codes of section 5.2. No other is logged, since it could repeat a secret that the server was sent.
const ERRORS: [&str; 7] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
    "invalid_target",
];

pub(super) async fn renew(
    settings: &OAuth2,
    consent: &ConsentStore,
    last: Option<&Credential>,
) -> Result<Issued, LoginError> {
    if settings.consent.is_some() {
        return consent.renew(settings, last).await;
    }
    if let Some(token) = last.and_then(|last| last.issued.refresh_token.as_ref())
        && let Ok(issued) = refresh(settings, token).await
    {
        return Ok(issued);
    }
    let grant: Vec<_> = settings
        .grant
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .collect();
    ask(settings, &grant).await
}

/// Trades an authorization code for a refresh token. The error is for an operator.
pub async fn redeem_code(
    settings: &OAuth2,
    code: &str,
    redirect_uri: &str,
    verifier: &str,
) -> Result<String, String> {
    let grant = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("redirect_uri", redirect_uri),
        ("code_verifier", verifier),
    ];
    let issued = ask(settings, &grant).await.map_err(|error| error.cause)?;
    issued.refresh_token.ok_or_else(|| "the server gave no refresh token; many need `offline_access` in `scope`, or a parameter in `params`".to_owned())
}

pub(super) async fn refresh(settings: &OAuth2, token: &str) -> Result<Issued, LoginError> {
    let mut issued = ask(
        settings,
        &[("grant_type", "refresh_token"), ("refresh_token", token)],
    )
    .await?;
    issued.refresh_token.get_or_insert_with(|| token.to_owned());
    Ok(issued)
}

async fn ask(settings: &OAuth2, grant: &[(&str, &str)]) -> Result<Issued, LoginError> {
    let failed = |cause: String| LoginError::failed(format!("the token request failed: {cause}"));
    let endpoint = &settings.endpoint;
    let mut request = Request::new(Method::POST, endpoint.target())
        .map_err(|failure| failed(failure.in_full()))?;
    let parameters = grant.iter().copied().chain(
        settings
            .parameters
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str())),
    );
    let (content_type, body) = match settings.is_json {
        true => (
            "application/json",
            pairs_view(parameters.map(|(name, value)| (name.into(), value.into()))).to_vec(),
        ),
        false => (
            "application/x-www-form-urlencoded",
            form_urlencoded::Serializer::new(String::new())
                .extend_pairs(parameters)
                .finish()
                .into_bytes(),
        ),
    };
    request.body = body.into();
    request.add_user_agent();
    request.add_header(ACCEPT, HeaderValue::from_static("application/json"));
    request.add_header(CONTENT_TYPE, HeaderValue::from_static(content_type));
    request.replace_headers(&settings.headers);
    let fetch = Fetch {
        basic: None,
        trust: endpoint.trust().clone(),
        max_bytes: MAX_REPLY_BYTES,
        timeout: TIMEOUT,
    };
    read(
        settings,
        &fetch
            .send(endpoint, &request)
            .await
            .map_err(|error| failed(error.to_string()))?,
    )
}

fn read(settings: &OAuth2, reply: &Reply) -> Result<Issued, LoginError> {
    let response = response_view(reply.head.status, &reply.head.headers, &reply.body, None);
    let (body, status) = (
        response.get("body").unwrap_or(&Value::Null),
        reply.head.status,
    );
    if !status.is_success() {
        let error = body
            .get("error")
            .and_then(Value::as_str)
            .filter(|error| ERRORS.contains(error));
        let error = error.map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(LoginError::of_status(
            status,
            format!(
                "the token request was answered with HTTP status {}{error}",
                status.as_u16()
            ),
        ));
    }
    let scope = Scope::new([("response", &response)]);
    // A refusal may hide in a 200.
    let refused = |error: crate::formats::expr::EvalError| LoginError::refused(error.to_string());
    let mapped = settings
        .map
        .as_ref()
        .map(|map| map.evaluate(&scope))
        .transpose()
        .map_err(refused)?;
    let member = |key: &str| match settings.map_keys.iter().find(|(own, _)| *own == key) {
        Some((_, expression)) => expression.evaluate(&scope).map_err(refused),
        None => Ok(mapped
            .as_ref()
            .unwrap_or(body)
            .get(key)
            .cloned()
            .unwrap_or(Value::Null)
            .into_owned()),
    };
    let text = |key| Ok(member(key)?.as_str().map(str::to_owned));
    Ok(Issued {
        token: text("access_token")?.ok_or_else(|| {
            LoginError::refused(
                "the token reply has no `access_token`; `map` can find one elsewhere".to_owned(),
            )
        })?,
        lifetime: Issued::lifetime_of(&member("expires_in")?)?,
        refresh_token: text("refresh_token")?,
        ..Issued::default()
    })
}
