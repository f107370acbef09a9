//! Finds messages, port types and bindings by name, across `wsdl:import`.

use std::collections::HashMap;

use crate::formats::xml::{Node, ns};
use crate::soap::xsd::{Diagnostic, Document, Documents};

/// An element of a WSDL, with the document that it is in.
#[derive(Clone, Copy)]
pub(super) struct Item<'d> {
    pub node: &'d Node,
    pub document: &'d Document,
}

impl<'d> Item<'d> {
    pub fn at(self, node: &'d Node) -> Self {
        Self { node, ..self }
    }

    pub fn name(self) -> &'d str {
        self.node.attribute("name").unwrap_or_default()
    }

    pub fn namespace(self) -> &'d str {
        self.document
            .root
            .attribute("targetNamespace")
            .unwrap_or_default()
    }

    pub fn children(self, local: &'d str) -> impl Iterator<Item = Item<'d>> {
        self.node
            .children_named(local)
            .map(move |node| self.at(node))
    }

    /// A child from another namespace, such as `soap:body`.
    pub fn extension(self, local: &str) -> Option<&'d Node> {
        self.node.children.iter().find(|child| {
            child.local() == local && child.name.namespace != self.node.name.namespace
        })
    }

    pub fn documentation(self) -> Option<String> {
        self.node.child("documentation")?.prose()
    }

    pub fn diagnostic(self, message: impl Into<String>) -> Diagnostic {
        self.document.diagnostic(self.node, message)
    }
}

pub(super) struct Definitions<'d> {
    pub documents: &'d Documents,
    /// The items, by kind and local name.
    named: HashMap<(&'d str, &'d str), Vec<Item<'d>>>,
    /// WS-Policy expressions, by `Id` and by `Name`.
    policies: HashMap<&'d str, Vec<Item<'d>>>,
}

impl<'d> Definitions<'d> {
    pub fn new(documents: &'d Documents) -> Result<Self, Diagnostic> {
        let mut definitions = Self {
            documents,
            named: HashMap::new(),
            policies: HashMap::new(),
        };
        let root = definitions.root();
        if !is_wsdl(root.node) {
            return Err(root.diagnostic(match root.node.local() {
                "description" => "this is WSDL 2.0, and only WSDL 1.1 is supported; most servers publish that at `?wsdl`".to_owned(),
                "schema" => "this is an XML Schema; expected the WSDL that uses it".to_owned(),
                _ => format!("expected a WSDL's `definitions` as the root element, found `{}`", root.node.name),
            }));
        }
        for kind in ["message", "portType", "binding"] {
            for item in definitions.all(kind).collect::<Vec<_>>() {
                definitions
                    .named
                    .entry((kind, item.name()))
                    .or_default()
                    .push(item);
            }
        }
        for document in &documents.all {
            for node in document
                .root
                .descendants()
                .filter(|node| node.local() == "Policy")
            {
                for name in node
                    .any_attribute("Id")
                    .or(node.any_attribute("id"))
                    .into_iter()
                    .chain(node.attribute("Name"))
                {
                    definitions
                        .policies
                        .entry(name)
                        .or_default()
                        .push(Item { node, document });
                }
            }
        }
        Ok(definitions)
    }

    /// The policy that a URI names. One in the referring document comes first.
    pub fn policy(&self, from: Item<'d>, uri: &str) -> Option<Item<'d>> {
        let namesakes =
            (self.policies.get(uri)).or_else(|| self.policies.get(uri.rsplit('#').next()?))?;
        let is_near = |policy: &&Item| std::ptr::eq(policy.document, from.document);
        namesakes
            .iter()
            .find(is_near)
            .or(namesakes.first())
            .copied()
    }

    pub fn root(&self) -> Item<'d> {
        let document = &self.documents.all[0];
        Item {
            node: &document.root,
            document,
        }
    }

    pub fn roots(&self) -> impl Iterator<Item = Item<'d>> + use<'d> {
        self.documents
            .all
            .iter()
            .filter(|document| is_wsdl(&document.root))
            .map(|document| Item {
                node: &document.root,
                document,
            })
    }

    pub fn all(&self, kind: &'d str) -> impl Iterator<Item = Item<'d>> + use<'d> {
        self.roots().flat_map(move |root| root.children(kind))
    }

    /// The item that an attribute refers to. A wrong prefix is forgiven where only one item has the name.
    pub fn find(
        &self,
        kind: &'d str,
        from: Item<'d>,
        attribute: &str,
    ) -> Result<Item<'d>, Diagnostic> {
        let reference = from.node.attribute(attribute).ok_or_else(|| {
            from.diagnostic(format!(
                "`{}` needs a `{attribute}` attribute",
                from.node.local()
            ))
        })?;
        let namesakes = self
            .named
            .get(&(kind, crate::formats::xml::split_prefix(reference).1))
            .map_or(&[][..], Vec::as_slice);
        let namespace = from.node.resolve(reference).map(|name| name.namespace);
        let exact = namesakes
            .iter()
            .find(|item| Some(item.namespace()) == namespace.as_deref());
        let unread = self
            .documents
            .unread
            .first()
            .map(|(_, diagnostic)| diagnostic);
        exact
            .or(namesakes
                .first()
                .filter(|_| namesakes.len() == 1 && unread.is_none()))
            .copied()
            .ok_or_else(|| {
                let hint = unread
                    .map(|diagnostic| format!(" ({diagnostic})"))
                    .unwrap_or_default();
                from.diagnostic(format!("the {kind} `{reference}` is not defined{hint}"))
            })
    }
}

/// Whether it is a WSDL's root. Some generators forget the default `xmlns`, and the toolkits that read their output
/// never minded.
fn is_wsdl(root: &Node) -> bool {
    root.name.is(ns::WSDL, "definitions") || root.name.is("", "definitions")
}
