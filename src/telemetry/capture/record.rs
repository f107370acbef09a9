//! A captured call, from its bytes to its redacted record.

use std::io::Read;
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::HeaderValue;
use serde_json::{Value, json};

use super::redact::{HIDDEN, Redactor};
use crate::formats::{media_type, xml};

/// How much of each body is kept.
const MAX_BODY_BYTES: usize = 256 * 1024;

/// The headers whose values are kept. Any other may hold a credential, or a caller's data.
const PLAIN_HEADERS: [&str; 13] = [
    "accept",
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "date",
    "retry-after",
    "server",
    "soapaction",
    "traceparent",
    "transfer-encoding",
    "x-request-id",
];

/// A request or a reply.
#[derive(Default)]
pub struct Part {
    /// A method and a target, or a status.
    line: String,
    headers: Vec<(String, String)>,
    start: Vec<u8>,
    size: u64,
    has_ended: bool,
}

impl Part {
    pub fn new<'h>(
        line: String,
        headers: impl Iterator<Item = (&'h [u8], &'h HeaderValue)>,
    ) -> Self {
        let headers = headers.map(|(name, value)| {
            let name = String::from_utf8_lossy(name).to_lowercase();
            let value = if PLAIN_HEADERS.contains(&&*name) {
                String::from_utf8_lossy(value.as_bytes())
            } else {
                HIDDEN.into()
            };
            (name, value.into_owned())
        });
        Self {
            line,
            headers: headers.collect(),
            ..Self::default()
        }
    }

    pub fn extend(&mut self, piece: &[u8], is_last: bool) {
        self.start
            .extend_from_slice(&piece[..piece.len().min(MAX_BODY_BYTES - self.start.len())]);
        self.size += piece.len() as u64;
        self.has_ended |= is_last;
    }

    fn header(&self, wanted: &str) -> &str {
        self.headers
            .iter()
            .find(|(name, _)| name == wanted)
            .map_or("", |(_, value)| value)
    }

    fn to_json(&self, redactor: Redactor<'_>) -> Value {
        let (mut plain, coded) = (Vec::new(), &self.start[..]);
        let reader: Box<dyn Read> = match &*self.header("content-encoding").to_lowercase() {
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(coded)),
            "deflate" => Box::new(ZlibDecoder::new(coded)),
            _ => Box::new(coded),
        };
        // What has been read before an error is kept.
        let _ = reader.take(MAX_BODY_BYTES as u64).read_to_end(&mut plain);
        let content_type = self.header("content-type");
        let text = xml::decode(
            &plain,
            media_type::tolerant_parameter(content_type, "charset"),
        )
        .unwrap_or_else(|_| String::from_utf8_lossy(&plain));
        json!({
            "line": redactor.line(&self.line),
            "headers": Vec::from_iter(self.headers.iter().map(|(name, value)| format!("{name}: {value}"))),
            "body": redactor.body(content_type, &text),
            "bytes": self.size,
            "shortened": plain.len() == MAX_BODY_BYTES || self.size > MAX_BODY_BYTES as u64,
            "ended": self.has_ended,
        })
    }
}

pub(super) struct Call {
    pub duration: Duration,
    pub request: Part,
    pub reply: Option<Part>,
}

impl Call {
    pub fn to_json(&self, api: &str, reveal: &[String]) -> Value {
        json!({
            "time": (Utc::now() - self.duration).to_rfc3339_opts(SecondsFormat::Millis, true),
            "request_id": self.request.header("x-request-id"),
            "api": api,
            "duration_ms": self.duration.as_micros() as f64 / 1000.0,
            "request": self.request.to_json(Redactor(reveal)),
            "reply": self.reply.as_ref().map(|reply| reply.to_json(Redactor(reveal))),
        })
    }
}
