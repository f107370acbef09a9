//! A mapped operation's replies: its result, its 202 and its problems.

use super::schema_of;
use super::schemas::{Components, Json, Known, anything, array_of, of_sketch, set_property, typed};
use crate::config::catalog::Operation;
use crate::formats::expr::StaticShape;
use crate::formats::json::Value;
use crate::openapi::json_schema::{object, text};
use crate::problem::{self, Code};
use crate::rest::mapping::{Reshape, Rule, names_items};

const JSON: &str = "application/json";

struct Rewrite<'a> {
    schemas: Components<'a>,
    /// The schemas of `request.body` and `response.body`.
    request: Json,
    response: Json,
    /// What else a status that is not listed may bring.
    unlisted: Option<Json>,
}

/// `shared` are the document's `components.responses`.
pub(super) fn rewrite(
    described: &mut Json,
    operation: &Operation,
    schemas: Components<'_>,
    shared: &Json,
) {
    let request = described
        .get("requestBody")
        .and_then(schema_of)
        .cloned()
        .unwrap_or(anything());
    let Some(replies) = described.get_mut("responses") else {
        return;
    };
    let with = |response: Json| Rewrite {
        schemas,
        request: request.clone(),
        response,
        unlisted: None,
    };
    let accepted = operation.job.as_ref().and_then(|_| replies.remove("202"));

    let is_stated = operation
        .contract
        .as_ref()
        .is_some_and(|interface| interface.describes_callers_reply);
    if !is_stated && (operation.response().is_some() || operation.paging.is_some()) {
        let status = replies
            .members()
            .iter()
            .map(|(status, _)| status.to_string())
            .find(|status| status.starts_with('2'));
        let mut reply = status
            .as_ref()
            .and_then(|status| replies.remove(status))
            .unwrap_or(object([
                ("description", text("The operation's result.")),
                ("content", media("*/*", anything())),
            ]));
        if let Some(paging) = &operation.paging {
            let items = schema_of(&reply).and_then(|page| {
                schemas.at(
                    page,
                    &[
                        &paging.items.0[..],
                        &[crate::formats::expr::EACH.to_owned()],
                    ]
                    .concat(),
                )
            });
            reply.insert(
                "content",
                media(JSON, array_of(items.map_or(anything(), |(items, _)| items))),
            );
        }
        let (rewrite, status) = (
            with(schema_of(&reply).cloned().unwrap_or(anything())),
            status.unwrap_or("200".to_owned()),
        );
        rewrite.add(
            replies,
            &status,
            reply,
            operation
                .response()
                .map_or(&Reshape::default(), |response| &response.reshape),
            shared,
        );
    }
    if let Some(accepted) = accepted {
        let pending = operation.job.as_ref().and_then(|job| job.pending.as_ref());
        with(reference("Job")).add(
            replies,
            "202",
            accepted,
            pending.unwrap_or(&Reshape::default()),
            shared,
        );
    }

    let Some(rules) = operation
        .reply
        .as_ref()
        .filter(|rules| !rules.errors.is_empty())
    else {
        return;
    };
    let before = replies.clone();
    let codes_of = |status: &str| {
        Vec::from_iter(
            Code::ALL
                .into_iter()
                .filter(|code| code.status().as_str() == status),
        )
    };
    for (status, reply) in before.members() {
        let is_problem = resolved(reply, shared)
            .get("content")
            .is_some_and(|content| {
                content
                    .members()
                    .iter()
                    .all(|(name, _)| name == problem::CONTENT_TYPE)
            });
        if is_problem
            && codes_of(status)
                .into_iter()
                .chain([Code::SoapFault].into_iter().filter(|_| {
                    operation.kind.soap().is_some() && matches!(&**status, "400" | "422" | "502")
                }))
                .all(|code| rules.for_error(code).is_some())
            && !codes_of(status).is_empty()
        {
            replies.remove(status);
        }
    }
    for code in Code::ALL
        .into_iter()
        .filter(|code| before.get(code.status().as_str()).is_some())
    {
        if let Some(reshape) = rules.for_error(code) {
            let plain = object([
                ("description", text("An error.")),
                (
                    "content",
                    media(problem::CONTENT_TYPE, reference("Problem")),
                ),
            ]);
            Rewrite {
                unlisted: before.get("default").cloned(),
                ..with(reference("Problem"))
            }
            .add(replies, code.status().as_str(), plain, reshape, shared);
        }
    }
}

fn reference(name: &str) -> Json {
    object([("$ref", text(&format!("#/components/schemas/{name}")))])
}

fn media(name: &str, schema: Json) -> Json {
    object([(name, object([("schema", schema)]))])
}

fn resolved<'j>(reply: &'j Json, shared: &'j Json) -> &'j Json {
    reply
        .get("$ref")
        .and_then(|reference| shared.get(reference.as_str()?.rsplit('/').next()?))
        .unwrap_or(reply)
}

/// The texts that a rule may give. `None` stands for one that cannot be told.
fn constants(sketch: &StaticShape) -> Vec<Option<String>> {
    match sketch {
        StaticShape::Constant(value) => vec![value.scalar_text().map(str::to_owned)],
        StaticShape::Either(cases) => cases.iter().flat_map(constants).collect(),
        _ => vec![None],
    }
}

