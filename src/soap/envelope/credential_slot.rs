//! The slot that a request leaves for the gateway's credentials.
//!
//! They are put in as the envelope is sent, so a stored call holds none, and a call that is sent again after a new
//! login need not be encoded again.

use crate::formats::json::{Pointer, Value};
use crate::soap::codec::{self, CREDENTIAL_MARKER, Compiler, Violation};
use crate::soap::xsd::{Occurs, TypeId};
use crate::soap::{HEADERS, Message, wsdl};

/// Where a policy puts a login's credentials in an envelope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CredentialSlot {
    /// A whole header that the contract need not declare.
    Security,
    /// One value, in the operations that have it and are not excepted.
    Field {
        pointer: Pointer,
        except: Option<String>,
    },
}

/// A [`CredentialSlot`], resolved for one operation.
pub enum ResolvedSlot {
    Security,
    /// The record of that one header, and the value's position in it.
    Header(TypeId, Pointer),
    Argument(Pointer),
}

impl CredentialSlot {
    /// Finds the slot in one operation. An argument that it fills is taken out of what callers see of `input`.
    pub fn resolve(
        &self,
        compiler: &mut Compiler,
        operation: &str,
        declared: &wsdl::Message,
        input: &mut Message,
    ) -> Option<ResolvedSlot> {
        let pointer = match self {
            Self::Security => return Some(ResolvedSlot::Security),
            Self::Field { except, .. } if except.as_deref() == Some(operation) => return None,
            Self::Field { pointer, .. } => pointer,
        };
        match &pointer.0[..] {
            [first, keys @ ..] if first == HEADERS => {
                let (name, part) = declared
                    .headers
                    .iter()
                    .find(|(name, _)| Some(name) == keys.first())?;
                let part = codec::Part {
                    key: name.clone(),
                    element: part.as_ref().ok()?.element.clone(),
                    occurs: Occurs::OPTIONAL,
                    attached_as: None,
                };
                let record = compiler.record(name.clone(), &[part], false);
                compiler
                    .has_value_at(record, keys)
                    .then(|| ResolvedSlot::Header(record, Pointer(keys.to_vec())))
            }
            keys => compiler.has_value_at(input.whole, keys).then(|| {
                input.content = compiler.without(input.whole, keys);
                ResolvedSlot::Argument(pointer.clone())
            }),
        }
    }
}

/// Puts the marker at the pointer. If some other value is in the way, the encoder says what is wrong with that.
pub fn put(pointer: &Pointer, value: &mut Value<'_>) -> Result<(), Vec<Violation>> {
    if pointer.get(value).is_some() {
        return Err(vec![Violation {
            pointer: pointer.to_string(),
            detail: "is set by the gateway, and cannot be given".to_owned(),
        }]);
    }
    pointer.set(value, Value::String(CREDENTIAL_MARKER.into()));
    Ok(())
}
