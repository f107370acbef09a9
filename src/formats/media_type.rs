//! The media types that a request body may have.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::CONTENT_TYPE;

/// A media type, or a range of them: `text/csv`, `image/*` or `application/*+json`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MediaRange(String);

impl MediaRange {
    /// Whether some media type is in both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(&other.0) || other.contains(&self.0)
    }

    /// `media_type` is in lower case, with no parameters.
    pub fn contains(&self, media_type: &str) -> bool {
        match self.0.split_once('*') {
            Some(("", _)) => true,
            Some((start, end)) => media_type
                .strip_prefix(start)
                .is_some_and(|rest| rest.ends_with(end)),
            None => self.0 == media_type,
        }
    }
}

impl FromStr for MediaRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // RFC 6838, 4.2.
        let is_name = |name: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "!#$&-^_.+".contains(c);
            !name.is_empty() && name.chars().all(allowed)
        };
        let valid = text.split_once('/').is_some_and(|parts| match parts {
            ("*", "*") => true,
            (kind, "*") => is_name(kind),
            (kind, subtype) => is_name(kind) && is_name(subtype.trim_start_matches("*+")),
        });
        valid
            .then(|| Self(text.to_ascii_lowercase()))
            .ok_or("a media type with no parameters, such as application/json or image/*")
    }
}

impl fmt::Display for MediaRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("found {found}; expected a Content-Type of {expected}")]
pub struct UnsupportedType {
    found: String,
    expected: String,
}

/// Checks the `Content-Type` of a request that has a body. An empty list allows any.
pub fn check_content_type(
    headers: &HeaderMap,
    allowed: &[MediaRange],
) -> Result<(), UnsupportedType> {
    if allowed.is_empty() {
        return Ok(());
    }
    let mut values = headers.get_all(CONTENT_TYPE).iter();
    let found = match (values.next(), values.next()) {
        (None, _) => "a body with no Content-Type".to_owned(),
        (Some(_), Some(_)) => "several Content-Type headers".to_owned(),
        (Some(value), None) => {
            let value = String::from_utf8_lossy(value.as_bytes());
            let media_type = value.split(';').next().unwrap_or_default();
            let media_type = media_type.trim().to_ascii_lowercase();
            // A backend might read the last of a list where we had read the first.
            let is_single = !media_type.contains([',', ' ']);
            if is_single && allowed.iter().any(|range| range.contains(&media_type)) {
                return Ok(());
            }
            format!("`{media_type:.100}`")
        }
    };
    let expected: Vec<_> = allowed.iter().map(MediaRange::to_string).collect();
    Err(UnsupportedType {
        found,
        expected: expected.join(" or "),
    })
}

/// The charset that a `Content-Type` names, or UTF-8. `None` is one that is unknown or in doubt.
pub fn charset(content_type: &[u8]) -> Option<&'static Encoding> {
    match parameter(&String::from_utf8_lossy(content_type), "charset")?[..] {
        [] => Some(UTF_8),
        [label] => Encoding::for_label_no_replacement(label.as_bytes()),
        _ => None,
    }
}

/// A body as text, in the charset that its `Content-Type` or its byte order mark names. It stops at the first
/// byte that is not text, since going on through a binary body takes long.
pub fn text<'b>(content_type: &[u8], body: &'b [u8]) -> Option<Cow<'b, str>> {
    let (encoding, mark) =
        Encoding::for_bom(body).or(charset(content_type).map(|named| (named, 0)))?;
    encoding.decode_without_bom_handling_and_without_replacement(&body[mark..])
}

/// Every value that a header gives a parameter. `None` if the header cannot be read.
pub fn parameter<'a>(header: &'a str, wanted: &str) -> Option<Vec<&'a str>> {
    let parameters = with_parameters(header)?.1.into_iter();
    let found = parameters.filter(|(name, _)| name.starts_with(wanted));
    Some(found.map(|(_, value)| value).collect())
}

/// Splits `value; a=b; c="d"`. The value and the names come in lower case.
pub(super) fn with_parameters(header: &str) -> Option<(String, Vec<(String, &str)>)> {
    let (first, mut rest) = header.split_once(';').unwrap_or((header, ""));
    let mut parameters = Vec::new();
    while !rest.trim().is_empty() {
        let (name, after) = rest
            .split_once('=')
            .filter(|(name, _)| !name.contains([';', '"']))?;
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => {
                let (value, after) = quoted.split_at(closing_quote(quoted)?);
                let (between, after) = after[1..].split_once(';').unwrap_or((&after[1..], ""));
                between.trim().is_empty().then_some((value, after))?
            }
            None => {
                let (value, after) = after.split_once(';').unwrap_or((after, ""));
                (!value.contains('"')).then_some((value.trim(), after))?
            }
        };
        parameters.push((name.trim().to_ascii_lowercase(), value));
        rest = after;
    }
    Some((first.trim().to_ascii_lowercase(), parameters))
}

fn closing_quote(quoted: &str) -> Option<usize> {
    let mut is_escaped = false;
    quoted.find(|c| {
        let is_end = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    })
}

pub fn is_json(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    essence.ends_with("/json") || essence.ends_with("+json")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_ignore_case_and_parameters() {
        for (range, content_type, allowed) in [
            ("application/json", "Application/JSON; charset=utf-8", true),
            ("application/json", "application/jsonp", false),
            ("image/*", "image/png", true),
            ("image/*", "image/png, text/html", false),
            ("application/*+json", "application/hal+json", true),
            ("application/*+json", "application/xml", false),
            ("*/*", "text/csv", true),
        ] {
            let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
            let verdict = check_content_type(&headers, &[range.parse().unwrap()]);
            assert_eq!(verdict.is_ok(), allowed, "{content_type} in {range}");
        }
    }
}
