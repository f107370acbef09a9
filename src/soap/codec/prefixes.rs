//! The namespace prefixes that a policy chooses, for servers that read XML by prefix.

use super::unique;
use crate::formats::xml::ns;

/// Each prefix with its namespace. No prefix or namespace occurs twice.
#[derive(Debug, Clone, Default)]
pub struct Prefixes(pub Vec<(String, String)>);

impl Prefixes {
    /// The prefix that was chosen for a namespace. The envelope's is not among them.
    pub(super) fn chosen(&self, namespace: &str) -> Option<&str> {
        let mut all = self.0.iter();
        let (prefix, _) = all.find(|(_, own)| own == namespace && !ns::is_envelope(own))?;
        Some(prefix)
    }

    pub(super) fn has(&self, prefix: &str) -> bool {
        self.0.iter().any(|(own, _)| own == prefix)
    }

    /// The chosen prefix, or else `default`, with a number if that was chosen for another namespace.
    pub fn of(&self, namespace: &str, default: &str) -> String {
        self.chosen(namespace)
            .map_or_else(|| unique(default, |name| self.has(name)), str::to_owned)
    }

    /// The envelope's prefix, in either version of SOAP.
    pub fn envelope(&self) -> &str {
        let mut all = self.0.iter();
        all.find(|(_, namespace)| ns::is_envelope(namespace))
            .map_or("soap", |(prefix, _)| prefix)
    }
}
