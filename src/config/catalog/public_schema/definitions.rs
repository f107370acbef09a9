//! The named schemas that an API's signatures refer to.

use indexmap::IndexMap;

use super::{jobs, json, problems};
use crate::formats::json::Value;
use crate::soap::json_schema::{DEFINITIONS, Name};

/// An API's definitions by name: the gateway's built-in ones, and then its own.
#[derive(Debug)]
pub struct Definitions(IndexMap<String, Definition>);

/// One named schema.
#[derive(Debug)]
pub struct Definition {
    /// What its contract calls it, from which a document makes a name that is unique there.
    /// `None` for a built-in one, which has the same name everywhere.
    pub label: Option<String>,
    /// A large WSDL has megabytes of these, and a tree would take many times the memory of its text.
    text: Box<[u8]>,
}

impl Definition {
    fn new(label: Option<String>, text: Vec<u8>) -> Self {
        let text = text.into();
        Self { label, text }
    }

    pub fn schema(&self) -> Value<'_> {
        json::parse_schema(&self.text)
    }
}

impl Definitions {
    /// The schemas of problems and jobs.
    pub(super) fn built_in() -> Self {
        let all = problems::definitions()
            .into_iter()
            .chain(jobs::definitions());
        let define = |(name, schema): (&str, _)| {
            (
                name.to_owned(),
                Definition::new(None, json::serialize(&schema)),
            )
        };
        Self(all.map(define).collect())
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// Adds one of the API's own, as JSON text.
    pub(super) fn add(&mut self, Name { unique, label }: Name, text: Vec<u8>) {
        self.0.insert(unique, Definition::new(Some(label), text));
    }

    /// Each definition with its name, in the order in which they were first referred to.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Definition)> {
        (self.0.iter()).map(|(name, definition)| (name.as_str(), definition))
    }

    /// The definition that the value of a `$ref` leads to.
    pub fn resolve(&self, reference: &Value<'_>) -> Option<&Definition> {
        self.0.get(reference.as_str()?.strip_prefix(DEFINITIONS)?)
    }
}
