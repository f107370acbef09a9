//! What must hold of the gateway's output, judged by parsers that are not its own.

use std::collections::HashSet;

use quick_xml::NsReader;
use quick_xml::events::Event;
use quick_xml::name::ResolveResult;
use serde::de::IgnoredAny;

use crate::soap::{Outgoing, Received};

/// How large a reply may grow with its references expanded.
pub const LIMIT: usize = 256 * 1024;

/// Panics unless a translated reply or fault is valid JSON.
pub fn valid_json(received: &Received) {
    let bytes = match received {
        Received::Json { bytes, .. } => bytes.clone(),
        Received::Fault(fault) => fault.to_json("backend.invalid"),
        Received::Nothing => return,
    };
    let text = str::from_utf8(&bytes).expect("JSON is UTF-8");
    if let Err(error) = serde_json::from_str::<IgnoredAny>(text) {
        panic!("{error} in {text}");
    }
    // serde_json lets a repeated key pass, which would hide a value.
    if let Err(error) = crate::formats::json::parse_translated(&bytes) {
        assert!(!error.to_string().contains("twice"), "{error} in {text}");
    }
}

/// Panics unless a written envelope is well-formed XML.
pub fn well_formed(outgoing: &Outgoing) {
    let body = &outgoing.body;
    let find = |mark: &str| memchr::memmem::find(body, mark.as_bytes()).expect("an envelope");
    let end = match outgoing.content_type.starts_with("multipart/") {
        true => find("</soap:Envelope>\r\n--") + "</soap:Envelope>".len(),
        false => body.len(),
    };
    let text = str::from_utf8(&body[find("<?xml")..end]).expect("an envelope is UTF-8");
    if let Err(error) = read_through(text) {
        panic!("{error} in {text}");
    }
}

fn read_through(text: &str) -> Result<(), Box<dyn std::error::Error>> {
    let is_char = |c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    if !text.chars().all(is_char) {
        return Err("a character that XML forbids".into());
    }
    let bound = |result: ResolveResult| match result {
        ResolveResult::Unknown(prefix) => Err(format!("the undeclared prefix {prefix:?}")),
        other => Ok(format!("{other:?}")),
    };
    let (mut reader, mut depth) = (NsReader::from_str(text), 0);
    loop {
        let event = reader.read_event()?;
        if let Event::Start(tag) | Event::Empty(tag) = &event {
            bound(reader.resolver().resolve_element(tag.name()).0)?;
            let mut names = HashSet::new();
            for attribute in tag.attributes() {
                let (namespace, local) = reader.resolver().resolve_attribute(attribute?.key);
                if !names.insert((bound(namespace)?, format!("{local:?}"))) {
                    return Err("a repeated attribute".into());
                }
            }
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            Event::Eof if depth == 0 => return Ok(()),
            Event::Empty(_) | Event::Text(_) | Event::GeneralRef(_) | Event::Decl(_) => {}
            other => return Err(format!("an unexpected {other:?}").into()),
        }
    }
}
