//! The messages of an operation that has JSON Schemas, from `input`, `output` or `openapi`.

use http::Method;

use super::contract_schemas::ContractSchemas;
use super::json::{object, text, typed};
use super::signature::{
    Content, Encoding, Location, Media, Messages, Parameter, Reply, RequestBody, Style,
};
use crate::formats::json::Value;
use crate::rest::contract::{self, Bodies, Body, Field, Fields, Layout, RestContract};
use crate::rest::json_schema::{SchemaId, Types};
use crate::rest::route::Route;
use crate::soap::codec::unique;

/// Replaces each part of `messages` that the contract describes.
pub(super) fn lay_over(
    messages: &mut Messages,
    schemas: &mut ContractSchemas<'_>,
    contract: &RestContract,
    route: &Route,
    method: &Method,
) {
    let (input, parameters) = (&contract.input, &mut messages.parameters);
    for (index, name) in route.param_names().enumerate() {
        if let Some(field) = (input.params.as_ref()).and_then(|fields| fields.declared.get(name)) {
            parameters[index] = parameter(schemas, name, Location::Path, field);
        }
    }
    if let Some(fields) = &input.query {
        parameters.truncate(route.param_names().count());
        parameters.extend(declared(schemas, fields, Location::Query));
        parameters.extend(free_form(schemas, fields));
    }
    if let Some(fields) = &input.headers {
        parameters.extend(declared(schemas, fields, Location::Header));
    }
    if let Some(bodies) = &input.bodies {
        let takes_body = route.carries_body(method) && !bodies.accepted.is_empty();
        messages.body = takes_body.then(|| request_body(schemas, bodies));
    }
    messages
        .replies
        .extend(contract.replies.iter().map(|reply| {
            let content = reply.content.iter();
            let content = content.map(|(name, schema)| (name, media(schemas, *schema)));
            Reply::new(&reply.description, content.collect()).at(&reply.status)
        }));
}

fn declared(
    schemas: &mut ContractSchemas<'_>,
    fields: &Fields,
    location: Location,
) -> Vec<Parameter> {
    let allowed = (fields.declared.iter()).filter(|(_, field)| field.types != Types::NONE);
    allowed
        .map(|(name, field)| parameter(schemas, name, location, field))
        .collect()
}

fn parameter(
    schemas: &mut ContractSchemas<'_>,
    name: &str,
    location: Location,
    field: &Field,
) -> Parameter {
    let required = field.required || location == Location::Path;
    let mut schema = (field.schema).map_or(typed("string"), |id| schemas.schema(id));
    schema.remove("description");
    let plain = |keyword| schemas.compiled.plain(field.schema?, keyword);
    Parameter {
        description: plain("description")
            .and_then(Value::as_str)
            .map(str::to_owned),
        style: match field.layout {
            Layout::Repeated => None,
            Layout::Delimited(' ' | '|' | ',') if location == Location::Query => {
                Some(style(&field.layout))
            }
            Layout::Delimited(_) => None,
            Layout::Deep(_) | Layout::Json => Some(style(&field.layout)),
        },
        // Swagger UI sends whatever has an example, so only what is required gets one.
        example: plain("examples")
            .and_then(|examples| examples.items().first().cloned())
            .filter(|_| required),
        ..Parameter::new(name, location, required, schema)
    }
}

fn style(layout: &Layout) -> Style {
    match layout {
        Layout::Repeated => Style::Exploded,
        Layout::Delimited(' ') => Style::SpaceDelimited,
        Layout::Delimited('|') => Style::PipeDelimited,
        Layout::Delimited(_) => Style::CommaDelimited,
        Layout::Deep(_) => Style::DeepObject,
        Layout::Json => Style::Json,
    }
}

/// One parameter that stands for all the names that the schema allows and does not list.
fn free_form(schemas: &mut ContractSchemas<'_>, fields: &Fields) -> Option<Parameter> {
    let others = (fields.others.schema).filter(|_| fields.others.types != Types::NONE);
    let first = others.or(fields.patterned.first().and_then(|(_, field)| field.schema))?;
    let patterned = object(fields.patterned.iter().map(|(pattern, field)| {
        (
            pattern.written.clone(),
            field.schema.map(|id| schemas.schema(id)),
        )
    }));
    let additional =
        (fields.others.schema).map(|id| others.map_or(Value::Bool(false), |_| schemas.schema(id)));
    let schema = object([
        ("type", Some(text("object"))),
        (
            "patternProperties",
            Some(patterned).filter(|all| !all.members().is_empty()),
        ),
        ("additionalProperties", additional),
    ]);
    let description = schemas.compiled.plain(first, "description");
    let description = description.and_then(Value::as_str);
    let name = unique("variables", |name| fields.declared.contains_key(name));
    Some(
        Parameter::free_form(&name, schema)
            .described(description.unwrap_or("Further query parameters, of any name.")),
    )
}

fn request_body(schemas: &mut ContractSchemas<'_>, bodies: &Bodies) -> RequestBody {
    let mut content = Content::default();
    for body in &bodies.accepted {
        let names = Vec::from_iter(body.types.iter().map(ToString::to_string));
        // A range that only widens a type beside it would be one more choice, and no more help.
        for name in (names.iter()).filter(|name| !name.contains('*') || **name == names[0]) {
            let media = Media {
                encodings: encodings(body),
                ..media(schemas, body.schema)
            };
            content.0.insert(name.clone(), media);
        }
    }
    content.0.sort_keys();
    RequestBody {
        description: bodies.description.clone(),
        ..RequestBody::new(content, bodies.required)
    }
}

fn encodings(body: &Body) -> Vec<(String, Encoding)> {
    let contract::Content::Form(fields) = &body.content else {
        return Vec::new();
    };
    let encodings = fields.declared.iter().filter_map(|(name, field)| {
        let encoding = match (&field.file, &field.layout) {
            (Some(file), _) if file.types.is_empty() => return None,
            (Some(file), _) => Encoding::File(file.types.iter().map(ToString::to_string).collect()),
            (None, Layout::Repeated) if !field.is_list() => return None,
            (None, layout) => Encoding::Value(style(layout)),
        };
        Some((name.clone(), encoding))
    });
    encodings.collect()
}

fn media(schemas: &mut ContractSchemas<'_>, schema: Option<SchemaId>) -> Media {
    schema.map_or(Media::default(), |id| schemas.schema(id).into())
}
