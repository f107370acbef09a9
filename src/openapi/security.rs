//! One bearer scheme for each kind of token: an issuer and an audience.

use utoipa::openapi::RefOr;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};

use crate::auth::Rule;
use crate::catalog::{Catalog, Operation};
use crate::codec::unique;

pub(super) struct Schemes<'c> {
    catalog: &'c Catalog,
    named: Vec<(String, &'c Rule)>,
}

impl<'c> Schemes<'c> {
    pub fn new(catalog: &'c Catalog, operations: impl Iterator<Item = &'c Operation>) -> Self {
        let mut schemes = Self {
            catalog,
            named: Vec::new(),
        };
        for rule in operations.filter_map(|operation| operation.auth.as_ref()) {
            if schemes.name_of(rule).is_none() {
                let audience = rule.audience.replace(
                    |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c),
                    "_",
                );
                let name = unique(&audience, |name| {
                    schemes.named.iter().any(|(taken, _)| taken == name)
                });
                schemes.named.push((name, rule));
            }
        }
        if let [(only, _)] = &mut schemes.named[..] {
            *only = "bearer".to_owned();
        }
        schemes
    }

    /// Empty for an operation that is open to all.
    pub fn requirements(&self, rule: Option<&Rule>) -> Vec<SecurityRequirement> {
        rule.and_then(|rule| Some(SecurityRequirement::new(self.name_of(rule)?, &rule.scopes)))
            .into_iter()
            .collect()
    }

    /// One requirement for each kind of token among the rules, and an empty one if some need none.
    pub fn any_of<'r>(
        &self,
        rules: impl Iterator<Item = Option<&'r Rule>>,
    ) -> Vec<SecurityRequirement> {
        let mut requirements = Vec::new();
        for rule in rules {
            let requirement = rule
                .and_then(|rule| self.name_of(rule))
                .map(|name| SecurityRequirement::new(name, [""; 0]))
                .unwrap_or_default();
            if !requirements.contains(&requirement) {
                requirements.push(requirement);
            }
        }
        requirements
    }

    pub fn into_components(self) -> impl Iterator<Item = (String, RefOr<SecurityScheme>)> {
        self.named.into_iter().map(|(name, rule)| {
            let description = format!(
                "A token from `{}` for the audience `{}`.",
                self.catalog.issuers[rule.issuer].issuer, rule.audience
            );
            let scheme = HttpBuilder::new()
                .scheme(HttpAuthScheme::Bearer)
                .bearer_format("JWT")
                .description(Some(description));
            (name, SecurityScheme::Http(scheme.build()).into())
        })
    }

    fn name_of(&self, rule: &Rule) -> Option<&str> {
        let same_token = |(_, known): &&(String, &Rule)| {
            (known.issuer, &known.audience) == (rule.issuer, &rule.audience)
        };
        self.named
            .iter()
            .find(same_token)
            .map(|(name, _)| name.as_str())
    }
}
