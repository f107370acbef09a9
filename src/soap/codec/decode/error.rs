//! The decoder's error.

use std::fmt;

use crate::formats::{json, xml};

/// Why a message cannot become JSON.
#[derive(Debug, PartialEq, thiserror::Error)]
pub struct Unreadable {
    /// Where the value would have stood in the JSON, as an RFC 6901 pointer.
    pub pointer: String,
    pub cause: String,
    /// The message broke a size limit, so no other reading of it may be tried.
    pub is_too_large: bool,
}

impl Unreadable {
    pub fn new(cause: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            pointer: String::new(),
            cause: cause.into(),
            is_too_large: false,
        })
    }

    #[cold]
    pub(super) fn too_large(cause: String) -> Box<Self> {
        let mut error = Self::new(cause);
        error.is_too_large = true;
        error
    }

    #[cold]
    pub fn within(mut self: Box<Self>, key: impl ToString) -> Box<Self> {
        self.pointer
            .insert_str(0, &json::pointer_segment(&key.to_string()));
        self
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.pointer.as_str() {
            "" => f.write_str(&self.cause),
            pointer => write!(f, "at {pointer}: {}", self.cause),
        }
    }
}

impl From<Box<xml::SyntaxError>> for Box<Unreadable> {
    fn from(error: Box<xml::SyntaxError>) -> Self {
        Unreadable::new(error.to_string())
    }
}
