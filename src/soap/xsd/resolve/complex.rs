//! Complex types: derivation and attributes.

use std::sync::Arc;

use super::Resolver;
use super::particles::wildcard;
use crate::formats::xml::ns;
use crate::soap::xsd::index::{Kind, SchemaNode};
use crate::soap::xsd::{
    Attribute, ComplexType, Definition, Derivation, Diagnostic, Particle, Term, TypeId, Wildcard,
};

impl<'d> Resolver<'d> {
    pub(super) fn complex_type(
        &mut self,
        component: &SchemaNode<'d>,
        title: &str,
    ) -> Result<Definition, Diagnostic> {
        let wrapper = component.child(&["complexContent", "simpleContent"]);
        let derivation = wrapper
            .as_ref()
            .and_then(|wrapper| wrapper.child(&["extension", "restriction"]));
        let body = derivation
            .as_ref()
            .or(wrapper.as_ref())
            .unwrap_or(component);
        let mut complex = ComplexType::default();
        if let Some(derivation) = &derivation {
            let base = self.type_named(derivation, derivation.required("base")?);
            let extends = derivation.node.local() == "extension";
            match self.define(if base == TypeId::ANY {
                TypeId::UNTYPED
            } else {
                base
            }) {
                Definition::Broken(diagnostic) => return Err(diagnostic),
                Definition::Array(array) => return self.array_type(derivation, array, title),
                Definition::Complex(inherited) if extends || base != TypeId::ANY => {
                    self.spend(
                        component,
                        inherited.attributes.len() + inherited.content.len(),
                    )?;
                    complex = ComplexType {
                        base: (base != TypeId::ANY).then_some(base),
                        derivation: if extends {
                            Derivation::Extension
                        } else {
                            Derivation::Restriction
                        },
                        ..(*inherited).clone()
                    };
                }
                Definition::Simple(_) => complex.text = Some(base),
                Definition::Complex(_) | Definition::Any => {}
            }
            // A restriction restates its content and wildcard.
            if !extends {
                (complex.content, complex.any_attribute, complex.mixed) = (Vec::new(), None, false);
            }
            if !extends
                && wrapper
                    .as_ref()
                    .is_some_and(|wrapper| wrapper.node.local() == "simpleContent")
            {
                complex.text = Some(self.restricted_text(derivation, complex.text, title)?);
            }
        }
        let own_content = self.particles(body, title)?;
        // The elements that extend `anyType` are checked like any others, so they are not mixed content.
        let adds_to_any_type =
            complex.base.is_none() && complex.mixed && !own_content.iter().all(is_empty);
        complex.mixed &= !adds_to_any_type;
        complex.is_abstract = component.node.flag("abstract");
        complex.blocked = blocked(component);
        complex.mixed |= component.node.flag("mixed")
            || wrapper
                .as_ref()
                .is_some_and(|wrapper| wrapper.node.flag("mixed"));
        let inherited = complex.any_attribute.take();
        self.add_attributes(&mut complex, body, title)?;
        let own_wildcard = complex.any_attribute.take();
        complex.any_attribute = inherited
            .into_iter()
            .chain(own_wildcard.clone())
            .reduce(Wildcard::union);
        // A wrapper of one repeating element is an array in JSON, which has no place for `$any`.
        if adds_to_any_type
            && complex.attributes.is_empty()
            && is_one_repeating_element(&own_content, false)
        {
            (complex.content, complex.any_attribute) = (Vec::new(), own_wildcard);
        }
        complex.content.extend(own_content);
        if complex.text.is_some() {
            (complex.mixed, complex.content) = (false, Vec::new());
        }
        Ok(Definition::Complex(Arc::new(complex)))
    }

