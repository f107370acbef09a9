//! An HTTP body to JSON, or to the fault that it carries.

use percent_encoding::percent_decode_str;

use super::{ATTACHMENTS, Fault, HEADERS, Layout, Message, Operation, multipart};
use crate::codec::{Attachment, Decoder, Drift, Object, Unreadable};
use crate::json::write;
use crate::xml::{self, QName, Shortcuts, Tag, ns};
use crate::xsd::TypeId;

type Result<T> = std::result::Result<T, Box<Unreadable>>;

#[derive(Debug, PartialEq)]
pub enum Received {
    Json {
        bytes: Vec<u8>,
        drift: Drift,
    },
    Fault(Fault),
    /// The answer to a one-way operation.
    Nothing,
}

impl Operation {
    /// `limit` is the size that the reply may reach with its references expanded.
    pub fn read_reply(&self, content_type: &str, body: &[u8], limit: usize) -> Result<Received> {
        self.read(self.output.as_ref(), content_type, body, limit)
    }

    /// Reads either of the operation's messages. With no message, only a fault is looked for.
    pub fn read(
        &self,
        message: Option<&Message>,
        content_type: &str,
        body: &[u8],
        limit: usize,
    ) -> Result<Received> {
        self.read_with(message, content_type, body, limit, Shortcuts::WhereTheyPay)
    }

    /// The same, with a say in when shortcuts are taken.
    pub fn read_with(
        &self,
        message: Option<&Message>,
        content_type: &str,
        body: &[u8],
        limit: usize,
        shortcuts: Shortcuts,
    ) -> Result<Received> {
        if body.trim_ascii().is_empty() {
            return message.map_or(Ok(Received::Nothing), |message| {
                self.without_content(message, "the message is empty")
            });
        }
        let is_multipart = content_type
            .get(..10)
            .is_some_and(|start| start.eq_ignore_ascii_case("multipart/"));
        let (root, attachments) = match is_multipart {
            true => multipart::read(content_type, body)
                .map(|(root, others)| (Some(root), others))
                .map_err(Unreadable::new)?,
            false => (None, Vec::new()),
        };
        let (content_type, bytes) = root.as_ref().map_or((content_type, body), |root| {
            (&root.content_type, &root.bytes)
        });
        let text = xml::decode(
            bytes,
            multipart::parameter(content_type, "charset").filter(|label| !label.is_empty()),
        )
        .map_err(|error| Unreadable::new(error.to_string()))?;
        let mut decoder = Decoder::new(&self.plans, &text, &attachments, limit);
        decoder.encoded = message.unwrap_or(&self.input).encoded;
        decoder.reader.shortcuts = shortcuts;
        let received = self.read_envelope(&mut decoder, message)?;
        // A message that was cut short must not pass for a whole one.
        while decoder.reader.depth() > 0 {
            decoder.reader.skip()?;
        }
        decoder.reader.finish()?;
        Ok(received)
    }

    fn read_envelope(&self, decoder: &mut Decoder, message: Option<&Message>) -> Result<Received> {
        let root = decoder.reader.root()?;
        if root.local != "Envelope" || !ns::is_envelope(decoder.reader.namespace(root)) {
            return Err(Unreadable::new(format!(
                "expected a SOAP envelope, found `<{:.64}>`",
                root.local
            )));
        }
        let mut headers = Ok(None);
        loop {
            match (
                decoder.reader.child()?.map(|tag| tag.local),
                message.and_then(|message| message.headers),
            ) {
                (Some("Body"), _) => break,
                (Some("Header"), Some(record)) => headers = self.read_headers(decoder, record)?,
                (Some(_), _) => decoder.reader.skip()?,
                (None, _) => return Err(Unreadable::new("the envelope has no Body")),
            }
        }
        let first = first_entry(decoder)?;
        if first.is_some_and(|tag| {
            tag.local.ends_with("Fault") && ns::is_envelope(decoder.reader.namespace(tag))
        }) {
            return self.read_fault(decoder).map(Received::Fault);
        }
        let Some(message) = message else {
            return Ok(Received::Nothing);
        };
        match (&message.layout, first) {
            (Layout::Parts, _) => decoder.parts(self.record(message.content), first)?,
            (_, None) => return self.without_content(message, "the Body is empty"),
            (Layout::Rpc(_), Some(_)) => decoder.wrapped_parts(self.record(message.content))?,
            (Layout::Element(element), Some(tag)) if tag.local == &*element.name.xml.local => {
                decoder.root(element)?
            }
            (Layout::Element(element), Some(tag)) => {
                let found = QName::new(decoder.reader.namespace(tag), tag.local).to_string();
                return Err(Unreadable::new(format!(
                    "expected `{}` in the Body, found `{found:.200}`",
                    element.name.xml
                )));
            }
        }
        write::reopen(&mut decoder.out);
        if let Some(headers) = headers.map_err(|error| error.within(HEADERS))? {
            write::key(&mut decoder.out, HEADERS);
            decoder.out.extend(headers.into_iter().chain([b',']));
        }
        write_attachments(decoder, message);
        write::close(&mut decoder.out, b'}');
        Ok(Received::Json {
            bytes: std::mem::take(&mut decoder.out),
            drift: decoder.drift,
        })
    }

