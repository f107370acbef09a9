//! One bearer scheme for each kind of token: an issuer and an audience. The built-in issuer also
//! has a scheme that says how to log in.

use std::collections::BTreeMap;

use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};

use super::login;
use crate::auth::{KeySource, Rule};
use crate::config::catalog::public_schema::json::{Json, of_serde};
use crate::config::catalog::{Catalog, Operation};
use crate::soap::codec::unique;
use crate::soap::json_schema::component_name;

const LOGIN: &str = "login";

/// An index into the catalog's issuers, and an audience.
type TokenKind<'c> = (usize, &'c str);

/// The security schemes of one document, with their names.
pub(super) struct Schemes<'c> {
    catalog: &'c Catalog,
    named: Vec<(String, TokenKind<'c>)>,
    /// The rules that take the built-in issuer's tokens.
    local_rules: Vec<&'c Rule>,
}

impl<'c> Schemes<'c> {
    pub fn new(catalog: &'c Catalog, operations: impl Iterator<Item = &'c Operation>) -> Self {
        let mut schemes = Self {
            catalog,
            named: Vec::new(),
            local_rules: Vec::new(),
        };
        for rule in operations.filter_map(|operation| operation.auth.as_ref()) {
            for &issuer in &rule.issuers {
                schemes.add((issuer, &rule.audience), rule.issuers.len() > 1);
            }
            if schemes.is_local(rule) {
                schemes.local_rules.push(rule);
            }
        }
        if let [(only, _)] = &mut schemes.named[..] {
            *only = "bearer".to_owned();
        }
        schemes
    }

    /// Whether some operation takes the built-in issuer's tokens.
    pub fn has_login(&self) -> bool {
        !self.local_rules.is_empty()
    }

    /// An operation's `security`: any one requirement will do. Empty for one that is open to all.
    pub fn requirements(&self, rule: Option<&Rule>) -> Vec<SecurityRequirement> {
        rule.map_or(Vec::new(), |rule| self.with_scopes(rule, &rule.scopes))
    }

    /// One requirement for each kind of token among the rules, and an empty one if some need none.
    pub fn any_of<'r>(
        &self,
        rules: impl Iterator<Item = Option<&'r Rule>>,
    ) -> Vec<SecurityRequirement> {
        let open = || vec![SecurityRequirement::default()];
        let all = rules.flat_map(|rule| rule.map_or_else(open, |rule| self.with_scopes(rule, &[])));
        let mut requirements = Vec::new();
        for requirement in all {
            if !requirements.contains(&requirement) {
                requirements.push(requirement);
            }
        }
        requirements
    }

    /// The document's `components.securitySchemes`, if it has any.
    pub fn into_components(self) -> Option<Json> {
        let scopes = self.local_rules.iter().flat_map(|rule| &rule.scopes);
        let login = (self.has_login()).then(|| (LOGIN.to_owned(), login::scheme(scopes)));
        let bearers = self.named.into_iter().map(|(name, (issuer, audience))| {
            let issuer = &self.catalog.issuers[issuer];
            let description = format!(
                "A token from `{}` for the audience `{audience}`.",
                issuer.issuer
            );
            let mut scheme = HttpBuilder::new()
                .scheme(HttpAuthScheme::Bearer)
                .description(Some(description));
            if issuer.introspection.is_none() {
                scheme = scheme.bearer_format("JWT");
            }
            (name, SecurityScheme::Http(scheme.build()))
        });
        let all = BTreeMap::from_iter(login.into_iter().chain(bearers));
        (!all.is_empty()).then(|| of_serde(&all))
    }

    fn add(&mut self, kind: TokenKind<'c>, is_one_of_several: bool) {
        if self.name_of(kind).is_some() {
            return;
        }
        let name = match is_one_of_several {
            true => format!("{}.{}", kind.1, self.catalog.issuers[kind.0].name),
            false => kind.1.to_owned(),
        };
        let name = unique(&component_name(&name), |name| {
            name == LOGIN || self.named.iter().any(|(taken, _)| taken == name)
        });
        self.named.push((name, kind));
    }

    fn with_scopes(&self, rule: &Rule, scopes: &[String]) -> Vec<SecurityRequirement> {
        let issuers = rule.issuers.iter();
        let bearers = issuers.filter_map(|&issuer| self.name_of((issuer, &rule.audience)));
        let names = bearers.chain(self.is_local(rule).then_some(LOGIN));
        names
            .map(|name| SecurityRequirement::new(name, scopes))
            .collect()
    }

    fn is_local(&self, rule: &Rule) -> bool {
        let keys = |&issuer: &usize| &self.catalog.issuers[issuer].keys;
        (rule.issuers.iter().map(keys)).any(|keys| matches!(keys, KeySource::Local(_)))
    }

    fn name_of(&self, kind: TokenKind<'_>) -> Option<&str> {
        let found = self.named.iter().find(|(_, known)| *known == kind);
        found.map(|(name, _)| name.as_str())
    }
}
