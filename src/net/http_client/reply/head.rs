//! The head of a backend's reply. It stays as text, so that relaying it builds no map of its headers.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use http::{HeaderValue, StatusCode, Version};
use pingora::http::ResponseHeader;

use super::{ReadError, repair};
use crate::net::hop_by_hop::{has_option, stated_length};

const MAX_HEADERS: usize = 256;
/// A `HeaderName` holds no longer one.
const MAX_NAME: usize = u16::MAX as usize;

/// A status line and headers that are valid, and that agree on where the body ends.
pub struct ReplyHead {
    pub status: StatusCode,
    version: Version,
    /// The head, and then the same in lower case.
    text: Bytes,
    reason: Range<usize>,
    /// Where each header's name and value are. A `Content-Length` beside chunks is left out.
    fields: Vec<[Range<usize>; 2]>,
    /// Its `Content-Length`.
    pub length: Option<u64>,
    pub(super) is_chunked: bool,
    /// Whether the backend will take another request on this connection.
    pub(super) keeps_alive: bool,
    mapped: OnceLock<ResponseHeader>,
}

/// One header of a [`ReplyHead`].
#[derive(Clone, Copy)]
pub struct Field<'h> {
    /// In lower case.
    pub name: &'h [u8],
    /// The name as the backend wrote it.
    pub spelling: &'h [u8],
    pub value: &'h [u8],
}

impl ReplyHead {
    /// Parses a whole head, which ends with its blank line.
    pub(super) fn parse(head: &[u8]) -> Result<Self, ReadError> {
        let head = &*repair::repaired(head);
        let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut []);
        let outcome =
            parser().parse_response_with_uninit_headers(&mut parsed, head, &mut headers)?;
        let status = parsed.code.and_then(|code| StatusCode::from_u16(code).ok());
        let (Some(status), true) = (status, outcome == httparse::Status::Complete(head.len()))
        else {
            return Err(ReadError::Malformed("its status line is malformed"));
        };
        // An empty part need not lie in the head.
        let place = |part: &[u8]| match part.first().and_then(|first| head.element_offset(first)) {
            Some(start) => start..start + part.len(),
            None => 0..0,
        };
        let fields = parsed.headers.iter();
        let mut text = head.repeat(2);
        text[head.len()..].make_ascii_lowercase();
        let mut head = Self {
            status,
            version: match parsed.version {
                Some(1) => Version::HTTP_11,
                _ => Version::HTTP_10,
            },
            text: text.into(),
            reason: place(parsed.reason.unwrap_or_default().as_bytes()),
            fields: Vec::from_iter(fields.map(|it| [it.name.as_bytes(), it.value].map(place))),
            length: None,
            is_chunked: false,
            keeps_alive: false,
            mapped: OnceLock::new(),
        };
        head.read_framing()?;
        Ok(head)
    }

    /// Checks the start of a head whose connection has ended.
    pub(super) fn check_start(start: &[u8]) -> Result<(), ReadError> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parser = parser();
        parser.allow_obsolete_multiline_headers_in_responses(true);
        parser.parse_response(&mut httparse::Response::new(&mut headers), start)?;
        Ok(())
    }

    /// RFC 9112, 6.3 and 9.3.
    fn read_framing(&mut self) -> Result<(), ReadError> {
        let (mut length, mut is_length_clear, mut is_chunked) = (None, true, false);
        let (mut says_close, mut says_keep_alive) = (false, false);
        for Field { name, value, .. } in self.fields() {
            match name {
                b"content-length" => {
                    for own in value.split(|byte| *byte == b',').map(stated_length) {
                        is_length_clear &= own.is_some() && *length.get_or_insert(own) == own;
                    }
                }
                b"transfer-encoding" if value.eq_ignore_ascii_case(b"chunked") => is_chunked = true,
                b"transfer-encoding" => {
                    return Err(ReadError::Malformed(
                        "its Transfer-Encoding is not just chunked",
                    ));
                }
                b"connection" => {
                    says_close |= has_option(value, "close");
                    says_keep_alive |= has_option(value, "keep-alive");
                }
                _ if name.len() > MAX_NAME => return Err(httparse::Error::HeaderName.into()),
                _ => {}
            }
        }
        if is_chunked {
            let lower = &self.text[self.text.len() / 2..];
            (self.fields).retain(|[name, _]| lower[name.clone()] != *b"content-length");
        } else if is_length_clear {
            self.length = length.flatten();
        } else {
            return Err(ReadError::Malformed("its Content-Length is not one number"));
        }
        self.is_chunked = is_chunked;
        self.keeps_alive =
            !says_close && (self.version == Version::HTTP_11 || (says_keep_alive && !is_chunked));
        Ok(())
    }

    /// All of it, after any [repair].
    pub fn text(&self) -> &[u8] {
        &self.text[..self.text.len() / 2]
    }

    pub fn reason(&self) -> &str {
        str::from_utf8(&self.text[self.reason.clone()]).expect("it was parsed as text")
    }

    /// The headers in their order.
    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let (text, lower) = self.text.split_at(self.text.len() / 2);
        self.fields.iter().map(|[name, value]| Field {
            name: &lower[name.clone()],
            spelling: &text[name.clone()],
            value: &text[value.clone()],
        })
    }

    /// The values of a header, whose name is given in lower case.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let named = self.fields().filter(move |own| own.name == name.as_bytes());
        named.map(|own| own.value)
    }

    /// The same head with a map of its headers, which is built on first use.
    pub fn mapped(&self) -> &ResponseHeader {
        self.mapped.get_or_init(|| self.build_map())
    }

    /// As [`mapped`](Self::mapped), but owned.
    pub fn take_mapped(&mut self) -> ResponseHeader {
        self.mapped.take().unwrap_or_else(|| self.build_map())
    }

    fn build_map(&self) -> ResponseHeader {
        const CHECKED: &str = "the parser accepts only what a map can hold";
        let mut head = ResponseHeader::build(self.status, Some(self.fields.len())).expect(CHECKED);
        head.set_version(self.version);
        head.set_reason_phrase(Some(self.reason())).expect(CHECKED);
        for field in &self.fields {
            let [name, value] = field.clone().map(|part| self.text.slice(part));
            let value = HeaderValue::from_maybe_shared(value).expect(CHECKED);
            head.append_header(name, value).expect(CHECKED);
        }
        head
    }
}

fn parser() -> httparse::ParserConfig {
    let mut parser = httparse::ParserConfig::default();
    parser.allow_spaces_after_header_name_in_responses(true);
    parser
}
