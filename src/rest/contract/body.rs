//! Validates request bodies, either buffered or as they stream.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::multipart::Multipart;
use super::{Fields, Invalid, RestContract};
use crate::formats::json;
use crate::formats::media_type::{self, MediaRange, check_content_type};
use crate::rest::json_schema::{Count, SchemaId, Schemas, Types, Validator};

/// The request bodies that an operation accepts.
#[derive(Debug, Default)]
pub struct Bodies {
    /// One for each group of media types. Empty for an operation that takes no body.
    pub accepted: Vec<Body>,
    pub required: bool,
    pub description: Option<String>,
}

/// A body that an operation accepts: its media types, and its schema.
#[derive(Debug)]
pub struct Body {
    pub types: Vec<MediaRange>,
    pub schema: Option<SchemaId>,
    pub content: Content,
}

/// How a body is parsed for validation.
#[derive(Debug)]
pub enum Content {
    Json,
    /// The whole body is one string.
    Text,
    Form(Box<Fields>),
    /// Only its size is checked.
    Bytes(Count),
}

impl Content {
    /// How a body that is neither JSON nor a form is checked, if its schema is a string's.
    pub fn of_string(schemas: &Schemas, id: SchemaId) -> Option<Self> {
        let says_more = |part: &crate::rest::json_schema::Schema| {
            part.pattern.is_some()
                || part.values.is_some()
                || part.format.is_some()
                || part.length != Count::default()
                || part.not.or(part.condition).is_some()
                || part.branches().next().is_some()
        };
        match schemas[id].admits.is_only(Types::STRING) {
            _ if schemas.is_binary(id) => Some(Self::Bytes(schemas.length(id))),
            true if schemas.parts(id).any(says_more) => Some(Self::Text),
            true => Some(Self::Bytes(Count::default())),
            false => None,
        }
    }
}

impl RestContract {
    /// The index of the body that matches the `Content-Type`. `None` where bodies are not described.
    pub fn choose_body(&self, headers: &HeaderMap) -> Result<Option<usize>, Invalid> {
        let Some(Bodies { accepted, .. }) = &self.input.bodies else {
            return Ok(None);
        };
        let fits = |body: &Body| check_content_type(headers, &body.types).is_ok();
        if let Some(index) = accepted.iter().position(fits) {
            return Ok(Some(index));
        }
        let all: Vec<_> = accepted
            .iter()
            .flat_map(|body| body.types.clone())
            .collect();
        check_content_type(headers, &all)?;
        Err(Invalid::whole("the operation takes no body"))
    }

    /// Checks a request that has no body. `is_expected` is whether its method is one that carries the body.
    pub fn check_no_body(&self, is_expected: bool) -> Result<(), Invalid> {
        let required = self.input.bodies.as_ref().filter(|bodies| bodies.required);
        let Some(bodies) = required.filter(|_| is_expected) else {
            return Ok(());
        };
        if let [
            Body {
                content: Content::Form(fields),
                ..
            },
            ..,
        ] = &bodies.accepted[..]
        {
            Invalid::unless_none(fields.check(&self.schemas, Default::default())?)?;
        }
        Err(Invalid::whole("a body is required"))
    }

    /// A validator that checks the body as it streams. `None` if the body must be buffered instead.
    pub fn stream_validator(
        self: &Arc<Self>,
        body: usize,
        headers: &HeaderMap,
    ) -> Result<Option<StreamValidator>, Invalid> {
        let how = match &self.body(body).content {
            Content::Bytes(size) => How::Size {
                size: *size,
                seen: 0,
            },
            Content::Form(_) if !media_type::is_form(content_type(headers)) => {
                How::Form(Box::new(Multipart::new(headers)?))
            }
            _ => return Ok(None),
        };
        let is_plain = (headers.get_all(CONTENT_ENCODING).iter())
            .all(|coding| coding.is_empty() || coding.as_bytes().eq_ignore_ascii_case(b"identity"));
        if !is_plain && !matches!(how, How::Size { size, .. } if size == Count::default()) {
            return Err(Invalid::Compressed);
        }
        Ok(Some(StreamValidator {
            contract: self.clone(),
            body,
            how,
        }))
    }

    /// Validates a buffered body, once it is decompressed.
    pub fn check_body(
        &self,
        body: usize,
        headers: &HeaderMap,
        bytes: &[u8],
    ) -> Result<(), Invalid> {
        let (body, content_type) = (self.body(body), content_type(headers));
        let charset = media_type::charset(content_type).ok_or(Invalid::Charset)?;
        let validate = |value| match body.schema {
            Some(id) => Validator::new(&self.schemas, bytes.len()).run(id, &value),
            None => Ok(Vec::new()),
        };
        let (utf8, text);
        let violations = match &body.content {
            Content::Text => {
                text = media_type::text(content_type, bytes).ok_or(Invalid::Charset)?;
                validate(json::Value::String(text.as_ref().into()))?
            }
            // The backend would read other characters than those that were checked.
            _ if !charset.is_ascii_compatible()
                && Encoding::for_bom(bytes).is_none_or(|(marked, _)| marked == UTF_8) =>
            {
                return Err(Invalid::Charset);
            }
            Content::Form(_) if !charset.is_ascii_compatible() => return Err(Invalid::Charset),
            Content::Form(fields) => fields.check(&self.schemas, fields.read_pairs(bytes))?,
            Content::Json | Content::Bytes(_) => {
                utf8 = json::as_utf8(bytes);
                validate(json::parse_message(&utf8)?)?
            }
        };
        Invalid::unless_none(violations)
    }

    fn body(&self, index: usize) -> &Body {
        let bodies = self.input.bodies.as_ref().expect("a body was chosen");
        &bodies.accepted[index]
    }
}

fn content_type(headers: &HeaderMap) -> &[u8] {
    headers
        .get(CONTENT_TYPE)
        .map_or(&[], |value| value.as_bytes())
}

/// Validates a body chunk by chunk, in constant memory.
pub struct StreamValidator {
    contract: Arc<RestContract>,
    body: usize,
    how: How,
}

enum How {
    Size { size: Count, seen: u64 },
    Form(Box<Multipart>),
}

impl StreamValidator {
    /// Checks the next chunk, which must not be forwarded if it fails. A whole form is validated at the chunk that
    /// ends it, whatever follows.
    pub fn check(&mut self, piece: &[u8], is_last: bool) -> Result<(), Invalid> {
        match (&mut self.how, &self.contract.body(self.body).content) {
            (How::Form(form), Content::Form(fields)) => {
                form.read(&self.contract.schemas, fields, piece, is_last)
            }
            (How::Size { size, seen }, _) => {
                *seen += piece.len() as u64;
                let detail = size
                    .violation(*seen, "bytes")
                    .filter(|_| is_last || *seen > size.max);
                detail.map_or(Ok(()), |detail| Err(Invalid::whole(detail)))
            }
            (How::Form(_), _) => unreachable!("only a form is read as one"),
        }
    }
}