    fn restricted_text(
        &mut self,
        restriction: &SchemaNode<'d>,
        inherited: Option<TypeId>,
        title: &str,
    ) -> Result<TypeId, Diagnostic> {
        let inline = restriction
            .child(&["simpleType"])
            .map(|inline| self.type_at(&inline, title));
        let base = inline.or(inherited).unwrap_or(self.xsd_type("string"));
        let base = self.simple(restriction, base)?;
        let restricted = self.restrict(restriction, &base)?;
        Ok(self.add(
            None,
            format!("{title}Value"),
            Definition::Simple(Arc::new(restricted)),
        ))
    }

    fn add_attributes(
        &mut self,
        complex: &mut ComplexType,
        parent: &SchemaNode<'d>,
        owner: &str,
    ) -> Result<(), Diagnostic> {
        for node in &parent.node.children {
            let component = parent.at(node);
            // These carry SOAP encoding's references and array sizes, which the codec deals with.
            let is_encoding = node
                .attribute("ref")
                .and_then(|name| node.resolve(name))
                .is_some_and(|name| ns::is_encoding(&name.namespace));
            match node.local() {
                _ if is_encoding => {}
                "attribute" => self.add_attribute(complex, &component, owner)?,
                "attributeGroup" => {
                    let group = self.index.find(
                        Kind::AttributeGroup,
                        &component,
                        component.required("ref")?,
                    )?;
                    self.spend(&group, 1 + group.node.children.len())?;
                    self.nested(&group, |resolver| {
                        resolver.add_attributes(complex, &group, owner)
                    })?;
                }
                "anyAttribute" => {
                    let earlier = complex.any_attribute.take().unwrap_or(Wildcard::Any);
                    complex.any_attribute = Some(earlier.intersection(wildcard(&component)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_attribute(
        &mut self,
        complex: &mut ComplexType,
        component: &SchemaNode<'d>,
        owner: &str,
    ) -> Result<(), Diagnostic> {
        let declaration = match component.node.attribute("ref") {
            Some(reference)
                if let Some(outside) =
                    self.outside_reference(Kind::Attribute, component, reference) =>
            {
                outside
            }
            Some(reference) => {
                let global = self.index.find(Kind::Attribute, component, reference)?;
                let mut declaration = Arc::unwrap_or_clone(self.declaration(&global, true, "")?);
                declaration.documentation = component.documentation().or(declaration.documentation);
                self.set_default(&mut declaration, component);
                Arc::new(declaration)
            }
            None => self.declaration(component, false, owner)?,
        };
        self.simple(component, declaration.type_id)?;
        self.spend(component, complex.attributes.len() / 64)?;
        complex
            .attributes
            .retain(|other| other.declaration.name != declaration.name);
        // `default` and `fixed` are from the drafts of XML Schema.
        let usage = component.node.keyword(
            "use",
            &["optional", "required", "prohibited", "default", "fixed"],
        );
        match usage.map_err(|message| component.diagnostic(message))? {
            Some("prohibited") => {}
            usage => complex.attributes.push(Attribute {
                declaration,
                required: usage == Some("required"),
            }),
        }
        Ok(())
    }
}

fn is_empty(particle: &Particle) -> bool {
    matches!(&particle.term, Term::Sequence(parts) | Term::Choice(parts) | Term::All(parts) if parts.is_empty())
}

fn is_one_repeating_element(particles: &[Particle], is_repeated: bool) -> bool {
    let [only] = particles else {
        return false;
    };
    let is_repeated = is_repeated || only.occurs.max > 1;
    match &only.term {
        Term::Element(_) => is_repeated,
        Term::Wildcard(_) => false,
        Term::Sequence(parts) | Term::Choice(parts) | Term::All(parts) => {
            is_one_repeating_element(parts, is_repeated)
        }
    }
}

fn blocked(component: &SchemaNode) -> Vec<Derivation> {
    let words = component
        .node
        .attribute("block")
        .or(component.schema.attribute("blockDefault"))
        .unwrap_or_default();
    [
        ("extension", Derivation::Extension),
        ("restriction", Derivation::Restriction),
    ]
    .into_iter()
    .filter(|(word, _)| words == "#all" || words.contains(word))
    .map(|(_, derivation)| derivation)
    .collect()
}
