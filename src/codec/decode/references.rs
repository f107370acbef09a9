//! Values that stand elsewhere: in a `multiRef`, or in a MIME part.

use std::borrow::Cow;
use std::ops::Range;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;

use super::{Decoder, Result, Unreadable};
use crate::codec::Attachment;
use crate::meter;
use crate::xml::{Bookmark, Event, Reader, Shortcuts, SyntaxError, Tag, ns, trim};

const BODY_DEPTH: usize = 2;

/// What a look over the whole message has found.
#[derive(Default)]
pub(super) struct Targets<'a> {
    /// In the message's order.
    by_id: IndexMap<Cow<'a, str>, Bookmark>,
    /// The index after that of the last one found.
    next: usize,
    /// Where the content of the envelope's last child, the Body, lies if it is all elements.
    body: Option<Range<usize>>,
}

impl Targets<'_> {
    /// They are mostly asked for in order, which spares a large table's cache misses.
    fn find(&mut self, id: &str) -> Option<Bookmark> {
        let index = match self.by_id.get_index(self.next) {
            Some((next, _)) if next == id => self.next,
            _ => self.by_id.get_index_of(id)?,
        };
        self.next = index + 1;
        Some(self.by_id[index])
    }
}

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
        let target = self.targets.as_mut().and_then(|targets| targets.find(id));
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

    /// Goes to the end of the open Body, if the search for ids has been through it and found no text.
    pub(super) fn pass_surveyed_siblings(&mut self) {
        if let Some(Targets {
            body: Some(body), ..
        }) = &self.targets
            && self.reader.shortcuts != Shortcuts::Never
            && self.held.is_none()
            && self.reader.depth() == BODY_DEPTH
            && body.contains(&self.reader.position())
        {
            self.reader.pass_to(body.end);
        }
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        let too_large = || {
            Unreadable::new(format!(
                "with its references expanded it is larger than {} bytes",
                self.limit
            ))
        };
        self.allowance = self.allowance.checked_sub(bytes).ok_or_else(too_large)?;
        meter::check();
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
        self.repeats.upset();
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

fn find_targets<'a>(reader: &mut Reader<'a>) -> std::result::Result<Targets<'a>, Box<SyntaxError>> {
    let mut targets = Targets::default();
    reader.root()?;
    while reader.depth() > 0 {
        let depth = reader.depth();
        let has_opened = if depth == BODY_DEPTH {
            reader.skip_layout();
            if let Some(body) = &mut targets.body {
                body.end = reader.position();
            }
            let event = reader.event()?;
            targets.body.take_if(|_| matches!(event, Event::Text(_)));
            matches!(event, Event::Open(_))
        } else {
            if depth > BODY_DEPTH {
                reader.skip_leaves();
            }
            reader.child()?.is_some()
        };
        if !has_opened {
            continue;
        }
        if depth + 1 == BODY_DEPTH {
            targets.body = Some(reader.position()..reader.position());
        }
        let in_namespace = |namespace: &str| namespace.is_empty() || ns::is_encoding(namespace);
        if let Some(id) = reader.attribute(in_namespace, "id").cloned() {
            meter::check();
            targets
                .by_id
                .entry(id)
                .or_insert(reader.element_start(depth + 1));
        }
    }
    Ok(targets)
}
