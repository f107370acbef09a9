//! Validates `multipart/form-data` (RFC 7578) as it streams. Files are measured, and never buffered.

use encoding_rs::UTF_8;
use http::HeaderMap;

use super::fields::FieldValues;
use super::{Fields, Invalid};
use crate::formats::form_data::{Event, Mode, Parser, PartHead, UNFINISHED};
use crate::formats::media_type;
use crate::rest::json_schema::{Count, Schemas, Types};
use crate::soap::codec::Violation;

const MAX_PARTS: usize = 1000;
/// The most bytes in all the fields that are not files.
const MAX_TEXT: usize = 1 << 20;

pub(super) struct Multipart {
    parser: Parser,
    /// Input that the parser has not consumed: part of a head, or what may be the start of a delimiter.
    pending: Vec<u8>,
    /// The part whose content is being read.
    part: Option<Part>,
    given: FieldValues,
    /// The violations found in single fields. Validating the whole form finds them again.
    early: Vec<Violation>,
    parts: usize,
    text_bytes: usize,
}

struct Part {
    head: PartHead,
    size: u64,
    kind: Kind,
}

enum Kind {
    Text(Vec<u8>),
    File(Count),
    /// The part was refused. The form is still read, to find its other violations.
    Refused,
}

impl Multipart {
    pub fn new(headers: &HeaderMap) -> Result<Self, Invalid> {
        Ok(Self {
            parser: Parser::new(media_type::of(headers), Mode::Strict).map_err(Invalid::Form)?,
            pending: Vec::new(),
            part: None,
            given: FieldValues::default(),
            early: Vec::new(),
            parts: 0,
            text_bytes: 0,
        })
    }

    pub fn read(
        &mut self,
        schemas: &Schemas,
        fields: &Fields,
        piece: &[u8],
        is_last: bool,
    ) -> Result<(), Invalid> {
        let mut buffer = std::mem::take(&mut self.pending);
        buffer.extend_from_slice(piece);
        let mut rest = &buffer[..];
        while let Some(event) = self.parser.read(&mut rest).map_err(Invalid::Form)? {
            match event {
                Event::Head(head) => self.begin(fields, head)?,
                Event::Content { bytes, is_last } => {
                    self.content(bytes)?;
                    if let Some(part) = self.part.take_if(|_| is_last) {
                        self.end(schemas, fields, part)?;
                    }
                }
                Event::End => {
                    Invalid::unless_none(fields.check(schemas, std::mem::take(&mut self.given))?)?
                }
            }
        }
        buffer.drain(..buffer.len() - rest.len());
        self.pending = buffer;
        if self.parser.has_ended() {
            return Ok(());
        } else if is_last {
            return Err(Invalid::Form(UNFINISHED));
        }
        self.early.append(&mut self.given.violations);
        Invalid::unless_none(fields.with_location(std::mem::take(&mut self.early)))
    }

