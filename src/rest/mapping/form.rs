//! The fields and files of a `multipart/form-data` body, for expressions.

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::UTF_8;
use memchr::memmem;

use crate::formats::form_part::PartHead;
use crate::formats::json::{Member, Value};
use crate::formats::media_type::parameter;
use crate::formats::meter;

#[derive(Debug, thiserror::Error)]
#[error("the form is malformed: {0}")]
pub struct MalformedForm(&'static str);

#[derive(Default)]
pub(super) struct Form {
    pub fields: Vec<(String, String)>,
    pub files: Vec<Member<'static>>,
}

impl Form {
    pub fn read(content_type: &str, body: &[u8]) -> Result<Self, MalformedForm> {
        let Some([boundary]) =
            parameter(content_type, "boundary").and_then(|all| <[_; 1]>::try_from(all).ok())
        else {
            return Err(MalformedForm("its Content-Type needs one `boundary`"));
        };
        let (delimiter, mut form) = (format!("\r\n--{boundary}"), Self::default());
        let unfinished = || MalformedForm("it ends before its closing boundary");
        let mut rest = match body.strip_prefix(&delimiter.as_bytes()[2..]) {
            Some(rest) => rest,
            None => {
                &body[memmem::find(body, delimiter.as_bytes()).ok_or_else(unfinished)?
                    + delimiter.len()..]
            }
        };
        while !rest.starts_with(b"--") {
            meter::check();
            let end = memmem::find(rest, delimiter.as_bytes()).ok_or_else(unfinished)?;
            form.add(rest[..end].strip_prefix(b"\r\n").ok_or(MalformedForm(
                "a line starts with its boundary, and goes on",
            ))?)?;
            rest = &rest[end + delimiter.len()..];
        }
        Ok(form)
    }

    fn add(&mut self, part: &[u8]) -> Result<(), MalformedForm> {
        let end =
            memmem::find(part, b"\r\n\r\n").ok_or(MalformedForm("a part's headers do not end"))?;
        let (head, content) = part.split_at(end + 4);
        let head = PartHead::parse(head).map_err(MalformedForm)?;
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
