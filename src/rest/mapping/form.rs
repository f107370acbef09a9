//! The fields and files of a `multipart/form-data` body, for expressions.

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::UTF_8;

use crate::formats::form_data::{Event, Mode, Parser, PartHead, UNFINISHED};
use crate::formats::json::{Member, Value};
use crate::formats::meter;

/// A `multipart/form-data` body that cannot be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("the form is malformed: {0}")]
pub struct MalformedForm(&'static str);

#[derive(Default)]
pub(super) struct Form {
    pub fields: Vec<(String, String)>,
    pub files: Vec<Member<'static>>,
}

impl Form {
    pub fn read(content_type: &str, mut body: &[u8]) -> Result<Self, MalformedForm> {
        let mut parser = Parser::new(content_type, Mode::Tolerant).map_err(MalformedForm)?;
        let mut next = || parser.read(&mut body).map_err(MalformedForm);
        let mut form = Self::default();
        loop {
            meter::check();
            match next()? {
                Some(Event::End) => return Ok(form),
                Some(Event::Head(head)) => match next()? {
                    Some(Event::Content {
                        bytes,
                        is_last: true,
                    }) => form.add(head, bytes)?,
                    _ => return Err(MalformedForm(UNFINISHED)),
                },
                _ => return Err(MalformedForm(UNFINISHED)),
            }
        }
    }

    fn add(&mut self, head: PartHead, content: &[u8]) -> Result<(), MalformedForm> {
        let Some(file_name) = head.file_name else {
            let text = head
                .charset
                .unwrap_or(UTF_8)
                .decode_without_bom_handling_and_without_replacement(content);
            self.fields.push((
                head.name,
                text.ok_or(MalformedForm("a field is not text in its charset"))?
                    .into_owned(),
            ));
            return Ok(());
        };
        if self.files.len() == 1000 || self.files.iter().any(|(name, _)| *name == head.name) {
            return Err(MalformedForm(
                "it has two files in one field, or over 1,000",
            ));
        }
        let text = |text: String| Value::String(text.into());
        let file = [
            ("name", text(file_name)),
            ("type", head.media_type.map_or(Value::Null, text)),
            ("size", Value::Number(content.len().to_string().into())),
            ("base64", text(BASE64_STANDARD.encode(content))),
        ];
        self.files.push((
            head.name.into(),
            Value::Object(file.map(|(key, value)| (key.into(), value)).into()),
        ));
        Ok(())
    }
}
