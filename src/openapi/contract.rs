//! The parameters, bodies and replies of an operation that has JSON Schemas.

use http::Method;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn, ParameterStyle};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::{Content, ContentBuilder, Required, ResponseBuilder};

use super::exact;
use super::json_schema::{Writer, object, text};
use super::operation::{Parts, parameter};
use crate::formats::json::Value;
use crate::rest::contract::{self, Bodies, Body, Field, Fields, Layout, Reply, RestContract};
use crate::rest::json_schema::{SchemaId, Types};
use crate::rest::route::Route;

/// Lays what the schemas say over `parts`, which describe the operation as if it had none.
pub(super) fn describe(
    writer: &mut Writer<'_>,
    interface: &RestContract,
    route: &Route,
    method: &Method,
    names: &[String],
    parts: &mut Parts,
) {
    let input = &interface.input;
    for (index, (own, name)) in route.param_names().zip(names).enumerate() {
        if let Some(field) = input
            .params
            .as_ref()
            .and_then(|fields| fields.declared.get(own))
        {
            parts.parameters[index] = described(writer, name, ParameterIn::Path, field);
        }
    }
    if let Some(fields) = &input.query {
        parts.parameters.truncate(names.len());
        parts
            .parameters
            .extend(declared(writer, fields, ParameterIn::Query));
        parts.parameters.extend(free_form(writer, fields));
    }
    if let Some(fields) = &input.headers {
        parts
            .parameters
            .extend(declared(writer, fields, ParameterIn::Header));
    }
    if let Some(bodies) = &input.bodies {
        let takes_body = route.carries_body(method) && !bodies.accepted.is_empty();
        parts.body = takes_body.then(|| request_body(writer, bodies));
    }
    for reply in &interface.replies {
        parts
            .replies
            .insert(reply.status.clone(), response(writer, reply).into());
    }
}

fn declared(writer: &mut Writer<'_>, fields: &Fields, place: ParameterIn) -> Vec<ParameterBuilder> {
    let allowed = fields
        .declared
        .iter()
        .filter(|(_, field)| field.types != Types::NONE);
    allowed
        .map(|(name, field)| described(writer, name, place.clone(), field))
        .collect()
}

fn described(
    writer: &mut Writer<'_>,
    name: &str,
    place: ParameterIn,
    field: &Field,
) -> ParameterBuilder {
    let is_query = place == ParameterIn::Query;
    let required = field.required || place == ParameterIn::Path;
    let mut schema = field
        .schema
        .map_or(object([("type", text("string"))]), |id| writer.schema(id));
    let plain = |keyword| {
        field
            .schema
            .and_then(|id| writer.schemas.plain(id, keyword))
    };
    let described =
        parameter(name, place, required).description(plain("description").and_then(Value::as_str));
    schema.remove("description");
    let example = match plain("examples") {
        Some(Value::Array(examples)) => examples.first().cloned(),
        _ => None,
    };
    // Swagger UI sends whatever has an example, so only what is required gets one.
    let example = example.filter(|_| required);
    let style = |style, explode| (Some(style), Some(explode));
    let (style, explode) = match field.layout {
        Layout::Json => {
            let media = match example {
                Some(example) => object([("schema", schema), ("example", example)]),
                None => object([("schema", schema)]),
            };
            let content = object([("content", object([("application/json", media)]))]);
            return described.extensions(exact::members(&content));
        }
        Layout::Delimited(' ') if is_query => style(ParameterStyle::SpaceDelimited, false),
        Layout::Delimited('|') if is_query => style(ParameterStyle::PipeDelimited, false),
        Layout::Delimited(',') if is_query => style(ParameterStyle::Form, false),
        Layout::Deep(_) => style(ParameterStyle::DeepObject, true),
        Layout::Delimited(_) | Layout::Repeated => (None, None),
    };
    let example = example.map(|example| object([("example", example)]));
    (described.style(style).explode(explode))
        .schema(Some(exact::schema(&schema)))
        .extensions(example.as_ref().and_then(exact::members))
}

