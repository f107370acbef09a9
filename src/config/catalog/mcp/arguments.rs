//! A tool's arguments: one object that holds an operation's parameters and its body, and the REST request that they make.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::Method;
use serde_json::json;

use super::levels::has_choice_rule;
use super::numbers;
use super::types::{Types, is_annotation, type_names};
use crate::config::catalog::public_schema::json::{Json, anything, array, object, of_serde, text};
use crate::config::catalog::public_schema::{Location, RequestBody, Signature, Style};
use crate::formats::json::{Value, pointer_segment};
use crate::formats::media_type;
use crate::formats::urlencoded::encode_pairs;
use crate::problem::FieldError;
use crate::rest::route::{RestCall, Route};
use crate::soap::codec::{suggestion, unique};

/// Headers that are the gateway's to set, or the client's.
const NOT_ARGUMENTS: [&str; 4] = ["authorization", "cookie", "idempotency-key", "prefer"];
/// A shorter key is likely to be chosen again for another call.
const KEY_LENGTHS: std::ops::RangeInclusive<usize> = 8..=255;
const MAX_ERRORS: usize = 20;

/// Where each of a tool's arguments goes.
#[derive(Debug)]
pub(super) struct Arguments {
    /// It refers to the API's types.
    pub schema: Json,
    parameters: Vec<Parameter>,
    body: Option<Body>,
    /// The argument that is the call's idempotency key.
    pub key: Option<String>,
}

#[derive(Debug)]
struct Parameter {
    argument: String,
    name: String,
    location: Location,
    style: Option<Style>,
}

#[derive(Debug)]
struct Body {
    /// The argument that holds it. With none, its keys are arguments themselves.
    argument: Option<String>,
    syntax: Syntax,
    media_type: String,
    is_required: bool,
}

/// How a body is written, from the most to the least natural for a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Syntax {
    Json,
    Form,
    Text,
    Base64,
}

impl Arguments {
    pub fn of(signature: &Signature, needs_key: bool, types: &Types) -> Self {
        let (mut properties, mut required) = (anything(), Vec::new());
        let mut add = |name: &str, schema: Json, is_required: bool| {
            let name = unique(name, |name| properties.get(name).is_some());
            properties.insert(&name, schema);
            required.extend(is_required.then(|| text(&name)));
            name
        };
        let offered = signature.parameters.iter().filter(|own| {
            own.location != Location::Header || !NOT_ARGUMENTS.contains(&&*own.name.to_lowercase())
        });
        let parameters = Vec::from_iter(offered.map(|own| Parameter {
            argument: add(
                &own.name,
                described(&own.schema, &own.description),
                own.required == Some(true),
            ),
            name: own.name.clone(),
            location: own.location,
            style: own.style,
        }));

        let (mut others, mut description) = (Some(Value::Bool(false)), None);
        let body = signature.body.as_ref().and_then(|given| {
            let (mut body, schema) = Body::of(given)?;
            let own = types.resolved(&schema);
            let members = own.get("properties").map_or(&[][..], Value::members);
            let clashes = (parameters.iter())
                .any(|parameter| members.iter().any(|(key, _)| *key == parameter.argument));
            if clashes || !is_plain_object(own) {
                body.argument = Some(add(
                    "body",
                    described(&schema, &given.description),
                    body.is_required,
                ));
                return Some(body);
            }
            let needed = own.get("required").map_or(&[][..], Value::items);
            for (key, member) in members {
                add(
                    key,
                    member.clone(),
                    body.is_required && needed.contains(&text(key)),
                );
            }
            (others, description) = (
                own.get("additionalProperties").cloned(),
                own.get("description").cloned(),
            );
            Some(body)
        });

        let key = needs_key.then(|| {
            let schema = json!({
                "type": "string",
                "minLength": KEY_LENGTHS.start(),
                "maxLength": KEY_LENGTHS.end(),
                "description": "A new random value for each new call, such as a UUID. A call with an earlier call's key is not run again, and gets that call's result.",
            });
            add("idempotency_key", of_serde(&schema), true)
        });
        let schema = object([
            ("type", Some(text("object"))),
            ("description", description),
            ("properties", Some(properties)),
            ("required", (!required.is_empty()).then(|| array(required))),
            ("additionalProperties", others),
        ]);
        Self {
            schema,
            parameters,
            body,
            key,
        }
    }

