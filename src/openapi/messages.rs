//! Parameters, bodies, replies and definitions, written as OpenAPI's objects.

use std::collections::{BTreeMap, HashMap};

use crate::config::catalog::public_schema::json::{Json, for_each_reference, object, text};
use crate::config::catalog::public_schema::{
    Content, Definitions, Encoding, Location, Parameter, Replies, Reply, RequestBody, Style,
    problems,
};
use crate::formats::json::Value;
use crate::soap::codec::unique;
use crate::soap::json_schema::DEFINITIONS;

const JSON: &str = "application/json";

/// Writes the parts of one API's public schema. The default suits parts that refer only to built-in
/// definitions.
#[derive(Default)]
pub(super) struct Layout {
    /// The references to those definitions that have another name in the document, and their new targets.
    renamed: HashMap<String, Json>,
}

impl Layout {
    /// Adds an API's own definitions to a document's `schemas`, under names that start with `prefix`.
    pub fn define<'c>(
        definitions: &'c Definitions,
        prefix: &str,
        schemas: &mut BTreeMap<String, Value<'c>>,
    ) -> Self {
        let (mut layout, mut named) = (Self::default(), Vec::new());
        // All are named before any is written, since they refer to each other.
        for (own, definition) in definitions.iter() {
            let Some(label) = &definition.label else {
                continue;
            };
            let name = unique(&format!("{prefix}{label}"), |name| {
                schemas.contains_key(name)
            });
            if name != own {
                let target = text(&format!("{DEFINITIONS}{name}"));
                layout.renamed.insert(format!("{DEFINITIONS}{own}"), target);
            }
            schemas.insert(name.clone(), Value::Null);
            named.push((name, definition));
        }
        for (name, definition) in named {
            schemas.insert(name, layout.schema(definition.schema()));
        }
        layout
    }

    fn schema<'a>(&self, mut schema: Value<'a>) -> Value<'a> {
        if !self.renamed.is_empty() {
            for_each_reference(&mut schema, |target| {
                if let Some(renamed) = target.as_str().and_then(|own| self.renamed.get(own)) {
                    *target = renamed.clone();
                }
            });
        }
        schema
    }

    /// `name` is what the document calls the parameter.
    pub fn parameter(&self, name: &str, parameter: &Parameter) -> Json {
        let location = match parameter.location {
            Location::Path => "path",
            Location::Query => "query",
            Location::Header => "header",
        };
        let head = [
            ("name", Some(text(name))),
            ("in", Some(text(location))),
            ("description", parameter.description.as_deref().map(text)),
            ("required", parameter.required.map(Value::Bool)),
        ];
        let mut value = vec![("schema", Some(self.schema(parameter.schema.clone())))];
        value.extend(
            parameter
                .style
                .and_then(style_members)
                .into_iter()
                .flatten(),
        );
        value.push(("example", parameter.example.clone()));
        if parameter.style == Some(Style::Json) {
            value = vec![("content", Some(object([(JSON, object(value))])))];
        }
        object(head.into_iter().chain(value))
    }

    pub fn request_body(&self, body: &RequestBody) -> Json {
        object([
            ("description", body.description.as_deref().map(text)),
            ("content", Some(self.content(&body.content))),
            ("required", body.required.map(Value::Bool)),
        ])
    }

    /// A shared reply is written as a reference.
    pub fn replies(&self, replies: &Replies) -> Json {
        object(replies.iter().map(|(status, reply)| {
            let written = match reply.shared_as {
                Some(name) => object([("$ref", text(&format!("#/components/responses/{name}")))]),
                None => self.reply(reply),
            };
            (status.clone(), written)
        }))
    }

    fn reply(&self, reply: &Reply) -> Json {
        let headers = reply.headers.as_ref().map(|headers| {
            object(headers.iter().map(|(name, header)| {
                let written = object([
                    ("schema", Some(header.schema.clone())),
                    ("description", header.description.map(text)),
                ]);
                (name.clone(), written)
            }))
        });
        let (description, content) = (&reply.description, &reply.content);
        object([
            (
                "description",
                (!description.is_empty()).then(|| text(description)),
            ),
            ("headers", headers),
            (
                "content",
                (!content.0.is_empty()).then(|| self.content(content)),
            ),
        ])
    }

    fn content(&self, content: &Content) -> Json {
        object(content.0.iter().map(|(name, media)| {
            let fields = media.encodings.iter();
            let fields = fields.map(|(field, how)| (field.clone(), encoding(how)));
            let written = object([
                (
                    "schema",
                    media.schema.clone().map(|schema| self.schema(schema)),
                ),
                ("example", media.example.clone()),
                (
                    "encoding",
                    (!media.encodings.is_empty()).then(|| object(fields)),
                ),
            ]);
            (name.clone(), written)
        }))
    }
}

/// A document's `components.responses`.
pub(super) fn shared_replies() -> Json {
    let layout = Layout::default();
    let named = problems::shared_replies()
        .filter_map(|reply| Some((reply.shared_as?, layout.reply(reply))));
    object(BTreeMap::from_iter(named))
}

/// Adds replies to a built-in operation, and keeps them in order of status.
pub(super) fn add_replies(operation: &mut Json, replies: &Replies) {
    if let Some(Value::Object(known)) = operation.get_mut("responses") {
        known.extend_from_slice(Layout::default().replies(replies).members());
        known.sort_by(|first, next| first.0.cmp(&next.0));
    }
}

/// OpenAPI's `style` and `explode`. JSON text has neither, and is described by its media type.
fn style_members(style: Style) -> Option<[(&'static str, Option<Json>); 2]> {
    let (name, explode) = match style {
        Style::Exploded => ("form", true),
        Style::CommaDelimited => ("form", false),
        Style::SpaceDelimited => ("spaceDelimited", false),
        Style::PipeDelimited => ("pipeDelimited", false),
        Style::DeepObject => ("deepObject", true),
        Style::Json => return None,
    };
    Some([
        ("style", Some(text(name))),
        ("explode", Some(Value::Bool(explode))),
    ])
}

fn encoding(encoding: &Encoding) -> Json {
    let of_type = |name: &str| object([("contentType", text(name))]);
    match encoding {
        Encoding::Value(style) => style_members(*style).map_or(of_type(JSON), object),
        Encoding::File(types) => of_type(&types.join(", ")),
    }
}
