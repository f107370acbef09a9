//! Why a message or a handshake is refused, and the problem for each reason.

use http::header::{SEC_WEBSOCKET_VERSION, UPGRADE};
use http::{HeaderValue, StatusCode};

use super::message::BadMessage;
use crate::config::topics::Forbidden;
use crate::problem::{Code, FieldError, Problem, overloaded};

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("this path takes a WebSocket handshake, over HTTP/1.1 and in version 13")]
    NoHandshake,
    #[error("the WebSocket handshake is not valid: {0}")]
    BadHandshake(&'static str),
    #[error(
        "the caller has not authenticated; give `authorization`, as `Bearer <token>` or `Basic <credentials>`"
    )]
    Anonymous,
    #[error(
        "this API takes no Basic credentials, since it does not name the built-in issuer; expected `Bearer <token>`"
    )]
    NoAccounts,
    #[error("the Basic credentials are not the base64 of NAME:PASSWORD in UTF-8")]
    BadBasic,
    #[error(
        "too many sockets are waiting to authenticate; try again, or give credentials at the handshake"
    )]
    TooManyUnauthenticated,
    #[error("the socket belongs to another caller; open one for each")]
    OtherCaller,
    #[error("under `auth: none` a caller has no jobs of its own")]
    NoOwnJobs,
    #[error("this socket has one topic, /jobs")]
    OnlyJobs,
    #[error("the socket is subscribed to /jobs already; unsubscribe first to change its options")]
    Subscribed,
    #[error("the message is larger than the limit of {0} bytes")]
    TooLarge(u64),
    #[error(
        "the message is larger than {0} bytes, which is the limit until a socket has authenticated"
    )]
    TooLargeBeforeAuth(u64),
}

impl From<Refusal> for Problem {
    fn from(error: Refusal) -> Self {
        let detail = error.to_string();
        let unauthenticated = |reason, detail| {
            let challenge = HeaderValue::from_static(r#"Bearer realm="foregate""#);
            Self::new(Code::Unauthenticated, reason, detail)
                .with_header(http::header::WWW_AUTHENTICATE, challenge)
        };
        match error {
            Refusal::NoHandshake => Self::invalid("no_handshake", detail)
                .with_status(StatusCode::UPGRADE_REQUIRED)
                .with_header(UPGRADE, HeaderValue::from_static("websocket"))
                .with_header(SEC_WEBSOCKET_VERSION, HeaderValue::from(13)),
            Refusal::BadHandshake(_) => Self::invalid("bad_handshake", detail),
            Refusal::Anonymous => unauthenticated("token_missing", detail),
            Refusal::NoAccounts | Refusal::BadBasic => unauthenticated("token_malformed", detail),
            Refusal::TooManyUnauthenticated => overloaded("too_many_connections", detail),
            Refusal::OtherCaller => Self::new(Code::Forbidden, "other_caller", detail),
            Refusal::NoOwnJobs | Refusal::OnlyJobs => {
                Self::new(Code::Forbidden, "topic_not_allowed", detail)
            }
            Refusal::Subscribed => Self::invalid("bad_message", detail),
            Refusal::TooLarge(_) | Refusal::TooLargeBeforeAuth(_) => {
                Self::new(Code::PayloadTooLarge, "message_too_large", detail)
            }
        }
    }
}

impl From<BadMessage> for Problem {
    fn from(error: BadMessage) -> Self {
        let detail = error.to_string();
        let (reason, pointer) = match error {
            BadMessage::Json(_) => ("malformed_json", String::new()),
            BadMessage::Field { pointer, .. } => ("bad_message", pointer),
            BadMessage::Topic(_) => ("bad_topic", "/topic".to_owned()),
            BadMessage::Query(_) => ("bad_sql", "/sql".to_owned()),
        };
        Self::new(Code::InvalidRequest, reason, detail.clone())
            .with_errors(vec![FieldError { pointer, detail }])
    }
}

impl From<Forbidden> for Problem {
    fn from(error: Forbidden) -> Self {
        let reason = match error {
            Forbidden::NoRule { .. } => "topic_not_allowed",
            Forbidden::Scope { .. } => "scope_missing",
        };
        Self::new(Code::Forbidden, reason, error.to_string())
    }
}
