//! Finds a schema's global components by name, across includes and redefinitions.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, LazyLock};

use super::{Diagnostic, Document, Documents};
use crate::formats::xml::{Node, QName, is_ncname, ns};

/// Bounds what including one schema into many namespaces can multiply to.
const MAX_COMPONENTS: usize = 500_000;

static STANDARD: LazyLock<Document> = LazyLock::new(|| Document {
    location: "the standard schemas".to_owned(),
    bytes: Arc::default(),
    root: Node::parse(include_bytes!("standard.xml")).expect("well-formed XML"),
    links: HashMap::new(),
});

pub(super) fn is_standard(namespace: &str) -> bool {
    namespace == ns::WSDL
        || STANDARD
            .schemas()
            .any(|schema| schema.attribute("targetNamespace") == Some(namespace))
}

/// A kind of component. Each has its own symbol space.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Type,
    Element,
    Attribute,
    Group,
    AttributeGroup,
}

impl Kind {
    fn of(node: &Node) -> Option<Self> {
        Some(match node.local() {
            "complexType" | "simpleType" => Self::Type,
            "element" => Self::Element,
            "attribute" => Self::Attribute,
            "group" => Self::Group,
            "attributeGroup" => Self::AttributeGroup,
            _ => return None,
        })
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Type => "type",
            Self::Element => "element",
            Self::Attribute => "attribute",
            Self::Group => "group",
            Self::AttributeGroup => "attribute group",
        }
    }
}

/// An element of a schema, with what is needed to understand it.
#[derive(Clone)]
pub(super) struct SchemaNode<'d> {
    pub node: &'d Node,
    pub schema: &'d Node,
    pub document: &'d Document,
    /// The schema's target namespace or, if it has none, that of the schema which includes it.
    pub target: Arc<str>,
    /// The component that the one around this node redefines.
    pub original: Option<Arc<SchemaNode<'d>>>,
}

/// The identity of a [`SchemaNode`]. One XML node has several if it is included into several namespaces.
pub(super) type SchemaNodeKey = (*const Node, Arc<str>);

impl<'d> SchemaNode<'d> {
    pub fn root(document: &'d Document, schema: &'d Node) -> Self {
        let target = schema
            .attribute("targetNamespace")
            .unwrap_or_default()
            .into();
        Self {
            node: schema,
            schema,
            document,
            target,
            original: None,
        }
    }

    pub fn at(&self, node: &'d Node) -> Self {
        Self {
            node,
            ..self.clone()
        }
    }

    pub fn key(&self) -> SchemaNodeKey {
        (self.node, self.target.clone())
    }

    pub fn child(&self, names: &[&str]) -> Option<Self> {
        self.node
            .children
            .iter()
            .find(|child| names.contains(&child.local()))
            .map(|child| self.at(child))
    }

    pub fn diagnostic(&self, message: impl Into<String>) -> Diagnostic {
        self.document.diagnostic(self.node, message)
    }

    pub fn required(&self, attribute: &str) -> Result<&'d str, Diagnostic> {
        self.node.attribute(attribute).ok_or_else(|| {
            self.diagnostic(format!(
                "`{}` needs a `{attribute}` attribute",
                self.node.local()
            ))
        })
    }

    pub fn global_name(&self) -> Option<QName> {
        Some(QName::new(
            self.target.clone(),
            self.node.attribute("name")?,
        ))
    }

    pub fn documentation(&self) -> Option<String> {
        let notes: Vec<String> = self
            .node
            .child("annotation")?
            .children_named("documentation")
            .filter_map(Node::prose)
            .collect();
        (!notes.is_empty()).then(|| notes.join("\n\n"))
    }

    /// The names that a reference may mean. Authors often forget the default `xmlns`, so one
    /// without a prefix is also tried in the target namespace and among the built-in types.
    pub fn meanings(&self, reference: &str) -> Result<Vec<QName>, Diagnostic> {
        let name = self.node.resolve(reference).ok_or_else(|| {
            self.diagnostic(format!(
                "the prefix of `{reference}` has no xmlns declaration"
            ))
        })?;
        let guesses = [self.target.clone(), ns::XSD.into()]
            .map(|namespace| QName::new(namespace, name.local.clone()));
        let guesses = guesses.into_iter().filter(|_| !reference.contains(':'));
        let is_chameleon =
            name.namespace.is_empty() && self.schema.attribute("targetNamespace").is_none();
        let exact = if is_chameleon {
            QName::new(self.target.clone(), name.local.clone())
        } else {
            name.clone()
        };
        Ok([exact, name].into_iter().chain(guesses).collect())
    }
}

pub(super) struct Index<'d> {
    components: HashMap<(Kind, QName), SchemaNode<'d>>,
    /// The contract's own components, in document order.
    pub order: Vec<(Kind, QName)>,
    namespaces: HashSet<Arc<str>>,
    documents: &'d Documents,
}

