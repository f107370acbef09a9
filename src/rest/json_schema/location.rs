//! Navigates a schema's document.

use std::rc::Rc;

use crate::formats::yaml::{Data, Diagnostic, Document};

/// A value and the document that it is in, so that a diagnostic can name its file and line.
#[derive(Debug, Clone)]
pub struct SchemaLocation {
    pub document: Rc<Document>,
    pub data: Rc<Data>,
}

impl From<Rc<Document>> for SchemaLocation {
    fn from(document: Rc<Document>) -> Self {
        Self {
            data: document.root.clone(),
            document,
        }
    }
}

impl SchemaLocation {
    pub fn get(&self, key: &str) -> Option<Self> {
        self.data.get(key).map(|data| self.inner(data))
    }

    /// The text under a key.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.data.get(key).filter(|data| !data.is_null())?.text()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.data.get(key)?.flag()
    }

    /// The members of the map under a key.
    pub fn members(&self, key: &str) -> impl Iterator<Item = (&str, Self)> + use<'_> {
        let members = self.data.get(key).into_iter().flat_map(|map| map.members());
        members.map(|(name, data)| (name, self.inner(data)))
    }

    /// The items of the list under a key.
    pub fn items(&self, key: &str) -> impl Iterator<Item = Self> + use<'_> {
        let items = self.data.get(key).and_then(|list| list.list());
        items.into_iter().flatten().map(|data| self.inner(data))
    }

    pub fn inner(&self, data: &Rc<Data>) -> Self {
        Self {
            document: self.document.clone(),
            data: data.clone(),
        }
    }

    pub fn diagnostic(&self, message: impl Into<String>) -> Diagnostic {
        self.document.diagnostic(&self.data, message)
    }
}
