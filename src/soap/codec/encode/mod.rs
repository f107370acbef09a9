//! JSON to XML. Nothing that breaks the schema gets through, and every violation gets a JSON pointer.

mod array;
mod content;
mod document;
mod nodes;
mod object;
mod record;
mod scalar;
mod streamed;
mod template;

use std::sync::Arc;

use super::{Attachment, Element, Keys, Name, Plans, Scalar, Shape, key};
use crate::formats::json::{Value, pointer_segment};
use crate::formats::meter;
use crate::formats::xml::{ns, write};
use crate::soap::xsd::TypeId;

// Indexes into `FIXED_PREFIXES`.
const XML: usize = 1;
const XSI: usize = 2;
const XSD: usize = 3;

/// Limits on an envelope, which may reach this size, or this many times that of its JSON. XML spells out exponents
/// and repeats names, so a small request could otherwise ask for a vast one.
const MIN_SIZE_LIMIT: usize = 2 << 20;
const MAX_GROWTH: usize = 32;

/// One way in which a request breaks its schema.
#[derive(Debug, Clone, PartialEq)]
pub struct Violation {
    /// An RFC 6901 pointer into the request's JSON.
    pub pointer: String,
    pub detail: String,
}

impl Violation {
    pub const MOST_REPORTED: usize = 20;
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:.200}: {}",
            if self.pointer.is_empty() {
                "the input"
            } else {
                &self.pointer
            },
            self.detail
        )
    }
}

/// The rules of `use="encoded"`, which differ by SOAP version.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encoding {
    Soap11,
    Soap12,
}

/// The XML that an [`Encoder`] has written.
pub struct Encoded {
    pub xml: String,
    /// The `xmlns` attributes that an element around `xml` must have.
    pub declarations: String,
    pub attachments: Vec<Attachment<'static>>,
}

/// Translates one JSON message to XML, and collects its violations.
pub struct Encoder<'p> {
    plans: &'p Plans,
    pub out: String,
    /// The most bytes that `out` may reach.
    size_limit: usize,
    pub encoding: Option<Encoding>,
    /// Binary values leave as XOP attachments.
    pub mtom: bool,
    /// Whether it writes a reply that was read from XML. What departs from the schema is then written as it came.
    pub tolerant: bool,
    /// Set inside a part that the binding sends as MIME attachments.
    attached_as: Option<Arc<str>>,
    used_namespaces: Vec<usize>,
    /// How many prefixes have been declared inline.
    local_prefixes: usize,
    attachments: Vec<Attachment<'static>>,
    violations: Vec<Violation>,
    /// Whether a long array may be [streamed](Self::stream_items).
    may_stream: bool,
}

impl<'p> Encoder<'p> {
    /// An encoder for a message whose JSON has this size.
    pub fn new(plans: &'p Plans, size: usize, encoding: Option<Encoding>) -> Self {
        // XML is up to twice as long as its JSON, and longer where each element has an `xsi:type`.
        let capacity = 512 + size * if encoding.is_some() { 3 } else { 2 };
        meter::reserve(capacity);
        Self {
            plans,
            out: String::with_capacity(capacity),
            size_limit: MIN_SIZE_LIMIT.max(size.saturating_mul(MAX_GROWTH)),
            encoding,
            mtom: false,
            tolerant: false,
            attached_as: None,
            used_namespaces: Vec::new(),
            local_prefixes: 0,
            attachments: Vec::new(),
            violations: Vec::new(),
            may_stream: true,
        }
    }

