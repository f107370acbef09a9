//! One route of one operation: its parameters, body, replies, security and limits.

use std::collections::BTreeMap;

use http::Method;
use serde_json::{Value, json};
use utoipa::openapi::path::{
    Operation as Described, OperationBuilder, Parameter, ParameterBuilder, ParameterIn,
    ParameterStyle,
};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::schema::{AdditionalProperties, ObjectBuilder, SchemaType, Type};
use utoipa::openapi::{
    Content, ContentBuilder, Ref, RefOr, Required, Response, ResponseBuilder, Schema,
};

use super::security::Schemes;
use super::{compat, contract, exact, jobs, json_schema, mapped, problems, streams};
use crate::config::catalog::{Api, CacheSettings, Operation, OperationKind};
use crate::limits::Limits;
use crate::rest::route::{Route, Segment};
use crate::soap::json_schema::{Direction, Schemas};

pub(super) const JSON: &str = "application/json";
/// A longer first line is no summary.
const MAX_SUMMARY: usize = 120;

pub(super) struct Describer<'c> {
    pub api: &'c Api,
    pub schemes: &'c Schemes<'c>,
    /// For an API that has SOAP operations.
    pub schemas: Option<Schemas<'c>>,
    /// For an API whose operations have JSON Schemas.
    pub writer: Option<json_schema::Writer<'c>>,
}

/// What differs between the kinds of operation.
#[derive(Default)]
pub(super) struct Parts {
    /// Those of the path come first.
    pub parameters: Vec<ParameterBuilder>,
    pub body: Option<RequestBodyBuilder>,
    pub replies: BTreeMap<String, RefOr<Response>>,
}

impl Describer<'_> {
    /// `names` are what the document calls the route's parameters.
    pub fn describe(
        &mut self,
        operation: &Operation,
        route: &Route,
        method: &Method,
        names: &[String],
        mapped_index: Option<usize>,
    ) -> Described {
        let mut parts = match (&operation.kind, &mut self.schemas) {
            (OperationKind::Soap(soap), Some(schemas)) => super::soap::parts(
                schemas,
                (soap, &operation.soap_headers),
                route,
                method,
                names,
            ),
            (OperationKind::Stream(entrance), _) => streams::parts(self.api, *entrance, names),
            _ => http_parts(&operation.limits, route, method, names),
        };
        if operation.kind.is_local() {
            parts.parameters.truncate(names.len());
            parts.body.take_if(|_| !operation.needs_body);
            parts.replies = compat::replies(&operation.kind);
        }
        let mut extensions = vec![("x-limits", limits_json(operation))];
        if let Some(index) = mapped_index {
            extensions.push((mapped::INDEX, index.into()));
            extensions.extend(
                self.backend_input(operation)
                    .map(|schema| (mapped::BACKEND_INPUT, json!(schema))),
            );
        }
        if let (Some(interface), Some(writer)) = (&operation.contract, &mut self.writer) {
            contract::describe(writer, interface, route, method, names, &mut parts);
        }
        let mut replies: BTreeMap<_, _> =
            problems::replies(operation, parts.body.is_some()).collect();
        replies.extend(
            compat::problems(operation)
                .into_iter()
                .chain(jobs::replies(operation)),
        );
        for (status, own) in parts.replies {
            let reply = match (replies.remove(&status), &operation.kind) {
                (Some(gateways), OperationKind::Http(_)) => from_either(own, gateways),
                _ => own,
            };
            replies.insert(status, reply);
        }
        parts
            .parameters
            .extend(jobs::parameters(operation.job.as_ref()));
        let (summary, mut description) = summary_and_description(
            operation,
            operation.cache_for(route, method),
            parts.body.is_some(),
        );
        if let OperationKind::Stream(entrance) = operation.kind {
            description = format!(
                "{}\n\n{description}",
                streams::description(self.api, entrance)
            );
        }
        let parameters: Vec<Parameter> = parts
            .parameters
            .into_iter()
            .map(ParameterBuilder::build)
            .collect();
        let described = OperationBuilder::new()
            .tag(&self.api.name)
            .summary(summary)
            .description(Some(description))
            .parameters((!parameters.is_empty()).then_some(parameters))
            .request_body(parts.body.map(RequestBodyBuilder::build))
            .securities(Some(self.schemes.requirements(operation.auth.as_ref())))
            .extensions(Some(extensions.into_iter().collect()));
        replies
            .into_iter()
            .fold(described, |described, (status, reply)| {
                described.response(status, reply)
            })
            .build()
    }

    /// The schema of all that the backend takes, which a request's mapping makes.
    fn backend_input(&mut self, operation: &Operation) -> Option<RefOr<Schema>> {
        operation.request.as_ref()?;
        match operation.kind.soap() {
            Some(soap) => {
                let (input, headers) = (&soap.contract.input, &operation.soap_headers);
                let mut unused = headers.closed.clone();
                unused.retain(|name| !headers.mapped.contains(name));
                let (schemas, headers) = (self.schemas.as_mut()?, (input.all_headers, &*unused));
                Some(schemas.message(input, Direction::Request, &[], headers))
            }
            None => Some(exact::schema(
                &self
                    .writer
                    .as_mut()?
                    .schema(operation.contract.as_ref()?.input.mapped_body?),
            )),
        }
    }
}

