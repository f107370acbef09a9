//! The headers by which a caller steers a job: `Prefer` (RFC 7240) and `Idempotency-Key`.

use std::time::Duration;

use http::{HeaderMap, HeaderValue};

pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
const MAX_KEY: usize = 255;

#[derive(Default, Clone, Copy)]
pub struct Preferences {
    pub respond_async: bool,
    pub wait: Option<Duration>,
}

impl Preferences {
    /// Reads `Prefer`. Unknown preferences are ignored, and of a repeated one the first counts.
    pub fn read(headers: &HeaderMap) -> Self {
        let mut read = Self::default();
        for preference in headers
            .get_all("prefer")
            .iter()
            .flat_map(HeaderValue::to_str)
            .flat_map(|value| value.split(','))
        {
            let preference = preference.split(';').next().unwrap_or_default();
            let (name, value) = preference.split_once('=').unwrap_or((preference, ""));
            read.respond_async |= name.trim().eq_ignore_ascii_case("respond-async");
            if name.trim().eq_ignore_ascii_case("wait") {
                read.wait = read.wait.or(value
                    .trim()
                    .trim_matches('"')
                    .parse()
                    .ok()
                    .map(Duration::from_secs));
            }
        }
        read
    }

    /// How long the caller waits, which is `longest` at most. With both preferences, `wait` decides.
    pub fn shorten(self, longest: Duration) -> Duration {
        self.wait
            .or(self.respond_async.then_some(Duration::ZERO))
            .map_or(longest, |wanted| wanted.min(longest))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected one Idempotency-Key, of 1 to {MAX_KEY} characters")]
pub struct BadKey;

/// The key, with or without the quotes that the IETF draft puts around it.
pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<&[u8]>, BadKey> {
    let mut values = headers
        .get_all(IDEMPOTENCY_KEY)
        .iter()
        .map(|value| value.as_bytes().trim_ascii());
    let Some(value) = values.next() else {
        return Ok(None);
    };
    let key = value
        .strip_prefix(b"\"")
        .and_then(|rest| rest.strip_suffix(b"\""))
        .unwrap_or(value);
    if values.next().is_none() && (1..=MAX_KEY).contains(&key.len()) {
        Ok(Some(key))
    } else {
        Err(BadKey)
    }
}