    pub fn keys(&self) -> &'static Keys {
        self.plans.keys
    }

    pub fn finish(self) -> Result<Encoded, Vec<Violation>> {
        if self.out.len() > self.size_limit {
            return Err(vec![Violation {
                pointer: String::new(),
                detail: self.too_large(),
            }]);
        }
        if !self.violations.is_empty() {
            return Err(self.violations);
        }
        let mut declarations = String::new();
        let prefixes = &self.plans.prefixes;
        let used = self.used_namespaces.iter().map(|index| {
            let (prefix, namespace) = &self.plans.namespaces[*index];
            (prefix, &**namespace)
        });
        // A chosen prefix is declared whether or not this message uses it.
        let chosen = prefixes.0.iter().map(|(prefix, own)| (prefix, &**own));
        for (prefix, namespace) in chosen
            .filter(|(_, namespace)| !ns::is_envelope(namespace))
            .chain(used.filter(|(prefix, _)| !prefixes.has(prefix)))
        {
            write::attribute(&mut declarations, &["xmlns:", prefix].concat(), namespace);
        }
        Ok(Encoded {
            xml: self.out,
            declarations,
            attachments: self.attachments,
        })
    }

    /// Writes the element that a whole message is. Unlike a nested one, it is never a plain array.
    pub fn root(&mut self, element: &Element, value: &Value) {
        self.open(&element.name);
        self.typed_object(element.type_id, value, Some(element));
        self.close(&element.name.prefixed);
    }

    /// Begins a start tag, and leaves it open for attributes.
    #[inline]
    pub fn open(&mut self, name: &Name) {
        self.uses(name.namespace);
        self.out.push('<');
        self.out.push_str(&name.prefixed);
    }

    #[inline]
    pub fn close(&mut self, name: &str) {
        self.out.push_str("</");
        self.out.push_str(name);
        self.out.push('>');
    }

    pub fn refuse(&mut self, detail: impl Into<String>) {
        if !self.has_given_up() {
            self.violations.push(Violation {
                pointer: String::new(),
                detail: detail.into(),
            });
        }
    }

    /// Works on the value under a key. Pointers are built only for violations, so valid input pays nothing for
    /// them.
    #[inline(always)]
    pub fn within<T>(&mut self, key: impl ToString, work: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.violations.len();
        let result = work(self);
        if self.violations.len() > known {
            self.blame(known, &key);
        }
        result
    }

    #[cold]
    fn blame(&mut self, known: usize, key: &dyn ToString) {
        let segment = pointer_segment(&key.to_string());
        for violation in &mut self.violations[known..] {
            violation.pointer.insert_str(0, &segment);
        }
    }

    pub fn attach(&mut self, id: String, content_type: &str, bytes: Vec<u8>) {
        self.attachments.push(Attachment {
            id,
            content_type: content_type.to_owned(),
            bytes: bytes.into(),
        });
    }

    fn has_given_up(&self) -> bool {
        meter::check();
        self.violations.len() >= Violation::MOST_REPORTED || self.out.len() > self.size_limit
    }

    fn too_large(&self) -> String {
        format!("as XML it is larger than {} bytes", self.size_limit)
    }

    fn expected(&mut self, what: &str, found: &Value) {
        self.refuse(format!("expected {what}, found {}", found.kind()));
    }

    #[inline(always)]
    fn uses(&mut self, namespace: usize) {
        if namespace > XML && self.used_namespaces.first() != Some(&namespace) {
            self.uses_another(namespace);
        }
    }

    #[inline(never)]
    fn uses_another(&mut self, namespace: usize) {
        if !self.used_namespaces.contains(&namespace) {
            self.used_namespaces.push(namespace);
        }
    }

    pub fn element(&mut self, element: &Element, value: &Value) {
        self.open(&element.name);
        if let Value::Null = value {
            self.check_nil(element);
            return self.nil();
        }
        if let Some(text) =
            Scalar::plain_of(self.plans, element).and_then(|it| it.plain_text(value))
        {
            self.xsi_type_if_encoded(element.type_id);
            self.out.push('>');
            self.out.push_str(text);
            return self.close(&element.name.prefixed);
        }
        let outer = element
            .attached_as
            .clone()
            .map(|content_type| self.attached_as.replace(content_type));
        match &element.embedded {
            Some(embedded) => self.embedded(embedded, value),
            None => self.value(element.type_id, value, Some(element)),
        }
        if let Some(outer) = outer {
            self.attached_as = outer;
        }
        self.close(&element.name.prefixed);
    }

    fn check_nil(&mut self, element: &Element) {
        let type_id = (element.embedded.as_ref()).map_or(element.type_id, |it| it.string_type);
        let attributes = self
            .plans
            .object(type_id)
            .map_or(&[][..], |object| &object.attributes);
        if !element.declared.nillable && !self.tolerant {
            self.refuse("may not be null; if it is optional, leave it out");
        } else if let Some(attribute) = attributes.iter().find(|attribute| attribute.required) {
            self.refuse(format!(
                "needs `{}` even when it is nil; give that beside `\"{}\": true`",
                attribute.key, self.plans.keys.nil
            ));
        } else if self.plans[type_id].is_abstract {
            // A nil element still needs a concrete type, and any will do.
            self.plans[type_id]
                .variants
                .first()
                .into_iter()
                .for_each(|variant| self.xsi_type(*variant));
        }
    }

    fn nil(&mut self) {
        self.xsi_nil();
        self.out.push_str("/>");
    }

    fn xsi_nil(&mut self) {
        self.uses(XSI);
        self.out.extend([" ", &self.plans.xsi_nil, r#"="true""#]);
    }

    /// A name in one of the namespaces that the encoder writes by itself.
    fn standard_name(&mut self, namespace: usize, local: &str) -> String {
        self.uses(namespace);
        [&self.plans.namespaces[namespace].0, ":", local].concat()
    }

    /// Writes the attributes, the end of the start tag, and the content.
    fn value(&mut self, type_id: TypeId, value: &Value, element: Option<&Element>) {
        match &self.plans[type_id].shape {
            _ if self.has_given_up() => {}
            Shape::Scalar(scalar) => {
                self.xsi_type_if_encoded(type_id);
                self.text(scalar, value, element, None);
            }
            Shape::Object(object) => match self.plans.sole_array(type_id) {
                Some(_) => {
                    self.xsi_type_if_encoded(type_id);
                    self.plain_array(object, value);
                }
                None => self.typed_object(type_id, value, element),
            },
            Shape::Array(array) => self.encoded_array(*array, value),
            Shape::Any
                if type_id == TypeId::OPEN
                    && !matches!(value, Value::Object(_) | Value::Array(_)) =>
            {
                self.bare_text(value)
            }
            Shape::Any => self.any(value),
            Shape::Broken => self.refuse("has a type that the contract does not define properly"),
        }
    }

    /// Ends the start tag and writes a JSON scalar as it is, with no type to check it against.
    fn bare_text(&mut self, value: &Value) {
        self.out.push('>');
        match value {
            Value::Bool(flag) => self.out.push_str(if *flag { "true" } else { "false" }),
            Value::Number(text) | Value::String(text) if self.is_writable(text) => {
                write::text(&mut self.out, text)
            }
            _ => {}
        }
    }

    /// Writes an `anyType`: a bare scalar, or an object that names its type, or untyped content.
    fn any(&mut self, value: &Value) {
        let label = match value {
            Value::Object(_) => match value.get(self.plans.keys.xsi_type) {
                Some(label) => return self.labelled_any(label, value),
                None => return self.typed_object(TypeId::UNTYPED, value, None),
            },
            Value::Array(_) if self.encoding.is_some() => "soapenc:Array",
            other => match super::natural_type(other) {
                Some(label) => label,
                None => return self.expected("a string, number, boolean or object", value),
            },
        };
        self.plans
            .labelled(label)
            .into_iter()
            .for_each(|type_id| self.as_type(type_id, value));
    }

    fn labelled_any(&mut self, label: &Value, value: &Value) {
        let is_usable = |id: &TypeId| {
            *id != TypeId::ANY && self.plans[*id].issue.is_none() && !self.plans[*id].is_abstract
        };
        let Some(type_id) = label
            .as_str()
            .and_then(|label| self.plans.labelled(label))
            .filter(is_usable)
        else {
            return self.within(self.plans.keys.xsi_type, |encoder| {
                encoder.refuse(
                    "must name a concrete type of the contract, or one such as `xsd:dateTime`",
                )
            });
        };
        match (self.plans.object(type_id), value, value.get(key::VALUE)) {
            (Some(object), Value::Object(members), _) => {
                self.xsi_type(type_id);
                self.object(object, members, None, true);
            }
            (None, Value::Object(members), Some(inner)) if members.len() == 2 => {
                self.within(key::VALUE, |encoder| encoder.as_type(type_id, inner))
            }
            _ => self.refuse(format!(
                "expected `{}` beside `{}`, and no other key",
                key::VALUE,
                self.plans.keys.xsi_type
            )),
        }
    }

    fn as_type(&mut self, type_id: TypeId, value: &Value) {
        if self.encoding.is_none() {
            self.xsi_type(type_id);
        }
        self.value(type_id, value, None);
    }

    pub fn xsi_type_if_encoded(&mut self, type_id: TypeId) {
        if self.encoding.is_some() {
            self.xsi_type(type_id);
        }
    }

    fn xsi_type(&mut self, type_id: TypeId) {
        if let Some(name) = &self.plans[type_id].name {
            self.uses(XSI);
            self.uses(name.namespace);
            write::attribute(&mut self.out, &self.plans.xsi_type, &name.prefixed);
        }
    }

    /// Declares a prefix on the start tag that is being written, and returns `prefix:local`.
    fn declare(&mut self, namespace: &str, local: &str, is_taken: impl Fn(&str) -> bool) -> String {
        match namespace {
            "" => local.to_owned(),
            ns::XML => format!("xml:{local}"),
            _ => loop {
                self.local_prefixes += 1;
                let prefix = format!("q{}", self.local_prefixes);
                let declaration = format!("xmlns:{prefix}");
                if !is_taken(&declaration) && !self.plans.prefixes.has(&prefix) {
                    write::attribute(&mut self.out, &declaration, namespace);
                    return format!("{prefix}:{local}");
                }
            },
        }
    }

    /// Refuses text that XML cannot carry.
    fn is_writable(&mut self, text: &str) -> bool {
        let forbidden = write::forbidden_char(text);
        forbidden
            .inspect(|c| self.refuse(format!("holds U+{:04X}, which XML cannot carry", *c as u32)))
            .is_none()
    }
}

/// A hint for an unknown name: "; did you mean `x`?", or the few names there are, or nothing.
pub fn suggestion<'n>(given: &str, names: impl Iterator<Item = &'n str>) -> String {
    let (given, names) = (
        format!("{given:.64}").to_lowercase(),
        names.collect::<Vec<_>>(),
    );
    let scored = names
        .iter()
        .map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    match scored
        .filter(|(score, _)| *score > 0.85)
        .max_by(|first, second| first.0.total_cmp(&second.0))
    {
        Some((_, name)) => format!("; did you mean `{name}`?"),
        None if (1..=8).contains(&names.len()) => {
            format!("; expected {}", listed(names.into_iter(), "or"))
        }
        None => String::new(),
    }
}

/// Lists names in a sentence: "`a`, `b` or `c`".
fn listed<'n>(names: impl Iterator<Item = &'n str>, conjunction: &str) -> String {
    const SHOWN: usize = 12;
    let mut names: Vec<String> = names
        .take(SHOWN + 1)
        .map(|name| format!("`{name}`"))
        .collect();
    let last = names
        .pop()
        .map(|last| {
            if names.len() == SHOWN {
                "others".to_owned()
            } else {
                last
            }
        })
        .unwrap_or_default();
    if names.is_empty() {
        last
    } else {
        format!("{} {conjunction} {last}", names.join(", "))
    }
}
