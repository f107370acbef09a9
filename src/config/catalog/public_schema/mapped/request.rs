//! The parameters and body that callers send, once `request` has filled in, removed and moved values.

use super::schemas::{Found, set_property};
use crate::config::catalog::public_schema::definitions::Definitions;
use crate::config::catalog::public_schema::json::{Json, anything, object, text, typed};
use crate::config::catalog::public_schema::signature::{
    JSON, Location, Parameter, RequestBody, Signature, Style,
};
use crate::config::catalog::{Operation, OperationKind};
use crate::formats::expr::EACH;
use crate::formats::json::Value;
use crate::formats::media_type::{FORM, MULTIPART};
use crate::rest::mapping::{REQUEST, Rule};
use crate::rest::route::Route;

/// What is known of one operation's request.
struct Request<'a> {
    operation: &'a Operation,
    definitions: &'a Definitions,
    /// The schema of what the backend takes.
    backend: Json,
}

pub(super) fn apply(
    signature: &mut Signature,
    operation: &Operation,
    backend: Json,
    definitions: &Definitions,
) {
    let request = Request {
        operation,
        definitions,
        backend,
    };
    let route = &operation.routes[signature.route];
    (signature.parameters).retain(|parameter| request.keeps(parameter));
    request.add_parameters_that_are_read(&mut signature.parameters, route);

    let is_declared = (operation.contract.as_ref()).is_some_and(|own| own.input.bodies.is_some());
    if route.carries_body(&signature.method)
        && !is_declared
        && (operation.needs_body || operation.kind.is_local())
    {
        signature.body = request.body(signature.body.take());
    }
}

