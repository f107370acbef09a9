//! A header's name in the case that a policy gave it, since some backends look for no other.

use bytes::Bytes;
use http::HeaderName;
use http::header::InvalidHeaderName;

/// A header name, with the case to send it in.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SpelledName {
    pub name: HeaderName,
    /// The name as written. `None` for lower case, which leaves the choice to the gateway.
    spelling: Option<Bytes>,
}

impl SpelledName {
    /// The name as it is sent: in the policy's case, or else in the conventional one.
    pub fn spelling(&self) -> Bytes {
        use pingora::http::IntoCaseHeaderName;
        match &self.spelling {
            Some(spelling) => spelling.clone(),
            None if self.name == "soapaction" => Bytes::from_static(b"SOAPAction"),
            None => Bytes::copy_from_slice((&self.name).into_case_header_name().as_slice()),
        }
    }
}

impl std::str::FromStr for SpelledName {
    type Err = InvalidHeaderName;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name: HeaderName = text.parse()?;
        let spelling = (name.as_str() != text).then(|| Bytes::copy_from_slice(text.as_bytes()));
        Ok(Self { name, spelling })
    }
}

impl From<HeaderName> for SpelledName {
    fn from(name: HeaderName) -> Self {
        Self {
            name,
            spelling: None,
        }
    }
}
