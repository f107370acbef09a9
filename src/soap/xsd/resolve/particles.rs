//! Content models: elements, wildcards, groups and substitution groups.

use std::collections::HashSet;
use std::sync::Arc;

use super::Resolver;
use crate::formats::xml::{QName, is_ncname, ns};
use crate::soap::xsd::index::{Kind, SchemaNode};
use crate::soap::xsd::{Diagnostic, Element, Occurs, Particle, Term, TypeId, Wildcard};

impl<'d> Resolver<'d> {
    /// The particles among a node's children. `owner` goes into the titles of anonymous types.
    pub(super) fn particles(
        &mut self,
        parent: &SchemaNode<'d>,
        owner: &str,
    ) -> Result<Vec<Particle>, Diagnostic> {
        let mut particles = Vec::new();
        for node in parent
            .node
            .children
            .iter()
            .filter(|node| ns::is_xsd(&node.name.namespace))
        {
            let component = parent.at(node);
            let occurs = occurs(&component)?;
            let term = match node.local() {
                _ if occurs.max == 0 => None,
                "element" => self.element_term(&component, owner, occurs)?,
                "any" => Some(Term::Wildcard(wildcard(&component))),
                "sequence" => Some(Term::Sequence(self.inner_particles(&component, owner)?)),
                "all" => Some(Term::All(self.inner_particles(&component, owner)?)),
                "choice" => Some(Term::Choice(self.inner_particles(&component, owner)?)),
                "group" => self.group(&component)?,
                _ => None,
            };
            particles.extend(term.map(|term| Particle { occurs, term }));
        }
        Ok(particles)
    }

    fn inner_particles(
        &mut self,
        component: &SchemaNode<'d>,
        owner: &str,
    ) -> Result<Arc<[Particle]>, Diagnostic> {
        self.nested(component, |resolver| resolver.particles(component, owner))
            .map(Arc::from)
    }

    fn group(&mut self, reference: &SchemaNode<'d>) -> Result<Option<Term>, Diagnostic> {
        let group = self
            .index
            .find(Kind::Group, reference, reference.required("ref")?)?;
        if let Some(term) = self.groups.get(&group.key()) {
            return Ok(term.clone());
        }
        let particles = self.nested(&group, |resolver| {
            resolver.particles(&group, group.required("name")?)
        })?;
        let term = particles.into_iter().next().map(|particle| particle.term);
        self.groups.insert(group.key(), term.clone());
        Ok(term)
    }

    fn element_term(
        &mut self,
        component: &SchemaNode<'d>,
        owner: &str,
        occurs: Occurs,
    ) -> Result<Option<Term>, Diagnostic> {
        let Some(reference) = component.node.attribute("ref") else {
            return Ok(Some(Term::Element(
                self.declaration(component, false, owner)?,
            )));
        };
        // A .NET DataSet begins with its own schema, as `<element ref="xsd:schema"/>`.
        if let Some(name) = component
            .node
            .resolve(reference)
            .filter(|name| ns::is_xsd(&name.namespace) && &*name.local == "schema")
        {
            return Ok(Some(Term::Wildcard(Wildcard::Only(
                [name.namespace].into(),
            ))));
        }
        if let Some(element) = self.outside_reference(Kind::Element, component, reference) {
            return Ok(Some(Term::Element(element)));
        }
        let head = self.index.find(Kind::Element, component, reference)?;
        let mut members = self.substitution_group(&head)?;
        if members.is_empty() && occurs.min > 0 {
            members.push(self.declaration(&head, true, "")?);
        }
        if let ([only], Some(documentation)) = (&mut members[..], component.documentation()) {
            Arc::make_mut(only).documentation = Some(documentation);
        }
        Ok(match &members[..] {
            [] => None,
            [only] => Some(Term::Element(only.clone())),
            _ => Some(Term::Choice(
                members
                    .into_iter()
                    .map(|member| Particle {
                        occurs: Occurs::ONCE,
                        term: Term::Element(member),
                    })
                    .collect(),
            )),
        })
    }

    /// The elements that can stand where this one is referred to, itself included unless abstract.
    fn substitution_group(
        &mut self,
        head: &SchemaNode<'d>,
    ) -> Result<Vec<Arc<Element>>, Diagnostic> {
        let blocked = head
            .node
            .attribute("block")
            .or(head.schema.attribute("blockDefault"))
            .unwrap_or_default();
        let is_open = !blocked.contains("substitution") && blocked != "#all";
        let (mut members, mut pending, mut seen) = (Vec::new(), vec![head.clone()], HashSet::new());
        while let Some(component) = pending.pop() {
            let element = self.declaration(&component, true, "")?;
            if !seen.insert(element.name.clone()) {
                continue;
            }
            self.spend(&component, 1)?;
            if is_open {
                pending.extend(
                    self.substitutes
                        .get(&element.name)
                        .into_iter()
                        .flatten()
                        .rev()
                        .cloned(),
                );
            }
            members.extend((!component.node.flag("abstract")).then_some(element));
        }
        Ok(members)
    }

