//! Fast paths for a caller that can predict the next element. Each does exactly what reading events would have
//! done, or else nothing.

use super::{MAX_DEPTH, OpenElement, Reader, Result, Shortcuts, Tag};
use crate::formats::json::scan::{after, plain_length};
use crate::formats::xml::{is_ncname, ns};

/// How the names of one namespace are written in one scope.
#[derive(Default, Clone, Copy)]
pub(super) struct Spelling<'a> {
    /// The scope, and the caller's number for the namespace. No scope is 0.
    key: (u32, usize),
    /// The prefix and its binding. `None` if the namespace has no prefix here that a tag could have.
    prefix: Option<(&'a str, u32)>,
    xsi_prefix: Option<&'a str>,
}

/// The start tag that comes next, which has no attribute but perhaps `xsi:type`.
#[derive(Clone, Copy)]
pub struct Ahead<'a> {
    name: &'a [u8],
    local_length: usize,
    binding: u32,
    /// The position after it.
    pub end: usize,
    pub has_type: bool,
}

impl<'a> Reader<'a> {
    /// Passes over white space that has markup after it, and says whether that could be a start tag.
    #[inline(always)]
    pub fn skip_layout(&mut self) -> bool {
        if self.closes_itself || self.shortcuts == Shortcuts::Never {
            return false;
        }
        let mut rest = &self.text.as_bytes()[self.position..];
        while rest.first() != Some(&b'<') {
            let [b' ' | b'\n' | b'\r' | b'\t', after @ ..] = rest else {
                return false;
            };
            let indent = after.first_chunk().map_or(0, |chunk| {
                (u64::from_le_bytes(*chunk) ^ u64::from_le_bytes([b' '; 8])).trailing_zeros() / 8
            });
            rest = &after[indent as usize..];
        }
        self.position = self.text.len() - rest.len();
        !rest.starts_with(b"</") && self.open.len() < MAX_DEPTH
    }

    /// Matches the tag that [`skip_layout`](Self::skip_layout) has found against a valid name. The caller gives
    /// each namespace a `number` of its own, 0 for none, which avoids comparing it each time.
    #[inline(always)]
    pub fn predict(&mut self, namespace: &str, number: usize, local: &str) -> Option<Ahead<'a>> {
        let tag = self.text.as_bytes().get(self.position + 1..)?;
        let spelling = self.spelling(namespace, number);
        let (prefix, binding) = spelling.prefix?;
        let unprefixed = match prefix {
            "" => tag,
            _ => after(tag, prefix.as_bytes())?.strip_prefix(b":")?,
        };
        let rest = after(unprefixed, local.as_bytes())?;
        let (content, has_type) = match rest {
            [b'>', content @ ..] => (content, false),
            [b' ', attributes @ ..] => (after_type(attributes, spelling.xsi_prefix?)?, true),
            _ => return None,
        };
        Some(Ahead {
            name: &tag[..tag.len() - rest.len()],
            local_length: local.len(),
            binding,
            end: self.text.len() - content.len(),
            has_type,
        })
    }

    /// Reads the whole element if it holds only [plain text](plain_text_at).
    #[inline(always)]
    pub fn leaf(&mut self, tag: Ahead<'a>) -> Option<&'a str> {
        let text = plain_text_at(self.text, tag.end)?;
        let end_tag = self.text.as_bytes().get(tag.end + text.len() + 2..)?;
        let rest = after(end_tag, tag.name)?.strip_prefix(b">")?;
        (self.position, self.closed_scope) = (self.text.len() - rest.len(), self.scope);
        Some(text)
    }

    /// Opens the element.
    #[inline(always)]
    pub fn enter(&mut self, tag: Ahead<'a>) -> Result<Tag<'a>> {
        if tag.has_type {
            return self.start_tag();
        }
        let name = &self.text[self.position + 1..tag.end - 1];
        self.open.push(OpenElement {
            name,
            start: self.position,
            outer_scope: self.scope,
            binding: tag.binding,
        });
        self.attributes.clear();
        self.position = tag.end;
        Ok(Tag {
            local: &name[name.len() - tag.local_length..],
            binding: tag.binding,
        })
    }

    /// Passes over the next children for as long as they have no prefix, and hold only plain text.
    pub fn skip_leaves(&mut self) {
        while self.skip_layout() {
            let tag = &self.text.as_bytes()[self.position + 1..];
            let (name, rest) = tag.split_at(plain_length(tag, *b" >/<:"));
            let content = match (name, rest) {
                ([] | [b'!' | b'?', ..], _) => None,
                (_, [b'>', content @ ..]) => Some(content),
                (_, [b' ', attributes @ ..]) => self
                    .spelling("", 0)
                    .xsi_prefix
                    .and_then(|xsi| after_type(attributes, xsi)),
                _ => None,
            };
            let end = content.and_then(|content| {
                let end_tag = content[plain_length(content, *b"<&")..].strip_prefix(b"</")?;
                after(end_tag, name)?.strip_prefix(b">")
            });
            let Some(rest) = end else { return };
            self.position = self.text.len() - rest.len();
        }
    }

    pub fn document(&self) -> &'a str {
        self.text
    }

    /// The depth and the declarations, which are all that the meaning of the open element's content
    /// depends on besides its bytes. `None` if it has no end tag.
    pub fn context(&self) -> Option<(usize, usize)> {
        (!self.closes_itself).then(|| (self.open.len(), self.scopes.serial(self.scope)))
    }

    /// Passes over children of the open element that are known to be well-formed.
    pub fn pass_to(&mut self, position: usize) {
        self.position = position;
    }

    /// Skips well-formed children and closes the element, if its end tag is at `position`. Otherwise it does
    /// nothing.
    #[inline]
    pub fn close_at(&mut self, position: usize) -> bool {
        self.text.as_bytes()[position..]
            .strip_prefix(b"</")
            .is_some_and(|rest| self.close_by(rest))
    }

    #[inline(always)]
    fn spelling(&mut self, namespace: &str, number: usize) -> &Spelling<'a> {
        let slot = number % self.spellings.len();
        if self.spellings[slot].key != (self.scope, number) {
            self.spellings[slot] = self.find_spelling(namespace, number);
        }
        &self.spellings[slot]
    }

    #[cold]
    fn find_spelling(&self, namespace: &str, number: usize) -> Spelling<'a> {
        let prefix_for = |namespace| self.scopes.prefix_for(namespace, self.scope);
        let is_usable = |prefix: &str| prefix != "xmlns" && is_ncname(prefix);
        Spelling {
            key: (self.scope, number),
            prefix: prefix_for(namespace)
                .filter(|(prefix, _)| prefix.is_empty() || is_usable(prefix)),
            xsi_prefix: prefix_for(ns::XSI)
                .map(|(prefix, _)| prefix)
                .filter(|prefix| is_usable(prefix)),
        }
    }
}

/// The text from a position up to an end tag, if neither XML nor JSON escapes any of it.
#[inline(always)]
pub fn plain_text_at(document: &str, position: usize) -> Option<&str> {
    let rest = document.get(position..)?;
    let length = plain_length(rest.as_bytes(), *b"<&\"\\");
    rest.as_bytes().get(length..)?.strip_prefix(b"</")?;
    rest.get(..length)
}

/// What follows `xsi:type="…">`.
#[inline(never)]
fn after_type<'a>(attributes: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let value = after(attributes, prefix.as_bytes())?.strip_prefix(b":type=\"")?;
    value[plain_length(value, *b"\"<&")..].strip_prefix(b"\">")
}
