//! Resolves references between components. An error breaks its own type, and not the contract.

mod array;
mod complex;
mod particles;
mod simple;

use std::collections::HashMap;
use std::sync::Arc;

use super::index::{Index, Kind, SchemaNode, SchemaNodeKey};
use super::simple::{Patterns, SimpleType, builtin, builtin_names};
use super::{
    ArrayType, ComplexType, Definition, Diagnostic, Document, Documents, Element, Model, Occurs,
    Particle, Term, Type, TypeId, Wildcard,
};
use crate::formats::xml::{Node, QName, ns};

/// How many derivations and groups may build on each other.
const MAX_CHAIN: usize = 100;
const SWA_REF: (&str, &str) = ("http://ws-i.org/profiles/basic/1.1/xsd", "swaRef");

/// Builds the [`Model`] from a contract's documents.
pub struct Resolver<'d> {
    index: Index<'d>,
    types: Vec<Type>,
    /// Types that have an id, and whose definition is still to be read.
    pending: HashMap<TypeId, SchemaNode<'d>>,
    type_ids: HashMap<SchemaNodeKey, TypeId>,
    built_in: HashMap<QName, TypeId>,
    declarations: HashMap<SchemaNodeKey, Arc<Element>>,
    groups: HashMap<SchemaNodeKey, Option<Term>>,
    /// The elements that may stand for each head of a substitution group.
    substitutes: HashMap<QName, Vec<SchemaNode<'d>>>,
    patterns: Patterns,
    /// What is being resolved, outermost first.
    chain: Vec<SchemaNodeKey>,
    warnings: Vec<Diagnostic>,
    size: usize,
    /// How many more attributes and particles may be copied out of bases and groups.
    allowance: usize,
}

impl<'d> Resolver<'d> {
    pub fn new(documents: &'d Documents) -> Result<Self, Diagnostic> {
        let size: usize = documents
            .all
            .iter()
            .map(|document| document.root.descendants().count())
            .sum();
        let mut resolver = Self {
            index: Index::new(documents)?,
            types: Vec::new(),
            pending: HashMap::new(),
            type_ids: HashMap::new(),
            built_in: HashMap::new(),
            declarations: HashMap::new(),
            groups: HashMap::new(),
            substitutes: HashMap::new(),
            patterns: Patterns::default(),
            chain: Vec::new(),
            warnings: Vec::new(),
            size,
            allowance: 100_000 + 20 * size,
        };
        resolver.add_built_in_types();
        // Every type gets an id, since `xsi:type` can name one that nothing refers to.
        for (kind, name) in std::mem::take(&mut resolver.index.order) {
            let Some(component) = resolver.index.get(kind, &name) else {
                continue;
            };
            if kind == Kind::Type {
                resolver.type_at(&component, "");
            }
            for head in component
                .node
                .attribute("substitutionGroup")
                .unwrap_or_default()
                .split_ascii_whitespace()
            {
                if let Some(head) = resolver
                    .index
                    .find(Kind::Element, &component, head)
                    .ok()
                    .and_then(|head| head.global_name())
                {
                    resolver
                        .substitutes
                        .entry(head)
                        .or_default()
                        .push(component.clone());
                }
            }
        }
        Ok(resolver)
    }

    /// The global element that a reference in a WSDL names.
    pub fn element(
        &mut self,
        document: &'d Document,
        node: &'d Node,
        reference: &str,
    ) -> Result<Arc<Element>, Diagnostic> {
        let component = self.index.find(
            Kind::Element,
            &SchemaNode::root(document, &document.root).at(node),
            reference,
        )?;
        self.declaration(&component, true, "")
    }