    /// Reads an `element` or `attribute` that has a name.
    pub(super) fn declaration(
        &mut self,
        component: &SchemaNode<'d>,
        is_global: bool,
        owner: &str,
    ) -> Result<Arc<Element>, Diagnostic> {
        if let Some(known) = self.declarations.get(&component.key()) {
            return Ok(known.clone());
        }
        let (node, local) = (component.node, component.required("name")?);
        if !is_ncname(local) {
            return Err(component.diagnostic(format!(
                "`{local}` cannot be the name of an XML {}",
                node.local()
            )));
        }
        let is_element = node.local() == "element";
        let default_form = if is_element {
            "elementFormDefault"
        } else {
            "attributeFormDefault"
        };
        const FORMS: &[&str] = &["qualified", "unqualified"];
        let form = match node.keyword("form", FORMS) {
            Ok(None) if !is_global => component.schema.keyword(default_form, FORMS),
            own => own,
        }
        .map_err(|message| component.diagnostic(message))?;
        let namespace = if is_global || form == Some("qualified") {
            component.target.clone()
        } else {
            "".into()
        };

        let inline = component.child(&["complexType", "simpleType"]);
        let head = node
            .attribute("substitutionGroup")
            .and_then(|heads| heads.split_ascii_whitespace().next());
        let type_id = match (node.attribute("type"), &inline, head) {
            (Some(reference), ..) => self.type_or_open(component, reference),
            (None, Some(inline), _) => self.type_at(inline, &nested_title(owner, local)),
            (None, None, Some(head)) => {
                let head = self.index.find(Kind::Element, component, head)?;
                self.nested(component, |resolver| resolver.declaration(&head, true, ""))?
                    .type_id
            }
            (None, None, None) if is_element => TypeId::ANY,
            (None, None, None) => self.xsd_type("anySimpleType"),
        };
        let mut element = Element::new(QName::new(namespace, local), type_id);
        element.nillable = node.flag("nillable") || node.flag("nullable");
        element.documentation = component.documentation();
        self.set_default(&mut element, component);
        let element = Arc::new(element);
        if is_global {
            self.declarations.insert(component.key(), element.clone());
        }
        Ok(element)
    }

    pub(super) fn set_default(&self, element: &mut Element, component: &SchemaNode) {
        let fixed = component.node.raw_attribute("fixed");
        if let Some(value) = fixed.or(component.node.raw_attribute("default")) {
            // Its prefix means something only in the schema.
            let name =
                (element.type_id == self.xsd_type("QName")).then(|| component.node.resolve(value));
            element.default = Some(
                name.flatten()
                    .map_or(value.to_owned(), |name| name.to_string()),
            );
            element.fixed = fixed.is_some();
        }
    }
}

/// The title of an anonymous type: `Order` and `line` make `OrderLine`. Deep nesting falls back on the innermost
/// name.
fn nested_title(owner: &str, local: &str) -> String {
    if owner.is_empty() || owner.len() > 60 {
        return local.to_owned();
    }
    let mut letters = local.chars();
    owner
        .chars()
        .chain(letters.next().into_iter().flat_map(char::to_uppercase))
        .chain(letters)
        .collect()
}

fn occurs(component: &SchemaNode) -> Result<Occurs, Diagnostic> {
    let count = |attribute: &str| match component.node.attribute(attribute) {
        None => Ok(1),
        Some(text)
            if attribute == "maxOccurs"
                && (text == "*" || text.eq_ignore_ascii_case("unbounded")) =>
        {
            Ok(Occurs::UNBOUNDED)
        }
        Some(text) if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) => {
            Ok(text.parse().unwrap_or(Occurs::UNBOUNDED))
        }
        Some(text) => Err(component.diagnostic(format!(
            "`{attribute}` must be a whole number, found `{text}`"
        ))),
    };
    let (min, max) = (count("minOccurs")?, count("maxOccurs")?);
    if min > max && max > 0 {
        return Err(component.diagnostic(format!(
            "`minOccurs` is {min}, which is more than `maxOccurs`, {max}"
        )));
    }
    Ok(Occurs { min, max })
}

pub(super) fn wildcard(component: &SchemaNode) -> Wildcard {
    let namespace = |word: &str| match word {
        "##targetNamespace" => component.target.clone(),
        "##local" => "".into(),
        uri => uri.into(),
    };
    match component.node.attribute("namespace") {
        None | Some("##any") => Wildcard::Any,
        Some("##other") => Wildcard::Other(component.target.clone()),
        Some(list) => Wildcard::Only(list.split_ascii_whitespace().map(namespace).collect()),
    }
}
