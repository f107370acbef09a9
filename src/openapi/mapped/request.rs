//! A mapped operation's parameters and body.

use super::schemas::{Components, Json, Known, anything, set_property, typed};
use super::{BACKEND_INPUT, Mapped, schema_of};
use crate::config::catalog::OperationKind;
use crate::formats::expr::EACH;
use crate::formats::json::Value;
use crate::openapi::json_schema::{object, text};
use crate::rest::contract::{FORM, MULTIPART};
use crate::rest::mapping::{REQUEST, Rule};

struct Rewrite<'a> {
    mapped: &'a Mapped<'a>,
    schemas: Components<'a>,
    /// The schema of what the backend takes.
    backend: Json,
}

pub(super) fn rewrite(described: &mut Json, mapped: &Mapped<'_>, schemas: Components<'_>) {
    let rewrite = Rewrite {
        mapped,
        schemas,
        backend: described.remove(BACKEND_INPUT).unwrap_or(anything()),
    };
    let parameters = rewrite.parameters(
        described
            .remove("parameters")
            .as_ref()
            .map_or(&[], Json::items),
    );
    if !parameters.is_empty() {
        described.insert("parameters", Value::Array(parameters.into()));
    }
    let has_own_schema = mapped
        .operation
        .contract
        .as_ref()
        .is_some_and(|interface| interface.input.bodies.is_some());
    if mapped.takes_body
        && !has_own_schema
        && (mapped.operation.needs_body || mapped.operation.kind.is_local())
    {
        let unmapped = described.remove("requestBody");
        rewrite
            .body(unmapped)
            .into_iter()
            .for_each(|body| described.insert("requestBody", body));
    }
}