    /// A header that breaks its type must not hide a fault, so it gives the inner error.
    fn read_headers(
        &self,
        decoder: &mut Decoder,
        record: TypeId,
    ) -> Result<Result<Option<Vec<u8>>>> {
        let mut cause = None;
        let read = decoder.attempt(|decoder| {
            let read = decoder.only_parts(self.record(record));
            read.map_err(|error| Unreadable::new(&cause.insert(error).cause))
        })?;
        if read.is_err() {
            decoder.reader.skip()?;
        }
        let json = Some(decoder.out.drain(..).collect()).filter(|json: &Vec<u8>| json != b"{}");
        Ok(cause.map_or(Ok(json), Err))
    }

    /// Some toolkits leave out an element that could hold nothing anyway.
    fn without_content(&self, message: &Message, complaint: &str) -> Result<Received> {
        match self.record(message.content).keys().next() {
            None if message.attachments.is_empty() => Ok(Received::Json {
                bytes: b"{}".to_vec(),
                drift: Drift::default(),
            }),
            _ => Err(Unreadable::new(complaint)),
        }
    }

    fn record(&self, type_id: TypeId) -> &Object {
        self.plans.object(type_id).expect("a message is an object")
    }
}

/// The Body's first child, apart from the multi-reference values that some toolkits put before it.
fn first_entry<'a>(decoder: &mut Decoder<'_, 'a>) -> Result<Option<Tag<'a>>> {
    loop {
        let entry = decoder.reader.child()?;
        if entry.is_none()
            || decoder
                .reader
                .attribute(ns::is_encoding, "root")
                .is_none_or(|root| root != "0")
        {
            return Ok(entry);
        }
        decoder.reader.skip()?;
    }
}

/// Gives each declared MIME part its key, and keeps any other that the envelope did not refer to.
fn write_attachments(decoder: &mut Decoder, message: &Message) {
    let mut unused = decoder.unused_attachments();
    let named = |attachment: &Attachment, name: &str| {
        attachment
            .id
            .split_once('=')
            .is_some_and(|(start, _)| percent_decode_str(start).decode_utf8_lossy() == name)
    };
    // Toolkits older than the WS-I profile do not name their parts, and send them in order.
    let by_order = unused.len() == message.attachments.len()
        && !unused.iter().any(|attachment| {
            message
                .attachments
                .iter()
                .any(|part| named(attachment, &part.name))
        });
    for part in &message.attachments {
        if let Some(index) = unused
            .iter()
            .position(|attachment| by_order || named(attachment, &part.name))
        {
            write::key(&mut decoder.out, &part.key);
            write::base64(&mut decoder.out, &unused.remove(index).bytes);
            decoder.out.push(b',');
        }
    }
    if unused.is_empty() {
        return;
    }
    write::key(&mut decoder.out, ATTACHMENTS);
    decoder.out.push(b'[');
    for attachment in unused {
        decoder.out.push(b'{');
        write::member(&mut decoder.out, "id", &attachment.id);
        write::member(&mut decoder.out, "contentType", &attachment.content_type);
        write::key(&mut decoder.out, "value");
        write::base64(&mut decoder.out, &attachment.bytes);
        write::close(&mut decoder.out, b'}');
        decoder.out.push(b',');
    }
    write::close(&mut decoder.out, b']');
}
