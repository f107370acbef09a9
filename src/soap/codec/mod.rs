//! JSON to XML and back, by plans that are compiled once from a contract's types.
//!
//! Encoding is strict and reports what a caller got wrong. Decoding is tolerant and loses nothing.

mod compile;
mod decode;
mod encode;
mod parameter;
mod plan;
mod prefixes;
mod template;

use std::borrow::Cow;

use crate::formats::json::Value;

pub use compile::{Compiler, Part, unique};
pub use decode::{Decoder, Drift, ERROR_STEMS, Unreadable, names_an_error};
pub use encode::{Encoder, Encoding, Violation, suggestion};
pub use plan::{
    Attribute, Content, Element, Field, Form, Group, Member, Name, Object, Options, Plans, Scalar,
    Shape, TypePlan, key,
};
pub use prefixes::Prefixes;
pub use template::Template;

/// The marker in an envelope where a login will put its credentials. XML cannot carry it, so nothing else there is
/// taken for it.
pub static CREDENTIAL_MARKER: &str = "\0";

/// Whether it is the marker. It is recognised by its address, since a caller can send the same text.
fn is_credential_marker(value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|text| std::ptr::eq(text, CREDENTIAL_MARKER))
}

/// A MIME part that travels beside the envelope.
#[derive(Debug)]
pub struct Attachment<'a> {
    /// Its `Content-ID`, without the angle brackets.
    pub id: String,
    pub content_type: String,
    pub bytes: Cow<'a, [u8]>,
}

/// The type that a bare JSON scalar takes in an `anyType`. A value of another type says so in `$type`.
fn natural_type(value: &Value) -> Option<&'static str> {
    Some(match value {
        Value::String(_) => "xsd:string",
        Value::Bool(_) => "xsd:boolean",
        Value::Number(digits) if digits.parse::<i32>().is_ok() => "xsd:int",
        Value::Number(digits) if digits.parse::<i64>().is_ok() => "xsd:long",
        Value::Number(_) => "xsd:decimal",
        Value::Null | Value::Array(_) | Value::Object(_) => return None,
    })
}
