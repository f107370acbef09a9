//! Simple types: restrictions, lists and unions.

use std::sync::Arc;

use super::Resolver;
use crate::formats::xml::trim;
use crate::soap::xsd::index::SchemaNode;
use crate::soap::xsd::simple::{Bound, Enumeration, Primitive, SimpleType, Variety, WhiteSpace};
use crate::soap::xsd::{Definition, Diagnostic, TypeId};

/// How many members a union may have, counting those of the unions and lists inside it.
const MAX_UNION_SIZE: usize = 256;

impl<'d> Resolver<'d> {
    pub(super) fn simple_type(
        &mut self,
        component: &SchemaNode<'d>,
    ) -> Result<SimpleType, Diagnostic> {
        let body = component
            .child(&["restriction", "list", "union"])
            .ok_or_else(|| {
                component.diagnostic("a `simpleType` needs a `restriction`, `list` or `union`")
            })?;
        let (attribute, kind) = (
            ["base", "itemType", "memberTypes"]
                .into_iter()
                .find_map(|name| body.node.attribute(name)),
            body.node.local(),
        );
        let mut parts = Vec::new();
        for reference in attribute.unwrap_or_default().split_ascii_whitespace() {
            let id = self.type_named(&body, reference);
            parts.push(self.simple(&body, id)?);
        }
        for inline in body.node.children_named("simpleType") {
            let id = self.type_at(&body.at(inline), "");
            parts.push(self.simple(&body, id)?);
        }
        let first = parts
            .first()
            .cloned()
            .ok_or_else(|| body.diagnostic(format!("the `{kind}` names no type")))?;
        let simple = match kind {
            "restriction" => self.restrict(&body, &first)?,
            "list" => SimpleType::new("list", Variety::List(first)),
            _ => SimpleType::new("union", Variety::Union(parts.into())),
        };
        match simple.size() {
            ..=MAX_UNION_SIZE => Ok(simple),
            _ => Err(body.diagnostic(format!("a union may have at most {MAX_UNION_SIZE} members"))),
        }
    }

    pub(super) fn simple(
        &mut self,
        user: &SchemaNode<'d>,
        id: TypeId,
    ) -> Result<Arc<SimpleType>, Diagnostic> {
        match self.define(if matches!(id, TypeId::ANY | TypeId::OPEN) {
            self.xsd_type("anySimpleType")
        } else {
            id
        }) {
            Definition::Simple(simple) => Ok(simple),
            Definition::Broken(diagnostic) => Err(diagnostic),
            _ => Err(user.diagnostic(format!(
                "expected a simple type, and `{}` is complex",
                self.types[id.0].title
            ))),
        }
    }

    pub(super) fn restrict(
        &mut self,
        restriction: &SchemaNode<'d>,
        base: &SimpleType,
    ) -> Result<SimpleType, Diagnostic> {
        let mut simple = base.clone();
        let (mut values, mut patterns) = (Vec::new(), Vec::new());
        for node in &restriction.node.children {
            let (Some(value), facet) = (node.raw_attribute("value"), restriction.at(node)) else {
                continue;
            };
            let invalid = |what: &str| {
                facet.diagnostic(format!(
                    "`{}` must be {what}, found `{value}`",
                    node.local()
                ))
            };
            let count = || {
                trim(value)
                    .parse::<u128>()
                    .map(|count| usize::try_from(count).ok())
                    .map_err(|_| invalid("a whole number"))
            };
            let bound = |inclusive| {
                Bound::new(base, trim(value), inclusive)
                    .ok_or_else(|| invalid(&format!("a valid {}", base.builtin)))
            };
            let facets = &mut simple.facets;
            match node.local() {
                "enumeration" if base.primitive() == Some(Primitive::QName) => {
                    values.push((
                        node.resolve(value)
                            .map_or(value.to_owned(), |name| name.to_string()),
                        facet.documentation(),
                    ));
                }
                "enumeration" => values.push((
                    base.white_space.apply(value).into_owned(),
                    facet.documentation(),
                )),
                "pattern" => patterns.push(value),
                "length" => (facets.min_length, facets.max_length) = (count()?, count()?),
                "minLength" => facets.min_length = count()?,
                "maxLength" => facets.max_length = count()?,
                "totalDigits" => facets.total_digits = count()?,
                "fractionDigits" => facets.fraction_digits = count()?,
                // Schemas in use put bounds on strings, where they mean nothing.
                _ if node.local().ends_with("clusive") && !base.is_ordered() => {}
                "minInclusive" | "minExclusive" => {
                    facets.lower = Some(bound(node.local() == "minInclusive")?)
                }
                "maxInclusive" | "maxExclusive" => {
                    facets.upper = Some(bound(node.local() == "maxInclusive")?)
                }
                "whiteSpace" if value.eq_ignore_ascii_case("collapse") => {
                    simple.white_space = WhiteSpace::Collapse
                }
                "whiteSpace"
                    if value.eq_ignore_ascii_case("replace")
                        && base.white_space == WhiteSpace::Preserve =>
                {
                    simple.white_space = WhiteSpace::Replace
                }
                _ => {}
            }
        }
        if !values.is_empty() {
            simple.facets.enumeration = Some(Arc::new(Enumeration::new(values)));
        }
        // Patterns of one restriction are alternatives, and those of its base hold as well.
        if !patterns.is_empty() {
            match self.patterns.compile(&patterns) {
                Ok(pattern) => simple.facets.patterns.push(pattern),
                Err(reason) => self.warnings.push(restriction.diagnostic(reason)),
            }
        }
        Ok(simple)
    }
}
