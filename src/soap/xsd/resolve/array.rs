//! Types that derive from `soapenc:Array` (WSDL 1.1, section 2.2).

use super::Resolver;
use crate::soap::xsd::index::SchemaNode;
use crate::soap::xsd::{ArrayType, Definition, Diagnostic, Particle, Term, TypeId};

const MAX_DIMENSIONS: usize = 16;

impl<'d> Resolver<'d> {
    pub(super) fn array_type(
        &mut self,
        derivation: &SchemaNode<'d>,
        base: ArrayType,
        title: &str,
    ) -> Result<Definition, Diagnostic> {
        let declared = derivation
            .node
            .children_named("attribute")
            .find_map(|node| {
                Some((
                    derivation.at(node),
                    node.any_attribute("arrayType")
                        .or(node.any_attribute("itemType"))?,
                ))
            });
        let Some((component, declared)) = declared else {
            let item = first_element_type(&self.particles(derivation, title)?);
            return Ok(Definition::Array(ArrayType {
                item: item.unwrap_or(base.item),
                ..base
            }));
        };
        if declared.matches(['[', ',']).count() > MAX_DIMENSIONS {
            return Err(component.diagnostic(format!(
                "an array may have at most {MAX_DIMENSIONS} dimensions"
            )));
        }
        // `xsd:int[,]` has two dimensions, and `xsd:int[][]` is an array of arrays.
        let mut pieces = declared.split('[');
        let mut array = ArrayType {
            item: self.type_named(&component, pieces.next().unwrap_or_default()),
            dimensions: 1,
        };
        for (index, brackets) in pieces.enumerate() {
            if index > 0 {
                array.item = self.add(None, format!("{title}Item"), Definition::Array(array));
            }
            array.dimensions = brackets.split(',').count();
        }
        Ok(Definition::Array(array))
    }
}

fn first_element_type(particles: &[Particle]) -> Option<TypeId> {
    match &particles.first()?.term {
        Term::Element(element) => Some(element.type_id),
        Term::Sequence(inner) | Term::All(inner) => first_element_type(inner),
        Term::Choice(_) | Term::Wildcard(_) => None,
    }
}
