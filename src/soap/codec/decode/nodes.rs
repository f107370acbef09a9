//! Elements that have no type to go by, as `{name, namespace, attributes, value, children}`.

use std::borrow::Cow;
use std::collections::HashSet;

use super::drift::{At, Kind};
use super::references::is_php_id;
use super::{Decoder, LARGE, Marks, Result};
use crate::formats::json::write;
use crate::formats::xml::{Tag, expanded, ns, split_prefix, trim};

type Attributes<'a> = Vec<(String, Cow<'a, str>)>;

impl<'a> Decoder<'_, 'a> {
    /// Reads the open element into the `$any` of the nearest object.
    pub(super) fn keep_as_node(&mut self, tag: Tag<'a>) -> Result<()> {
        self.among_extra_nodes(|decoder| decoder.node(tag))
    }

    /// Reads all that is inside the open element into the `$any` of the nearest object.
    pub(super) fn keep_content_as_nodes(&mut self) -> Result<()> {
        self.among_extra_nodes(|decoder| match decoder.reader.text()? {
            (text, None) if text.is_empty() => Ok(()),
            (text, None) => {
                write_text_node(&mut decoder.out, &text);
                Ok(())
            }
            (text, Some(child)) => decoder.child_nodes(text, child),
        })
    }

    fn among_extra_nodes(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.extra_nodes.len() > LARGE / 4 && self.extra_nodes.capacity() < self.out.capacity() {
            self.extra_nodes.reserve(2 * self.out.capacity());
        }
        std::mem::swap(&mut self.out, &mut self.extra_nodes);
        let written = write(self);
        std::mem::swap(&mut self.out, &mut self.extra_nodes);
        written
    }

    /// Keeps the attributes of an element whose value, a scalar or an array, has no place for them.
    #[inline]
    pub(super) fn keep_attributes(&mut self, tag: Tag, marks: &Marks) -> Result<()> {
        if marks.has_data {
            self.note(Kind::UnknownElement, At::Open);
            let head = self.head(tag, true)?;
            self.extra_nodes.extend(head);
            write::close(&mut self.extra_nodes, b'}');
            self.extra_nodes.push(b',');
        }
        Ok(())
    }

    /// Reads an element that is a plain array. Its attributes and unexpected children go to the
    /// nearest object, in a node of the element's name.
    pub(super) fn wrapped(
        &mut self,
        tag: Tag<'a>,
        marks: &Marks,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (start, head) = (
            self.extra_nodes.len(),
            marks.has_data.then(|| self.head(tag, true)).transpose()?,
        );
        read(self)?;
        if head.is_some() || self.extra_nodes.len() > start {
            let mut node = head.map_or_else(|| self.head(tag, false), Ok)?;
            if self.extra_nodes.len() > start {
                node.extend_from_slice(br#""children":["#);
                node.extend(self.extra_nodes.drain(start..));
                write::close(&mut node, b']');
            }
            write::close(&mut node, b'}');
            self.extra_nodes.extend(node.into_iter().chain([b',']));
        }
        Ok(())
    }

    /// The start of the node for an element that has been given a type.
    fn head(&self, tag: Tag, with_attributes: bool) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        write_name(
            &mut head,
            tag.local,
            self.spelled_out(self.reader.namespace(tag))?,
        );
        if with_attributes {
            write_attributes(&mut head, "attributes", self.node_attributes(false)?);
        }
        Ok(head)
    }

    /// Writes the open element as a node, and a comma.
    pub fn node(&mut self, tag: Tag<'a>) -> Result<()> {
        if self.is_include(tag) {
            // It stands for base64 text.
            self.out.extend_from_slice(br#"{"value":"#);
            self.include()?;
        } else {
            self.grow(self.reader.namespace(tag).len())?;
            write_name(&mut self.out, tag.local, self.reader.namespace(tag));
            self.node_body()?;
        }
        write::close(&mut self.out, b'}');
        self.out.push(b',');
        self.check_output_size()
    }

    fn node_body(&mut self) -> Result<()> {
        if let Some(reference) = self.reference() {
            return self.follow(&reference, |decoder, _| decoder.node_body());
        }
        let (nil, mut attributes) = (self.marks().nil, self.node_attributes(true)?);
        let (text, child) = self.reader.text()?;
        if child.is_none() {
            attributes.extend(
                self.declaration_for(&text, |prefix| self.reader.resolve_in_closed(prefix))?,
            );
        }
        write_attributes(&mut self.out, "attributes", attributes);
        match child {
            None if nil && trim(&text).is_empty() => self.out.extend_from_slice(br#""value":null"#),
            None => write::member(&mut self.out, "value", &text),
            Some(child) if self.is_include(child) => {
                write::key(&mut self.out, "value");
                self.sole_include(&text)?;
            }
            Some(child) => {
                self.out.extend_from_slice(br#""children":["#);
                self.child_nodes(text, child)?;
                write::close(&mut self.out, b']');
            }
        }
        Ok(())
    }

    /// Writes an element's children as nodes. White space between them is dropped, unless there turns out to be
    /// other text among them.
    fn child_nodes(&mut self, mut text: Cow<'a, str>, first: Tag<'a>) -> Result<()> {
        let (mut child, mut spaces, mut has_text) = (Some(first), Vec::new(), false);
        loop {
            has_text |= !trim(&text).is_empty();
            if has_text && !text.is_empty() {
                write_text_node(&mut self.out, &text);
            } else if !text.is_empty() {
                spaces.push((self.out.len(), text));
            }
            let Some(tag) = child else { break };
            self.node(tag)?;
            (text, child) = self.reader.text()?;
        }
        if has_text {
            let as_node = |(position, text): (usize, Cow<str>)| {
                let mut node = Vec::new();
                write_text_node(&mut node, &text);
                (position, node)
            };
            self.insert(spaces.into_iter().map(as_node).collect());
        }
        Ok(())
    }

    fn node_attributes(&self, is_whole: bool) -> Result<Attributes<'a>> {
        let mut attributes = Vec::new();
        for attribute in self.reader.attributes() {
            let (namespace, local) = (self.reader.namespace(attribute.name), attribute.name.local);
            // A node keeps what links need, since only references are replaced by their values.
            let is_for_a_link = namespace.is_empty()
                && (local == "href"
                    || (local == "id" && !self.encoded && !is_php_id(&attribute.value)));
            if self.is_data(attribute)
                || (is_whole && (is_for_a_link || (local == "type" && ns::is_xsi(namespace))))
            {
                attributes.push((
                    expanded(self.spelled_out(namespace)?, local),
                    attribute.value.clone(),
                ));
                attributes.extend(
                    self.declaration_for(&attribute.value, |prefix| self.reader.resolve(prefix))?,
                );
            }
        }
        Ok(attributes)
    }

    /// The namespace declaration that a value needs. One such as `xs:int` means nothing without its prefix, so the
    /// node keeps it.
    fn declaration_for<'r>(
        &self,
        value: &str,
        resolve: impl FnOnce(&str) -> Option<&'r str>,
    ) -> Result<Option<(String, Cow<'a, str>)>> {
        let prefix =
            Some(split_prefix(trim(value)).0).filter(|prefix| !matches!(*prefix, "" | "xml"));
        let Some((prefix, namespace)) = prefix.zip(prefix.and_then(resolve)) else {
            return Ok(None);
        };
        Ok(Some((
            format!("xmlns:{prefix}"),
            self.spelled_out(namespace)?.to_owned().into(),
        )))
    }
}

fn write_name(out: &mut Vec<u8>, local: &str, namespace: &str) {
    out.extend_from_slice(br#"{"name":"#);
    write::string(out, local);
    if !namespace.is_empty() {
        out.extend_from_slice(br#","namespace":"#);
        write::string(out, namespace);
    }
    out.push(b',');
}

pub(super) fn write_text_node(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(br#"{"value":"#);
    write::string(out, text);
    out.extend_from_slice(b"},");
}

/// Writes `"key":{…},` unless there are no attributes.
pub(super) fn write_attributes(out: &mut Vec<u8>, key: &str, attributes: Attributes) {
    if attributes.is_empty() {
        return;
    }
    write::key(out, key);
    out.push(b'{');
    let mut seen = HashSet::new();
    attributes
        .iter()
        .filter(|(name, _)| attributes.len() == 1 || seen.insert(name))
        .for_each(|(name, value)| write::member(out, name, value));
    write::close(out, b'}');
    out.push(b',');
}
