//! Qualified names, and the namespaces that standards define.

use std::fmt;
use std::sync::Arc;

pub mod ns {
    pub const XML: &str = "http://www.w3.org/XML/1998/namespace";
    pub const XMLNS: &str = "http://www.w3.org/2000/xmlns/";
    pub const XSD: &str = "http://www.w3.org/2001/XMLSchema";
    pub const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";
    pub const SOAP11: &str = "http://schemas.xmlsoap.org/soap/envelope/";
    pub const SOAP12: &str = "http://www.w3.org/2003/05/soap-envelope";
    pub const SOAP11_ENCODING: &str = "http://schemas.xmlsoap.org/soap/encoding/";
    pub const SOAP12_ENCODING: &str = "http://www.w3.org/2003/05/soap-encoding";
    pub const SOAP12_RPC: &str = "http://www.w3.org/2003/05/soap-rpc";
    pub const WSDL: &str = "http://schemas.xmlsoap.org/wsdl/";
    pub const XOP: &str = "http://www.w3.org/2004/08/xop/include";
    /// The namespace of WCF's `z:Id` and `z:Ref`.
    pub const WCF: &str = "http://schemas.microsoft.com/2003/10/Serialization/";
    pub const ADDRESSING: &str = "http://www.w3.org/2005/08/addressing";
    pub const ADDRESSING_2004: &str = "http://schemas.xmlsoap.org/ws/2004/08/addressing";
    pub const SECURITY: &str =
        "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd";
    pub const SECURITY_UTILITY: &str =
        "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd";

    /// Whether it is the namespace of XML Schema, or of one of its drafts, which early SOAP toolkits still write.
    pub fn is_xsd(namespace: &str) -> bool {
        matches!(
            namespace,
            XSD | "http://www.w3.org/1999/XMLSchema" | "http://www.w3.org/2000/10/XMLSchema"
        )
    }

    pub fn is_xsi(namespace: &str) -> bool {
        namespace.strip_suffix("-instance").is_some_and(is_xsd)
    }

    pub fn is_envelope(namespace: &str) -> bool {
        matches!(namespace, SOAP11 | SOAP12)
    }

    pub fn is_encoding(namespace: &str) -> bool {
        matches!(namespace, SOAP11_ENCODING | SOAP12_ENCODING)
    }
}

/// A name with its namespace, which is empty for none.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct QName {
    pub namespace: Arc<str>,
    pub local: Arc<str>,
}

impl QName {
    pub fn new(namespace: impl Into<Arc<str>>, local: impl Into<Arc<str>>) -> Self {
        Self {
            namespace: namespace.into(),
            local: local.into(),
        }
    }

    pub fn is(&self, namespace: &str, local: &str) -> bool {
        &*self.local == local && &*self.namespace == namespace
    }
}

impl fmt::Display for QName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&expanded(&self.namespace, &self.local))
    }
}

/// `{namespace}local`, which needs no prefix to be understood.
pub fn expanded(namespace: &str, local: &str) -> String {
    match namespace {
        "" => local.to_owned(),
        _ => ["{", namespace, "}", local].concat(),
    }
}

/// The namespace and local name of `{namespace}local` or `local`, if the name is valid.
pub fn split_expanded(text: &str) -> Option<(&str, &str)> {
    let (namespace, local) = match text.strip_prefix('{') {
        Some(rest) => rest.rsplit_once('}')?,
        None => ("", text),
    };
    (is_ncname(local) && namespace != ns::XMLNS).then_some((namespace, local))
}

/// The prefix, empty for none, and local name of `prefix:local`.
pub fn split_prefix(text: &str) -> (&str, &str) {
    split_colon(text).unwrap_or(("", text))
}

/// Splits at the first colon. On text as short as a name, this is several times faster than `split_once`.
pub(super) fn split_colon(text: &str) -> Option<(&str, &str)> {
    let colon = text.bytes().position(|byte| byte == b':')?;
    Some((&text[..colon], &text[colon + 1..]))
}

/// Whether the text can name an element or attribute (Namespaces in XML 1.0, production 4).
pub fn is_ncname(text: &str) -> bool {
    let starts = |c: char| {
        matches!(c, 'A'..='Z' | '_' | 'a'..='z' | '\u{C0}'..='\u{D6}' | '\u{D8}'..='\u{F6}' | '\u{F8}'..='\u{2FF}'
            | '\u{370}'..='\u{37D}' | '\u{37F}'..='\u{1FFF}' | '\u{200C}'..='\u{200D}' | '\u{2070}'..='\u{218F}'
            | '\u{2C00}'..='\u{2FEF}' | '\u{3001}'..='\u{D7FF}' | '\u{F900}'..='\u{FDCF}' | '\u{FDF0}'..='\u{FFFD}'
            | '\u{10000}'..='\u{EFFFF}')
    };
    let continues = |c: char| matches!(c, '-' | '.' | '0'..='9' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}'..='\u{2040}');
    text.starts_with(starts) && text.chars().all(|c| starts(c) || continues(c))
}
