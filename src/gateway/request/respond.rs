//! Sends whole replies: translated, cached or stored ones, and job documents.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, Method, StatusCode};

use crate::gateway::transport::{Downstream, Reply, reply_head};
use crate::jobs::Status;
use crate::jobs::store::{Ended, StoreError};
use crate::problem::Code;
use crate::telemetry::RequestId;
use crate::upstream::{BufferedResponse, RequestError, Response};

/// Headers that the gateway adds, in place of any of the same name.
pub type Extra<'a> = &'a [(&'static str, HeaderValue)];

pub async fn send_output(
    downstream: &mut Downstream<'_>,
    ended: &Ended,
    extra: Extra<'_>,
) -> Result<(), RequestError> {
    downstream.is_of_failed_job = ended.job.error.is_some();
    downstream.is_in_doubt = ended.job.status == Status::Unknown;
    // A backend's own error reply fails its job too, but is not one of the gateway's problems.
    let is_problem = ended.answer.headers.contains_key("x-request-id");
    if let Some(error) = ended.job.error.as_ref().filter(|_| is_problem) {
        let code = Code::ALL.into_iter().find(|code| code.name() == error.code);
        // Any other code is one that a rule of `failed` gave.
        downstream.stored_problem = Some((code.unwrap_or(Code::BackendFailed), error.outcome));
    }
    send(downstream, &ended.answer, extra).await
}

/// Sends a reply that is not kept, and so has no `ETag`.
pub async fn send_direct(
    downstream: &mut Downstream<'_>,
    response: Response,
) -> Result<(), RequestError> {
    let headers = response.headers.iter().map(|(name, value)| match *name {
        // Old clients look for these by their case.
        CONTENT_TYPE => (&b"Content-Type"[..], value.as_bytes()),
        CACHE_CONTROL => (&b"Cache-Control"[..], value.as_bytes()),
        _ => (name.as_ref(), value.as_bytes()),
    });
    downstream.start_borrowed(Reply {
        length: (response.status != StatusCode::NO_CONTENT).then_some(response.body.len() as u64),
        ..Reply::new(response.status, headers)
    })?;
    downstream.write_whole(response.body).await
}

/// Sends a reply with its `ETag`, or 304 if the caller has it already.
pub async fn send(
    downstream: &mut Downstream<'_>,
    answer: &BufferedResponse,
    extra: Extra<'_>,
) -> Result<(), RequestError> {
    // A stored problem names the request that made its job, and the header and the log must agree with it.
    if let Some(id) = answer
        .headers
        .get("x-request-id")
        .and_then(RequestId::stored)
    {
        downstream.id = id;
    }
    let tag = answer.status.is_success().then(|| answer.entity_tag());
    let identifies_body = answer.cacheability.etag_identifies_body
        && !(downstream.is_remapped && answer.headers.contains_key(ETAG));
    let is_known = identifies_body
        && tag
            .as_ref()
            .is_some_and(|tag| is_known_to_caller(downstream, tag));
    let status = if is_known {
        StatusCode::NOT_MODIFIED
    } else {
        answer.status
    };
    let added = extra
        .iter()
        .map(|(name, value)| (*name, value))
        .chain(tag.iter().map(|tag| ("ETag", tag)));
    let is_sent = |name: &str| {
        let is_replaced = added.clone().any(|(own, _)| own.eq_ignore_ascii_case(name));
        !(is_replaced || name == CONTENT_LENGTH || (is_known && name.starts_with("content-")))
    };
    let own = answer
        .headers
        .iter()
        .filter(|(name, _)| is_sent(name.as_str()));
    // Old clients look for this one by its case.
    let own = own.map(|(name, value)| {
        (
            if name == CONTENT_TYPE {
                "Content-Type"
            } else {
                name.as_str()
            },
            value,
        )
    });
    let headers = own
        .chain(added.clone())
        .map(|(name, value)| (name.as_bytes(), value.as_bytes()));
    let has_body = !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
    let reply = Reply {
        length: has_body.then_some(answer.body.size),
        ..Reply::new(status, headers)
    };
    match answer.body.in_memory() {
        _ if !has_body => downstream.start_borrowed(reply),
        Some(bytes) => {
            downstream.start_borrowed(reply)?;
            downstream.write_whole(bytes.clone()).await
        }
        None => {
            let mut file = Box::pin(answer.body.open())
                .await
                .map_err(StoreError::from)?;
            downstream.start_borrowed(reply)?;
            while !file.is_done() && downstream.head().method != Method::HEAD {
                downstream
                    .write(Box::pin(file.next()).await.map_err(StoreError::from)?)
                    .await?;
                downstream.flush().await?;
            }
            Ok(())
        }
    }
}

/// Whether `If-None-Match` has the tag. RFC 9110, 13.1.2, compares tags weakly, and gives 304 to GET and HEAD
/// alone.
fn is_known_to_caller(downstream: &Downstream<'_>, tag: &HeaderValue) -> bool {
    fn opaque(tag: &[u8]) -> &[u8] {
        tag.strip_prefix(b"W/").unwrap_or(tag)
    }
    let head = downstream.head();
    let mut listed = head
        .headers
        .get_all(IF_NONE_MATCH)
        .iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii);
    matches!(head.method, Method::GET | Method::HEAD)
        && listed.any(|known| known == b"*" || opaque(known) == opaque(tag.as_bytes()))
}

/// Sends JSON that must not be cached, such as a job's status or a token.
pub async fn send_json(
    downstream: &mut Downstream<'_>,
    status: StatusCode,
    json: Vec<u8>,
    extra: Extra<'_>,
) -> Result<(), RequestError> {
    let mut head = reply_head(status, Some("application/json"));
    for (name, value) in extra
        .iter()
        .cloned()
        .chain([(CACHE_CONTROL.as_str(), HeaderValue::from_static("no-store"))])
    {
        head.insert_header(name, value)
            .expect("the name is a constant");
    }
    downstream.reply(head, Bytes::from(json)).await
}

pub fn header(text: String) -> HeaderValue {
    HeaderValue::try_from(text).expect("it is made of constants and a job's id")
}
