//! Sends a cached or stored reply, and a job's document.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, Method, StatusCode};

use super::inbound::{Inbound, reply_head};
use super::refusal::Stop;
use crate::call::Answer;
use crate::jobs::store::StoreError;
use crate::telemetry::RequestId;

/// Headers that the gateway adds, in place of any of the same name.
pub(super) type Extra<'a> = &'a [(&'static str, HeaderValue)];

pub(super) async fn send(
    inbound: &mut Inbound<'_>,
    answer: &Answer,
    extra: Extra<'_>,
) -> Result<(), Stop> {
    // A stored problem names the request that made its job, and the header and the log must agree with it.
    if let Some(id) = answer.headers.get(RequestId::HEADER) {
        inbound.id = RequestId::stored(id.clone());
    }
    let tag = answer.status.is_success().then(|| answer.entity_tag());
    let is_known = tag
        .as_ref()
        .is_some_and(|tag| is_known_to_caller(inbound, tag));
    let mut head = reply_head(
        if is_known {
            StatusCode::NOT_MODIFIED
        } else {
            answer.status
        },
        None,
    );
    for (name, value) in answer
        .headers
        .iter()
        .filter(|(name, _)| !is_known || !name.as_str().starts_with("content-"))
    {
        head.append_header(name, value)
            .expect("it was a header before");
    }
    for (name, value) in extra
        .iter()
        .cloned()
        .chain(tag.map(|tag| (ETAG.as_str(), tag)))
    {
        head.insert_header(name, value)
            .expect("the name is a constant");
    }
    match answer.body.in_memory() {
        _ if is_known => inbound.start_reply(head).await,
        Some(bytes) => inbound.reply(head, bytes.clone()).await,
        None => {
            let mut file = answer.body.open().await.map_err(StoreError::from)?;
            head.set_content_length(answer.body.size as usize)
                .expect("a length is a header value");
            inbound.start_reply(head).await?;
            while !file.is_done() && inbound.head().method != Method::HEAD {
                inbound
                    .write(file.next().await.map_err(StoreError::from)?)
                    .await?;
                inbound.flush().await?;
            }
            Ok(())
        }
    }
}

/// RFC 9110, 13.1.2, which compares tags weakly and gives 304 to GET and HEAD alone.
fn is_known_to_caller(inbound: &Inbound<'_>, tag: &HeaderValue) -> bool {
    let head = inbound.head();
    let mut listed = head
        .headers
        .get_all(IF_NONE_MATCH)
        .iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii);
    matches!(head.method, Method::GET | Method::HEAD)
        && listed.any(|known| {
            known == b"*" || known.strip_prefix(b"W/").unwrap_or(known) == tag.as_bytes()
        })
}

/// JSON about jobs, which is out of date at once and is one caller's own.
pub(super) async fn send_json(
    inbound: &mut Inbound<'_>,
    status: StatusCode,
    json: Vec<u8>,
    extra: Extra<'_>,
) -> Result<(), Stop> {
    let mut head = reply_head(status, Some("application/json"));
    for (name, value) in extra
        .iter()
        .cloned()
        .chain([(CACHE_CONTROL.as_str(), HeaderValue::from_static("no-store"))])
    {
        head.insert_header(name, value)
            .expect("the name is a constant");
    }
    inbound.reply(head, Bytes::from(json)).await
}

pub(super) fn header(text: String) -> HeaderValue {
    HeaderValue::try_from(text).expect("it is made of constants and a job's id")
}
