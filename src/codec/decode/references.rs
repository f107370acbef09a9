//! Values that stand elsewhere: in a `multiRef`, or in a MIME part.

use std::borrow::Cow;
use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use super::{Decoder, Result, Unreadable};
use crate::codec::Attachment;
use crate::xml::{Bookmark, Event, Reader, SyntaxError, Tag, ns, trim};

impl<'a> Decoder<'_, 'a> {
    /// The id that the open element refers to, in place of content of its own.
    pub fn reference(&self) -> Option<String> {
        if !self.encoded {
            return None;
        }
        let soap11 = self
            .reader
            .attribute(str::is_empty, "href")
            .and_then(|href| href.strip_prefix('#'));
        soap11
            .or_else(|| {
                Some(
                    self.reader
                        .attribute(ns::is_encoding, "ref")?
                        .trim_start_matches('#'),
                )
            })
            .map(str::to_owned)
    }

    /// Reads the element with this id in place of the open one.
    pub fn follow<T>(
        &mut self,
        id: &str,
        read: impl FnOnce(&mut Self, Tag<'a>) -> Result<T>,
    ) -> Result<T> {
        if self.targets.is_none() {
            self.targets = Some(self.reader.survey(find_targets)?);
        }
        let target = self
            .targets
            .as_ref()
            .and_then(|targets| targets.get(id))
            .copied();
        let target = target.ok_or_else(|| {
            Unreadable::new(format!(
                "it refers to `#{id:.64}`, and no element has that id"
            ))
        })?;
        if self.expanding.contains(&target.position) {
            return Err(Unreadable::new(format!(
                "the reference `#{id:.64}` leads back to itself, which JSON cannot express"
            )));
        }
        if self.expanding.len() == crate::xml::MAX_DEPTH {
            return Err(Unreadable::new(format!(
                "references are nested deeper than {} levels",
                crate::xml::MAX_DEPTH
            )));
        }
        self.reader.skip()?;
        let (tag, resume_at) = self.reader.visit(target)?;
        self.expanding.push(target.position);
        let value = read(self, tag)?;
        self.expanding.pop();
        self.spend(self.reader.position() - target.position)?;
        self.reader.resume(resume_at);
        Ok(value)
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        let too_large = || {
            Unreadable::new(format!(
                "with its references expanded it is larger than {} bytes",
                self.limit
            ))
        };
        self.allowance = self.allowance.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    /// The bytes that a `cid:` URL names (RFC 2392).
    pub fn attached(&mut self, url: &str) -> Result<&'a [u8]> {
        let written = trim(url).strip_prefix("cid:").unwrap_or(url);
        let decoded = percent_decode_str(written).decode_utf8_lossy();
        let index = self
            .attachments
            .iter()
            .position(|part| part.id == decoded || part.id == written);
        let index = index.ok_or_else(|| {
            Unreadable::new("it refers to an attachment that the message does not have")
        })?;
        let bytes = &self.attachments[index].bytes;
        if std::mem::replace(&mut self.used_attachments[index], true) {
            self.spend(bytes.len())?;
        }
        Ok(bytes)
    }

    /// The MIME parts that nothing in the envelope has referred to.
    pub fn unused_attachments(&self) -> Vec<&'a Attachment<'a>> {
        self.attachments
            .iter()
            .zip(&self.used_attachments)
            .filter(|(_, used)| !**used)
            .map(|(part, _)| part)
            .collect()
    }
}

fn find_targets<'a>(
    reader: &mut Reader<'a>,
) -> std::result::Result<HashMap<Cow<'a, str>, Bookmark>, Box<SyntaxError>> {
    let mut targets = HashMap::new();
    reader.root()?;
    while reader.depth() > 0 {
        if let Event::Open(_) = reader.event()?
            && let Some(id) = reader
                .attribute(
                    |namespace| namespace.is_empty() || ns::is_encoding(namespace),
                    "id",
                )
                .cloned()
        {
            targets
                .entry(id)
                .or_insert(reader.element_start(reader.depth()));
        }
    }
    Ok(targets)
}
