//! Why no token was issued: as a problem, and in the form that OAuth clients read (RFC 6749, 5.2).

use http::HeaderValue;
use http::header::{CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE};
use serde_json::json;

use crate::auth::local::NotIssued;
use crate::gateway::request::ErrorReply;
use crate::gateway::transport::Downstream;
use crate::problem::{Code, Problem, overloaded, whole_seconds};
use crate::upstream::{BufferedResponse, RequestError};

impl From<NotIssued> for Problem {
    fn from(error: NotIssued) -> Self {
        let detail = error.to_string();
        let reason = match error {
            NotIssued::Credentials => "wrong_password",
            NotIssued::Kind => "wrong_grant",
            NotIssued::RefreshToken | NotIssued::OtherClient => "refresh_invalid",
            NotIssued::Reused => "refresh_reused",
            NotIssued::Scope | NotIssued::Audience => return Self::invalid("not_granted", detail),
            NotIssued::Throttled(wait) => {
                return Self::new(Code::RateLimited, "login_throttled", detail)
                    .with_header(RETRY_AFTER, whole_seconds(wait));
            }
            NotIssued::Busy => return overloaded("logins_busy", detail),
            NotIssued::Unavailable(cause) => {
                return overloaded("accounts_unavailable", detail).with_cause(Some(cause));
            }
        };
        let challenge = HeaderValue::from_static(r#"Bearer realm="foregate""#);
        Self::new(Code::Unauthenticated, reason, detail).with_header(WWW_AUTHENTICATE, challenge)
    }
}

/// A request's error, with the OAuth `error` code for it.
pub(super) struct Refusal(&'static str, RequestError);

impl Refusal {
    pub fn invalid(detail: String) -> Self {
        Self::of_request("invalid_request", detail)
    }

    pub fn unknown_grant() -> Self {
        let detail = "expected a grant_type of client_credentials, password or refresh_token";
        Self::of_request("unsupported_grant_type", detail.to_owned())
    }

    pub fn not_revocable() -> Self {
        let detail = "an access token lasts until it expires; revoke its refresh token";
        Self::of_request("unsupported_token_type", detail.to_owned())
    }

    pub fn no_client() -> Self {
        let detail = "expected the client's id and secret, by HTTP Basic or in the body";
        let problem = Problem::new(Code::Unauthenticated, "client_missing", detail);
        Self("invalid_client", problem.into())
    }

    pub fn bad_client(why: NotIssued) -> Self {
        Self("invalid_client", why.into())
    }

    fn of_request(error: &'static str, detail: String) -> Self {
        Self(error, Problem::invalid("bad_login", detail).into())
    }

    /// The reply in OAuth's form. The problem still goes to the log and the metrics.
    pub fn into_reply(self, downstream: &Downstream<'_>) -> ErrorReply {
        let Self(error, RequestError::Problem(problem)) = self else {
            return self.1.into();
        };
        let status = match error {
            "invalid_grant" => Code::InvalidRequest.status(),
            _ => problem.status,
        };
        let mut headers = problem.headers.clone();
        headers.retain(|(name, _)| name != WWW_AUTHENTICATE);
        headers.push((CACHE_CONTROL, HeaderValue::from_static("no-store")));
        // A browser would put its own login box over a page that asked by script, as Swagger UI does.
        if error == "invalid_client" && !downstream.head().headers.contains_key("x-requested-with")
        {
            let challenge = HeaderValue::from_static(r#"Basic realm="foregate""#);
            headers.push((WWW_AUTHENTICATE, challenge));
        }
        let is_allowed = |c: char| matches!(c, ' '..='~') && c != '"' && c != '\\';
        let body = json!({
            "error": error,
            "error_description": problem.detail.replace(|c| !is_allowed(c), ""),
            "request_id": downstream.id.as_str(),
        });
        let mut answer = BufferedResponse::new(status, Some("application/json"), body.to_string());
        answer.headers.extend(headers);
        ErrorReply {
            replacement: Some(answer.into()),
            ..problem.into()
        }
    }
}

impl From<NotIssued> for Refusal {
    fn from(why: NotIssued) -> Self {
        let error = match why {
            NotIssued::Scope => "invalid_scope",
            NotIssued::Audience => "invalid_target",
            NotIssued::Throttled(_) => "slow_down",
            NotIssued::Busy | NotIssued::Unavailable(_) => "temporarily_unavailable",
            NotIssued::Credentials
            | NotIssued::Kind
            | NotIssued::RefreshToken
            | NotIssued::OtherClient
            | NotIssued::Reused => "invalid_grant",
        };
        Self(error, why.into())
    }
}

/// The refusal of a body that could not be read.
impl From<RequestError> for Refusal {
    fn from(error: RequestError) -> Self {
        Self("invalid_request", error)
    }
}
