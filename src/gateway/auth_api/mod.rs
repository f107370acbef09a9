//! `/auth`: the built-in issuer's endpoints.

mod compat;
mod oauth;
mod refusal;

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, StatusCode};
use serde_json::{Value, json};

pub(super) use self::compat::issue_token;
use super::request::respond::send_json;
use super::request::{ErrorReply, LogContext, body};
use super::state::RuntimeState;
use super::transport::{BadBody, Downstream};
use crate::auth;
use crate::auth::local::accounts_file::AccountKind;
use crate::auth::local::{Account, Grant, LocalIssuer, NotIssued};
use crate::config::catalog::NoRoute;
use crate::limits::{Budget, Caller, Limits};
use crate::problem::Problem;
use crate::upstream::RequestError;

/// The largest request body. One this small is not charged to the memory budget.
const MAX_BODY: u64 = 16 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Endpoint {
    Token,
    Login,
    Revoke,
    Keys,
    Metadata,
}

/// One request to the issuer.
struct AuthRequest<'a, 'i> {
    local: &'a LocalIssuer,
    budget: &'a Budget,
    downstream: &'a mut Downstream<'i>,
    from: Caller,
}

pub(super) async fn serve<'a>(
    runtime: &'a RuntimeState,
    budget: &Budget,
    downstream: &mut Downstream<'_>,
    endpoint: Endpoint,
    log_context: &mut LogContext<'a>,
) -> Result<(), ErrorReply> {
    let local = runtime.local().ok_or(NoRoute::NotFound)?;
    let from = Caller::at(downstream.client.address);
    let mut request = AuthRequest {
        local,
        budget,
        downstream,
        from,
    };
    let outcome = match endpoint {
        Endpoint::Token => request.token().await,
        Endpoint::Revoke => request.revoke().await,
        Endpoint::Login => Ok(request.login().await?),
        Endpoint::Keys => Ok(local.key_set()),
        Endpoint::Metadata => Ok(request.metadata()),
    };
    let reply = match outcome {
        Ok(reply) => reply,
        Err(refusal) => return Err(refusal.into_reply(downstream)),
    };
    // So that the log says who logged in.
    if let Some(token) = reply["access_token"].as_str() {
        let verified = auth::verify(
            runtime.issuers(),
            |_| true,
            token.as_bytes(),
            &downstream.client,
        );
        log_context.identity = verified.await.ok();
    }
    // RFC 6749, 5.1.
    let pragma = [("Pragma", HeaderValue::from_static("no-cache"))];
    Ok(send_json(
        downstream,
        StatusCode::OK,
        reply.to_string().into(),
        &pragma,
    )
    .await?)
}

async fn log_in(
    local: &LocalIssuer,
    name: &str,
    password: &str,
    ttl: Duration,
    from: &Caller,
) -> Result<Value, NotIssued> {
    let account = check(local, AccountKind::User, name, password, from).await?;
    let grant = Grant::from(&account);
    let refresh_token = local.start_family(&account, &grant).await?;
    Ok(json!({
        "access_token": local.issue(&grant, ttl),
        "token_type": "bearer",
        "refresh_token": refresh_token,
        "expires_in": ttl.as_secs(),
    }))
}

async fn check(
    local: &LocalIssuer,
    kind: AccountKind,
    name: &str,
    password: &str,
    from: &Caller,
) -> Result<Account, NotIssued> {
    let account = local.check_password(name, password, from).await?;
    match account.kind == kind {
        true => Ok(account),
        false => Err(NotIssued::Kind),
    }
}

impl AuthRequest<'_, '_> {
    async fn login(&mut self) -> Result<Value, RequestError> {
        let body = self.read("application/json").await?;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let given: Value = serde_json::from_slice(body).unwrap_or_default();
        let (Some(name), Some(password)) = (given["username"].as_str(), given["password"].as_str())
        else {
            let detail = "expected a JSON object with the strings `username` and `password`";
            return Err(Problem::invalid("bad_login", detail.to_owned()).into());
        };
        Ok(log_in(
            self.local,
            name,
            password,
            self.local.settings.access_ttl,
            &self.from,
        )
        .await?)
    }

    /// The issuer's metadata (RFC 8414, section 2).
    fn metadata(&self) -> Value {
        let issuer = &self.local.settings.issuer;
        let base = if issuer.starts_with("https://") || issuer.starts_with("http://") {
            issuer.trim_end_matches('/').to_owned()
        } else {
            let client = &self.downstream.client;
            let host = client.host(&self.downstream.head().headers);
            match host.and_then(|host| host.to_str().ok()) {
                Some(host) => format!("{}://{host}/auth", client.scheme()),
                None => "/auth".to_owned(),
            }
        };
        let methods = ["client_secret_basic", "client_secret_post", "none"];
        json!({
            "issuer": issuer,
            "token_endpoint": format!("{base}/token"),
            "revocation_endpoint": format!("{base}/revoke"),
            "jwks_uri": format!("{base}/jwks"),
            "grant_types_supported": ["client_credentials", "password", "refresh_token"],
            "response_types_supported": [],
            "token_endpoint_auth_methods_supported": methods,
            "revocation_endpoint_auth_methods_supported": methods,
        })
    }

    async fn check(
        &self,
        kind: AccountKind,
        name: &str,
        password: &str,
    ) -> Result<Account, NotIssued> {
        check(self.local, kind, name, password, &self.from).await
    }

    async fn read(&mut self, media_type: &str) -> Result<Bytes, RequestError> {
        let limits = Limits {
            request_body: MAX_BODY,
            content_types: Vec::from_iter(media_type.parse()),
            ..Limits::default()
        };
        let mut upload = body::admit(self.downstream, &limits)?;
        let mut reservation = self.budget.reservation(&self.from);
        let reading = upload.read_whole(self.downstream, &mut reservation);
        let read = tokio::time::timeout(BODY_TIMEOUT, reading).await;
        read.map_err(|_| BadBody::TooSlow(BODY_TIMEOUT))?
    }
}