impl Rewrite<'_> {
    /// What the backend asks of the value at this path of the request, if it gets it as it is.
    fn destination(&self, path: &[&str]) -> Option<Known> {
        let mut moves = self
            .mapped
            .operation
            .request
            .iter()
            .flat_map(|request| &request.moves);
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
        self.schemas.at(
            &self.schemas.at(&self.backend, &to[..start])?.0,
            &to[start..],
        )
    }

    fn parameters(&self, unmapped: &[Json]) -> Vec<Json> {
        let (operation, mapping) = (
            self.mapped.operation,
            self.mapped.operation.request.as_deref(),
        );
        let declared = operation
            .contract
            .as_ref()
            .map(|interface| &interface.input);
        let word = |parameter: &Json, key| {
            parameter
                .get(key)
                .and_then(Json::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        let is_the_callers =
            |parameter: &&Json| match (word(parameter, "in").as_str(), &operation.kind) {
                ("query", _) if declared.is_some_and(|input| input.query.is_some()) => true,
                ("query", OperationKind::Soap(_)) => {
                    mapping.is_none_or(|mapping| !mapping.decides(&word(parameter, "name")))
                }
                ("query", OperationKind::Http(_)) => {
                    mapping.is_none_or(|mapping| matches!(mapping.query, None | Some(Rule::Map(_))))
                }
                ("path", _) if declared.is_none_or(|input| input.params.is_none()) => {
                    let mut params = self
                        .mapped
                        .params
                        .iter()
                        .filter(|(_, name)| *name == word(parameter, "name"));
                    params.all(|(own, _)| self.destination(&["params", own]).is_none())
                }
                _ => true,
            };
        let mut parameters = Vec::from_iter(unmapped.iter().filter(is_the_callers).cloned());
        let in_path = self
            .mapped
            .params
            .iter()
            .map(|(own, name)| ("path", "params", own.as_str(), name.as_str()));
        let read = [("query", "query"), ("header", "headers")]
            .into_iter()
            .flat_map(|(place, part)| {
                let names = Vec::from_iter(
                    operation
                        .reads
                        .below(&[REQUEST.0, part])
                        .filter_map(<[_]>::first)
                        .map(String::as_str),
                );
                names.into_iter().map(move |name| (place, part, name, name))
            });
        // OpenAPI describes these two in other ways.
        for (place, part, own, name) in in_path.chain(read).filter(|(place, _, own, _)| {
            *place != "header" || !matches!(*own, "accept" | "content-type")
        }) {
            if parameters.iter().all(|known| {
                word(known, "in") != place || !word(known, "name").eq_ignore_ascii_case(name)
            }) {
                let (schema, is_required) = self
                    .destination(&[part, own])
                    .unwrap_or((typed("string"), false));
                parameters.push(object([
                    ("name", text(name)),
                    ("in", text(place)),
                    ("required", Value::Bool(is_required || place == "path")),
                    ("schema", schema),
                ]));
            }
        }
        let invites_any = operation
            .reads
            .below(&[REQUEST.0, "query"])
            .any(<[_]>::is_empty)
            && declared.is_none_or(|input| input.query.is_none());
        if invites_any
            && parameters
                .iter()
                .all(|known| word(known, "style") != "form")
        {
            let schema = object([
                ("type", text("object")),
                ("additionalProperties", typed("string")),
            ]);
            parameters.push(object([
                ("name", text("variables")),
                ("in", text("query")),
                ("style", text("form")),
                ("explode", Value::Bool(true)),
                ("schema", schema),
                ("example", object([])),
            ]));
        }
        parameters
    }

    fn body(&self, unmapped: Option<Json>) -> Option<Json> {
        let (operation, reads) = (self.mapped.operation, &self.mapped.operation.reads);
        let content = operation
            .request
            .as_ref()
            .map(|request| &request.content)
            .filter(|content| !content.is_empty());
        if content.is_none() && !operation.kind.is_local() {
            return unmapped;
        }
        let steps = content
            .filter(|content| !content.replaces)
            .map(|content| &content.steps);
        let mut media = Vec::new();
        if steps.is_some() || reads.touches(&[REQUEST.0, "body"]) {
            let of_soap = unmapped
                .as_ref()
                .and_then(schema_of)
                .filter(|_| operation.kind.soap().is_some());
            let start = steps.map_or(typed("object"), |steps| {
                steps
                    .iter()
                    .fold(of_soap.unwrap_or(&self.backend).clone(), |schema, rule| {
                        self.without(schema, rule)
                    })
            });
            media.push(("application/json", self.with_what_is_read(start)));
        }
        let (mut form, has_files) = (typed("object"), reads.touches(&[REQUEST.0, "files"]));
        for (part, schema) in [
            ("form", typed("string")),
            (
                "files",
                object([("type", text("string")), ("format", text("binary"))]),
            ),
        ] {
            reads
                .below(&[REQUEST.0, part])
                .filter_map(<[_]>::first)
                .for_each(|name| set_property(&mut form, name, Some((schema.clone(), false))));
        }
        media.extend(
            (has_files || reads.touches(&[REQUEST.0, "form"]))
                .then_some((if has_files { MULTIPART } else { FORM }, form)),
        );
        let listed = Vec::from_iter(
            operation
                .limits
                .content_types
                .iter()
                .map(ToString::to_string),
        );
        if reads.touches(&[REQUEST.0, "text"]) || reads.touches(&[REQUEST.0, "base64"]) {
            media.extend(
                listed
                    .iter()
                    .map(String::as_str)
                    .chain(listed.is_empty().then_some("*/*"))
                    .map(|name| (name, anything())),
            );
        }
        let is_required = media.first()?.1.get("required").is_some();
        let mut content = object([]);
        media
            .into_iter()
            .rev()
            .for_each(|(name, schema)| content.insert(name, object([("schema", schema)])));
        Some(object([
            ("content", content),
            ("required", Value::Bool(is_required)),
        ]))
    }

    /// Takes out what the gateway fills in or removes.
    fn without(&self, schema: Json, rule: &Rule) -> Json {
        let Rule::Map(entries) = rule.for_each().unwrap_or(rule) else {
            return schema;
        };
        self.schemas.edit(schema, &|object| {
            for (key, rule) in entries {
                let inner = self
                    .schemas
                    .at(object, std::slice::from_ref(key))
                    .filter(|_| matches!(rule, Rule::Map(_)));
                let rest = inner.map(|(inner, is_required)| {
                    let rest = self.without(inner, rule);
                    // The gateway makes the object itself, if the caller has nothing to put into it.
                    let is_required = is_required
                        && (rest.get("required").is_some() || rest.get("items").is_some());
                    (rest, is_required)
                });
                set_property(
                    object,
                    key,
                    rest.filter(|(rest, _)| {
                        rest.get("properties")
                            .is_none_or(|all| !all.members().is_empty())
                            || rest.get("additionalProperties") != Some(&Value::Bool(false))
                    }),
                );
            }
        })
    }

    fn with_what_is_read(&self, mut schema: Json) -> Json {
        let operation = self.mapped.operation;
        let moved = operation
            .request
            .iter()
            .flat_map(|request| &request.moves)
            .filter_map(|(_, from)| from.strip_prefix(&[REQUEST.0.to_owned(), "body".to_owned()]));
        for path in moved.chain(operation.reads.below(&[REQUEST.0, "body"])) {
            let whole = Vec::from_iter(["body"].into_iter().chain(path.iter().map(String::as_str)));
            let known = match (
                self.destination(&whole),
                self.schemas.at(&schema, path),
                &operation.kind,
            ) {
                (Some(known), ..) => known,
                (None, Some(_), _) => continue,
                (None, None, OperationKind::Login(_)) => (typed("string"), true),
                (None, None, _) => (anything(), false),
            };
            schema = self.schemas.put(schema, path, &known);
        }
        schema
    }
}
