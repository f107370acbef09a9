//! The built-in issuer's endpoints, which are the same for every catalog.

#![expect(
    dead_code,
    reason = "utoipa describes routes and bodies by functions and types, and the gateway has its own"
)]

use utoipa::openapi::security::{
    ClientCredentials, Flow, OAuth2, Password, Scopes, SecurityScheme,
};
use utoipa::{OpenApi, ToSchema};

use super::messages::add_replies;
use crate::config::catalog::public_schema::json::{Json, of_serde};
use crate::config::catalog::public_schema::problems;
use crate::problem::Code;

const TOKEN_URL: &str = "/auth/token";

#[derive(OpenApi)]
#[openapi(
    paths(token, login, revoke, jwks, metadata),
    tags((name = "auth", description = "Tokens for the gateway's own accounts.")),
)]
struct LoginApi;

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
enum GrantType {
    Password,
    ClientCredentials,
    RefreshToken,
}

/// Swagger UI would fill a field that has no example with the word `string`. An empty one counts as absent.
#[derive(ToSchema)]
#[schema(description = "A client may also authenticate by HTTP Basic.")]
struct TokenRequest {
    #[schema(inline)]
    grant_type: GrantType,
    /// For `password`.
    #[schema(nullable = false, example = "")]
    username: Option<String>,
    /// For `password`.
    #[schema(nullable = false, example = "", format = Password)]
    password: Option<String>,
    /// For `client_credentials`.
    #[schema(nullable = false, example = "")]
    client_id: Option<String>,
    /// For `client_credentials`.
    #[schema(nullable = false, example = "", format = Password)]
    client_secret: Option<String>,
    /// For `refresh_token`. It works once, and the reply holds its successor.
    #[schema(nullable = false, example = "")]
    refresh_token: Option<String>,
    /// Scopes, with spaces between. Default: all of the account's.
    #[schema(nullable = false, example = "")]
    scope: Option<String>,
    /// Default: all of the account's.
    #[schema(nullable = false, example = "")]
    audience: Option<String>,
}

#[derive(ToSchema)]
struct Login {
    username: String,
    #[schema(format = Password)]
    password: String,
}

#[derive(ToSchema)]
struct Revocation {
    /// A refresh token.
    #[schema(min_length = 1)]
    token: String,
}

#[derive(ToSchema)]
struct Tokens {
    /// Send it as `Authorization: Bearer`.
    access_token: String,
    #[schema(example = "Bearer")]
    token_type: String,
    /// Seconds.
    #[schema(example = 900)]
    expires_in: u32,
    /// Not for a client.
    #[schema(nullable = false)]
    refresh_token: Option<String>,
    #[schema(nullable = false)]
    scope: Option<String>,
}

/// An error, as in RFC 6749.
#[derive(ToSchema)]
struct OAuthError {
    #[schema(example = "invalid_grant")]
    error: String,
    error_description: String,
    request_id: String,
}

/// Get a token by OAuth 2
#[utoipa::path(post, path = "/auth/token", tag = "auth", operation_id = "auth.token", security(),
    request_body(content = inline(TokenRequest), content_type = "application/x-www-form-urlencoded"),
    responses(
        (status = 200, description = "The tokens.", body = Tokens),
        (status = 400, description = "The request, the password or the refresh token is wrong.", body = OAuthError),
        (status = 401, description = "The client's id or secret is wrong.", body = OAuthError),
        (status = 429, description = "There have been too many failed logins.", body = OAuthError),
        (status = "default", description = "Another refusal.", body = OAuthError),
    ),
)]
fn token() {}

/// Get a token for a username and password
#[utoipa::path(post, path = "/auth/login", tag = "auth", operation_id = "auth.login", security(),
    request_body = inline(Login),
    responses((status = 200, description = "The tokens.", body = Tokens)),
)]
fn login() {}

/// End a login's refresh tokens
#[utoipa::path(post, path = "/auth/revoke", tag = "auth", operation_id = "auth.revoke", security(),
    request_body(content = inline(Revocation), content_type = "application/x-www-form-urlencoded"),
    responses(
        (status = 200, description = "The token works no more.", body = Object),
        (status = "default", description = "It was not revoked.", body = OAuthError),
    ),
)]
fn revoke() {}

/// Get the key that verifies the tokens
#[utoipa::path(get, path = "/auth/jwks", tag = "auth", operation_id = "auth.jwks", security(),
    responses((status = 200, description = "A JSON Web Key Set.", body = Object)),
)]
fn jwks() {}

/// Get the issuer's metadata
#[utoipa::path(get, path = "/auth/.well-known/openid-configuration", tag = "auth", operation_id = "auth.metadata", security(),
    responses((status = 200, description = "As in RFC 8414.", body = Object)),
)]
fn metadata() {}

/// The endpoints as an OpenAPI document of their own.
pub(super) fn document() -> Json {
    use Code::{InvalidRequest, Overloaded, PayloadTooLarge, UnsupportedMediaType};
    let mut replies = problems::shared(|code| {
        matches!(
            code,
            InvalidRequest | PayloadTooLarge | UnsupportedMediaType | Overloaded
        )
    });
    replies.extend(problems::of_login());
    let mut document = of_serde(&LoginApi::openapi());
    let keys = ["paths", "/auth/login", "post"];
    let login = (keys.into_iter()).try_fold(&mut document, Json::get_mut);
    add_replies(login.expect("it is described above"), &replies);
    document
}

/// The OAuth 2 scheme that Swagger UI's Authorize button logs in with.
pub(super) fn scheme<'a>(scopes: impl Iterator<Item = &'a String>) -> SecurityScheme {
    let scopes: Scopes = scopes.map(|scope| (scope.as_str(), "")).collect();
    let flows = [
        Flow::Password(Password::with_refresh_url(
            TOKEN_URL,
            scopes.clone(),
            TOKEN_URL,
        )),
        Flow::ClientCredentials(ClientCredentials::new(TOKEN_URL, scopes)),
    ];
    let description =
        "An account of this gateway. With no scope chosen, a token has all of the account's.";
    SecurityScheme::OAuth2(OAuth2::with_description(flows, description))
}
