//! SOAP 1.1 and 1.2 faults, with the detail typed where the WSDL declares it.

use super::{DeclaredFault, Operation, scrub};
use crate::codec::{Decoder, Unreadable, key};
use crate::json::{self, Value, write};
use crate::meter;
use crate::xml::{Reader, Tag, split_prefix, trim};

type Result<T> = std::result::Result<T, Box<Unreadable>>;

#[derive(Debug, Default, PartialEq)]
pub struct Fault {
    /// Without its prefix, which is the backend's own choice: `Client`, `Sender`, `Server.Database`.
    pub code: String,
    /// SOAP 1.2's subcodes, outermost first.
    pub subcodes: Vec<String>,
    pub message: String,
    /// The WSDL's name for the fault, if it declares it.
    pub name: Option<String>,
    /// JSON for the declared detail.
    detail: Option<Vec<u8>>,
    /// JSON nodes, each with its comma, for the rest of the detail.
    nodes: Vec<u8>,
}

impl Fault {
    /// Whether the backend blames the request.
    pub fn blames_sender(&self) -> bool {
        matches!(self.code.split('.').next(), Some("Client" | "Sender"))
    }

    /// The words that a policy can know it by, most specific first.
    pub fn identifiers(&self) -> impl Iterator<Item = &str> {
        let broader_codes = self
            .code
            .rmatch_indices('.')
            .map(|(end, _)| &self.code[..end]);
        self.name
            .iter()
            .chain(self.subcodes.iter().rev())
            .chain([&self.code])
            .map(String::as_str)
            .chain(broader_codes)
    }

    /// The message as a caller may see it: without stack traces, and without `host`, the backend's.
    pub fn public_message(&self, host: &str) -> String {
        scrub::text(&self.message, host)
    }

    /// `{code, message, name, detail}`, cleaned in the same way.
    pub fn to_json(&self, host: &str) -> Vec<u8> {
        let mut nodes = [b"[", &self.nodes[..]].concat();
        write::close(&mut nodes, b']');
        let text = |text: &'_ String| Value::String(text.clone().into());
        let mut members = vec![("code", text(&self.code))];
        members.extend((!self.subcodes.is_empty()).then(|| {
            (
                "subcodes",
                Value::Array(self.subcodes.iter().map(text).collect()),
            )
        }));
        members.push(("message", text(&self.message)));
        members.extend(self.name.as_ref().map(|name| ("name", text(name))));
        members.extend(
            self.detail
                .as_deref()
                .and_then(|detail| json::parse_translated(detail).ok())
                .map(|detail| ("detail", detail)),
        );
        if let Ok(nodes) = json::parse_translated(&nodes) {
            match nodes {
                Value::Array(nodes) if nodes.is_empty() => {}
                nodes if self.name.is_some() => members.push((key::ANY, nodes)),
                nodes => members.push(("detail", Value::Object(vec![(key::ANY.into(), nodes)]))),
            }
        }
        let mut fault = Value::Object(
            members
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
        );
        scrub::value(&mut fault, host);
        fault.to_vec()
    }
}

/// A child of a fault.
#[derive(Clone, Copy)]
pub(super) enum Part {
    FaultCode,
    FaultString,
    Code,
    Reason,
    Detail,
    /// The actor, node or role, which is the backend's address.
    Origin,
}

impl Part {
    /// Goes by the local name in any case, with or without `_` and `-`, since backends mix the two
    /// versions, their namespaces and their spellings.
    pub(super) fn named(name: &str) -> Option<Self> {
        const NAMES: [(&str, Part); 16] = [
            ("faultcode", Part::FaultCode),
            ("faultstring", Part::FaultString),
            ("faultmessage", Part::FaultString),
            ("faultreason", Part::FaultString),
            ("code", Part::Code),
            ("errorcode", Part::Code),
            ("reason", Part::Reason),
            ("message", Part::Reason),
            ("errormessage", Part::Reason),
            ("detail", Part::Detail),
            ("details", Part::Detail),
            ("faultdetail", Part::Detail),
            ("faultactor", Part::Origin),
            ("actor", Part::Origin),
            ("node", Part::Origin),
            ("role", Part::Origin),
        ];
        let letters = name.bytes().filter(|byte| !matches!(byte, b'_' | b'-'));
        let letters = letters.map(|byte| byte.to_ascii_lowercase());
        let mut names = NAMES.iter();
        names.find_map(|(known, part)| letters.clone().eq(known.bytes()).then_some(*part))
    }
}

impl Operation {
    /// Reads the open fault. With `keeps_others`, children that SOAP does not define join the detail.
    pub(super) fn read_fault(&self, decoder: &mut Decoder, keeps_others: bool) -> Result<Fault> {
        let mut fault = Fault::default();
        for attribute in decoder.reader.attributes() {
            match Part::named(attribute.name.local) {
                Some(Part::FaultCode | Part::Code) => {
                    fault.code = code_without_prefix(&attribute.value)
                }
                Some(Part::FaultString | Part::Reason) => {
                    fault.message = attribute.value.to_string()
                }
                _ => {}
            }
        }
        loop {
            meter::check();
            let (text, child) = decoder.reader.text()?;
            let Some(tag) = child else {
                if fault.message.is_empty() {
                    trim(&text).clone_into(&mut fault.message);
                }
                return Ok(fault);
            };
            match Part::named(tag.local) {
                Some(Part::FaultCode) => read_codes(&mut decoder.reader, &mut fault)?,
                Some(Part::Code) if fault.code.is_empty() => {
                    read_codes(&mut decoder.reader, &mut fault)?
                }
                Some(Part::FaultString)
                    if fault.message.is_empty() || tag.local == "faultstring" =>
                {
                    fault.message = text_of(&mut decoder.reader)?
                }
                Some(Part::Reason) if fault.message.is_empty() => {
                    fault.message = reason(&mut decoder.reader)?
                }
                Some(Part::Detail) => self.read_detail(decoder, &mut fault)?,
                Some(Part::Origin) => decoder.reader.skip()?,
                _ if keeps_others => self.read_entry(decoder, tag.local, tag, &mut fault)?,
                _ => decoder.reader.skip()?,
            }
        }
    }