    /// The global element `{namespace}local`, or the only one that is called `local`.
    pub fn global_element(&mut self, wanted: &str) -> Result<Arc<Element>, String> {
        let mut all = Vec::from_iter(self.index.all(Kind::Element));
        all.sort_by_key(|(name, _)| (&name.local, &name.namespace));
        let is_expanded = wanted.starts_with('{');
        let spelt = |name: &QName| match is_expanded {
            true => format!("{{{}}}{}", name.namespace, name.local),
            false => name.local.to_string(),
        };
        let found = Vec::from_iter(all.iter().filter(|(name, _)| spelt(name) == wanted));
        let component = match found[..] {
            [(_, component)] => SchemaNode::clone(component),
            [] => {
                let names = Vec::from_iter(all.iter().map(|(name, _)| spelt(name)));
                let likeness =
                    |name: &&String| strsim::normalized_damerau_levenshtein(name, wanted);
                let nearest = names
                    .iter()
                    .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
                let hint = nearest.filter(|name| likeness(name) > 0.6);
                let hint = hint.map_or(String::new(), |name| format!("; did you mean `{name}`?"));
                return Err(format!(
                    "the schemas have no global element `{wanted}`{hint}"
                ));
            }
            [(first, _), ..] => {
                return Err(format!(
                    "several namespaces have an element `{wanted}`; name one, as in `{{{}}}{wanted}`",
                    first.namespace
                ));
            }
        };
        self.declaration(&component, true, "")
            .map_err(|diagnostic| diagnostic.to_string())
    }

    pub fn has_element(&self, document: &'d Document, node: &'d Node, reference: &str) -> bool {
        self.index
            .find(
                Kind::Element,
                &SchemaNode::root(document, &document.root).at(node),
                reference,
            )
            .is_ok()
    }

    /// The type that a reference in a WSDL names.
    pub fn named_type(
        &mut self,
        document: &'d Document,
        node: &'d Node,
        reference: &str,
    ) -> TypeId {
        self.type_named(
            &SchemaNode::root(document, &document.root).at(node),
            reference,
        )
    }

    /// An element that is known by its name alone.
    pub fn open_element(&mut self, name: QName, undefined: Diagnostic) -> Arc<Element> {
        self.warn_untyped(undefined);
        Arc::new(Element::new(name, TypeId::OPEN))
    }

    fn warn_untyped(&mut self, undefined: Diagnostic) {
        self.warnings.push(Diagnostic {
            message: format!(
                "{}, so its content passes untyped and unchecked",
                undefined.message
            ),
            ..undefined
        });
    }

    /// A built-in type of XML Schema.
    pub fn xsd_type(&self, local: &str) -> TypeId {
        self.built_in[&QName::new(ns::XSD, local)]
    }

    pub fn is_array(&mut self, id: TypeId) -> bool {
        matches!(self.define(id), Definition::Array(_))
    }

    pub fn finish(mut self) -> Model {
        let mut next = 0;
        while next < self.types.len() {
            self.define(TypeId(next));
            next += 1;
        }
        Model {
            types: self.types,
            size: self.size,
            warnings: self.warnings,
        }
    }

    fn add_built_in_types(&mut self) {
        let anything = Particle {
            occurs: Occurs::ANY_NUMBER,
            term: Term::Wildcard(Wildcard::Any),
        };
        let untyped = ComplexType {
            mixed: true,
            any_attribute: Some(Wildcard::Any),
            content: vec![anything],
            ..ComplexType::default()
        };
        self.add_built_in(ns::XSD, "anyType", Definition::Any);
        self.add(
            None,
            "AnyContent".to_owned(),
            Definition::Complex(Arc::new(untyped)),
        );
        self.add(None, "Untyped".to_owned(), Definition::Any);
        for name in builtin_names() {
            self.add_built_in(ns::XSD, name, Definition::Simple(Arc::new(builtin(name))));
        }
        self.add_built_in(
            SWA_REF.0,
            SWA_REF.1,
            Definition::Simple(Arc::new(SimpleType::attachment())),
        );
        self.add_built_in(
            ns::SOAP11_ENCODING,
            "Array",
            Definition::Array(ArrayType {
                item: TypeId::ANY,
                dimensions: 1,
            }),
        );
        // PHP sends its maps as this type to any `anyType`, whether or not the contract mentions it.
        if let Some(map) = self.index.get(
            Kind::Type,
            &QName::new("http://xml.apache.org/xml-soap", "Map"),
        ) {
            self.type_at(&map, "");
        }
    }

    fn add_built_in(&mut self, namespace: &str, local: &str, definition: Definition) {
        let name = QName::new(namespace, local);
        let id = self.add(Some(name.clone()), local.to_owned(), definition);
        self.built_in.insert(name, id);
    }

