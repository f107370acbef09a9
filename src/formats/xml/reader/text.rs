//! Character data: resolves references and normalises line ends.

use std::borrow::Cow;

use quick_xml::escape::{resolve_xml_entity, unescape};

use super::{Event, Reader, Result, Shortcuts, Tag};
use crate::formats::json::scan::plain_length;

pub(super) const BAD_REFERENCE: &str =
    "holds `&` that starts no known entity; by itself it is written `&amp;`";

impl<'a> Reader<'a> {
    /// The text up to the element's end, or up to a child, which is then returned open.
    #[inline]
    pub fn text(&mut self) -> Result<(Cow<'a, str>, Option<Tag<'a>>)> {
        let mut text = Cow::Borrowed("");
        loop {
            match self.event()? {
                Event::Text(piece) if text.is_empty() => text = piece,
                Event::Text(piece) => text.to_mut().push_str(&piece),
                Event::Open(tag) => return Ok((text, Some(tag))),
                Event::Close => return Ok((text, None)),
            }
        }
    }

    /// Reads as [`text`](Self::text) does, but in pieces, so that no copy is held.
    pub fn text_in_pieces(&mut self, mut take: impl FnMut(&str)) -> Result<Option<Tag<'a>>> {
        while !self.closes_itself {
            match &self.text.as_bytes()[self.position..] {
                [b'<', b'!' | b'?', ..] => lines(self.special()?.unwrap_or_default(), &mut take),
                [b'<', ..] | [] => break,
                _ => self.unescaped(&mut take)?,
            }
        }
        self.child()
    }

    /// Reads the rest of an element that is only text, with no attribute, reference or line end to
    /// deal with. Of any other, it reads nothing.
    #[inline(always)]
    pub fn plain_text(&mut self) -> Option<&'a str> {
        if self.closes_itself || !self.attributes.is_empty() || self.shortcuts == Shortcuts::Never {
            return None;
        }
        let rest = &self.text[self.position..];
        let (text, after) = rest.split_at(plain_length(rest.as_bytes(), *b"<&"));
        self.close_by(after.as_bytes().strip_prefix(b"</")?)
            .then_some(text)
    }

    pub(super) fn characters(&mut self) -> Result<Cow<'a, str>> {
        let rest = &self.text[self.position..];
        let plain = verbatim_length(rest.as_bytes());
        if rest.as_bytes().get(plain) == Some(&b'<') {
            self.position += plain;
            return Ok(Cow::Borrowed(&rest[..plain]));
        }
        let length = memchr::memchr(b'<', rest.as_bytes()).unwrap_or(rest.len());
        let mut text = String::with_capacity(length);
        self.unescaped(|piece| text.push_str(piece))?;
        Ok(Cow::Owned(text))
    }

    /// Reads up to the next `<`.
    pub(super) fn unescaped(&mut self, mut take: impl FnMut(&str)) -> Result<()> {
        loop {
            let rest = &self.text[self.position..];
            let (verbatim, rest) = rest.split_at(verbatim_length(rest.as_bytes()));
            take(verbatim);
            self.position += verbatim.len();
            self.position += match rest.as_bytes() {
                [b'\r', b'\n', ..] => 1,
                [b'\r', ..] => {
                    take("\n");
                    1
                }
                [b'&', ..] => {
                    let (text, length) = reference(rest, self.tolerant)
                        .ok_or_else(|| self.error(format!("the text {BAD_REFERENCE}")))?;
                    take(&text);
                    length
                }
                _ => return Ok(()),
            };
        }
    }

    /// Reads a CDATA section as it is written, or passes over a comment or processing instruction.
    pub(super) fn special(&mut self) -> Result<Option<&'a str>> {
        let rest = &self.text[self.position..];
        let delimiters = [("<![CDATA[", "]]>"), ("<!--", "-->"), ("<?", "?>")];
        let Some((open, close)) = delimiters
            .into_iter()
            .find(|(open, _)| rest.starts_with(open))
        else {
            return Err(self.error("a DOCTYPE or other declaration is not allowed here"));
        };
        let inside = &rest[open.len()..];
        let content = memchr::memchr_iter(b'>', inside.as_bytes())
            .find_map(|end| inside[..=end].strip_suffix(close))
            .ok_or_else(|| self.error(format!("`{open}` has no `{close}`")))?;
        self.position += open.len() + content.len() + close.len();
        Ok((close == "]]>").then_some(content))
    }
}

