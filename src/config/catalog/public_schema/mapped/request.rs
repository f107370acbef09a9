//! The parameters and body that callers send, once `request` has filled in, removed and moved values.

use indexmap::IndexMap;

use super::Typed;
use crate::config::catalog::public_schema::json::{anything, object, text, typed};
use crate::config::catalog::public_schema::signature::{
    JSON, Location, Parameter, RequestBody, Signature, Style,
};
use crate::config::catalog::public_schema::types::{Inference, Presence, Type, variables};
use crate::config::catalog::{EACH_ITEM, Operation, OperationKind};
use crate::formats::expr::{ANY, EACH, Expr, Path, StaticShape, Usage};
use crate::formats::json::Value;
use crate::formats::media_type::{FORM, MULTIPART};
use crate::rest::mapping::{REQUEST, Rule, is_index};
use crate::rest::route::Route;

/// What is known of one operation's request.
struct Request<'a, 'c> {
    operation: &'a Operation,
    typed: Typed<'a, 'c>,
    /// What the backend takes.
    backend: &'a Type<'c>,
    /// Each part of the request that an expression reads, by its path below `request`.
    parts: IndexMap<Path, Part<'c>>,
}

/// What the mappings and the backend ask of one part of a request.
#[derive(Default)]
struct Part<'c> {
    /// The type of the backend's field that it is moved to.
    field: Option<Type<'c>>,
    /// The JSON Schema type that an expression computes with.
    expected: Option<&'static str>,
    is_required: bool,
}

/// `backends` holds what the operation's backend takes, or what that of each of its steps does.
fn parts<'c>(operation: &Operation, backends: &[Type<'c>]) -> IndexMap<Path, Part<'c>> {
    let mut parts = IndexMap::<Path, Part<'c>>::new();
    let calls = match operation.kind.steps() {
        Some(steps) => Vec::from_iter(steps.with_calls().map(|(step, call)| (Some(step), call))),
        None => vec![(None, operation)],
    };
    for ((step, call), backend) in calls.into_iter().zip(backends) {
        let (when, each) = step.map_or((None, None), |step| {
            (step.when.as_ref(), step.each.as_ref())
        });
        let list = each.and_then(path_below_request);
        // What only some calls need is not required of the request.
        let is_certain = when.is_none() && each.is_none();
        let mut note = |path: Path, usage: &Usage, is_certain: bool| {
            let part = parts.entry(path).or_default();
            match usage {
                Usage::Reached { is_needed } => part.is_required |= *is_needed && is_certain,
                Usage::Taken(expected) => part.expected = part.expected.or(*expected),
                Usage::Tested | Usage::Compared(_) => {}
            }
        };
        for (expression, expected) in [(when, "boolean"), (each, "array")] {
            // A list that `each` only names may be left out, and is then empty.
            let may_lack = expected == "array" && (when.is_some() || list.is_some());
            let usages = expression.iter().flat_map(|own| &own.usages);
            for (path, usage) in usages.filter(|(path, _)| path[0] == REQUEST.0) {
                note(path[1..].to_vec(), usage, !may_lack);
            }
            if let Some(path) = expression.and_then(path_below_request) {
                note(path.to_vec(), &Usage::Taken(Some(expected)), false);
            }
        }
        let Some(mapping) = &call.request else {
            continue;
        };
        for (path, usage) in mapping.usages() {
            note(path, usage, is_certain);
        }
        let fit = Inference::new(variables::none()).request(mapping, backend, "");
        for destination in fit.destinations {
            let (path, is_certain) = match (destination.path.split_first(), list) {
                (Some((first, rest)), Some(list)) if first == EACH_ITEM.0 => {
                    ([list, &[EACH.to_owned()], rest].concat(), true)
                }
                (Some((first, _)), None) if first == EACH_ITEM.0 => continue,
                _ => (destination.path, is_certain),
            };
            let part = parts.entry(path).or_default();
            part.field = part.field.take().or(destination.value);
            part.is_required |= destination.is_required && is_certain;
        }
    }
    for path in operation.reads.below(&[REQUEST.0]) {
        let part = parts.entry(path.to_vec()).or_default();
        if matches!(operation.kind, OperationKind::IssueToken(_))
            && path.first().is_some_and(|part| part == "body")
        {
            (part.expected, part.is_required) = (Some("string"), true);
        }
    }
    parts
}

