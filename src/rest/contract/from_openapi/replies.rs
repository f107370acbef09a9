//! The replies that an operation documents.

use super::{Reader, resolved};
use crate::formats::yaml::Diagnostic;
use crate::rest::contract::Reply;
use crate::rest::json_schema::{SchemaId, SchemaLocation};

impl Reader<'_> {
    pub(super) fn reply(&mut self, status: &str, reply: SchemaLocation) -> Option<Reply> {
        let status = match status.to_uppercase().as_bytes() {
            b"DEFAULT" => "default".to_owned(),
            [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9'] | [b'1'..=b'5', b'X', b'X'] => {
                status.to_uppercase()
            }
            _ => return None,
        };
        let reply = resolved(self.compiler, reply)
            .map_err(|why| self.undocumented(why))
            .ok()?;
        let mut content = Vec::new();
        if let Some(schema) = reply.get("schema").filter(|_| self.description.is_swagger) {
            let mut types = self.swagger_types("produces");
            types.extend(types.is_empty().then(|| "application/json".to_owned()));
            let schema = self.reply_schema(&schema);
            content.extend(types.into_iter().map(|name| (name, schema)));
        }
        for (name, media) in reply.members("content") {
            let schema = media
                .get("schema")
                .and_then(|location| self.reply_schema(&location));
            content.push((name.to_owned(), schema));
        }
        Some(Reply {
            status,
            description: reply.text("description").unwrap_or_default().to_owned(),
            content,
        })
    }

    fn reply_schema(&mut self, location: &SchemaLocation) -> Option<SchemaId> {
        self.schema(location, &[])
            .map_err(|why| self.undocumented(why))
            .ok()
    }

    fn undocumented(&mut self, mut why: Diagnostic) {
        why.message = format!(
            "a reply's schema is left out of the documents: {}",
            why.message
        );
        self.warn(why);
    }
}
