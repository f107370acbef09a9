//! Compiles `input` and `output`, which override what a backend's own OpenAPI document says.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::Operation;
use crate::config::policy::{ApiPolicy, InputPolicy, OutputPolicy};
use crate::formats::media_type::{FORM, MULTIPART, MediaRange, is_json};
use crate::formats::yaml::{Document, KeyRef, suggest};
use crate::rest::contract::{self, Bodies, Body, Content, Fields, Input, Reply, RestContract};
use crate::rest::json_schema::{Compiler, SchemaId, SchemaLocation, Types};

const JSON: [&str; 2] = ["application/json", "application/*+json"];

/// The contracts of one API's operations, while its schemas are still being gathered.
#[derive(Default)]
pub(super) struct RestContracts {
    pub compiler: Compiler,
    /// The input and replies that `openapi` describes, by the operation's name.
    pub imported: HashMap<String, (Input, Vec<Reply>)>,
}

impl RestContracts {
    /// Gives its contract to each operation that has schemas. `at` is the top of the API's file.
    pub fn attach(mut self, api: &ApiPolicy, operations: &mut [Operation], at: &KeyRef<'_>) {
        let mut all = Vec::new();
        for operation in operations {
            let at = at.key("operations").key(&operation.name);
            let own = api
                .operations
                .as_ref()
                .and_then(|listed| listed.get(&operation.name));
            let (input, output) = own.map_or((None, None), |own| {
                (own.input.as_ref(), own.output.as_ref())
            });
            let mut parts = self.imported.remove(&operation.name);
            let backend_replies = parts.as_ref().map(|(_, replies)| replies.clone());
            // A poll's result is not the reply that the document describes.
            let is_polled = operation.job.as_ref().is_some_and(|job| job.poll.is_some());
            if let Some((_, replies)) = parts.as_mut().filter(|_| is_polled) {
                replies.clear();
            }
            // The backend's document describes the body that the mapping makes, and not the caller's.
            if let Some((imported, _)) = parts.as_mut().filter(|_| {
                operation
                    .request
                    .as_ref()
                    .is_some_and(|request| !request.content.is_empty())
            }) {
                let bodies = imported
                    .bodies
                    .take()
                    .into_iter()
                    .flat_map(|bodies| bodies.accepted);
                imported.mapped_body = bodies
                    .filter(|body| matches!(body.content, Content::Json))
                    .find_map(|body| body.schema);
            }
            if let Some(policy) = input {
                self.input(
                    policy,
                    operation,
                    &mut parts.get_or_insert_default().0,
                    &at.key("input"),
                );
            }
            if let Some(policy) = output {
                self.output(
                    policy,
                    &mut parts.get_or_insert_default().1,
                    &at.key("output"),
                );
            }
            if let Some((mut input, replies)) = parts {
                narrow(&mut input, &operation.limits.content_types, &at);
                all.push((operation, input, replies, output.is_some(), backend_replies));
            }
        }
        for warning in self.compiler.warnings {
            at.source.warn(warning);
        }
        let schemas = Arc::new(self.compiler.schemas);
        for (operation, input, replies, describes_callers_reply, backend_replies) in all {
            operation.contract = Some(Arc::new(RestContract {
                schemas: schemas.clone(),
                input,
                replies,
                describes_callers_reply,
                backend_replies: backend_replies.unwrap_or_default(),
            }));
        }
    }

    fn input(
        &mut self,
        policy: &InputPolicy,
        operation: &Operation,
        input: &mut Input,
        at: &KeyRef<'_>,
    ) {
        use contract::ParamLocation::{Form, Headers, Path, Query};
        if policy.params.is_some() {
            input.params = self.fields(Path, &at.key("params"));
            input
                .params
                .iter()
                .for_each(|fields| check_params(fields, operation, &at.key("params")));
        }
        if policy.query.is_some() {
            input.query = self.fields(Query, &at.key("query"));
        }
        if policy.headers.is_some() {
            input.headers = self.fields(Headers, &at.key("headers"));
            input
                .headers
                .iter()
                .for_each(|fields| check_headers(fields, &at.key("headers")));
        }
        if policy.form.is_none() && policy.body.is_none() {
            return;
        }
        let (listed, mut bodies) = (&operation.limits.content_types, Bodies::default());
        if let Some(fields) = policy
            .form
            .as_ref()
            .and_then(|_| self.fields(Form, &at.key("form")))
        {
            let types: &[&str] = if fields.has_files() {
                &[MULTIPART]
            } else {
                &[FORM, MULTIPART]
            };
            bodies.required = fields.declared.values().any(|field| field.required);
            bodies.accepted.push(Body {
                types: ranges(types),
                schema: Some(fields.schema),
                content: Content::Form(fields.into()),
            });
        }
        if let Some(id) = policy
            .body
            .as_ref()
            .and_then(|_| self.schema(&at.key("body")))
        {
            let admits = self.compiler.schemas[id].admits;
            let needs_form = bodies.required || policy.form.is_none();
            bodies.required = needs_form && !admits.meets(Types::NULL) && admits != Types::NONE;
            bodies
                .accepted
                .extend((admits != Types::NONE).then(|| self.body(id, listed)));
        }
        let is_read = |range: &MediaRange| {
            bodies
                .accepted
                .iter()
                .flat_map(|body| &body.types)
                .any(|own| own.overlaps(range))
        };
        if let Some(range) = listed
            .iter()
            .find(|range| !is_read(range))
            .filter(|_| !bodies.accepted.is_empty())
        {
            at.report_with_help(
                format!("`content_types` allows {range}, which this `input` cannot check"),
                "give the operation its own `limits.content_types`",
            );
        }
        input.bodies = Some(bodies);
    }