/// A status that both the backend and the gateway may answer with.
fn from_either(backends: RefOr<Response>, gateways: RefOr<Response>) -> RefOr<Response> {
    let RefOr::T(mut reply) = backends else {
        return gateways;
    };
    let added = match gateways {
        RefOr::T(gateways) => Vec::from_iter(gateways.content),
        RefOr::Ref(_) => {
            let problem = content(Ref::from_schema_name(problems::SCHEMA_NAMES[0]), None);
            vec![(crate::problem::CONTENT_TYPE.to_owned(), problem.into())]
        }
    };
    for (name, content) in added {
        // Two schemas for one type would each be wrong for the other's replies.
        let is_shared = reply.content.contains_key(&name);
        reply.content.insert(
            name,
            if is_shared {
                Content::default().into()
            } else {
                content
            },
        );
    }
    reply.into()
}

fn summary_and_description(
    operation: &Operation,
    cache: Option<CacheSettings>,
    takes_body: bool,
) -> (Option<&str>, String) {
    let text = operation.description.as_deref().unwrap_or_default();
    let (first, rest) = text.split_once("\n\n").unwrap_or((text, ""));
    let is_summary =
        !first.is_empty() && first.len() <= MAX_SUMMARY && !first.contains(['\n', '&', '`']);
    let limits = &operation.limits;
    let mut terms = vec![format!("{:?} for the backend", timeout(operation))];
    terms.extend(takes_body.then(|| format!("a body of {}", size(limits.request_body))));
    terms.extend(
        limits
            .rate
            .map(|rate| format!("{} calls in {:?} for each caller", rate.count, rate.period)),
    );
    let cache = cache.map(|cache| {
        format!(
            " A reply may be up to {:?} old; `Cache-Status` says if it is.",
            cache.ttl
        )
    });
    let scopes = operation
        .auth
        .as_ref()
        .filter(|rule| !rule.scopes.is_empty())
        .map(|rule| format!("Scopes: `{}`. ", rule.scopes.join("`, `")));
    let description = format!(
        "{}\n\n{}Limits: {}.{}",
        if is_summary { rest } else { text },
        scopes.unwrap_or_default(),
        terms.join(", "),
        cache.unwrap_or_default()
    );
    (
        is_summary.then_some(first),
        description.trim_start().to_owned(),
    )
}

fn size(bytes: u64) -> String {
    let units = [
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1_000_000, "MB"),
        (1 << 10, "KiB"),
        (1000, "KB"),
    ];
    let unit = units
        .into_iter()
        .find(|(size, _)| bytes > 0 && bytes.is_multiple_of(*size));
    unit.map_or(format!("{bytes} bytes"), |(size, name)| {
        format!("{} {name}", bytes / size)
    })
}

fn timeout(operation: &Operation) -> std::time::Duration {
    operation
        .job
        .as_ref()
        .map_or(operation.limits.timeout, |job| job.timeout)
}

fn limits_json(operation: &Operation) -> Value {
    let limits = &operation.limits;
    let mut described = json!({"request_body_bytes": limits.request_body, "timeout_seconds": timeout(operation).as_secs_f64()});
    if let Some(rate) = limits.rate {
        described["rate"] =
            json!({"count": rate.count, "seconds": rate.period.as_secs_f64(), "burst": rate.burst});
    }
    described
}

pub(super) fn parameter(name: &str, place: ParameterIn, required: bool) -> ParameterBuilder {
    ParameterBuilder::new()
        .name(name)
        .parameter_in(place)
        .required(if required {
            Required::True
        } else {
            Required::False
        })
}

pub(super) fn content(schema: impl Into<RefOr<Schema>>, example: Option<Value>) -> Content {
    ContentBuilder::new()
        .schema(Some(schema))
        .example(example)
        .build()
}

fn http_parts(limits: &Limits, route: &Route, method: &Method, names: &[String]) -> Parts {
    let text = || ObjectBuilder::new().schema_type(Type::String);
    let mut parts = Parts::default();
    for (segment, name) in route
        .segments
        .iter()
        .filter(|segment| !matches!(segment, Segment::Literal(_)))
        .zip(names)
    {
        let path = parameter(name, ParameterIn::Path, true).schema(Some(text()));
        parts.parameters.push(match segment {
            Segment::Rest(_) => path.description(Some("The rest of the path, slashes included.")),
            _ => path,
        });
    }
    let any_names =
        ObjectBuilder::new().additional_properties(Some(AdditionalProperties::FreeForm(true)));
    let query = parameter("query", ParameterIn::Query, false)
        .description(Some("Any query parameters, which are passed on."));
    parts.parameters.push(
        query
            .style(Some(ParameterStyle::Form))
            .explode(Some(true))
            .schema(Some(any_names))
            .example(Some(json!({}))),
    );

    let anything = || ObjectBuilder::new().schema_type(SchemaType::AnyValue);
    if matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
        let listed = limits.content_types.iter().map(ToString::to_string);
        let types: Vec<String> = if limits.content_types.is_empty() {
            vec![JSON.to_owned(), "*/*".to_owned()]
        } else {
            listed.collect()
        };
        parts.body = Some(
            types
                .into_iter()
                .fold(RequestBodyBuilder::new(), |body, name| {
                    body.content(name, content(anything(), None))
                }),
        );
    }
    let reply = ResponseBuilder::new()
        .description("The backend's reply, as it gave it.")
        .content("*/*", content(anything(), None));
    parts.replies.insert("default".to_owned(), reply.into());
    parts
}
