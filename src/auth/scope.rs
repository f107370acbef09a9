//! The name of one OAuth scope.

use std::str::FromStr;

/// An OAuth scope (RFC 6749, 3.3).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scope(pub String);

impl FromStr for Scope {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowed = |c: char| c.is_ascii_graphic() && c != '"' && c != '\\';
        (!text.is_empty() && text.chars().all(allowed))
            .then(|| Self(text.to_owned()))
            .ok_or("one scope, in ASCII with no spaces or quotes")
    }
}
