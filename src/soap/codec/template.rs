//! Literal XML with typed holes, such as `<id>{id:int}</id>`.

use quick_xml::events::{BytesStart, Event};

use super::Prefixes;
use crate::formats::xml::{Node, QName, is_ncname, ns, split_prefix, write};

/// The template of one element. A hole is only in text or in an attribute's value, so no value can become markup.
pub struct Template {
    pub root: QName,
    pub holes: Vec<Hole>,
    /// The markup after the last hole.
    pub(super) end: String,
}

/// A placeholder in a template, such as `{id:int}`.
pub struct Hole {
    pub name: String,
    pub type_name: String,
    /// The markup since the previous hole.
    pub(super) before: String,
    pub(super) is_in_attribute: bool,
}

impl Template {
    /// Parses a template. It may use the prefixes that every envelope declares.
    pub fn parse(xml: &str, prefixes: &Prefixes) -> Result<Self, String> {
        let mut template = Self {
            root: root_name(xml, prefixes)?,
            holes: Vec::new(),
            end: String::new(),
        };
        let xml = xml.trim_ascii();
        let mut reader = quick_xml::Reader::from_str(xml);
        let mut depth = 0;
        loop {
            let start = reader.buffer_position() as usize;
            let event = reader.read_event().map_err(|error| error.to_string())?;
            let raw = &xml[start..reader.buffer_position() as usize];
            match event {
                Event::Eof => return Ok(template),
                Event::Comment(_) => {}
                Event::Start(tag) => {
                    template.start_tag(&tag, ">")?;
                    depth += 1;
                }
                Event::Empty(tag) => template.start_tag(&tag, "/>")?,
                Event::End(_) => {
                    template.end += raw;
                    depth -= 1;
                }
                Event::Text(_) if raw.trim_ascii().is_empty() => template.end += raw,
                _ if depth == 0 => return Err("expected one element, and nothing around it".into()),
                // A value that ends in `]]` must not be followed by `>`.
                Event::Text(_) => template.text(&raw.replace('>', "&gt;"), false)?,
                Event::GeneralRef(_) => template.end += raw,
                Event::CData(_) if !raw.contains('{') => template.end += raw,
                Event::CData(_) => return Err("a hole cannot stand in a CDATA section".into()),
                _ => return Err("SOAP allows no processing instruction or DOCTYPE".into()),
            }
        }
    }

    fn start_tag(&mut self, tag: &BytesStart<'_>, end: &str) -> Result<(), String> {
        self.end.extend(["<", checked_name(tag.name().0)?]);
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|error| error.to_string())?;
            let name = checked_name(attribute.key.0)?;
            if attribute.key.as_namespace_binding().is_some() && attribute.value.contains('{') {
                return Err("a hole cannot stand in a namespace".into());
            }
            self.end.extend([" ", name, "=\""]);
            self.text(&attribute.value.replace('"', "&quot;"), true)?;
            self.end.push('"');
        }
        self.end += end;
        Ok(())
    }

    /// Adds text that is escaped already, and its holes.
    fn text(&mut self, mut text: &str, is_in_attribute: bool) -> Result<(), String> {
        while let Some((before, rest)) = text.split_once('{') {
            let hole = rest.split_once('}').map(|(hole, after)| {
                let (name, type_name) = hole.split_once(':').unwrap_or((hole, "string"));
                (name.trim(), type_name.trim(), after)
            });
            let Some((name, type_name, after)) = hole.filter(|(name, ..)| is_ncname(name)) else {
                return Err("expected a hole, `{name}` or `{name:type}`; the character `{` is written `&#123;`".into());
            };
            if self.holes.iter().any(|hole| hole.name == name) {
                return Err(format!("two holes are named `{name}`"));
            }
            self.holes.push(Hole {
                name: name.to_owned(),
                type_name: type_name.to_owned(),
                before: std::mem::take(&mut self.end) + before,
                is_in_attribute,
            });
            text = after;
        }
        self.end += text;
        Ok(())
    }
}

/// The name of the root element. Also checks that the XML is well-formed, and that its prefixes are declared.
fn root_name(xml: &str, prefixes: &Prefixes) -> Result<QName, String> {
    if let Some(c) = write::forbidden_char(xml) {
        return Err(format!("XML cannot carry U+{:04X}", c as u32));
    }
    let mut document = "<Header".to_owned();
    let chosen = prefixes.0.iter().map(|(prefix, own)| (&**prefix, &**own));
    let envelope = Some((prefixes.envelope(), ns::SOAP11)).filter(|(own, _)| !prefixes.has(own));
    for (prefix, namespace) in chosen.chain(envelope) {
        write::attribute(&mut document, &format!("xmlns:{prefix}"), namespace);
    }
    document.extend([">", xml, "</Header>"]);
    let header = Node::parse(document.as_bytes())
        .map_err(|error| format!("{}, in line {} of the XML", error.cause, error.line))?;
    match &header.children[..] {
        [root] => Ok(root.name.clone()),
        all => Err(format!("expected one element, found {}", all.len())),
    }
}

fn checked_name(name: &str) -> Result<&str, String> {
    match is_ncname(split_prefix(name).1) {
        true => Ok(name),
        false => Err(format!(
            "`{name}` is not an XML name; a hole can stand only in text or in an attribute's value"
        )),
    }
}
