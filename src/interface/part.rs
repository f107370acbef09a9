//! The headers of a part of a form. What two parsers could read differently is refused.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

const MAX_HEADERS: usize = 16;

pub struct PartHead {
    pub name: String,
    /// A browser sends an empty one where no file was chosen, which counts as none.
    pub file_name: Option<String>,
    /// In lower case, with no parameters.
    pub media_type: Option<String>,
    /// `None` is one that is not known.
    pub charset: Option<&'static Encoding>,
}

impl PartHead {
    /// `block` ends with its empty line.
    pub fn parse(block: &[u8]) -> Result<Self, &'static str> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let headers = match httparse::parse_headers(block, &mut headers) {
            Ok(httparse::Status::Complete((length, headers))) if length == block.len() => headers,
            _ => return Err("a part's headers cannot be read"),
        };
        let sole = |wanted: &str| {
            let mut found = headers
                .iter()
                .filter(|header| header.name.eq_ignore_ascii_case(wanted));
            match (found.next(), found.next()) {
                (_, Some(_)) => Err("a part repeats a header"),
                (header, None) => Ok(header.map(|header| header.value)),
            }
        };
        let coding = sole("content-transfer-encoding")?.unwrap_or(b"binary");
        if !matches!(
            &coding.to_ascii_lowercase()[..],
            b"binary" | b"8bit" | b"7bit"
        ) {
            return Err("a part has a Content-Transfer-Encoding; send its bytes as they are");
        }
        let disposition = String::from_utf8_lossy(sole("content-disposition")?.unwrap_or_default());
        let (kind, parameters) = with_parameters(&disposition).unwrap_or_default();
        let values = |wanted: &str| {
            Vec::from_iter(
                parameters
                    .iter()
                    .filter(|(name, _)| name.starts_with(wanted)),
            )
        };
        let name = match values("name")[..] {
            [(key, name)] if key == "name" && kind == "form-data" && !name.contains('\\') => name,
            _ => return Err("a part needs one `Content-Disposition: form-data` with one `name`"),
        };
        let content_type = sole("content-type")?;
        let media_type = content_type.map(String::from_utf8_lossy);
        Ok(Self {
            name: (*name).to_owned(),
            file_name: values("filename")
                .iter()
                .find(|(_, name)| !name.is_empty())
                .map(|(_, name)| (*name).to_owned()),
            media_type: media_type.map(|text| {
                text.split(';')
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .to_lowercase()
            }),
            charset: charset(content_type.unwrap_or_default()),
        })
    }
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
fn with_parameters(header: &str) -> Option<(String, Vec<(String, &str)>)> {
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