    fn begin(&mut self, fields: &Fields, head: PartHead) -> Result<(), Invalid> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(Invalid::Form("it has more than 1,000 parts"));
        }
        let is_deep = head.name.ends_with(']') && head.file_name.is_none();
        let field = match is_deep && !fields.declared.contains_key(&head.name) {
            true => Some(&fields.others),
            false => fields.field(&mut self.given, &head.name),
        };
        let kind = match field.map(|field| (field, &field.file)) {
            None => Kind::Refused,
            Some((_, Some(file))) => {
                let found = head.media_type.as_deref().unwrap_or("text/plain");
                let fits =
                    file.types.is_empty() || file.types.iter().any(|range| range.contains(found));
                // A part that turns out to be empty and nameless is no file at all.
                if fits || head.file_name.is_none() {
                    Kind::File(if fits {
                        file.size
                    } else {
                        Count { min: 0, max: 0 }
                    })
                } else {
                    let expected: Vec<_> = file.types.iter().map(ToString::to_string).collect();
                    let detail = format!(
                        "is of type `{found:.100}`; expected {}",
                        expected.join(" or ")
                    );
                    self.given.refuse(&head.name, detail);
                    Kind::Refused
                }
            }
            Some((field, None)) if field.types == Types::NONE && !is_deep => {
                self.given.refuse(&head.name, "is not a field of the form");
                Kind::Refused
            }
            Some((field, None)) if field.schema.is_none() && !is_deep => {
                Kind::File(Count::default())
            }
            Some(_) => Kind::Text(Vec::new()),
        };
        self.part = Some(Part {
            head,
            size: 0,
            kind,
        });
        Ok(())
    }

    fn content(&mut self, bytes: &[u8]) -> Result<(), Invalid> {
        let Some(part) = &mut self.part else {
            return Ok(());
        };
        part.size += bytes.len() as u64;
        match &mut part.kind {
            Kind::Text(_) if self.text_bytes + bytes.len() > MAX_TEXT => {
                return Err(Invalid::Form(
                    "its fields that are not files hold more than 1MiB",
                ));
            }
            Kind::Text(text) => {
                self.text_bytes += bytes.len();
                text.extend_from_slice(bytes);
            }
            Kind::File(size) if part.size > size.max => {
                let detail = match size.max {
                    0 => "is not a file of a type that is allowed".to_owned(),
                    max => format!("is larger than the limit of {max} bytes"),
                };
                self.given.refuse(&part.head.name, detail);
                part.kind = Kind::Refused;
            }
            Kind::File(_) | Kind::Refused => {}
        }
        Ok(())
    }

    fn end(&mut self, schemas: &Schemas, fields: &Fields, part: Part) -> Result<(), Invalid> {
        let Part { head, size, kind } = part;
        match kind {
            Kind::Refused => {}
            // This is how a browser says that no file was chosen.
            Kind::File(_) if size == 0 && head.file_name.is_none() => {}
            Kind::File(limits) => match limits.violation(size, "bytes") {
                Some(detail) => self.given.refuse(&head.name, detail),
                None => self.given.add_file(&head.name),
            },
            Kind::Text(text) => {
                match head.charset {
                    Some(charset) if charset == UTF_8 => {
                        fields.add(&mut self.given, &head.name, &text)
                    }
                    Some(charset) if charset.is_ascii_compatible() => {
                        let (decoded, _) = charset.decode_without_bom_handling(&text);
                        fields.add(&mut self.given, &head.name, decoded.as_bytes());
                    }
                    _ => self
                        .given
                        .refuse(&head.name, "has a charset that cannot be read"),
                }
                if self.early.is_empty() {
                    self.early = fields.check_early(schemas, &self.given, &head.name)?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use http::header::CONTENT_TYPE;

    use super::*;
    use crate::formats::yaml::{Document, Source};
    use crate::rest::contract::ParamLocation;
    use crate::rest::json_schema::Compiler;

    const SCHEMA: &str = "{required: [n, f], properties: {n: {type: integer}, f: {format: binary, minLength: 9, maxLength: 9}}}";
    const NUMBER: &str = "--b\r\nContent-Disposition: form-data; name=n\r\n\r\n";
    const UPLOAD: &str =
        "\r\n--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a;\\\"name=n\"\r\n\r\n";

    /// How many bytes were let through, if the form was refused.
    fn refused_after(form: &str, piece: usize) -> Option<usize> {
        let source = Source::parse("a.yaml".as_ref(), SCHEMA);
        let mut compiler = Compiler::default();
        let id = compiler.compile(&Rc::new(Document::at(&source.top()).unwrap()).into());
        let fields = Fields::new(&compiler.schemas, ParamLocation::Form, id);
        let content_type = "multipart/form-data; boundary=b".parse().unwrap();
        let mut reader =
            Multipart::new(&HeaderMap::from_iter([(CONTENT_TYPE, content_type)])).unwrap();
        let mut pieces = form.as_bytes().chunks(piece).chain([&b""[..]]);
        let failed = pieces.position(|bytes| {
            reader
                .read(&compiler.schemas, &fields, bytes, bytes.is_empty())
                .is_err()
        });
        failed.map(|index| index * piece)
    }

    #[test]
    fn a_form_is_refused_before_its_end_wherever_its_chunks_end() {
        let form =
            |number: &str, file: &str| format!("{NUMBER}{number}{UPLOAD}{file}\r\n--b--\r\n");
        for piece in 1..=200 {
            assert_eq!(refused_after(&form("7", "\r\n--a\r\n-\r"), piece), None);
            for (number, file) in [
                ("x", "123456789"),
                ("7", "12345678"),
                ("7", "1234567890"),
                ("7", "1234\n--b\r"),
            ] {
                let form = form(number, file);
                assert!(
                    refused_after(&form, piece).unwrap() < form.len() - "\r\n".len(),
                    "{form}"
                );
            }
        }
    }
}