    fn add(&mut self, name: Option<QName>, title: String, definition: Definition) -> TypeId {
        self.types.push(Type {
            name,
            title,
            documentation: None,
            definition,
        });
        TypeId(self.types.len() - 1)
    }

    fn type_named(&mut self, from: &SchemaNode<'d>, reference: &str) -> TypeId {
        let found = from.meanings(reference).and_then(|meanings| {
            let id = meanings.iter().find_map(|name| {
                let (namespace, local) = super::canonical_type_name(&name.namespace, &name.local);
                let built_in = self.built_in.get(&QName::new(namespace, local)).copied();
                built_in.or_else(|| {
                    Some(self.type_at(&self.index.seen_from(from, Kind::Type, name)?, ""))
                })
            });
            id.ok_or_else(|| self.index.undefined(Kind::Type, from, &meanings[0]))
        });
        found.unwrap_or_else(|diagnostic| {
            self.add(None, reference.to_owned(), Definition::Broken(diagnostic))
        })
    }

    /// The type that an element or attribute names, which can do without a definition.
    fn type_or_open(&mut self, from: &SchemaNode<'d>, reference: &str) -> TypeId {
        match self
            .index
            .outside_name(from, reference)
            .filter(|name| !self.built_in.contains_key(name))
        {
            Some(name) => {
                self.warn_untyped(self.index.undefined(Kind::Type, from, &name));
                TypeId::OPEN
            }
            None => self.type_named(from, reference),
        }
    }

    /// The element or attribute that a `ref` into a namespace without a schema stands for.
    fn outside_reference(
        &mut self,
        kind: Kind,
        from: &SchemaNode<'d>,
        reference: &str,
    ) -> Option<Arc<Element>> {
        let name = self.index.outside_name(from, reference)?;
        let undefined = self.index.undefined(kind, from, &name);
        Some(self.open_element(name, undefined))
    }

    /// The id of the type that this node defines. It is read later, which is what allows recursion.
    fn type_at(&mut self, component: &SchemaNode<'d>, title_if_anonymous: &str) -> TypeId {
        if let Some(id) = self.type_ids.get(&component.key()) {
            return *id;
        }
        let title = component
            .node
            .attribute("name")
            .unwrap_or(title_if_anonymous)
            .to_owned();
        // A type that was redefined has lost its name to the redefinition.
        let name = component.global_name().filter(|name| {
            self.index
                .get(Kind::Type, name)
                .is_some_and(|current| current.key() == component.key())
        });
        let cycle = component.diagnostic(format!("the type `{title}` derives from itself"));
        let id = self.add(name, title, Definition::Broken(cycle));
        self.types[id.0].documentation = component.documentation();
        self.type_ids.insert(component.key(), id);
        self.pending.insert(id, component.clone());
        id
    }

    fn define(&mut self, id: TypeId) -> Definition {
        if let Some(component) = self.pending.remove(&id) {
            let title = self.types[id.0].title.clone();
            let definition = self.nested(&component, |resolver| match component.node.local() {
                "simpleType" => Ok(Definition::Simple(Arc::new(
                    resolver.simple_type(&component)?,
                ))),
                _ => resolver.complex_type(&component, &title),
            });
            self.types[id.0].definition = definition.unwrap_or_else(Definition::Broken);
        }
        self.types[id.0].definition.clone()
    }

    /// Guards each step that can lead back to itself.
    fn nested<T>(
        &mut self,
        component: &SchemaNode<'d>,
        resolve: impl FnOnce(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        if self.chain.contains(&component.key()) {
            return Err(component.diagnostic(format!(
                "`{}` refers to itself",
                component.node.attribute("name").unwrap_or_default()
            )));
        }
        if self.chain.len() == MAX_CHAIN {
            return Err(component.diagnostic(format!(
                "more than {MAX_CHAIN} types or groups build on each other"
            )));
        }
        self.chain.push(component.key());
        let resolved = resolve(self);
        self.chain.pop();
        resolved
    }

    fn spend(&mut self, component: &SchemaNode, amount: usize) -> Result<(), Diagnostic> {
        self.allowance = self.allowance.saturating_sub(amount);
        match self.allowance {
            0 => Err(component.diagnostic(
                "the schema's groups and base types expand to far more than its own size",
            )),
            _ => Ok(()),
        }
    }
}
