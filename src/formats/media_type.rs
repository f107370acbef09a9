//! Media types (RFC 9110, 8.3.1): the only code that takes a `Content-Type` apart.
//!
//! Parameters are read in two ways, over one tokenizer. [`strict_parameter`] is for callers' requests, where
//! anything that two parsers could read differently is refused. [`tolerant_parameter`] is for backends' replies.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::CONTENT_TYPE;

pub const FORM: &str = "application/x-www-form-urlencoded";
pub const MULTIPART: &str = "multipart/form-data";

/// A media type, or a range of them: `text/csv`, `image/*` or `application/*+json`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MediaRange(String);

impl MediaRange {
    /// Whether some media type is in both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(&other.0) || other.contains(&self.0)
    }

    /// Whether the range includes `media_type`, which is an [`essence`].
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

/// A request's `Content-Type` that is missing, repeated or not allowed.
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
            let media_type = essence(&String::from_utf8_lossy(value.as_bytes()));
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

/// A message's `Content-Type`. It is empty if the header is missing or not ASCII.
pub fn of(headers: &HeaderMap) -> &str {
    let value = headers.get(CONTENT_TYPE);
    value.and_then(|it| it.to_str().ok()).unwrap_or_default()
}

/// The type and subtype, as they are written.
pub fn without_parameters(content_type: &str) -> &str {
    content_type.split(';').next().unwrap_or_default()
}

/// The type and subtype, trimmed and in lower case.
pub fn essence(content_type: &str) -> String {
    without_parameters(content_type).trim().to_ascii_lowercase()
}

/// The structured syntax suffix (RFC 6838, 4.2.8), or else the subtype, in lower case: `xml` for both
/// `text/xml` and `application/soap+xml`.
pub fn syntax(content_type: &str) -> String {
    let mut names = without_parameters(content_type).trim().rsplit(['/', '+']);
    names.next().unwrap_or_default().to_ascii_lowercase()
}

/// Whether the subtype or its suffix is `json`, in any case (RFC 9110, 8.3.1).
pub fn is_json(content_type: &str) -> bool {
    let syntax = without_parameters(content_type)
        .trim()
        .rsplit_once(['/', '+']);
    syntax.is_some_and(|(_, name)| name.eq_ignore_ascii_case("json"))
}

/// Whether a media type, in lower case and with no parameters, is that of text or XML.
pub fn is_text_or_xml(media_type: &str) -> bool {
    media_type.starts_with("text/") || media_type.ends_with("xml")
}

/// Whether it names SOAP 1.2's type, either itself or in a parameter, as `multipart/related` does.
pub fn is_soap12(content_type: &str) -> bool {
    (content_type.to_ascii_lowercase()).contains("application/soap+xml")
}

/// Whether it is a URL-encoded form.
pub fn is_form(content_type: impl AsRef<[u8]>) -> bool {
    starts_with(content_type.as_ref(), FORM)
}

/// Whether it is `multipart/form-data`.
pub fn is_form_data(content_type: &str) -> bool {
    starts_with(content_type.as_bytes(), MULTIPART)
}

/// Whether it is any of the `multipart` types.
pub fn is_multipart(content_type: &str) -> bool {
    starts_with(content_type.as_bytes(), "multipart/")
}

fn starts_with(content_type: &[u8], prefix: &str) -> bool {
    let start = content_type.get(..prefix.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// Whether it has the grammar of RFC 9110, 8.3.1, with no space between a token and a `;`.
pub fn is_well_formed(content_type: &str) -> bool {
    // RFC 9110, 5.6.2.
    let is_token = |text: &str| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        !text.is_empty() && text.chars().all(allowed)
    };
    let media_type = without_parameters(content_type).split_once('/');
    media_type.is_some_and(|(kind, subtype)| is_token(kind) && is_token(subtype))
        && !content_type.contains(char::is_control)
        && raw_parameters(content_type).all(|parameter| {
            parameter.split_once('=').is_some_and(|(name, value)| {
                is_token(name.trim_start_matches(' '))
                    && (is_token(value) || unquoted(value).is_some())
            })
        })
}

/// The charset that a `Content-Type` names, or else UTF-8. `None` if it is unknown or ambiguous.
pub fn charset(content_type: &[u8]) -> Option<&'static Encoding> {
    match strict_parameter(&String::from_utf8_lossy(content_type), "charset")?[..] {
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

/// Every value of the parameters whose names start with `wanted`, so that `charset*` (RFC 2231) cannot hide
/// beside `charset`. `None` if the header is malformed.
pub fn strict_parameter<'h>(header: &'h str, wanted: &str) -> Option<Vec<&'h str>> {
    let parameters = strict_parameters(header)?.into_iter();
    let found = parameters.filter(|(name, _)| name.starts_with(wanted));
    Some(found.map(|(_, value)| value).collect())
}

