//! Requests and replies as the JSON that expressions read.

use std::borrow::Cow;

use http::{HeaderMap, StatusCode};

use crate::expr::Declaration;
use crate::json::{self, Value};

pub const REQUEST: Declaration = (
    "request",
    &["method", "path", "params", "query", "headers", "body"],
);
pub const RESPONSE: Declaration = (
    "response",
    &["status", "headers", "cookies", "body", "text", "fault"],
);
pub const CALLER: Declaration = ("caller", &[]);
pub const JOB: Declaration = ("job", &["id", "number"]);

/// Names and values as an object. The values of a repeated name are joined by commas.
pub fn pairs_view<'t>(pairs: impl Iterator<Item = (Cow<'t, str>, Cow<'t, str>)>) -> Value<'t> {
    let mut joined = indexmap::IndexMap::<Cow<str>, Cow<str>>::new();
    for (name, value) in pairs {
        joined
            .entry(name)
            .and_modify(|earlier| *earlier = format!("{earlier}, {value}").into())
            .or_insert(value);
    }
    Value::Object(
        joined
            .into_iter()
            .map(|(name, value)| (name, Value::String(value)))
            .collect(),
    )
}

/// Names are in lower case. The caller's token is left out, so that no job stores it.
pub fn headers_view(headers: &HeaderMap) -> Value<'_> {
    let shown = headers
        .iter()
        .filter(|(name, _)| !name.as_str().ends_with("authorization"));
    pairs_view(shown.map(|(name, value)| {
        (
            name.as_str().into(),
            String::from_utf8_lossy(value.as_bytes()),
        )
    }))
}

/// The names and values that a reply sets. A name's last value wins.
pub fn cookies(headers: &HeaderMap) -> indexmap::IndexMap<&str, &str> {
    let set = headers.get_all(http::header::SET_COOKIE).iter();
    let pairs = set.filter_map(|cookie| cookie.to_str().ok()?.split(';').next()?.split_once('='));
    pairs
        .map(|(name, value)| (name.trim(), value.trim()))
        .collect()
}

/// `body` is null unless the bytes are JSON, whatever their content type claims.
pub fn response_view<'r>(
    status: StatusCode,
    headers: &'r HeaderMap,
    bytes: &'r [u8],
    fault: Option<Value<'r>>,
) -> Value<'r> {
    let members = [
        ("status", Value::Number(status.as_str().to_owned().into())),
        ("headers", headers_view(headers)),
        (
            "cookies",
            pairs_view(
                cookies(headers)
                    .into_iter()
                    .map(|(name, value)| (name.into(), value.into())),
            ),
        ),
        ("body", json::parse(bytes).unwrap_or(Value::Null)),
        ("text", Value::String(String::from_utf8_lossy(bytes))),
        ("fault", fault.unwrap_or(Value::Null)),
    ];
    Value::Object(members.map(|(key, value)| (key.into(), value)).into())
}
