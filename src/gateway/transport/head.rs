//! The head of a reply, before a protocol writes it.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use pingora::http::ResponseHeader;

/// The head of a reply, borrowed from wherever its parts are.
pub struct Reply<'h, H> {
    pub status: StatusCode,
    pub reason: Option<&'h str>,
    /// Replaces any `Content-Length` among the headers.
    pub length: Option<u64>,
    pub headers: H,
}

impl<'h, H: Iterator<Item = (&'h [u8], &'h [u8])>> Reply<'h, H> {
    pub fn new(status: StatusCode, headers: H) -> Self {
        Self {
            status,
            reason: None,
            length: None,
            headers,
        }
    }

    /// Copies it into Pingora's form.
    pub fn into_owned(self) -> pingora::Result<ResponseHeader> {
        let mut head = ResponseHeader::build(self.status, Some(12))?;
        head.set_reason_phrase(self.reason)?;
        for (name, value) in self.headers {
            head.append_header(Bytes::copy_from_slice(name), value)?;
        }
        if let Some(length) = self.length {
            head.set_content_length(length as usize)?;
        }
        Ok(head)
    }
}

/// The head of a reply that the gateway makes itself.
pub fn reply_head(status: StatusCode, content_type: Option<&'static str>) -> ResponseHeader {
    let mut head = ResponseHeader::build(status, Some(6)).expect("the status is valid");
    if let Some(content_type) = content_type {
        let added = head.insert_header(CONTENT_TYPE, HeaderValue::from_static(content_type));
        added.expect("the header is valid");
    }
    head
}
