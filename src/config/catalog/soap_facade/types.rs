//! A generated contract's XML types. One model gives the WSDL, and reads and writes the messages.

use std::collections::HashMap;

use crate::formats::xml::is_ncname;
use crate::soap::codec::unique;

/// The type of an element or an attribute.
#[derive(Debug, Clone)]
pub(super) enum Type {
    /// A built-in type of XML Schema, and the values that it is limited to.
    Simple(&'static str, Vec<String>),
    /// What XML Schema has no good form for, as JSON in a string.
    Json,
    /// An index into the records.
    Record(usize),
}

pub(super) const TEXT: Type = Type::Simple("string", Vec::new());

/// An element or an attribute of a record, and the JSON key that it stands for.
#[derive(Debug, Clone)]
pub(super) struct Member {
    pub key: String,
    /// The key, made into a valid XML name.
    pub name: String,
    pub kind: Type,
    pub is_required: bool,
    pub repeats: bool,
    pub is_nillable: bool,
    pub is_attribute: bool,
    pub description: Option<String>,
}

impl Member {
    pub fn new(key: &str, kind: Type, is_required: bool) -> Self {
        Self {
            key: key.to_owned(),
            name: xml_name(key),
            kind,
            is_required,
            repeats: false,
            is_nillable: false,
            is_attribute: false,
            description: None,
        }
    }
}

/// A complex type.
#[derive(Debug, Default)]
pub(super) struct Record {
    pub name: String,
    pub members: Vec<Member>,
    /// It stands for an array within an array, and its one member for the items.
    pub is_array: bool,
}

impl Record {
    pub fn add(&mut self, mut member: Member) {
        member.name = unique(&member.name, |name| {
            self.members.iter().any(|other| other.name == name)
        });
        self.members.push(member);
    }
}

/// All of a generated contract's complex types.
#[derive(Debug, Default)]
pub(super) struct Types {
    pub records: Vec<Record>,
    /// The record of each schema, both by their indexes.
    pub by_schema: HashMap<usize, usize>,
}

pub(super) fn xml_name(key: &str) -> String {
    let name = key.replace(|c: char| !is_ncname(&format!("a{c}")), "_");
    if is_ncname(&name) {
        name
    } else {
        format!("_{name}")
    }
}