impl<'d> Index<'d> {
    pub fn new(documents: &'d Documents) -> Result<Self, Diagnostic> {
        let mut index = Self {
            components: HashMap::new(),
            order: Vec::new(),
            namespaces: HashSet::new(),
            documents,
        };
        let roots = documents.all.iter().flat_map(|document| {
            document
                .schemas()
                .map(move |schema| SchemaNode::root(document, schema))
        });
        let mut pending: VecDeque<SchemaNode> = roots.collect();
        let chameleons: HashSet<SchemaNodeKey> = pending
            .iter()
            .flat_map(|schema| index.included(schema))
            .map(|(_, included)| (included.node as *const Node, "".into()))
            .collect();
        // A schema without a namespace of its own counts as itself only where nothing includes it.
        pending
            .make_contiguous()
            .sort_by_key(|schema| chameleons.contains(&schema.key()));

        let (mut seen, mut redefinitions) = (HashSet::new(), Vec::new());
        while let Some(schema) = pending.pop_front() {
            if !seen.insert(schema.key()) {
                continue;
            }
            for (directive, included) in index.included(&schema) {
                redefinitions.extend(
                    directive
                        .children
                        .iter()
                        .map(|node| (schema.at(node), directive.local() == "redefine")),
                );
                pending.push_front(included);
            }
            let is_shadow = chameleons.contains(&schema.key());
            schema
                .node
                .children
                .iter()
                .for_each(|node| index.add(schema.at(node), !is_shadow));
            if index.components.len() > MAX_COMPONENTS {
                return Err(schema.diagnostic(format!(
                    "the schemas define more than {MAX_COMPONENTS} components"
                )));
            }
        }
        // The innermost redefinition was found last, and applies first.
        for (component, builds_on_original) in redefinitions.into_iter().rev() {
            if let Some(key) = Kind::of(component.node).zip(component.global_name()) {
                let original = index
                    .components
                    .remove(&key)
                    .filter(|_| builds_on_original)
                    .map(Arc::new);
                index.components.insert(
                    key,
                    SchemaNode {
                        original,
                        ..component
                    },
                );
            }
        }
        for schema in STANDARD.schemas() {
            schema
                .children
                .iter()
                .for_each(|node| index.add(SchemaNode::root(&STANDARD, schema).at(node), false));
        }
        Ok(index)
    }

    fn included(&self, schema: &SchemaNode<'d>) -> Vec<(&'d Node, SchemaNode<'d>)> {
        let directives = schema
            .node
            .children
            .iter()
            .filter(|node| matches!(node.local(), "include" | "redefine" | "override"));
        let open = |directive: &'d Node| {
            let document = &self.documents.all[*schema
                .document
                .links
                .get(directive.attribute("schemaLocation")?)?];
            let mut included = SchemaNode::root(document, document.schemas().next()?);
            if included.target.is_empty() {
                included.target = schema.target.clone();
            }
            Some((directive, included))
        };
        directives.filter_map(open).collect()
    }

    /// Adds a component. The first of two with one name wins, as it does in the toolkits that write such schemas.
    fn add(&mut self, component: SchemaNode<'d>, is_listed: bool) {
        let Some(key) = Kind::of(component.node).zip(component.global_name()) else {
            return;
        };
        if !self.components.contains_key(&key) {
            self.order.extend(is_listed.then(|| key.clone()));
            self.namespaces.insert(component.target.clone());
            self.components.insert(key, component);
        }
    }

    /// The name of a reference into a namespace that the contract neither defines nor tries to import. Any other
    /// undefined name is an error that its author can fix.
    pub fn outside_name(&self, from: &SchemaNode, reference: &str) -> Option<QName> {
        let is_known = |namespace: &str| {
            self.namespaces.contains(namespace)
                || ns::is_xsd(namespace)
                || ns::is_encoding(namespace)
        };
        let name = from
            .node
            .resolve(reference)
            .filter(|name| reference.contains(':') && is_ncname(&name.local))?;
        (self.documents.unread.is_empty()
            && !is_known(&name.namespace)
            && name.namespace != from.target)
            .then_some(name)
    }

    pub fn get(&self, kind: Kind, name: &QName) -> Option<SchemaNode<'d>> {
        self.components.get(&(kind, name.clone())).cloned()
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (&QName, &SchemaNode<'d>)> {
        let of_kind = self
            .components
            .iter()
            .filter(move |((own, _), _)| *own == kind);
        of_kind.map(|((_, name), component)| (name, component))
    }

    pub fn find(
        &self,
        kind: Kind,
        from: &SchemaNode<'d>,
        reference: &str,
    ) -> Result<SchemaNode<'d>, Diagnostic> {
        let meanings = from.meanings(reference)?;
        meanings
            .iter()
            .find_map(|name| self.seen_from(from, kind, name))
            .ok_or_else(|| self.undefined(kind, from, &meanings[0]))
    }

    /// The component as `from` sees it. Inside a redefinition, its own name as a base or a group means the
    /// original.
    pub fn seen_from(
        &self,
        from: &SchemaNode<'d>,
        kind: Kind,
        name: &QName,
    ) -> Option<SchemaNode<'d>> {
        let is_itself = |original: &&SchemaNode| {
            Kind::of(original.node) == Some(kind) && original.global_name().as_ref() == Some(name)
        };
        let original = from
            .original
            .as_deref()
            .filter(is_itself)
            .filter(|_| from.node.local() != "element");
        original.cloned().or_else(|| self.get(kind, name))
    }

    pub fn undefined(&self, kind: Kind, from: &SchemaNode, name: &QName) -> Diagnostic {
        let unread = &self.documents.unread;
        let import = unread
            .iter()
            .find(|(namespace, _)| **namespace == *name.namespace)
            .or(unread.first());
        let hint = import
            .map(|(_, diagnostic)| format!(" ({diagnostic})"))
            .unwrap_or_default();
        from.diagnostic(format!("the {} `{name}` is not defined{hint}", kind.noun()))
    }
}