/// The path of an expression that is only a part of the request.
fn path_below_request(expression: &Expr) -> Option<&[String]> {
    match &expression.shape {
        StaticShape::Moved(path) if path[0] == REQUEST.0 => Some(&path[1..]),
        _ => None,
    }
}

pub fn apply<'c>(
    signature: &mut Signature,
    operation: &Operation,
    backends: &[Type<'c>],
    typed: Typed<'_, 'c>,
) {
    let request = Request {
        operation,
        typed,
        backend: &backends.first().cloned().unwrap_or_default(),
        parts: parts(operation, backends),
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

impl<'c> Request<'_, 'c> {
    /// The type of a parameter or a form's field, if a mapping shows one, and whether it is required.
    fn text(&self, part: &str, name: &str) -> (Option<Type<'c>>, bool) {
        let Some(own) = self.parts.get(&[part, name].map(str::to_owned)[..]) else {
            return (None, false);
        };
        // One text fills a list with one item.
        let field = (own.field.as_ref()).map(|field| {
            if field.is_list() {
                field.at(&[EACH])
            } else {
                field.clone()
            }
        });
        (
            field
                .map(|field| field.without_null())
                .or(own.expected.map(Type::named)),
            own.is_required,
        )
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
                self.text("params", name).0.is_none()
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
                    let (known, required) = self.text(part, name);
                    let schema = known.map_or(typed("string"), |known| known.schema());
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
        if content.is_none() && !operation.kind.is_local() && operation.kind.steps().is_none() {
            return unmapped;
        }
        let mut bodies = Vec::new();
        if let Some(merged) = content.filter(|content| !content.replaces) {
            let of_soap = unmapped
                .as_ref()
                .filter(|_| operation.kind.soap().is_some());
            let whole = of_soap.and_then(|body| body.content.schema());
            let whole = whole.map_or(self.backend.clone(), self.typed);
            // From the backend's body back to the caller's, so the last step comes first.
            let steps = merged.steps.iter().rev();
            let rest = steps.fold(whole, |rest, rule| without(&rest, rule));
            bodies.push((JSON, self.with_what_is_read(rest).schema()));
        } else if reads("body") {
            bodies.push((JSON, self.with_what_is_read(self.new_object(&[])).schema()));
        }
        if reads("files") || reads("form") {
            let file = (self.typed)(&object([
                ("type", text("string")),
                ("format", text("binary")),
            ]));
            let mut form = Type::named("object");
            for (part, usual) in [("form", Type::named("string")), ("files", file)] {
                for name in self.names_read(part) {
                    let (known, is_required) = self.text(part, name);
                    let field = known.filter(|_| part == "form").unwrap_or(usual.clone());
                    form = form.with(name, field.with_presence(presence(is_required)));
                }
            }
            bodies.push((if reads("files") { MULTIPART } else { FORM }, form.schema()));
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

    /// Adds to a body each value of `request.body` that an expression reads.
    fn with_what_is_read(&self, mut body: Type<'c>) -> Type<'c> {
        let mut parts = Vec::from_iter(self.parts.iter().filter(|(path, _)| {
            path.first().is_some_and(|part| part == "body") && path.iter().all(|key| key != ANY)
        }));
        parts.sort_by_key(|(path, part)| (part.field.is_none(), path.len()));
        for (path, part) in parts {
            body = self.put(Some(body), &path[1..], 0, part);
        }
        body
    }

    /// Puts a part at its path, with the objects and lists that lead there. `known` is what has the first `depth` keys.
    fn put(
        &self,
        known: Option<Type<'c>>,
        path: &[String],
        depth: usize,
        part: &Part<'c>,
    ) -> Type<'c> {
        let is_needed = part.is_required && !path[depth..].iter().any(|key| key == EACH);
        let is_new = known.as_ref().is_none_or(Type::is_anything);
        // What the backend makes optional stays so, though something within it is required.
        let presence = match &known {
            Some(known) if !is_new && depth < path.len() && !self.is_made(&path[..depth]) => {
                known.presence
            }
            known => presence(is_needed).max(
                known
                    .as_ref()
                    .map_or(Presence::Optional, |known| known.presence),
            ),
        };
        let known = known.filter(|_| !is_new);
        let value = match path.get(depth) {
            None => (part.field.clone().or(known))
                .unwrap_or(part.expected.map_or(Type::anything(), Type::named)),
            // Such a value is moved whole, and the backend's type says what is within it.
            Some(_) if part.field.is_none() && self.is_moved(&path[..depth]) && known.is_some() => {
                known.unwrap_or_default()
            }
            Some(key) if is_index(key) => {
                let items = known.map(|list| list.at(&[EACH]));
                Type::list(self.put(items, path, depth + 1, part))
            }
            Some(key) => known
                .unwrap_or_else(|| self.new_object(&path[..depth]))
                .edit(&|object| {
                    object.set(
                        key,
                        Some(self.put(object.declared(key), path, depth + 1, part)),
                    );
                }),
        };
        value.with_presence(presence)
    }

    fn is_moved(&self, path: &[String]) -> bool {
        let part = self.parts.get(&[&["body".to_owned()], path].concat());
        part.is_some_and(|part| part.field.is_some())
    }

    /// Whether the object at a path is the caller's alone, and not the backend's too.
    fn is_made(&self, path: &[String]) -> bool {
        let replaces = (self.operation.request.as_ref()).is_none_or(|own| own.content.replaces);
        replaces || self.backend.surplus(path).is_some()
    }

    fn new_object(&self, path: &[String]) -> Type<'c> {
        let known = (self.operation.request.as_ref()).and_then(|own| own.known_keys.as_ref());
        let known = known.or((self.operation.kind.steps()).and_then(|own| own.known_keys.as_ref()));
        match known.is_some_and(|known| known.closes(path)) {
            true => Type::named("object")
                .edit(&|object| object.constrain("additionalProperties", Value::Bool(false))),
            false => Type::named("object"),
        }
    }
}

fn presence(is_required: bool) -> Presence {
    if is_required {
        Presence::Always
    } else {
        Presence::Optional
    }
}

/// Takes out of a body what the gateway fills in or removes.
fn without<'c>(body: &Type<'c>, rule: &Rule) -> Type<'c> {
    let Rule::Map(entries) = rule.for_each().unwrap_or(rule) else {
        return body.clone();
    };
    body.edit(&|object| {
        object.rename_choices(|key| key_before(entries, key));
        for (key, rule) in entries {
            let inner = object
                .declared(key)
                .filter(|_| matches!(rule, Rule::Map(_)));
            let rest = inner.map(|inner| without(&inner, rule)).and_then(|rest| {
                let left = rest.without_null().schema();
                let takes_a_key = (left.get("properties"))
                    .is_none_or(|all| !all.members().is_empty())
                    || left.get("additionalProperties") != Some(&Value::Bool(false));
                // The gateway makes the object itself, if the caller has nothing to put into it.
                let needs_caller = left.get("required").is_some() || left.get("items").is_some();
                takes_a_key.then(|| if needs_caller { rest } else { rest.optional() })
            });
            object.set(key, rest);
        }
    })
}

/// The key that an object has before a map is merged into it exactly if it has `key` afterwards.
fn key_before(entries: &[(String, Rule)], key: &str) -> Option<String> {
    // An index changes only one item of a list.
    if entries.iter().any(|(own, _)| is_index(own)) {
        return None;
    }
    let Some((_, rule)) = entries.iter().find(|(own, _)| own == key) else {
        return Some(key.to_owned());
    };
    match rule {
        Rule::Map(_) if rule.suits_any_item() => Some(key.to_owned()),
        _ => rule.moved_key().map(str::to_owned),
    }
}
