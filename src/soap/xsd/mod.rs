//! XML Schema: documents in, resolved types out. Nothing here does I/O; a [`Loader`] is passed in.

mod documents;
mod index;
mod model;
mod resolve;
pub mod simple;

pub use documents::{Diagnostic, Document, Documents, Loader};
pub use model::{
    ArrayType, Attribute, ComplexType, Definition, Derivation, Element, Model, Occurs, Particle,
    Term, Type, TypeId, Wildcard,
};
pub use resolve::Resolver;

use crate::formats::xml::ns;

/// The standard name for a built-in type that SOAP encoding or a draft of XML Schema names otherwise.
pub fn canonical_type_name<'n>(namespace: &'n str, local: &'n str) -> (&'n str, &'n str) {
    if !ns::is_xsd(namespace) && !ns::is_encoding(namespace) {
        return (namespace, local);
    }
    match local {
        "Array" => (ns::SOAP11_ENCODING, local),
        "ur-type" | "Struct" => (ns::XSD, "anyType"),
        "base64" | "binary" => (ns::XSD, "base64Binary"),
        "timeInstant" => (ns::XSD, "dateTime"),
        "timeDuration" => (ns::XSD, "duration"),
        "uriReference" => (ns::XSD, "anyURI"),
        _ => (ns::XSD, local),
    }
}