impl Rewrite<'_> {
    /// Adds what a mapping makes of a reply that had this status.
    fn add(
        &self,
        replies: &mut Json,
        status: &str,
        mut reply: Json,
        reshape: &Reshape,
        shared: &Json,
    ) {
        let mut types = None;
        if let Some(Rule::Map(entries)) = reshape.headers.as_ref().map(|headers| &headers.0) {
            let mut headers = reply.remove("headers").unwrap_or(object([]));
            for (name, rule) in entries {
                let known = headers
                    .members()
                    .iter()
                    .map(|(known, _)| known.to_string())
                    .find(|known| known.eq_ignore_ascii_case(name));
                match rule {
                    _ if name.eq_ignore_ascii_case("content-type") => {
                        types = Some(constants(&rule.sketch()))
                    }
                    Rule::Remove => drop(headers.remove(&known.unwrap_or_default())),
                    _ => headers.insert(
                        known.as_ref().unwrap_or(name),
                        object([("schema", typed("string"))]),
                    ),
                }
            }
            reply.insert("headers", headers);
        }
        if reshape.changes_body() || types.is_some() {
            let natural = reshape
                .content
                .raw
                .as_ref()
                .map_or(JSON, |(raw, _)| raw.media_type());
            let mut content = object([]);
            for name in types.unwrap_or(vec![Some(natural.to_owned())]) {
                content.insert(
                    name.as_deref().unwrap_or("*/*"),
                    object([("schema", self.body(reshape))]),
                );
            }
            reply.insert("content", content);
        }
        let statuses = reshape
            .status
            .as_ref()
            .map_or(vec![Some(status.to_owned())], |rule| {
                constants(&rule.sketch())
            });
        for own in &statuses {
            let passes_on = reshape.status.as_ref().is_some_and(|rule| {
                rule.expressions()
                    .iter()
                    .any(|(_, expression)| expression.may_read("response", "status"))
            });
            let (status, mut reply) = (
                own.as_deref()
                    .unwrap_or(if passes_on { status } else { "default" }),
                reply.clone(),
            );
            if status == "204" || matches!(reshape.content.steps[..], [Rule::Remove]) {
                reply.remove("content");
            }
            let joined = replies
                .get(status)
                .or(self.unlisted.as_ref().filter(|_| status.starts_with('2')))
                .map_or(reply.clone(), |known| {
                    joined(resolved(known, shared).clone(), &reply)
                });
            replies.insert(status, joined);
        }
    }

    fn body(&self, reshape: &Reshape) -> Json {
        let selected = reshape
            .select
            .as_ref()
            .map_or(Some((self.response.clone(), true)), |pointer| {
                self.schemas.at(&self.response, &pointer.0)
            });
        let (start, rest) = match (
            reshape.content.replaces,
            reshape.content.steps.split_first(),
        ) {
            (true, Some((first, rest))) => (
                of_sketch(&first.sketch(), &|path| self.moved(path, &Value::Null)).0,
                rest,
            ),
            (true, None) => return anything(),
            (false, _) => (
                selected.map_or(anything(), |(schema, _)| schema),
                &reshape.content.steps[..],
            ),
        };
        rest.iter()
            .fold(start, |schema, rule| self.merged(schema, rule))
    }

    fn merged(&self, schema: Json, rule: &Rule) -> Json {
        let Rule::Map(entries) = rule.for_each().unwrap_or(rule) else {
            return array_of(anything());
        };
        if names_items(entries) {
            return array_of(anything());
        }
        self.schemas.edit(schema, &|object| {
            let item = object.clone();
            for (key, rule) in entries {
                let property = match rule {
                    Rule::Remove => None,
                    Rule::Map(_) => {
                        let (inner, is_sure) = self
                            .schemas
                            .at(&item, std::slice::from_ref(key))
                            .unwrap_or((typed("object"), false));
                        Some((self.merged(inner, rule), is_sure))
                    }
                    _ => {
                        let (sketch, is_moved) = (
                            rule.sketch(),
                            matches!(rule.sketch(), StaticShape::Moved(_)),
                        );
                        let (schema, is_sure) = of_sketch(&sketch, &|path| self.moved(path, &item));
                        // A null that is worked out takes the key away.
                        Some((
                            schema,
                            is_sure
                                && (is_moved
                                    || !matches!(
                                        sketch,
                                        StaticShape::Either(_) | StaticShape::Unknown
                                    )),
                        ))
                    }
                };
                set_property(object, key, property);
            }
        })
    }

    fn moved(&self, path: &[String], item: &Json) -> Known {
        let within = |schema: &Json, skipped: usize| {
            self.schemas
                .at(schema, &path[skipped..])
                .unwrap_or((anything(), false))
        };
        match Vec::from_iter(path.iter().map(String::as_str))[..] {
            ["item", ..] => within(item, 1),
            ["response", "body", ..] => within(&self.response, 2),
            ["request", "body", ..] => within(&self.request, 2),
            ["response", "status"] => (typed("integer"), true),
            [
                "request" | "response",
                "text" | "base64" | "method" | "path",
            ]
            | ["request", "params", _] => (typed("string"), true),
            [
                "request" | "response",
                "query" | "headers" | "cookies" | "form",
                _,
            ]
            | ["job", "request", "params" | "query" | "headers" | "form", _] => {
                (typed("string"), false)
            }
            ["job", ..] => within(&reference("Job"), 1),
            _ => (anything(), false),
        }
    }
}

/// A status that two kinds of reply share.
fn joined(mut known: Json, other: &Json) -> Json {
    let mut content = known.remove("content").unwrap_or(object([]));
    for (name, added) in other
        .get("content")
        .iter()
        .flat_map(|content| content.members())
    {
        let both = content
            .get(name)
            .or(content.get("*/*"))
            .and_then(|media| media.get("schema"))
            .zip(added.get("schema"))
            .filter(|(known, added)| known != added);
        let either = both.map(|(known, added)| {
            object([(
                "schema",
                object([(
                    "anyOf",
                    Value::Array(vec![known.clone(), added.clone()].into()),
                )]),
            )])
        });
        content.insert(name, either.unwrap_or(added.clone()));
    }
    if !content.members().is_empty() {
        known.insert("content", content);
    }
    known
}
