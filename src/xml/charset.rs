//! Turns a document's bytes into text, by the character set that it declares.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use quick_xml::events::attributes::Attributes;

#[derive(Debug, thiserror::Error)]
pub enum CharsetError {
    #[error("the character set `{0:.40}` is not known")]
    Unknown(String),
    #[error(
        "found bytes that are not valid {name}; the document must declare the character set that it is saved in"
    )]
    Invalid { name: &'static str, line: usize },
}

/// RFC 7303, section 3.2: a byte order mark outranks the transport's `charset`, which outranks
/// the XML declaration.
pub fn decode<'a>(bytes: &'a [u8], charset: Option<&str>) -> Result<Cow<'a, str>, CharsetError> {
    let encoding = match bytes {
        [b'<', 0, ..] => UTF_16LE,
        [0, b'<', ..] => UTF_16BE,
        _ => match charset.map(Cow::Borrowed).or_else(|| declared(bytes)) {
            // A label that could be read a byte at a time does not stand in a UTF-16 document.
            Some(label) => match Encoding::for_label_no_replacement(label.as_bytes()) {
                Some(encoding) => encoding.output_encoding(),
                None => return Err(CharsetError::Unknown(label.into_owned())),
            },
            None => UTF_8,
        },
    };
    match encoding.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, used, true) => {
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

fn declared(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let rest = bytes.trim_ascii_start().strip_prefix(b"<?xml")?;
    let declaration = std::str::from_utf8(&rest[..memchr::memchr(b'?', rest)?]).ok()?;
    let mut attributes = Attributes::new(declaration, 0);
    attributes
        .with_checks(false)
        .map_while(Result::ok)
        .find(|attribute| attribute.key.0 == "encoding")
        .map(|attribute| attribute.value)
}
