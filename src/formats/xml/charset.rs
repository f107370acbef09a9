//! Turns a document's bytes into text, by the character set that it declares.

use std::borrow::Cow;

use encoding_rs::{CoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use quick_xml::events::attributes::Attributes;

const PIECE: usize = 16 * 1024;

/// Why a document's bytes are not text.
#[derive(Debug, thiserror::Error)]
pub enum CharsetError {
    #[error("the character set `{0:.40}` is not known")]
    Unknown(String),
    #[error(
        "found bytes that are not valid {name}; the document must declare the character set that it is saved in"
    )]
    Invalid { name: &'static str, line: usize },
}

/// Decodes a document. A byte order mark outranks the transport's `charset`, which outranks the XML declaration
/// (RFC 7303, section 3.2).
pub fn decode<'a>(bytes: &'a [u8], charset: Option<&str>) -> Result<Cow<'a, str>, CharsetError> {
    let encoding = match bytes {
        [b'<', 0, ..] => UTF_16LE,
        [0, b'<', ..] => UTF_16BE,
        _ => match charset
            .map(Cow::Borrowed)
            .or_else(|| declared_charset(bytes))
        {
            // A label that could be read a byte at a time does not stand in a UTF-16 document.
            Some(label) => match Encoding::for_label_no_replacement(label.as_bytes()) {
                Some(encoding) => encoding.output_encoding(),
                None => return Err(CharsetError::Unknown(label.into_owned())),
            },
            None => UTF_8,
        },
    };
    let (used, mark) = Encoding::for_bom(bytes).unwrap_or((encoding, 0));
    match transcode(used, &bytes[mark..]) {
        (text, false) => Ok(text),
        (text, true) => {
            let line = text
                .lines()
                .take_while(|line| !line.contains('\u{fffd}'))
                .count()
                + 1;
            Err(CharsetError::Invalid {
                name: used.name(),
                line,
            })
        }
    }
}

/// The text, and whether it has errors. `encoding_rs` by itself touches all the memory that the
/// longest result could take, so it is given one small buffer at a time.
fn transcode<'a>(encoding: &'static Encoding, mut bytes: &'a [u8]) -> (Cow<'a, str>, bool) {
    if encoding == UTF_8 || (encoding.is_ascii_compatible() && bytes.is_ascii()) {
        return UTF_8.decode_without_bom_handling(bytes);
    }
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let mut text = String::with_capacity(bytes.len() * 2);
    let (mut piece, mut has_errors) = (String::with_capacity(PIECE), false);
    loop {
        let (result, read, replaced) = decoder.decode_to_string(bytes, &mut piece, true);
        text.push_str(&piece);
        piece.clear();
        (bytes, has_errors) = (&bytes[read..], has_errors || replaced);
        if result == CoderResult::InputEmpty {
            return (text.into(), has_errors);
        }
    }
}

/// The label in the XML declaration.
pub fn declared_charset(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let rest = bytes.trim_ascii_start().strip_prefix(b"<?xml")?;
    let declaration = std::str::from_utf8(&rest[..memchr::memchr(b'?', rest)?]).ok()?;
    let mut attributes = Attributes::new(declaration, 0);
    attributes
        .with_checks(false)
        .map_while(Result::ok)
        .find(|attribute| attribute.key.0 == "encoding")
        .map(|attribute| attribute.value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_of_many_pieces_comes_whole_and_an_early_error_is_kept() {
        let text = format!("<a>{}</a>", "日本語x\n".repeat(PIECE));
        let mut bytes = encoding_rs::SHIFT_JIS.encode(&text).0.into_owned();
        assert!(decode(&bytes, Some("shift_jis")).unwrap() == text);
        bytes[11] = 0xff;
        assert!(matches!(
            decode(&bytes, Some("shift_jis")),
            Err(CharsetError::Invalid { line: 2, .. })
        ));
    }
}