/// How many bytes at the start need no unescaping.
#[inline]
fn verbatim_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    loop {
        length += plain_length(&bytes[length..], *b"<&");
        match bytes.get(length) {
            Some(b'<' | b'&' | b'\r') | None => return length,
            Some(_) => length += 1,
        }
    }
}

/// What the reference at the start of the text stands for, and its length.
fn reference(text: &str, tolerant: bool) -> Option<(Cow<'_, str>, usize)> {
    let end = text.bytes().position(|byte| matches!(byte, b';' | b'<'))?;
    let written = &text[..=end];
    let meaning = match resolve_xml_entity(written[1..].strip_suffix(';')?) {
        Some(predefined) => predefined.into(),
        None => match unescape(written) {
            Ok(meaning) => meaning,
            Err(_) => return forbidden_reference(text).filter(|_| tolerant),
        },
    };
    Some((meaning, written.len()))
}

/// Resolves a reference that XML forbids. Old serializers write NUL and U+FFFF as references, and a character
/// beyond U+FFFF as two UTF-16 units.
fn forbidden_reference(text: &str) -> Option<(Cow<'_, str>, usize)> {
    fn unit(text: &str) -> Option<(u16, &str)> {
        let (digits, rest) = text.strip_prefix("&#")?.split_once(';')?;
        let (digits, radix) = digits
            .strip_prefix('x')
            .map_or((digits, 10), |hex| (hex, 16));
        let unit = u16::from_str_radix(digits, radix).ok();
        unit.filter(|_| !digits.starts_with('+')).zip(Some(rest))
    }
    let (character, rest) = match unit(text)? {
        (single, rest) if let Some(character) = char::from_u32(single.into()) => (character, rest),
        (high, rest) => {
            let (low, rest) = unit(rest)?;
            let character = char::decode_utf16([high, low]).next()?.ok();
            (character.filter(|it| it.len_utf16() == 2)?, rest)
        }
    };
    Some((character.to_string().into(), text.len() - rest.len()))
}

/// Normalises an attribute value that has forbidden references in it (XML 1.0, section 3.3.3).
pub(super) fn tolerant_value(written: &str) -> Option<String> {
    let spaced = with_line_feeds(written).replace(['\n', '\t'], " ");
    let (mut value, mut rest) = (String::new(), spaced.as_str());
    while let Some(start) = rest.find('&') {
        let (meaning, length) = reference(&rest[start..], true)?;
        value.extend([&rest[..start], &meaning]);
        rest = &rest[start + length..];
    }
    Some(value + rest)
}

/// Normalises line ends (XML 1.0, section 2.11).
fn lines(mut text: &str, mut take: impl FnMut(&str)) {
    while let Some((line, rest)) = text.split_once('\r') {
        take(line);
        if !rest.starts_with('\n') {
            take("\n");
        }
        text = rest;
    }
    take(text);
}

pub(super) fn with_line_feeds(text: &str) -> Cow<'_, str> {
    if !text.contains('\r') {
        return Cow::Borrowed(text);
    }
    let mut normal = String::with_capacity(text.len());
    lines(text, |piece| normal.push_str(piece));
    Cow::Owned(normal)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn text_is_what_another_parser_unescapes(
            raw in "(x|é| |\r|\n|\t|;|&lt;|&amp;|&#13;|&#xe9;|&#0;|&no;|&){0,12}"
        ) {
            let document = format!("<a>{raw}</a>");
            let mut reader = Reader::new(&document);
            reader.root().unwrap();
            let normal = raw.replace("\r\n", "\n").replace('\r', "\n");
            prop_assert_eq!(reader.text().ok().map(|(text, _)| text), unescape(&normal).ok());
        }
    }
}
