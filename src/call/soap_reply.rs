//! From a SOAP backend's reply to what the caller gets.

use http::StatusCode;
use http::header::CONTENT_TYPE;

use crate::backend::Reply;
use crate::catalog::SoapOperation;
use crate::codec::{Drift, Unreadable};
use crate::soap::{Fault, Received};
use crate::turn::aside;

/// A larger reply is translated off the worker's thread, so that it does not hold up small calls.
const LARGE_REPLY: usize = 512 * 1024;

/// The fault codes by which WS-Security refuses a sender (SOAP Message Security 1.1, section 12).
const SECURITY_CODES: [&str; 8] = [
    "FailedAuthentication",
    "FailedCheck",
    "InvalidSecurity",
    "InvalidSecurityToken",
    "MessageExpired",
    "SecurityTokenUnavailable",
    "UnsupportedAlgorithm",
    "UnsupportedSecurityToken",
];

pub enum Output {
    Json {
        bytes: Vec<u8>,
        drift: Drift,
    },
    /// A one-way operation was accepted.
    Nothing,
}

impl Output {
    pub fn drift(&self) -> [(&'static str, u64); 3] {
        match self {
            Self::Json { drift, .. } => drift.by_kind(),
            Self::Nothing => Drift::default().by_kind(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadReply {
    #[error("{message}")]
    Fault {
        status: StatusCode,
        message: String,
        json: Vec<u8>,
    },
    #[error("the backend refused the gateway's credentials, with HTTP status {}", .0.as_u16())]
    Credentials(StatusCode),
    #[error("the backend answered with HTTP status {} and no SOAP fault", .0.as_u16())]
    Status(StatusCode),
    #[error("the backend's reply cannot be translated: {0}")]
    Unreadable(Box<Unreadable>),
}

pub async fn translate(
    operation: &SoapOperation,
    reply: Reply,
    limit: u64,
) -> Result<Output, BadReply> {
    let (status, is_large) = (reply.head.status, reply.body.len() > LARGE_REPLY);
    let from = reply.from.clone();
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    let read = move |contract: &crate::soap::Operation| {
        let content_type = reply
            .head
            .headers
            .get(CONTENT_TYPE)
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        contract.read_reply(&content_type.unwrap_or_default(), &reply.body, limit)
    };
    let received = if is_large {
        let contract = operation.contract.clone();
        aside(move || {
            let mut received = read(&contract)?;
            // This can copy it, which the worker would otherwise have to do.
            if let Received::Json { bytes, .. } = &mut received {
                bytes.shrink_to_fit();
            }
            Ok(received)
        })
        .await
    } else {
        read(&operation.contract)
    };
    let host = from.endpoint.url().host_str().unwrap_or_default();
    match received {
        Ok(Received::Fault(fault)) => {
            let message = fault.public_message(host);
            Err(BadReply::Fault {
                status: fault_status(operation, &fault, status),
                message: if message.is_empty() {
                    "the backend answered with a fault".to_owned()
                } else {
                    message
                },
                json: fault.to_json(host),
            })
        }
        _ if refuses_credentials(status) => Err(BadReply::Credentials(status)),
        _ if !status.is_success() => Err(BadReply::Status(status)),
        Ok(Received::Json { bytes, drift }) => Ok(Output::Json { bytes, drift }),
        Ok(Received::Nothing) => Ok(Output::Nothing),
        Err(mut unreadable) => {
            unreadable.cause = crate::soap::without_internals(&unreadable.cause, host);
            Err(BadReply::Unreadable(unreadable))
        }
    }
}

fn refuses_credentials(status: StatusCode) -> bool {
    matches!(
        status,
        StatusCode::UNAUTHORIZED
            | StatusCode::FORBIDDEN
            | StatusCode::PROXY_AUTHENTICATION_REQUIRED
    )
}

/// The caller's request is not at fault for these, whatever the code says.
pub(super) fn is_about_credentials(fault: &Fault) -> bool {
    fault
        .identifiers()
        .any(|word| SECURITY_CODES.contains(&word))
}

fn fault_status(operation: &SoapOperation, fault: &Fault, carried_by: StatusCode) -> StatusCode {
    match fault
        .identifiers()
        .find_map(|word| operation.status_of(word))
    {
        _ if carried_by == StatusCode::UNAUTHORIZED => StatusCode::BAD_GATEWAY,
        Some(listed) => listed,
        None if fault.name.is_some() => StatusCode::UNPROCESSABLE_ENTITY,
        None if fault.blames_sender() && !is_about_credentials(fault) => StatusCode::BAD_REQUEST,
        None => StatusCode::BAD_GATEWAY,
    }
}
