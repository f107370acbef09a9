//! A reply with no length ends when its connection closes, and so does one whose backend has died.
//! Only the body can tell them apart, in those formats that mark their own end.

mod json;
mod trailer;
mod xml;

use std::io::{Sink, Write, sink};

use flate2::write::{GzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName};

use crate::formats::media_type;
use json::Brackets;
use trailer::Trailer;
use xml::Root;

/// How many bytes show the format of a body whose media type does not.
const SIGNATURE: usize = 8;

/// Whether a body that ends here is whole.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum End {
    Whole,
    Cut,
    /// Its format marks no end, or it is not what its headers say.
    Unsure,
}

/// Follows a close-delimited body to see whether it reaches its own end.
pub(super) struct TruncationDetector {
    format: Format,
    has_begun: bool,
}

enum Format {
    Gzip(GzDecoder<Sink>),
    Deflate(ZlibDecoder<Sink>),
    Json(Brackets),
    /// A cut between two of its records does not show.
    JsonLines(Brackets),
    Xml(Root),
    Trailer(Trailer),
    /// The start of a body that is yet to show its format.
    Undecided(Vec<u8>),
    Unknown,
}

impl TruncationDetector {
    /// The detector for a reply that has neither a length nor chunks.
    pub fn of(headers: &HeaderMap) -> Box<Self> {
        let text = |name: HeaderName| headers.get(name).and_then(|value| value.to_str().ok());
        let coding = text(CONTENT_ENCODING).map(str::to_ascii_lowercase);
        let format = match coding.as_deref() {
            Some("gzip" | "x-gzip") => Format::Gzip(GzDecoder::new(sink())),
            Some("deflate") => Format::Deflate(ZlibDecoder::new(sink())),
            None | Some("identity") => Format::of_type(text(CONTENT_TYPE).unwrap_or_default()),
            Some(_) => Format::Unknown,
        };
        Box::new(Self {
            format,
            has_begun: false,
        })
    }

    pub fn follow(&mut self, piece: &[u8]) {
        self.has_begun |= !piece.is_empty();
        let fits = match &mut self.format {
            Format::Gzip(decoder) => decoder.write_all(piece).is_ok(),
            Format::Deflate(decoder) => decoder.write_all(piece).is_ok(),
            Format::Json(brackets) | Format::JsonLines(brackets) => {
                piece.iter().all(|&byte| brackets.take(byte))
            }
            Format::Xml(root) => piece.iter().all(|&byte| root.take(byte)),
            Format::Trailer(trailer) => return trailer.follow(piece),
            Format::Undecided(start) => {
                start.extend_from_slice(piece);
                if start.len() >= SIGNATURE {
                    let start = std::mem::take(start);
                    self.format = Format::of_start(&start);
                    self.follow(&start);
                }
                true
            }
            Format::Unknown => false,
        };
        if !fits {
            self.format = Format::Unknown;
        }
    }

    pub fn end(&mut self) -> End {
        let finished = |result: std::io::Result<()>| result.map_or(End::Cut, |()| End::Whole);
        match &mut self.format {
            _ if !self.has_begun => End::Unsure,
            Format::Gzip(decoder) => finished(decoder.try_finish()),
            Format::Deflate(decoder) => finished(decoder.try_finish()),
            Format::Json(brackets) => brackets.end(),
            Format::JsonLines(brackets) if brackets.end() == End::Cut => End::Cut,
            Format::Xml(root) => root.end(),
            Format::Trailer(trailer) => trailer.end(),
            Format::JsonLines(_) | Format::Undecided(_) | Format::Unknown => End::Unsure,
        }
    }
}

impl Format {
    fn of_type(content_type: &str) -> Self {
        match media_type::syntax(content_type).as_str() {
            "json" => Self::Json(Brackets::default()),
            "ndjson" | "x-ndjson" | "jsonl" | "jsonlines" | "x-jsonlines" => {
                Self::JsonLines(Brackets::default())
            }
            "xml" => Self::Xml(Root::default()),
            // A stream of images, which need not end.
            "x-mixed-replace" => Self::Unknown,
            _ if media_type::is_multipart(content_type) => {
                let boundary = media_type::strict_parameter(content_type, "boundary");
                match boundary.as_deref() {
                    Some([boundary]) => Self::Trailer(Trailer::of_multipart(boundary)),
                    _ => Self::Unknown,
                }
            }
            _ => Self::Undecided(Vec::new()),
        }
    }

    /// Backends send documents as `text/plain` and `application/octet-stream` too.
    fn of_start(start: &[u8]) -> Self {
        match start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start) {
            [b'<', b'?', b'x', b'm', b'l', ..] => Self::Xml(Root::default()),
            [b'{', b'"', ..] | [b'[', b'{', ..] => Self::JsonLines(Brackets::default()),
            [0x1F, 0x8B, 8, ..] => Self::Gzip(GzDecoder::new(sink())),
            _ => Trailer::of_file(start).map_or(Self::Unknown, Self::Trailer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::Compression;
    use flate2::read::{GzEncoder, ZlibEncoder};
    use std::io::Read;

    const JSON: (HeaderName, &str) = (CONTENT_TYPE, "application/hal+JSON; charset=utf-8");
    const XML: (HeaderName, &str) = (CONTENT_TYPE, "application/atom+xml");

    fn is_unfinished((name, value): (HeaderName, &str), body: &[u8]) -> bool {
        let headers = HeaderMap::from_iter([(name, value.parse().unwrap())]);
        let mut truncation = TruncationDetector::of(&headers);
        body.chunks(3).for_each(|piece| truncation.follow(piece));
        truncation.end() == End::Cut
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
        let xml = r#"<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e "x">]><!--</a>--><a b="/>"><a/><a>м<![CDATA[</a>]]></a><br></a>"#;
        let utf16 = ["\u{feff}", xml].concat();
        let utf16 = Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes));
        for cut in 4..utf16.len() {
            assert!(is_unfinished(XML, &utf16[..cut]), "{cut}");
        }
        assert!(!is_unfinished(XML, &utf16));
        for (header, body) in [
            (XML, xml.into()),
            (
                (CONTENT_TYPE, "multipart/related; boundary=\"b\""),
                b"--b\r\n\r\npart\r\n--b--".into(),
            ),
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