    /// Makes the REST request. Only what is needed for that is checked here, and the operation checks the rest.
    pub fn request(
        &self,
        mut arguments: Value<'_>,
        (route, method): (&Route, &Method),
        types: &Types,
    ) -> Result<RestCall, Vec<FieldError>> {
        let mut errors = numbers::from_client(&mut arguments, &self.schema, types);
        let mut refuse = |argument: &str, detail: String| {
            let pointer = pointer_segment(&format!("{argument:.200}"));
            errors.push(FieldError { pointer, detail });
        };
        // Models write null for an argument that they mean to leave out.
        let mut take = |argument: &str| {
            arguments
                .remove(argument)
                .filter(|value| *value != Value::Null)
        };

        let (mut in_path, mut query, mut headers) = (Vec::new(), Vec::new(), Vec::new());
        for parameter in &self.parameters {
            let Some(value) = take(&parameter.argument) else {
                continue;
            };
            let name = parameter.name.clone();
            match parameter.location {
                Location::Path => in_path.push((name, texts(&value).join(","))),
                Location::Query => query.extend(pairs(name, &value, parameter.style)),
                Location::Header => headers.push((name, texts(&value).join(","))),
            }
        }
        let path = route.fill(&in_path).unwrap_or_else(|name| {
            refuse(name, "it is required, and cannot be empty".to_owned());
            String::new()
        });
        if let Some(argument) = &self.key {
            let is_fit = |key: &&str| {
                KEY_LENGTHS.contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic())
            };
            match take(argument)
                .as_ref()
                .and_then(Value::as_str)
                .filter(is_fit)
            {
                Some(key) => headers.push(("idempotency-key".to_owned(), key.to_owned())),
                None => refuse(
                    argument,
                    format!(
                        "expected a new random value such as a UUID, of {} to {} ASCII characters with no spaces",
                        KEY_LENGTHS.start(),
                        KEY_LENGTHS.end()
                    ),
                ),
            }
        }

        let mut bytes = Vec::new();
        if let Some(body) = &self.body {
            let value = match &body.argument {
                Some(argument) => take(argument),
                None => Some(std::mem::replace(&mut arguments, anything()))
                    .filter(|rest| body.is_required || !rest.members().is_empty()),
            };
            match value.map(|value| body.syntax.write(&value)) {
                Some(Ok(written)) => {
                    bytes = written;
                    headers.push(("content-type".to_owned(), body.media_type.clone()));
                }
                Some(Err(expected)) => refuse(
                    body.argument.as_deref().unwrap_or_default(),
                    format!("expected {expected}"),
                ),
                None => {}
            }
        }
        for (unknown, _) in arguments.members().iter().take(MAX_ERRORS) {
            let known = self
                .schema
                .get("properties")
                .map_or(&[][..], Value::members);
            let hint = suggestion(unknown, known.iter().map(|(name, _)| &**name));
            refuse(unknown, format!("the tool has no such argument{hint}"));
        }
        errors.truncate(MAX_ERRORS);
        if !errors.is_empty() {
            return Err(errors);
        }
        Ok(RestCall {
            method: method.clone(),
            path,
            query: encode_pairs(&query),
            headers,
            body: bytes,
        })
    }

    /// The pointer into the arguments for one that the operation gave, which leads into its body or names a parameter.
    pub fn pointer(&self, pointer: &str) -> String {
        let names = |parameter: &Parameter| {
            let rest = pointer.strip_prefix(&pointer_segment(&parameter.name));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        match self.body.as_ref().and_then(|body| body.argument.as_ref()) {
            Some(argument) if !self.parameters.iter().any(names) => {
                pointer_segment(argument) + pointer
            }
            _ => pointer.to_owned(),
        }
    }
}