/// One parameter that stands for all the names that the schema invites and does not list.
fn free_form(writer: &mut Writer<'_>, fields: &Fields) -> Option<ParameterBuilder> {
    let others = fields
        .others
        .schema
        .filter(|_| fields.others.types != Types::NONE);
    let first = others.or(fields.patterned.first().and_then(|(_, field)| field.schema))?;
    let mut members = vec![("type".into(), text("object"))];
    let patterned = fields.patterned.iter();
    let patterned = patterned.filter_map(|(pattern, field)| {
        Some((pattern.written.clone().into(), writer.schema(field.schema?)))
    });
    let patterned: Vec<_> = patterned.collect();
    members.extend(
        (!patterned.is_empty()).then(|| ("patternProperties".into(), Value::Object(patterned))),
    );
    members.extend(fields.others.schema.map(|id| {
        let schema = others.map_or(Value::Bool(false), |_| writer.schema(id));
        ("additionalProperties".into(), schema)
    }));
    let words = writer
        .schemas
        .plain(first, "description")
        .and_then(Value::as_str);
    let name = crate::soap::codec::unique("variables", |name| fields.declared.contains_key(name));
    let free = parameter(&name, ParameterIn::Query, false)
        .description(Some(
            words.unwrap_or("Further query parameters, of any name."),
        ))
        .style(Some(ParameterStyle::Form))
        .explode(Some(true))
        .schema(Some(exact::schema(&Value::Object(members))))
        .example(Some(serde_json::json!({})));
    Some(free)
}

fn request_body(writer: &mut Writer<'_>, bodies: &Bodies) -> RequestBodyBuilder {
    let mut described = RequestBodyBuilder::new()
        .description(bodies.description.as_ref())
        .required(bodies.required.then_some(Required::True));
    for body in &bodies.accepted {
        let names = Vec::from_iter(body.types.iter().map(ToString::to_string));
        // A range that only widens a type beside it would be one more choice, and no more help.
        for name in names
            .iter()
            .filter(|name| !name.contains('*') || **name == names[0])
        {
            let mut content = content(writer, body.schema);
            content.extensions = encoding(body).as_ref().and_then(exact::members);
            described = described.content(name, content);
        }
    }
    described
}

/// How the fields of a form are laid out, where a client could not tell from their schemas.
fn encoding(body: &Body) -> Option<Value<'static>> {
    let contract::Content::Form(fields) = &body.content else {
        return None;
    };
    let style = |name, explode| {
        Some(object([
            ("style", text(name)),
            ("explode", Value::Bool(explode)),
        ]))
    };
    let encodings = fields.declared.iter().filter_map(|(name, field)| {
        let encoding = match (&field.file, &field.layout) {
            (Some(file), _) => {
                let types = Vec::from_iter(file.types.iter().map(ToString::to_string));
                (!types.is_empty()).then(|| object([("contentType", text(&types.join(", ")))]))
            }
            (_, Layout::Repeated) => style("form", true).filter(|_| field.is_list()),
            (_, Layout::Delimited(' ')) => style("spaceDelimited", false),
            (_, Layout::Delimited('|')) => style("pipeDelimited", false),
            (_, Layout::Delimited(_)) => style("form", false),
            (_, Layout::Deep(_)) => style("deepObject", true),
            (_, Layout::Json) => Some(object([("contentType", text("application/json"))])),
        };
        Some((name.clone().into(), encoding?))
    });
    let encodings: Vec<_> = encodings.collect();
    (!encodings.is_empty()).then(|| object([("encoding", Value::Object(encodings))]))
}

fn response(writer: &mut Writer<'_>, reply: &Reply) -> ResponseBuilder {
    let described = ResponseBuilder::new().description(&reply.description);
    (reply.content.iter()).fold(described, |described, (name, schema)| {
        described.content(name, content(writer, *schema))
    })
}

fn content(writer: &mut Writer<'_>, schema: Option<SchemaId>) -> Content {
    let schema = schema.map(|id| exact::schema(&writer.schema(id)));
    ContentBuilder::new().schema(schema).build()
}