impl Request<'_> {
    /// The backend's schema for the value at this path of the request, if a mapping moves it unchanged.
    fn destination(&self, path: &[&str]) -> Option<Found> {
        let mut moves = (self.operation.request.iter()).flat_map(|request| &request.moves);
        let (to, _) = moves.find(|(_, from)| from[0] == REQUEST.0 && from[1..] == *path)?;
        // Whether it is required goes by the object that holds it on both sides.
        let shared = to
            .iter()
            .zip(&path[1..])
            .take_while(|(to, from)| to == from)
            .count()
            .min(to.len().saturating_sub(1));
        let start = to
            .iter()
            .rposition(|key| key == EACH)
            .map_or(shared, |each| each + 1);
        let (holder, _) = self.definitions.at(&self.backend, &to[..start])?;
        self.definitions.at(&holder, &to[start..])
    }

    /// Whether a parameter of the unmapped operation is still the caller's to give, with the same schema.
    fn keeps(&self, Parameter { name, location, .. }: &Parameter) -> bool {
        let mapping = self.operation.request.as_deref();
        let declared = self.operation.contract.as_ref().map(|own| &own.input);
        match (location, &self.operation.kind) {
            (Location::Query, _) if declared.is_some_and(|input| input.query.is_some()) => true,
            (Location::Query, OperationKind::Soap(_)) => {
                mapping.is_none_or(|mapping| !mapping.decides(name))
            }
            (Location::Query, OperationKind::Http(_)) => {
                mapping.is_none_or(|mapping| matches!(mapping.query, None | Some(Rule::Map(_))))
            }
            (Location::Path, _) if declared.is_none_or(|input| input.params.is_none()) => {
                self.destination(&["params", name]).is_none()
            }
            _ => true,
        }
    }

    /// Adds the route's parameters and those that expressions read, unless they are there already.
    fn add_parameters_that_are_read(&self, parameters: &mut Vec<Parameter>, route: &Route) {
        let mut headers = self.names_read("headers");
        // Media types describe these two.
        headers.retain(|name| !matches!(*name, "accept" | "content-type"));
        for (location, part, names) in [
            (Location::Path, "params", route.param_names().collect()),
            (Location::Query, "query", self.names_read("query")),
            (Location::Header, "headers", headers),
        ] {
            for name in names {
                let is_same = |known: &Parameter| {
                    known.location == location && known.name.eq_ignore_ascii_case(name)
                };
                if !parameters.iter().any(is_same) {
                    let (schema, required) =
                        (self.destination(&[part, name])).unwrap_or((typed("string"), false));
                    let required = required || location == Location::Path;
                    parameters.push(Parameter::new(name, location, required, schema));
                }
            }
        }
        let (reads, contract) = (&self.operation.reads, self.operation.contract.as_ref());
        let reads_whole_query = reads.below(&[REQUEST.0, "query"]).any(<[_]>::is_empty)
            && contract.is_none_or(|own| own.input.query.is_none());
        let has_form_style = |known: &Parameter| {
            matches!(known.style, Some(Style::Exploded | Style::CommaDelimited))
        };
        if reads_whole_query && !parameters.iter().any(has_form_style) {
            let schema = object([
                ("type", text("object")),
                ("additionalProperties", typed("string")),
            ]);
            parameters.push(Parameter {
                required: None,
                ..Parameter::free_form("variables", schema)
            });
        }
    }

    /// The names that expressions read in a part of the request, such as `query`.
    fn names_read(&self, part: &str) -> Vec<&str> {
        let start = [REQUEST.0, part];
        let paths = self.operation.reads.below(&start);
        paths
            .filter_map(|path| Some(path.first()?.as_str()))
            .collect()
    }

    fn body(&self, unmapped: Option<RequestBody>) -> Option<RequestBody> {
        let operation = self.operation;
        let reads = |part| operation.reads.touches(&[REQUEST.0, part]);
        let content = (operation.request.as_ref())
            .map(|request| &request.content)
            .filter(|content| !content.is_empty());
        if content.is_none() && !operation.kind.is_local() {
            return unmapped;
        }
        let mut bodies = Vec::new();
        if let Some(merged) = content.filter(|content| !content.replaces) {
            let of_soap = unmapped
                .as_ref()
                .filter(|_| operation.kind.soap().is_some());
            let whole = of_soap.and_then(|body| body.content.schema());
            let whole = whole.unwrap_or(&self.backend).clone();
            let rest = (merged.steps.iter()).fold(whole, |schema, rule| self.without(schema, rule));
            bodies.push((JSON, self.with_what_is_read(rest)));
        } else if reads("body") {
            bodies.push((JSON, self.with_what_is_read(typed("object"))));
        }
        if reads("files") || reads("form") {
            let file = object([("type", text("string")), ("format", text("binary"))]);
            let mut form = typed("object");
            for (part, schema) in [("form", typed("string")), ("files", file)] {
                for name in self.names_read(part) {
                    set_property(&mut form, name, Some((schema.clone(), false)));
                }
            }
            bodies.push((if reads("files") { MULTIPART } else { FORM }, form));
        }
        let listed = Vec::from_iter(
            operation
                .limits
                .content_types
                .iter()
                .map(ToString::to_string),
        );
        if reads("text") || reads("base64") {
            let types = listed.iter().map(String::as_str);
            let types = types.chain(listed.is_empty().then_some("*/*"));
            bodies.extend(types.map(|name| (name, anything())));
        }
        Some(RequestBody {
            description: None,
            required: Some(bodies.first()?.1.get("required").is_some()),
            // Reversed, so that of two schemas for one type the first wins.
            content: (bodies.into_iter().rev())
                .map(|(name, schema)| (name, schema.into()))
                .collect(),
        })
    }

    /// Takes out of a schema what the gateway fills in or removes.
    fn without(&self, schema: Json, rule: &Rule) -> Json {
        let Rule::Map(entries) = rule.for_each().unwrap_or(rule) else {
            return schema;
        };
        self.definitions.edit(schema, &|object| {
            for (key, rule) in entries {
                let inner = (self.definitions.at(object, std::slice::from_ref(key)))
                    .filter(|_| matches!(rule, Rule::Map(_)));
                let rest = inner.map(|(inner, is_required)| {
                    let rest = self.without(inner, rule);
                    // The gateway makes the object itself, if the caller has nothing to put into it.
                    let is_required = is_required
                        && (rest.get("required").is_some() || rest.get("items").is_some());
                    (rest, is_required)
                });
                let takes_a_key = |(rest, _): &Found| {
                    (rest.get("properties")).is_none_or(|all| !all.members().is_empty())
                        || rest.get("additionalProperties") != Some(&Value::Bool(false))
                };
                set_property(object, key, rest.filter(takes_a_key));
            }
        })
    }

    /// Adds to a schema each value of `request.body` that a mapping moves or an expression reads.
    fn with_what_is_read(&self, mut schema: Json) -> Json {
        let operation = self.operation;
        let moved = (operation.request.iter())
            .flat_map(|request| &request.moves)
            .filter_map(|(_, from)| from.strip_prefix(&[REQUEST.0.to_owned(), "body".to_owned()]));
        for path in moved.chain(operation.reads.below(&[REQUEST.0, "body"])) {
            let whole = Vec::from_iter(["body"].into_iter().chain(path.iter().map(String::as_str)));
            let found = match (self.destination(&whole), &operation.kind) {
                (Some(found), _) => found,
                (None, _) if self.definitions.at(&schema, path).is_some() => continue,
                (None, OperationKind::IssueToken(_)) => (typed("string"), true),
                (None, _) => (anything(), false),
            };
            schema = self.definitions.put(schema, path, &found);
        }
        schema
    }
}