    /// The same for an element that may be a declared fault's detail, with no fault around it.
    pub(super) fn read_stray_fault<'a>(
        &self,
        decoder: &mut Decoder<'_, 'a>,
        tag: Tag<'a>,
        keeps_others: bool,
    ) -> Result<Fault> {
        let is_detail = keeps_others && self.declared_fault(decoder, tag.local, tag).is_some();
        let depth = decoder.reader.depth();
        let start = decoder.reader.element_start(depth);
        let mut fault = self.read_fault(decoder, keeps_others && !is_detail)?;
        if is_detail && fault.name.is_none() {
            fault.nodes.clear();
            let tag = decoder.reader.reopen(start, depth)?;
            self.read_entry(decoder, tag.local, tag, &mut fault)?;
        }
        Ok(fault)
    }

    fn read_detail(&self, decoder: &mut Decoder, fault: &mut Fault) -> Result<()> {
        loop {
            let (text, entry) = decoder.reader.text()?;
            if !trim(&text).is_empty() {
                fault.nodes.extend(
                    Value::Object(vec![(key::VALUE.into(), Value::String(text))])
                        .to_vec()
                        .into_iter()
                        .chain([b',']),
                );
            }
            let Some(tag) = entry else { return Ok(()) };
            match decoder.reference() {
                Some(id) => decoder.follow(&id, |decoder, target| {
                    self.read_entry(decoder, tag.local, target, fault)
                })?,
                None => self.read_entry(decoder, tag.local, tag, fault)?,
            }
        }
    }

    fn read_entry<'a>(
        &self,
        decoder: &mut Decoder<'_, 'a>,
        name: &str,
        mut tag: Tag<'a>,
        fault: &mut Fault,
    ) -> Result<()> {
        if let Some(declared) = self
            .declared_fault(decoder, name, tag)
            .filter(|_| fault.name.is_none())
        {
            fault.name = Some(declared.name.clone());
            // A detail that breaks its type must not hide the fault, so it is kept as a node.
            match decoder.attempt(|decoder| decoder.element(&declared.detail, tag))? {
                Ok(has_value) => {
                    fault.detail = has_value.then(|| std::mem::take(&mut decoder.out));
                    fault.nodes.extend(decoder.take_strays());
                    return Ok(());
                }
                Err(reopened) => tag = reopened,
            }
        }
        decoder.node(tag)?;
        fault.nodes.append(&mut decoder.out);
        Ok(())
    }

    fn declared_fault(&self, decoder: &Decoder, name: &str, tag: Tag) -> Option<&DeclaredFault> {
        let (named_type, namespace) = (decoder.named_type(), decoder.reader.namespace(tag));
        let by_type = || self.faults.iter().filter(|fault| !fault.has_element);
        let by_name = || {
            self.faults
                .iter()
                .filter(|fault| &*fault.detail.name.xml.local == name)
        };
        let exact = by_name()
            .find(|fault| fault.has_element && &*fault.detail.name.xml.namespace == namespace);
        exact
            .or_else(|| by_type().find(|fault| Some(fault.detail.type_id) == named_type))
            .or_else(|| {
                by_type().find(|fault| {
                    named_type
                        .is_some_and(|id| self.plans[fault.detail.type_id].variants.contains(&id))
                })
            })
            .or_else(|| {
                by_name().find(|fault| {
                    (!fault.has_element || namespace.is_empty()) && by_name().count() == 1
                })
            })
    }
}

/// A code that is a URI is kept whole.
pub fn code_without_prefix(name: &str) -> String {
    if name.contains('/') {
        name
    } else {
        split_prefix(name).1
    }
    .to_owned()
}

/// All the text in the open element.
fn text_of(reader: &mut Reader) -> Result<String> {
    let (depth, mut text) = (reader.depth(), String::new());
    while reader.depth() >= depth {
        text.push_str(&reader.text()?.0);
    }
    Ok(trim(&text).to_owned())
}

/// Each text in the open element is a code: its own in SOAP 1.1, and those of its `Value`s in 1.2.
fn read_codes(reader: &mut Reader, fault: &mut Fault) -> Result<()> {
    let (depth, mut codes) = (reader.depth(), Vec::new());
    while reader.depth() >= depth {
        meter::check();
        let (text, _) = reader.text()?;
        codes.extend(Some(code_without_prefix(trim(&text))).filter(|code| !code.is_empty()));
    }
    let mut codes = codes.into_iter();
    (fault.code, fault.subcodes) = (codes.next().unwrap_or_default(), codes.collect());
    Ok(())
}

/// The English text if there is one, or else the first.
fn reason(reader: &mut Reader) -> Result<String> {
    let mut texts = Vec::new();
    loop {
        match reader.text()? {
            (_, Some(_)) => {
                let is_english = reader
                    .attribute(|_| true, "lang")
                    .is_some_and(|language| language.starts_with("en"));
                texts.push((!is_english, text_of(reader)?));
            }
            (bare, None) => {
                return Ok(texts
                    .into_iter()
                    .min_by_key(|(rank, _)| *rank)
                    .map_or_else(|| trim(&bare).to_owned(), |(_, text)| text));
            }
        }
    }
}
