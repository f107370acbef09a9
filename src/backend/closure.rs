//! A reply with no length ends when its connection closes, and so does one whose backend has died.
//! Only the body can tell them apart, which compressed data and JSON do.

use std::io::{Sink, Write, sink};

use flate2::write::{GzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, TRANSFER_ENCODING};

/// Follows a body to see whether it reaches its own end. One that is not what its headers say
/// gets the benefit of the doubt.
pub(super) struct Closure {
    format: Format,
    has_begun: bool,
}

enum Format {
    Gzip(GzDecoder<Sink>),
    Deflate(ZlibDecoder<Sink>),
    Json(Brackets),
    Unknown,
}

impl Closure {
    /// `None` if HTTP's own framing marks the end, or if nothing does.
    pub fn of(headers: &HeaderMap) -> Option<Box<Self>> {
        if headers.contains_key(CONTENT_LENGTH) || headers.contains_key(TRANSFER_ENCODING) {
            return None;
        }
        let name_in = |header: HeaderName| {
            let value = headers.get(header)?.to_str().ok()?;
            Some(value.split(';').next()?.trim().to_ascii_lowercase())
        };
        let is_json = |media: String| media.ends_with("/json") || media.ends_with("+json");
        let format = match name_in(CONTENT_ENCODING).as_deref() {
            Some("gzip" | "x-gzip") => Format::Gzip(GzDecoder::new(sink())),
            Some("deflate") => Format::Deflate(ZlibDecoder::new(sink())),
            None | Some("identity") if is_json(name_in(CONTENT_TYPE)?) => {
                Format::Json(Brackets::default())
            }
            _ => return None,
        };
        Some(Box::new(Self {
            format,
            has_begun: false,
        }))
    }

    pub fn follow(&mut self, piece: &[u8]) {
        self.has_begun |= !piece.is_empty();
        let fits = match &mut self.format {
            Format::Gzip(decoder) => decoder.write_all(piece).is_ok(),
            Format::Deflate(decoder) => decoder.write_all(piece).is_ok(),
            Format::Json(brackets) => piece.iter().all(|&byte| brackets.take(byte)),
            Format::Unknown => false,
        };
        if !fits {
            self.format = Format::Unknown;
        }
    }

    /// Whether a body that ends here was cut short.
    pub fn is_unfinished(&mut self) -> bool {
        self.has_begun
            && match &mut self.format {
                Format::Gzip(decoder) => decoder.try_finish().is_err(),
                Format::Deflate(decoder) => decoder.try_finish().is_err(),
                Format::Json(brackets) => brackets.are_open(),
                Format::Unknown => false,
            }
    }
}

/// JSON's objects and arrays, in constant memory. Nothing else of it is checked.
#[derive(Default)]
struct Brackets {
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
    last: u8,
}

impl Brackets {
    /// False if the text is not a series of objects and arrays, in an encoding like UTF-8.
    fn take(&mut self, byte: u8) -> bool {
        match byte {
            0 => return false,
            _ if self.is_escaped => self.is_escaped = false,
            _ if byte.is_ascii_whitespace() => return true,
            b'\\' if self.is_in_string => self.is_escaped = true,
            _ if self.is_in_string => self.is_in_string = byte != b'"',
            b'{' | b'[' => self.depth += 1,
            // A byte order mark.
            0xEF | 0xBB | 0xBF => {}
            _ if self.depth == 0 => return false,
            b'}' | b']' => self.depth -= 1,
            b'"' => self.is_in_string = true,
            _ => {}
        }
        self.last = byte;
        true
    }

    fn are_open(&self) -> bool {
        // A backend that forgets to escape a quote seems to end within a string.
        let has_stray_quote = self.is_in_string && matches!(self.last, b'}' | b']');
        self.depth > 0 && !has_stray_quote
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::Compression;
    use flate2::read::{GzEncoder, ZlibEncoder};
    use std::io::Read;

    const JSON: (HeaderName, &str) = (CONTENT_TYPE, "application/hal+JSON; charset=utf-8");

    fn is_unfinished((name, value): (HeaderName, &str), body: &[u8]) -> bool {
        let headers = HeaderMap::from_iter([(name, value.parse().unwrap())]);
        let mut closure = Closure::of(&headers).unwrap();
        body.chunks(3).for_each(|piece| closure.follow(piece));
        closure.is_unfinished()
    }

    #[test]
    fn a_cut_shows_wherever_it_falls() {
        let json = br#"{"a": [1, {"b\\": "\"{ ["}], "c": {}}"#;
        let (mut gzip, mut deflate) = (Vec::new(), Vec::new());
        let level = Compression::default();
        GzEncoder::new(&json[..], level)
            .read_to_end(&mut gzip)
            .unwrap();
        ZlibEncoder::new(&json[..], level)
            .read_to_end(&mut deflate)
            .unwrap();
        for (header, body) in [
            (JSON, json.to_vec()),
            ((CONTENT_ENCODING, "gzip"), gzip),
            ((CONTENT_ENCODING, "deflate"), deflate),
        ] {
            for cut in 1..body.len() {
                assert!(
                    is_unfinished(header.clone(), &body[..cut]),
                    "{header:?} {cut}"
                );
            }
            for whole in [&[][..], &body, &[&body[..], b"\r\n"].concat()] {
                assert!(
                    !is_unfinished(header.clone(), whole),
                    "{header:?} {whole:?}"
                );
            }
        }
    }

    #[test]
    fn what_only_claims_to_be_json_passes() {
        for body in [
            "<h1>{",
            "{}\n{}\n",
            "\"[\"",
            r#"{"a": "5" disk"}"#,
            "[\0\"\0",
        ] {
            assert!(!is_unfinished(JSON, body.as_bytes()), "{body}");
        }
    }
}