impl Body {
    /// Chooses one of the media types that an operation takes, and gives the schema of the body in it.
    fn of(given: &RequestBody) -> Option<(Self, Json)> {
        let choices = given
            .content
            .0
            .iter()
            .filter(|(name, _)| !media_type::is_multipart(name));
        let (name, media) =
            choices.min_by_key(|(name, _)| (Syntax::of(name), name.contains('*')))?;
        let syntax = Syntax::of(name);
        let media_type = match (syntax, name.contains('*')) {
            (Syntax::Text, false) => format!("{name}; charset=utf-8"),
            (_, false) => name.clone(),
            (Syntax::Json | Syntax::Form, true) => "application/json".to_owned(),
            (Syntax::Text, true) => "text/plain; charset=utf-8".to_owned(),
            (Syntax::Base64, true) => "application/octet-stream".to_owned(),
        };
        let string = |description| of_serde(&json!({"type": "string", "description": description}));
        let schema = match syntax {
            Syntax::Json | Syntax::Form => media.schema.clone().unwrap_or(anything()),
            Syntax::Text => string(format!("The body, as {name}.")),
            Syntax::Base64 => string(format!("The body, as {name} in base64.")),
        };
        let body = Self {
            argument: None,
            syntax,
            media_type,
            is_required: given.required == Some(true),
        };
        Some((body, schema))
    }
}

impl Syntax {
    fn of(media_type: &str) -> Self {
        match media_type {
            name if media_type::is_json(name) || name == "*/*" => Self::Json,
            name if media_type::is_form(name) => Self::Form,
            name if media_type::is_text_or_xml(name) => Self::Text,
            _ => Self::Base64,
        }
    }

    /// Writes a body. An error says what the value should have been.
    fn write(self, value: &Value<'_>) -> Result<Vec<u8>, &'static str> {
        match (self, value) {
            (Self::Json, _) => Ok(value.to_vec()),
            (Self::Form, Value::Object(_)) => {
                Ok(encode_pairs(&pairs(String::new(), value, None)).into())
            }
            (Self::Form, _) => Err("an object"),
            (Self::Text, Value::String(text)) => Ok(text.as_bytes().to_vec()),
            (Self::Base64, Value::String(text)) => {
                BASE64_STANDARD.decode(&**text).map_err(|_| "base64")
            }
            (Self::Text | Self::Base64, _) => Err("a string"),
        }
    }
}

/// Whether a body's keys can be arguments. A rule on the object as a whole would apply to the other arguments too, and
/// some clients drop a tool that has `oneOf` or `allOf` at the root of its schema.
fn is_plain_object(schema: &Json) -> bool {
    type_names(schema).eq(["object"])
        && schema
            .members()
            .iter()
            .all(|(keyword, _)| match &**keyword {
                "type" | "properties" | "required" | "additionalProperties" => true,
                "if" | "then" => has_choice_rule(schema),
                other => is_annotation(other),
            })
}

fn described(schema: &Json, description: &Option<String>) -> Json {
    let mut schema = schema.clone();
    (description.iter()).for_each(|description| schema.insert("description", text(description)));
    schema
}

/// The text of a value, or of each item of a list.
fn texts(value: &Value<'_>) -> Vec<String> {
    let items = match value {
        Value::Array(items) => &items[..],
        one => std::slice::from_ref(one),
    };
    let given = items.iter().filter(|item| **item != Value::Null);
    (given.map(|item| {
        item.scalar_text()
            .map_or_else(|| item.to_text(), str::to_owned)
    }))
    .collect()
}

/// The names and values that a parameter has in a query, or an object in a form.
fn pairs(name: String, value: &Value<'_>, style: Option<Style>) -> Vec<(String, Vec<String>)> {
    let joined = |between| vec![texts(value).join(between)];
    let values = match (style, value) {
        (Some(Style::Json), _) => vec![value.to_text()],
        (Some(Style::CommaDelimited), _) => joined(","),
        (Some(Style::SpaceDelimited), _) => joined(" "),
        (Some(Style::PipeDelimited), _) => joined("|"),
        (_, Value::Object(members)) => {
            let key_of = |key: &str| match style {
                Some(Style::DeepObject) => format!("{name}[{key}]"),
                _ => key.to_owned(),
            };
            return members
                .iter()
                .map(|(key, member)| (key_of(key), texts(member)))
                .collect();
        }
        _ => texts(value),
    };
    vec![(name, values)]
}
