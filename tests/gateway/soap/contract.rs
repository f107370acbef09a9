//! WSDLs for tests, so that each test need show only what it is about.

use super::Service;
use crate::harness::Folder;

pub const LITERAL: &str = include_str!("wsdl/literal.wsdl");
pub const ENCODED: &str = include_str!("wsdl/encoded.wsdl");

/// One operation, `call`, in the namespace `urn:t`. In `schema`, XML Schema's namespace is the default.
#[derive(Clone)]
pub struct Contract {
    pub schema: String,
    /// The parts of the message `t:m`.
    pub parts: &'static str,
    /// More children of `definitions`.
    pub more: String,
    /// The children of the port type's operation.
    pub messages: &'static str,
    /// The children of the binding, before its operation.
    pub binding: &'static str,
    /// The children of the bound operation's input, and of its output.
    pub bound: &'static str,
}

impl Contract {
    /// Both messages are the element `t:m`, which holds these elements. Any of them may be left out
    /// together, so that `{}` is a request.
    pub fn of(elements: &str) -> Self {
        Self::with_type(&format!(r#"<sequence minOccurs="0">{elements}</sequence>"#))
    }

    /// Both messages are the element `t:m`, whose complex type has this content.
    pub fn with_type(content: &str) -> Self {
        Self {
            schema: format!(r#"<element name="m"><complexType>{content}</complexType></element>"#),
            parts: r#"<part name="body" element="t:m"/>"#,
            more: String::new(),
            messages: r#"<input message="t:m"/><output message="t:m"/>"#,
            binding: r#"<soap:binding transport="http://schemas.xmlsoap.org/soap/http"/>"#,
            bound: r#"<soap:body use="literal"/>"#,
        }
    }

    /// Adds declarations to the schema.
    pub fn and(mut self, declarations: &str) -> Self {
        self.schema.insert_str(0, declarations);
        self
    }

    pub fn wsdl(&self) -> String {
        let Self {
            schema,
            parts,
            more,
            messages,
            binding,
            bound,
        } = self;
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:t" xmlns:o="urn:o" targetNamespace="urn:t">
<types><schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:t">
{schema}
</schema></types>
<message name="m">{parts}</message>{more}
<portType name="Calls"><operation name="call">{messages}</operation></portType>
<binding name="Soap" type="t:Calls">{binding}
<operation name="call"><soap:operation soapAction="urn:call"/><input>{bound}</input><output>{bound}</output></operation>
</binding>
<service name="Sample"><port name="Soap" binding="t:Soap"><soap:address location="http://backend.invalid/soap"/></port></service>
</definitions>
"#
        )
    }

    pub fn folder(&self) -> Folder {
        Folder::new().file("api.wsdl", self.wsdl())
    }

    pub fn serve(&self) -> Service {
        self.serve_with("", "")
    }

    /// `soap` adds to that key of the policy, and `more` to the file.
    pub fn serve_with(&self, soap: &str, more: &str) -> Service {
        Service::start(self.folder(), soap, more)
    }
}

/// A SOAP 1.1 envelope, with the prefixes `s`, `t`, `x` (XML Schema), `i` (its instances) and `e` (encoding).
pub fn envelope(header: &str, body: &str) -> String {
    format!(
        r#"<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" xmlns:t="urn:t" xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:i="http://www.w3.org/2001/XMLSchema-instance" xmlns:e="http://schemas.xmlsoap.org/soap/encoding/"><s:Header>{header}</s:Header><s:Body>{body}</s:Body></s:Envelope>"#
    )
}