/// The parameters of `value; a=b; c="d"`, with their names in lower case. `None` if one is malformed.
pub(super) fn strict_parameters(header: &str) -> Option<Vec<(String, &str)>> {
    let parsed = raw_parameters(header).map(|parameter| {
        let (name, value) = (parameter.split_once('=')).filter(|(name, _)| !name.contains('"'))?;
        let value = match value.contains('"') {
            true => unquoted(value)?,
            false => value.trim(),
        };
        Some((name.trim().to_ascii_lowercase(), value))
    });
    parsed.collect()
}

/// The first value of a parameter, whatever is wrong with the others. SOAP stacks leave `/` and `:` unquoted,
/// and nest quotes in `start-info`, so a strict parser would refuse real replies.
pub fn tolerant_parameter<'h>(header: &'h str, wanted: &str) -> Option<&'h str> {
    let (_, value) = (segments(header).skip(1))
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
    Some(value.trim().trim_matches('"'))
}

/// Each `name=value` as it is written. The header may end in a `;`.
fn raw_parameters(header: &str) -> impl Iterator<Item = &str> {
    let mut all = segments(header.split_once(';').unwrap_or_default().1).peekable();
    std::iter::from_fn(move || {
        (all.next()).filter(|segment| !segment.trim().is_empty() || all.peek().is_some())
    })
}

/// The tokenizer: splits at each `;` that is not in a quoted string.
fn segments(text: &str) -> impl Iterator<Item = &str> {
    let (mut is_quote, mut is_quoted) = (quote_matcher(), false);
    text.split(move |c| {
        is_quoted ^= is_quote(c);
        c == ';' && !is_quoted
    })
}

/// The content of a quoted string, with its escapes as they are. `None` if anything but space follows it.
fn unquoted(value: &str) -> Option<&str> {
    let (content, after) = value.strip_prefix('"')?.split_once(quote_matcher())?;
    after.trim().is_empty().then_some(content)
}

/// Given each character in turn, says whether it is a `"` that no backslash escapes.
fn quote_matcher() -> impl FnMut(char) -> bool {
    let mut is_escaped = false;
    move |c| {
        let is_quote = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_quote
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_ambiguous_is_read_only_tolerantly() {
        for (header, strict, tolerant) in [
            ("a/b; charset=x ; a=b", Some(vec!["x"]), Some("x")),
            (
                r#"a/b; a=";charset=y"; CHARSET="x" ;"#,
                Some(vec!["x"]),
                Some("x"),
            ),
            (r#"a/b; a="\";charset=y""#, Some(vec![]), None),
            (
                "a/b; charset*=y; charset=x",
                Some(vec!["y", "x"]),
                Some("x"),
            ),
            ("a/b;; charset=x", None, Some("x")),
            (r#"a/b; charset= "x""#, None, Some("x")),
            (r#"a/b; charset="x"#, None, Some("x")),
            (r#"a/b; a="b; c="d""; charset=x"#, None, Some("x")),
        ] {
            assert_eq!(strict_parameter(header, "charset"), strict, "{header}");
            assert_eq!(tolerant_parameter(header, "charset"), tolerant, "{header}");
        }
    }

    #[test]
    fn a_well_formed_type_has_only_tokens_and_quoted_strings() {
        for good in ["a/b+c", "a/b;", r#"a/b;c=d; e="f; g" "#] {
            assert!(is_well_formed(good), "{good}");
        }
        for bad in ["a", "a/b c", "a/b; c", "a/b; c=d/e", "a/b; c=\"\r\n\""] {
            assert!(!is_well_formed(bad), "{bad}");
        }
    }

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
            let result = check_content_type(&headers, &[range.parse().unwrap()]);
            assert_eq!(result.is_ok(), allowed, "{content_type} in {range}");
        }
    }
}