    fn body(&self, id: SchemaId, listed: &[MediaRange]) -> Body {
        let schemas = &self.compiler.schemas;
        let is_other = |range: &MediaRange| !is_json(&range.to_string());
        let (types, content) = match Content::of_string(schemas, id) {
            Some(content) if listed.iter().any(is_other) => (listed.to_vec(), content),
            Some(content) if schemas.is_binary(id) => {
                let named = schemas
                    .plain(id, "contentMediaType")
                    .and_then(|value| value.as_str());
                let mut types = contract::File::types(named.unwrap_or_default());
                if types.is_empty() {
                    types = ranges(&["application/octet-stream", "*/*"]);
                }
                (types, content)
            }
            _ => (ranges(&JSON), Content::Json),
        };
        Body {
            types,
            schema: Some(id),
            content,
        }
    }

    fn output(&mut self, policy: &OutputPolicy, replies: &mut Vec<Reply>, at: &KeyRef<'_>) {
        let status = policy.status.map_or(200, |status| status.get());
        if !(200..300).contains(&status) {
            at.key("status").report("`status` must be from 200 to 299");
        }
        let id = policy
            .body
            .as_ref()
            .and_then(|_| self.schema(&at.key("body")));
        let content = id.map(|id| {
            let schemas = &self.compiler.schemas;
            let named = schemas
                .plain(id, "contentMediaType")
                .and_then(|value| value.as_str());
            let unnamed = if schemas.is_binary(id) {
                "application/octet-stream"
            } else {
                JSON[0]
            };
            (named.unwrap_or(unnamed).to_owned(), Some(id))
        });
        replies.retain(|reply| !reply.status.starts_with('2'));
        replies.push(Reply {
            status: status.to_string(),
            description: "The operation's result.".to_owned(),
            content: Vec::from_iter(content),
        });
    }

    fn fields(&mut self, location: contract::ParamLocation, at: &KeyRef<'_>) -> Option<Fields> {
        let id = self.schema(at)?;
        let schemas = &self.compiler.schemas;
        if !schemas[id].admits.meets(Types::OBJECT) {
            let help = "name each value under `properties`";
            at.report_with_help(format!("`{}` must describe an object", at.dotted()), help);
            return None;
        }
        Some(Fields::new(schemas, location, id))
    }

    /// The schema at a key: written there, or in the file that is named there.
    fn schema(&mut self, at: &KeyRef<'_>) -> Option<SchemaId> {
        let location = SchemaLocation::from(Rc::new(Document::at(at)?));
        let is_file = location.data.flag().is_none() && !location.data.is_null();
        let (id, issues) = match location.data.text().filter(|_| is_file) {
            Some(file) => match self.compiler.compile_reference(&location, file) {
                Ok(id) => (Some(id), self.compiler.issues(id)),
                Err(mistake) => (None, vec![mistake]),
            },
            None => {
                let id = self.compiler.compile(&location);
                (Some(id), self.compiler.issues(id))
            }
        };
        let is_sound = issues.is_empty();
        issues.into_iter().for_each(|issue| at.source.note(issue));
        id.filter(|_| is_sound)
    }
}

fn ranges(names: &[&str]) -> Vec<MediaRange> {
    names.iter().flat_map(|name| name.parse()).collect()
}

/// Leaves only the types that `content_types` allows, so that the documents offer no other.
fn narrow(input: &mut Input, listed: &[MediaRange], at: &KeyRef<'_>) {
    let Some(bodies) = input
        .bodies
        .as_mut()
        .filter(|bodies| !listed.is_empty() && !bodies.accepted.is_empty())
    else {
        return;
    };
    for body in &mut bodies.accepted {
        let pairs = body
            .types
            .iter()
            .flat_map(|own| listed.iter().map(move |other| (own, other)));
        let mut types = Vec::new();
        for (own, other) in pairs.filter(|(own, other)| own.overlaps(other)) {
            let narrower = if own.contains(&other.to_string()) {
                other
            } else {
                own
            };
            if !types.contains(narrower) {
                types.push(narrower.clone());
            }
        }
        body.types = types;
    }
    bodies.accepted.retain(|body| !body.types.is_empty());
    if bodies.accepted.is_empty() && !at.has_left_out_parts() {
        at.key("limits")
            .report("`content_types` allows none of the types that the operation reads");
    }
}

fn check_params(fields: &Fields, operation: &Operation, at: &KeyRef<'_>) {
    for (name, field) in &fields.declared {
        let mut has_it =
            (operation.routes.iter()).map(|route| route.param_names().any(|own| own == name));
        let is_given = if field.required {
            has_it.all(|has| has)
        } else {
            has_it.any(|has| has)
        };
        if !is_given && !operation.routes.is_empty() {
            let known = operation
                .routes
                .iter()
                .flat_map(|route| route.param_names());
            let which = if field.required { "every" } else { "any" };
            at.key("properties").key(name).report_with_help(
                format!("`{name}` is not a parameter of {which} route"),
                suggest(name, known),
            );
        }
    }
}

fn check_headers(fields: &Fields, at: &KeyRef<'_>) {
    for name in fields.declared.keys() {
        if name.parse::<http::HeaderName>().is_err() {
            at.key("properties")
                .key(name)
                .report(format!("`{name}` cannot be a header's name"));
        }
    }
    if fields.others.types != Types::ALL || !fields.patterned.is_empty() {
        at.report(
            "only headers that `properties` names are checked, since every client adds its own",
        );
    }
}
