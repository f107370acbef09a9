//! The token endpoint (RFC 6749) and revocation (RFC 7009).

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::AuthRequest;
use super::refusal::Refusal;
use crate::auth::local::accounts_file::AccountKind;
use crate::auth::local::{Account, Grant, NotIssued, Wanted};
use crate::formats::{media_type, urlencoded};

/// A request's parameters. One with no value counts as absent (RFC 6749, 3.2).
struct Form(Vec<(String, String)>);

impl Form {
    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        let given = self.0.iter().filter(move |pair| pair.0 == name);
        given.map(|pair| &*pair.1).filter(|value| !value.is_empty())
    }

    fn optional(&self, name: &'static str) -> Result<Option<&str>, Refusal> {
        let mut values = self.all(name);
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(Refusal::invalid(format!("the body repeats {name}"))),
        }
    }

    fn required(&self, name: &'static str) -> Result<&str, Refusal> {
        let missing = || Refusal::invalid(format!("the body has no {name}"));
        self.optional(name)?.ok_or_else(missing)
    }

    /// The scopes and audiences that are asked for. `resource` is RFC 8707's name for an audience.
    fn wanted(&self) -> Result<Wanted<'_>, Refusal> {
        let scope = self.optional("scope")?.unwrap_or_default();
        Ok(Wanted {
            scopes: scope.split_ascii_whitespace().collect(),
            audiences: self.all("audience").chain(self.all("resource")).collect(),
        })
    }
}

impl AuthRequest<'_, '_> {
    pub(super) async fn token(&mut self) -> Result<Value, Refusal> {
        let form = self.form().await?;
        let wanted = form.wanted()?;
        let (grant, refresh_token) = match form.required("grant_type")? {
            "client_credentials" => {
                let client = self.client(&form).await?.ok_or_else(Refusal::no_client)?;
                let mut grant = Grant::from(&client).narrowed(&wanted)?;
                grant.client = Some(client.name);
                (grant, None)
            }
            "password" => {
                let (name, password) = (form.required("username")?, form.required("password")?);
                let client = self.client(&form).await?;
                let user = self.check(AccountKind::User, name, password).await?;
                let mut grant = Grant::from(&user).narrowed(&wanted)?;
                grant.client = client.map(|client| client.name);
                let first = self.local.start_family(&user, &grant).await?;
                (grant, Some(first))
            }
            "refresh_token" => {
                let token = form.required("refresh_token")?;
                let client = self.client(&form).await?.map(|client| client.name);
                let refreshing = self.local.refresh(token, client.as_deref(), &wanted);
                let (grant, next) = refreshing.await?;
                (grant, Some(next))
            }
            _ => return Err(Refusal::unknown_grant()),
        };
        let ttl = self.local.settings.access_ttl;
        let mut reply = json!({
            "access_token": self.local.issue(&grant, ttl),
            "token_type": "Bearer",
            "expires_in": ttl.as_secs(),
        });
        if !grant.scopes.is_empty() {
            reply["scope"] = grant.scopes.join(" ").into();
        }
        if let Some(token) = refresh_token {
            reply["refresh_token"] = token.into();
        }
        Ok(reply)
    }

    pub(super) async fn revoke(&mut self) -> Result<Value, Refusal> {
        let form = self.form().await?;
        let token = form.required("token")?;
        let client = self.client(&form).await?.map(|client| client.name);
        // A 200 would wrongly say that the token has been revoked.
        if self.local.is_named_in(token) {
            return Err(Refusal::not_revocable());
        }
        self.local.revoke(token, client.as_deref()).await?;
        Ok(json!({}))
    }

    async fn form(&mut self) -> Result<Form, Refusal> {
        let body = self.read(media_type::FORM).await?;
        Ok(Form(urlencoded::parse_owned(&body).collect()))
    }

    /// Authenticates the client. One that gives no secret is a public client, whatever id it gives.
    async fn client(&self, form: &Form) -> Result<Option<Account>, Refusal> {
        let basic = self.basic_credentials()?;
        let (id, secret) = match (&basic, form.optional("client_secret")?) {
            (None, None) => return Ok(None),
            (Some((id, secret)), None) => (id.as_str(), secret.as_str()),
            (None, Some(secret)) => (form.required("client_id")?, secret),
            (Some(_), Some(_)) => {
                let detail = "the client's secret is in both the Authorization header and the body";
                return Err(Refusal::invalid(detail.to_owned()));
            }
        };
        match self.check(AccountKind::Client, id, secret).await {
            Ok(client) => Ok(Some(client)),
            Err(why @ (NotIssued::Credentials | NotIssued::Kind)) => Err(Refusal::bad_client(why)),
            Err(other) => Err(other.into()),
        }
    }

    /// Reads HTTP Basic credentials. Clients should form-encode both parts, and many do not. Neither part can hold
    /// a space or a `%`, so leaving `+` as it is reads both forms.
    fn basic_credentials(&self) -> Result<Option<(String, String)>, Refusal> {
        let headers = self.downstream.head().headers.get_all(AUTHORIZATION);
        let mut values = headers.iter().filter_map(|value| {
            let (scheme, encoded) = value.as_bytes().split_at_checked("Basic ".len())?;
            scheme.eq_ignore_ascii_case(b"Basic ").then_some(encoded)
        });
        let Some(encoded) = values.next() else {
            return Ok(None);
        };
        let decoded = BASE64_STANDARD.decode(encoded.trim_ascii());
        let decoded = String::from_utf8(decoded.unwrap_or_default()).unwrap_or_default();
        let (Some((id, secret)), None) = (decoded.split_once(':'), values.next()) else {
            return Err(Refusal::no_client());
        };
        let plain = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        Ok((!secret.is_empty()).then(|| (plain(id), plain(secret))))
    }
}
